"""Find the dates in requests that would go stale, and move them and their echoes on by the time since the recording.

An echo is the same instant in any spelling, so it is still compared exactly. A round time such as 09:00 or the end of a
day moves by whole days, since a service may care for the hour.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from msgspec.structs import replace

from tapedeck.content.address import Layer, format_address, lies_within, parse_address
from tapedeck.content.headers import is_digest
from tapedeck.content.selectors import Selector, compile_selector
from tapedeck.content.times import DAY, YEAR, Time, can_shift_time, find_times, shift_time
from tapedeck.content.value_tree import cast_like, is_number, replace_ranges
from tapedeck.content.view import Leaf, View
from tapedeck.errors import ConfigError
from tapedeck.model.exchange import Message
from tapedeck.model.rules import Shift
from tapedeck.model.suite import Case, Effect, Noise

_QUARTER = 15 * 60
_SOON_SECONDS = 60  # a clock may be this far ahead
_ENCODINGS = frozenset({Layer("base64"), Layer("base64s")})


def shift_dates(cases: Sequence[Case], rules: Sequence[Shift], now: float, utc_offset: int = 0) -> list[Case]:
    """The cases as if the first had been recorded now. Days begin in the time zone of `utc_offset`."""
    if not has_moving_dates(cases, rules):
        return list(cases)
    shifters = {}
    for case in cases:
        if case.calibrated not in shifters:  # calibration has moved its own cases up to its own day
            days = int((now + utc_offset) // DAY - (case.started + utc_offset) // DAY)
            shifters[case.calibrated] = _Shifter(rules, round(now - case.started), days)
    return [shifters[case.calibrated].shift(case) for case in cases]


def has_moving_dates(cases: Sequence[Case], rules: Sequence[Shift]) -> bool:
    return any(not rule.fixed for rule in rules) or any(case.moving_dates for case in cases)


class _Shifter:
    def __init__(self, rules: Sequence[Shift], seconds: int, days: int) -> None:
        self._rules = [(rule, _selector(rule)) for rule in rules]
        self._seconds, self._days = seconds, days
        self._moves: dict[Decimal, int] = {}
        """How far each instant that a request has sent is moved."""
        self._stale_digests: set[str] = set()

    def shift(self, case: Case) -> Case:
        request, spared = View(case.request), {link.at for link in case.links}
        ruled = [
            (root, rule) for rule, select in self._rules if rule.covers(case.route) for root in select(request.tree)
        ]
        for leaf in _dated(request) if ruled or case.moving_dates else ():
            rule = next((rule for root, rule in ruled if leaf.path[: len(root)] == root), None)
            if (address := format_address(leaf.path)) in spared or (rule and rule.fixed):
                spared.add(address)
            elif rule or address in case.moving_dates:
                self._learn(str(leaf.value), rule, case)
        if not self._moves:
            return case
        golden = self._moved(View(case.response), _wholly_noisy(case.noise))
        noise = case.noise | self._digests(case, changed=golden.body != case.response.body)
        effects = tuple(map(self._moved_effect, case.effects))
        return replace(case, request=self._moved(request, spared), response=golden, noise=noise, effects=effects)

    def _moved_effect(self, effect: Effect) -> Effect:
        if effect.asked:
            return replace(effect, response=self._moved(View(effect.response), _wholly_noisy(effect.noise)))
        request = self._moved(View(effect.request), set(effect.noise))
        return replace(effect, request=request, response=self._moved(View(effect.response), set()))

    def _learn(self, text: str, rule: Shift | None, case: Case) -> None:
        for time in filter(can_shift_time, find_times(text)):
            if rule and shift_time(spelling := text[time.start : time.end], time, 0) is None:
                hint = "it can move dates that begin with the year, name the month, or count from the epoch"
                raise ConfigError(f"{rule}: {case.id} sends {spelling}, whose day and month could be swapped", hint)
            is_round = int(time.wall_clocks[0]) % _QUARTER in (0, _QUARTER - 1)
            seconds = self._seconds - (self._seconds % 60 if time.unit == "minute" else 0)
            self._moves.setdefault(_instant(time), self._days * DAY if is_round else seconds)

    def _moved[M: Message](self, view: View[M], spared: set[str]) -> M:
        leaves = (leaf for leaf in _dated(view) if format_address(leaf.path) not in spared)
        texts = ((leaf, replace_ranges(str(leaf.value), self._changes(str(leaf.value)))) for leaf in leaves)
        return view.splice({leaf.path: cast_like(text, leaf.value) for leaf, text in texts if text != str(leaf.value)})

    def _changes(self, text: str) -> Iterator[tuple[int, int, str]]:
        for time in filter(can_shift_time, find_times(text)):
            seconds = self._moves.get(_instant(time))
            if seconds and (new := shift_time(text[time.start : time.end], time, seconds)):
                yield time.start, time.end, new

    def _digests(self, case: Case, changed: bool) -> dict[str, tuple[Noise, ...]]:
        """Noise for the digest headers that a rewritten body made stale, here and wherever they are repeated."""
        digests = {name.lower(): value for name, value in case.response.headers if is_digest(name)}
        self._stale_digests.update(digests.values() if changed else ())
        return {f"header.{name}": (Noise("varies"),) for name, value in digests.items() if value in self._stale_digests}


def _selector(rule: Shift) -> Selector:
    if rule.path.strip() == "$":
        return lambda tree: [(root,) for root in tree if root != "header"]
    return compile_selector(rule)


def _dated[M: Message](view: View[M]) -> Iterator[Leaf]:
    return (
        leaf for leaf in view.leaves if not leaf.holds_document and (type(leaf.value) is str or is_number(leaf.value))
    )


def _instant(time: Time) -> Decimal:
    """The instant in whole seconds, since a service may drop the fraction."""
    return time.instant // 1


def with_moving_dates(cases: Sequence[Case]) -> tuple[Case, ...]:
    """Note in each case the dates that lay in the near future when it was sent."""
    return tuple(
        replace(case, moving_dates=found) if (found := tuple(_future_date_addresses(case))) else case for case in cases
    )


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


def _future_date_addresses(case: Case) -> Iterator[str]:
    return (format_address(leaf.path) for leaf in leaves_written_by_client(case) if _lies_ahead(str(leaf.value), case))


def _lies_ahead(text: str, case: Case) -> bool:
    """Whether the text is one date, or a range of two, within a year after the case was sent. That day counts too."""
    times, now = find_times(text), case.started + case.skew
    if not times or len(text) - sum(time.end - time.start for time in times) > len(" to "):
        return False
    movable = (t for t in times if can_shift_time(t) and shift_time(text[t.start : t.end], t, 0) is not None)
    return any(now + (-DAY if time.unit == "day" else _SOON_SECONDS) < time.instant < now + YEAR for time in movable)


def _wholly_noisy(noise: dict[str, tuple[Noise, ...]]) -> set[str]:
    return {address for address, listed in noise.items() if any(not each.text for each in listed)}
