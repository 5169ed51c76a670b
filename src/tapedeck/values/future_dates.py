"""Find the dates in requests that lay in the near future when they were sent. They would go stale if they stayed."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tapedeck.content.address import Layer, format_address, lies_within, parse_address
from tapedeck.content.times import DAY, YEAR, can_shift_time, find_times, shift_time
from tapedeck.content.view import Leaf, View
from tapedeck.model.suite import Case

_SOON_SECONDS = 60  # a clock may be this far ahead
_ENCODINGS = frozenset({Layer("base64"), Layer("base64s")})


def with_moving_dates(cases: Sequence[Case]) -> tuple[Case, ...]:
    return tuple(replace(case, moving_dates=found) if (found := tuple(_addresses(case))) else case for case in cases)


def leaves_written_by_client(case: Case) -> Iterator[Leaf]:
    """The values of a request that may be rewritten.

    One that came from an answer, or lies in one that did, is the service's own. One in a header belongs to the
    protocol, and one under base64 to a token, which a change would break.
    """
    linked = {parse_address(link.at) for link in case.links}
    for leaf in View(case.request).leaves:
        is_plain = leaf.path[0] != "header" and not leaf.holds_document and _ENCODINGS.isdisjoint(leaf.path)
        if is_plain and not lies_within(leaf.path, linked):
            yield leaf


def _addresses(case: Case) -> Iterator[str]:
    return (format_address(leaf.path) for leaf in leaves_written_by_client(case) if _lies_ahead(str(leaf.value), case))


def _lies_ahead(text: str, case: Case) -> bool:
    """Only a value that is one date, or a range of two, counts. Today is still ahead, until it ends."""
    times, now = find_times(text), case.started + case.skew
    if not times or len(text) - sum(time.end - time.start for time in times) > len(" to "):
        return False
    movable = (t for t in times if can_shift_time(t) and shift_time(text[t.start : t.end], t, 0) is not None)
    return any(now + (-DAY if time.unit == "day" else _SOON_SECONDS) < time.instant < now + YEAR for time in movable)
