"""Choose exchanges until every feature is covered: a greedy pass over a heap, whose stale entries are skipped.

Exchanges that depend least on existing data come first. Next come those with a feature that no other has, since they
must be kept anyway, and then those that add the most features per case that they require.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from heapq import heappop, heappush

from msgspec import Struct

from tapedeck.curate.reduce.scenarios import PrerequisiteGraph

_MAX_COST = 10**6
"""Costs add up along chains of needs, and must fit an array of 32-bit numbers."""


class _Priority(Struct, order=True, gc=False):
    """The place of an exchange in the heap. The least comes first."""

    data_dependence: int
    is_replaceable: bool
    """Whether other exchanges have all the features that it would add."""
    negated_gain_per_case: float
    number: int


class GreedySetCover:
    def __init__(
        self, graph: PrerequisiteGraph, routes: Sequence[str], masks: Sequence[int], wanted: Mapping[str, int]
    ) -> None:
        """`routes` and `masks` describe each exchange. `wanted` has the bits of each route's features."""
        self._graph = graph
        self._routes = routes
        self._masks = masks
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
        self.add(required)
        for number in range(len(self._masks)):
            self._push(number)
        while self._heap:
            entry = heappop(self._heap)
            if not self._gain(entry.number):
                continue
            current = self._priority(entry.number)
            if current <= entry:
                self._keep(entry.number)
            else:
                heappush(self._heap, current)
        return self._kept

    def add(self, numbers: Iterable[int]) -> set[int]:
        """Also keep these, with all that they need."""
        for number in numbers:
            self._keep(number)
        return self._kept

    def _unique_bits(self) -> dict[str, int]:
        """For each route, the bits that only one exchange has."""
        once: defaultdict[str, int] = defaultdict(int)
        twice: defaultdict[str, int] = defaultdict(int)
        for route, mask in zip(self._routes, self._masks, strict=True):
            twice[route] |= once[route] & mask
            once[route] |= mask
        return {route: once[route] & ~twice[route] for route in once}

    def _index(self, number: int) -> None:
        """Compute an exchange's cost and data dependence. Its needs come before it, so one pass in order is enough."""
        needs = self._graph.needs[number]
        dependence = self._scenario_dependence(number)
        for need in needs:
            dependence = max(dependence, self._dependence[need])
        self._dependence.append(dependence)
        self._costs.append(min(self._cost(number, needs), _MAX_COST))
        for earlier in (*needs, *self._graph.context.get(number, ())):
            self._dependents[earlier].append(number)

    def _scenario_dependence(self, number: int) -> int:
        """The worst data dependence in an exchange's scenario. It is computed once, for the scenario's first write."""
        scenario = self._graph.scenarios.get(number, [number])
        first = scenario[0]
        if number != first:
            return self._dependence[first]
        return max(self._graph.data_dependence[member] for member in scenario)

    def _cost(self, number: int, needs: Iterable[int]) -> int:
        """Estimate how many cases keeping it adds. Only the costliest need counts, since needs often overlap."""
        scenario = self._graph.scenarios.get(number, [number])
        costliest = 0
        for need in needs:
            if need not in self._kept and self._graph.scenarios.get(need) is not scenario:
                costliest = max(costliest, self._costs[need])
        return len(scenario) + costliest

    def _gain(self, number: int) -> int:
        """The bits of the exchange that are not covered yet."""
        return self._masks[number] & self._uncovered[self._routes[number]]

    def _priority(self, number: int) -> _Priority:
        gain = self._gain(number)
        context = self._graph.context.get(number, ())
        dependence = self._dependence[number]
        for write in context:
            dependence = max(dependence, self._dependence[write])
        is_replaceable = not gain & self._unique[self._routes[number]]
        cost = self._cost(number, (*self._graph.needs[number], *context))
        return _Priority(dependence, is_replaceable, -gain.bit_count() / cost, number)

    def _push(self, number: int) -> None:
        if self._gain(number):
            heappush(self._heap, self._priority(number))

    def _keep(self, chosen: int) -> None:
        pending = [chosen, *self._graph.context.get(chosen, ())]
        added = []
        opened_scenarios: set[int] = set()  # each by its first write
        while pending:
            number = pending.pop()
            if number in self._kept:
                continue
            self._kept.add(number)
            added.append(number)
            self._uncovered[self._routes[number]] &= ~self._masks[number]
            pending += self._graph.needs[number]
            pending += self._graph.waits.get(number, ())
            scenario = self._graph.scenarios.get(number)
            if scenario and scenario[0] not in opened_scenarios:
                opened_scenarios.add(scenario[0])
                pending += scenario
        for number in added:
            for dependent in self._dependents.pop(number, ()):  # it has become cheaper
                self._push(dependent)
