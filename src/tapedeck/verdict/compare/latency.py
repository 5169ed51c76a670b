"""Measure latency by route. It is always reported, but judged only where a rule sets a bound."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil

from msgspec.structs import replace

from tapedeck.model.rules import Latency
from tapedeck.model.verdict import Difference, Result, RouteLatency


def measure_latencies(results: Sequence[Result], rules: Sequence[Latency]) -> tuple[RouteLatency, ...]:
    by_route: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        if result.live:
            by_route[result.route].append(result)
    return tuple(
        RouteLatency(
            route,
            _p95([result.source.elapsed * 1000 for result in group]),
            _p95([result.milliseconds for result in group]),
            min((rule.p95_ms for rule in rules if rule.covers(route)), default=None),
        )
        for route, group in by_route.items()
    )


def apply_latency_bounds(results: Sequence[Result], measured: Sequence[RouteLatency]) -> list[Result]:
    """On each route whose p95 is over its bound, fail the cases that were over the bound themselves."""
    slow = {each.route: each for each in measured if each.bound_ms is not None and each.p95_ms > each.bound_ms}

    def apply_bound(result: Result) -> Result:
        route = slow.get(result.route)
        if not route or not result.live or result.milliseconds <= (route.bound_ms or 0):
            return result
        difference = Difference("latency", "band", route.bound_ms, route.p95_ms, "the route's p95, in ms")
        return replace(result, verdict="fail", differences=(*result.differences, difference))

    return [apply_bound(result) for result in results]


def _p95(values: list[float]) -> float:
    return round(sorted(values)[ceil(len(values) * 0.95) - 1], 1)
