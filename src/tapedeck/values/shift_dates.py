"""Move the dates in requests on by the time since the recording, and their echoes in the goldens with them.

An echo is the same instant in any spelling, so it is still compared exactly. A round time such as 09:00 or the end of a
day moves by whole days, since a service may care for the hour.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.headers import is_digest
from tapedeck.content.selectors import compile_selector
from tapedeck.content.times import DAY, Time, can_shift_time, find_times, shift_time
from tapedeck.content.value_tree import Value, cast_like, is_number, replace_ranges
from tapedeck.content.view import Leaf, View
from tapedeck.errors import ConfigError
from tapedeck.model.exchange import Message
from tapedeck.model.rules import Shift
from tapedeck.model.suite import Call, Case, Noise

_IN_THE_TARGET = re.compile(r"query\.[A-Za-z_][\w-]*|path\[\d+\]", re.ASCII)
_QUARTER = 15 * 60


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
        noisy = {address for address, noise in case.noise.items() if any(not each.text for each in noise)}
        golden = self._moved(View(case.response), noisy)
        noise = case.noise | self._digests(case, changed=golden.body != case.response.body)
        calls = tuple(map(self._moved_call, case.calls))
        return replace(case, request=self._moved(request, spared), response=golden, noise=noise, calls=calls)

    def _moved_call(self, call: Call) -> Call:
        request = self._moved(View(call.request), set(call.noise))
        return replace(call, request=request, response=self._moved(View(call.response), set()))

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
        """A digest of a body that was rewritten is out of date, here and wherever it is repeated."""
        digests = {name.lower(): value for name, value in case.response.headers if is_digest(name)}
        self._stale_digests.update(digests.values() if changed else ())
        return {f"header.{name}": (Noise("varies"),) for name, value in digests.items() if value in self._stale_digests}


def _selector(rule: Shift) -> Callable[[dict[str, Value]], Sequence[ValuePath]]:
    if _IN_THE_TARGET.fullmatch(rule.path):
        return lambda _: [parse_address(rule.path)]
    select = compile_selector(rule)
    return lambda tree: list(select(tree))


def _dated[M: Message](view: View[M]) -> Iterator[Leaf]:
    return (
        leaf for leaf in view.leaves if not leaf.holds_document and (type(leaf.value) is str or is_number(leaf.value))
    )


def _instant(time: Time) -> Decimal:
    """To the second, since a service may drop the fraction."""
    return time.instant // 1
