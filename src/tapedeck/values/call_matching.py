"""Find the golden call that a live one stands for: by dependency, route and order, with values only to break ties."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice

from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.call_messages import compared_part
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.rpc_operations import Operation, operation_of
from tapedeck.content.view import View, flatten
from tapedeck.model.exchange import Request
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Call

type LiveForm = Callable[[str], str | None]
"""Gives what a golden id has become in this run, if that is known."""

_MOST_CANDIDATES = 32


class LiveCall:
    """A call's request, parsed once for all the golden calls that it is held against."""

    def __init__(self, dependency: str, request: Request) -> None:
        self.dependency, self.request = dependency, request
        self._segments = _segments(request.target)

    @cached_property
    def operation(self) -> Operation:
        return operation_of(View(self.request))

    @cached_property
    def _values(self) -> dict[ValuePath, str]:
        return _values_of(self.request)

    def has_route_of(self, call: Call, *, loosely: bool = False) -> bool:
        """Whether this call is on the golden call's route. `loosely` lets any segment differ, until noise is known."""
        golden = _segments(call.request.target)
        _, template, operation = (*call.route.split(" ", 2), "", "")[:3]
        ours = (self.dependency, self.request.method, len(self._segments))
        if ours != (call.dependency, call.request.method, len(golden)) or operation != self.operation.name:
            return False
        parameters = {n for n, segment in enumerate(_segments(template)) if "{" in segment}
        return loosely or all(
            old == new or n in parameters or format_address(("path", n)) in call.noise
            for n, (old, new) in enumerate(zip(golden, self._segments, strict=True))
        )

    def distance(self, call: Call, live_form: LiveForm) -> int:
        """How many values differ from the golden call's, allowing for its noise and for the known live ids."""
        golden = _values_of(call.request)
        noisy = {path[:n] for path in map(parse_address, call.noise) for n in range(len(path) + 1)}
        count = sum(path not in noisy for path in self._values.keys() - golden.keys())
        for path, text in golden.items():
            expected = live_form(text) or (None if path in noisy else text)
            count += expected is not None and self._values.get(path) != expected
        return count

    def nearest[T](self, candidates: Iterable[tuple[Call, T]], live_form: LiveForm) -> tuple[Call, T] | None:
        """The candidate whose call has the least `distance`, and the first one in a tie."""
        listed = list(islice(candidates, _MOST_CANDIDATES))
        if len(listed) < 2:
            return listed[0] if listed else None
        best, least = listed[0], self.distance(listed[0][0], live_form)
        for each in listed[1:]:
            if not least:
                break
            if (distance := self.distance(each[0], live_form)) < least:
                best, least = each, distance
        return best

    def nearest_on_route(self, calls: Iterable[Call], live_form: LiveForm = lambda _: None) -> Call | None:
        found = self.nearest(((call, None) for call in calls if self.has_route_of(call)), live_form)
        return found[0] if found else None

    def route(self, known: Iterable[Call]) -> str:
        """The route of a matching known call, or else one with `{id}` for each segment that looks like an id."""
        if call := self.nearest_on_route(known):
            return call.route
        path = "/".join("{id}" if each.isdigit() or looks_generated(each) else each for each in self._segments)
        return f"{self.request.method} /{path} {self.operation.name}".rstrip()


def pair_calls(
    golden: Sequence[Call], live: Sequence[LiveCall], live_form: LiveForm = lambda _: None, *, loosely: bool = False
) -> dict[int, int]:
    """Map the index of each golden call that was made to that of its live call. Unchanged calls are paired first."""
    pairs: dict[int, int] = {}
    waiting, unpaired = dict(enumerate(golden)), dict(enumerate(live))
    for only_unchanged, loose in ((len(live) > 1, False), (False, False), (False, loosely)):
        for j, each in list(unpaired.items()):
            on_route = ((call, i) for i, call in waiting.items() if each.has_route_of(call, loosely=loose))
            found = each.nearest(on_route, live_form)
            if found and not (only_unchanged and each.distance(found[0], live_form)):
                pairs[found[1]] = j
                del waiting[found[1]], unpaired[j]
    return pairs


def _segments(target: str) -> list[str]:
    return target.partition("?")[0].split("/")[1:]


def _values_of(request: Request) -> dict[ValuePath, str]:
    return {
        path: str(value) for path, value in flatten(View(compared_part(request, HeaderChoice())).tree) if value != {}
    }
