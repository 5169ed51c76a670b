"""Find the golden effect that a sent one stands for: by channel, name, route and order, with values to break ties."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice

from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.compared_messages import compared_request
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.rpc_operations import Operation, operation_of
from tapedeck.content.view import View, flatten
from tapedeck.model.exchange import LiveEffect, Request
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Effect

type LiveForm = Callable[[str], str | None]
"""Gives what a golden id has become in this run, if that is known."""

_MOST_CANDIDATES = 32
"""Only this many goldens are compared with one request, so that a wide fan-out does not cost its square."""


def no_live_form(golden: str) -> None:
    """The `LiveForm` of a run whose ids are not known."""


class SentRequest:
    """A request that the service sent, parsed once for all the golden effects that it is held against."""

    def __init__(self, channel: str, name: str, request: Request) -> None:
        self.channel = channel
        self.name = name
        self.request = request
        self._segments = _segments(request.target)

    @classmethod
    def of(cls, live: LiveEffect) -> "SentRequest":
        return cls(live.channel, live.name, live.exchange.request)

    @cached_property
    def operation(self) -> Operation:
        return operation_of(View(self.request))

    @cached_property
    def _values(self) -> dict[ValuePath, str]:
        return _values_of(self.request)

    def has_route_of(self, golden: Effect, *, loosely: bool = False) -> bool:
        """Whether this request is on the golden's route. `loosely` lets any segment differ, until noise is known."""
        if (self.channel, self.name, self.request.method) != (golden.channel, golden.name, golden.request.method):
            return False
        template, _, operation = golden.route.partition(" ")[2].partition(" ")
        golden_segments = _segments(golden.request.target)
        if len(golden_segments) != len(self._segments) or operation != self.operation.name:
            return False
        if loosely:
            return True
        parameters = {position for position, segment in enumerate(_segments(template)) if "{" in segment}
        for position, (old, new) in enumerate(zip(golden_segments, self._segments, strict=True)):
            if old != new and position not in parameters and format_address(("path", position)) not in golden.noise:
                return False
        return True

    def distance(self, golden: Effect, live_form: LiveForm) -> int:
        """How many values differ from the golden's, allowing for its noise and for the known live ids."""
        golden_values = _values_of(golden.request)
        noisy: set[ValuePath] = set()
        for path in map(parse_address, golden.noise):
            noisy.update(path[:depth] for depth in range(len(path) + 1))
        count = len(self._values.keys() - golden_values.keys() - noisy)
        for path, text in golden_values.items():
            known = live_form(text)
            if (known or path not in noisy) and self._values.get(path) != (known or text):
                count += 1
        return count

    def nearest[T](self, candidates: Iterable[tuple[Effect, T]], live_form: LiveForm) -> tuple[Effect, T] | None:
        """The candidate whose golden has the least `distance`, and the first one in a tie."""
        listed = list(islice(candidates, _MOST_CANDIDATES))
        if not listed:
            return None
        best = listed[0]
        if len(listed) == 1:
            return best
        least = None
        for golden, label in listed:
            distance = self.distance(golden, live_form)
            if distance == 0:
                return golden, label
            if least is None or distance < least:
                best, least = (golden, label), distance
        return best

    def nearest_on_route(self, goldens: Iterable[Effect], live_form: LiveForm = no_live_form) -> Effect | None:
        on_route = ((golden, None) for golden in goldens if self.has_route_of(golden))
        found = self.nearest(on_route, live_form)
        return found[0] if found else None

    def route(self, known: Iterable[Effect]) -> str:
        """The route of a matching known effect, or else one with `{id}` for each segment that looks like an id."""
        if golden := self.nearest_on_route(known):
            return golden.route
        path = ""
        for segment in self._segments:
            is_id = segment.isdigit() or looks_generated(segment)
            path += "/{id}" if is_id else f"/{segment}"
        return f"{self.request.method} {path or '/'} {self.operation.name}".rstrip()


def pair_requests(
    goldens: Sequence[Effect], sent: Sequence[SentRequest], live_form: LiveForm, *, loosely: bool = False
) -> dict[int, int]:
    """Map the position of each golden that came to that of its request. Unchanged requests are paired first."""
    pairs: dict[int, int] = {}
    waiting = dict(enumerate(goldens))
    unpaired = dict(enumerate(sent))

    def pair_round(*, only_unchanged: bool = False, any_segment: bool = False) -> None:
        for position, request in list(unpaired.items()):
            on_route = ((each, at) for at, each in waiting.items() if request.has_route_of(each, loosely=any_segment))
            found = request.nearest(on_route, live_form)
            if found is None:
                continue
            golden, golden_position = found
            if only_unchanged and request.distance(golden, live_form):
                continue
            pairs[golden_position] = position
            del waiting[golden_position]
            del unpaired[position]

    if len(sent) > 1:
        pair_round(only_unchanged=True)
    pair_round()
    if loosely:
        pair_round(any_segment=True)
    return pairs


def _segments(target: str) -> list[str]:
    return target.partition("?")[0].split("/")[1:]


def _values_of(request: Request) -> dict[ValuePath, str]:
    tree = View(compared_request(request, HeaderChoice())).tree
    return {path: str(value) for path, value in flatten(tree) if value != {}}
