"""Find the dates in requests that lay in the near future when they were sent. They would go stale if they stayed."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tapedeck.content.address import format_address
from tapedeck.content.times import DAY, YEAR, can_shift_time, find_times, shift_time
from tapedeck.content.view import View
from tapedeck.model.suite import Case

_SOON_SECONDS = 60  # a clock may be this far ahead


def with_moving_dates(cases: Sequence[Case]) -> tuple[Case, ...]:
    return tuple(replace(case, moving_dates=found) if (found := tuple(_addresses(case))) else case for case in cases)


def _addresses(case: Case) -> Iterator[str]:
    """A date that came from an answer is the service's own, and one in a header belongs to the protocol."""
    view, linked = View(case.request), {link.at for link in case.links}
    for leaf in view.leaves:
        is_plain = leaf.path[0] != "header" and not leaf.holds_document
        if is_plain and _lies_ahead(str(leaf.value), case) and (address := format_address(leaf.path)) not in linked:
            yield address


def _lies_ahead(text: str, case: Case) -> bool:
    """Only a value that is one date, or a range of two, counts. Today is still ahead, until it ends."""
    times, now = find_times(text), case.started + case.skew
    if not times or len(text) - sum(time.end - time.start for time in times) > len(" to "):
        return False
    movable = (t for t in times if can_shift_time(t) and shift_time(text[t.start : t.end], t, 0) is not None)
    return any(now + (-DAY if time.unit == "day" else _SOON_SECONDS) < time.instant < now + YEAR for time in movable)
