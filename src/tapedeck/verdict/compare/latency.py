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
    latencies = []
    for route, group in by_route.items():
        golden_times = [result.source.elapsed * 1000 for result in group]
        live_times = [result.milliseconds for result in group]
        bounds = [rule.p95_ms for rule in rules if rule.covers(route)]
        latencies.append(RouteLatency(route, _p95(golden_times), _p95(live_times), min(bounds, default=None)))
    return tuple(latencies)


def apply_latency_bounds(results: Sequence[Result], measured: Sequence[RouteLatency]) -> list[Result]:
    """On each route whose p95 is over its bound, fail the cases that were over the bound themselves."""
    by_route = {latency.route: latency for latency in measured}
    return [_apply_bound(result, by_route.get(result.route)) for result in results]


def _apply_bound(result: Result, route: RouteLatency | None) -> Result:
    if not route or route.bound_ms is None or not result.live:
        return result
    if route.p95_ms <= route.bound_ms or result.milliseconds <= route.bound_ms:
        return result
    difference = Difference("latency", "band", route.bound_ms, route.p95_ms, "the route's p95, in ms")
    return replace(result, verdict="fail", differences=(*result.differences, difference))


def _p95(values: list[float]) -> float:
    rank = ceil(len(values) * 0.95)
    return round(sorted(values)[rank - 1], 1)
