"""Choose exchanges until every feature is covered: a greedy pass over a heap, whose stale entries are skipped.

Exchanges that depend least on existing data come first. Next come those with a feature that no other has, since they
must be kept anyway, and then those that add the most features per case that they require.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from heapq import heappop, heappush

from tapedeck.reduce.scenarios import PrerequisiteGraph

type _Priority = tuple[int, bool, float, int]

_MAX_COST = 10**6


class GreedySetCover:
    def __init__(
        self, graph: PrerequisiteGraph, routes: Sequence[str], masks: Sequence[int], wanted: Mapping[str, int]
    ) -> None:
        """`routes` and `masks` describe each exchange. `wanted` has the bits of each route's features."""
        self._graph, self._routes, self._masks = graph, routes, masks
        self._uncovered = dict(wanted)
        self._unique = self._unique_bits()
        self._kept: set[int] = set()
        self._heap: list[_Priority] = []
        self._costs = array("I")
        self._dependence = array("B")
        self._dependents: defaultdict[int, list[int]] = defaultdict(list)
        for number in range(len(masks)):
            self._index(number)

    def choose(self, required: Iterable[int] = ()) -> set[int]:
        """Return the numbers of the exchanges to keep: the required ones, and enough to cover the wanted features."""
        for number in required:
            self._keep(number)
        for number in range(len(self._masks)):
            self._push(number)
        while self._heap:
            entry = heappop(self._heap)
            if self._gain(number := entry[-1]) and self._priority(number) <= entry:
                self._keep(number)
            else:
                self._push(number)
        return self._kept

    def add(self, numbers: Iterable[int]) -> set[int]:
        """Also keep these, with all that they need."""
        for number in numbers:
            self._keep(number)
        return self._kept

    def _unique_bits(self) -> dict[str, int]:
        once, twice = defaultdict[str, int](int), defaultdict[str, int](int)
        for route, mask in zip(self._routes, self._masks, strict=True):
            twice[route] |= once[route] & mask
            once[route] |= mask
        return {route: once[route] & ~twice[route] for route in once}

    def _index(self, number: int) -> None:
        """Compute an exchange's cost and data dependence. Its needs come before it, so one pass in order is enough."""
        graph = self._graph
        needs, scenario = graph.needs[number], graph.scenarios.get(number, [number])
        first = scenario[0]
        own = max(graph.data_dependence[each] for each in scenario) if number == first else self._dependence[first]
        self._dependence.append(max([own, *(self._dependence[each] for each in needs)]))
        self._costs.append(min(self._cost(number, needs), _MAX_COST))
        for each in (*needs, *graph.context.get(number, ())):
            self._dependents[each].append(number)

    def _cost(self, number: int, needs: Iterable[int]) -> int:
        """Estimate how many cases keeping it adds. Only the costliest need counts, since needs often overlap."""
        scenario = self._graph.scenarios.get(number, [number])
        others = (each for each in needs if each not in self._kept and self._graph.scenarios.get(each) is not scenario)
        return len(scenario) + max((self._costs[each] for each in others), default=0)

    def _gain(self, number: int) -> int:
        return self._masks[number] & self._uncovered[self._routes[number]]

    def _priority(self, number: int) -> _Priority:
        gain, context = self._gain(number), self._graph.context.get(number, ())
        data_dependence = max(self._dependence[each] for each in (number, *context))
        cost = self._cost(number, (*self._graph.needs[number], *context))
        return data_dependence, not gain & self._unique[self._routes[number]], -gain.bit_count() / cost, number

    def _push(self, number: int) -> None:
        if self._gain(number):
            heappush(self._heap, self._priority(number))

    def _keep(self, chosen: int) -> None:
        pending, added = [chosen, *self._graph.context.get(chosen, ())], []
        opened: set[int] = set()
        while pending:
            if (number := pending.pop()) not in self._kept:
                self._kept.add(number)
                added.append(number)
                self._uncovered[self._routes[number]] &= ~self._masks[number]
                pending += (*self._graph.needs[number], *self._graph.waits.get(number, ()))
                if (scenario := self._graph.scenarios.get(number)) and scenario[0] not in opened:
                    opened.add(scenario[0])
                    pending += scenario
        for number in added:
            for dependent in self._dependents.pop(number, ()):  # it has become cheaper
                self._push(dependent)
