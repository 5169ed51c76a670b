"""Time a suite, and choose the subset of it that covers the most within a time budget."""

import heapq
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import median

from msgspec.structs import replace

from tapedeck.curate.reduce.features import FeatureSet, features_of
from tapedeck.model.exchange import Sanitized
from tapedeck.model.progress import Work
from tapedeck.model.settings import ReplaySettings, Schedule
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Run
from tapedeck.replay.repeat import check_repeatable
from tapedeck.replay.run import replay
from tapedeck.replay.selection import CaseSelection, affects_later_cases, cases_to_send, pause_before
from tapedeck.results.gate import FastSubset, Timing

_TIMED_RUNS = 3
_LEAST_COST = 0.001  # so that a case which is sent anyway is still ranked by what it covers


def time_suite(suite: Suite, settings: ReplaySettings, selection: CaseSelection) -> Work[Timing]:
    """Replay the suite several times, and give each case's median time plus its pause. A failed run gives no times."""
    check_repeatable(suite, settings, selection)
    runs: list[Run] = []
    for _ in range(_TIMED_RUNS):
        runs.append((yield from replay(suite, settings, selection)))
        if runs[-1].exit_code:
            return Timing(runs, {})
    sent = [case for case in suite.cases if all(case.id in run.answers for run in runs)]
    seconds = {case.id: median(_seconds_taken(run.answers[case.id]) for run in runs) for case in sent}
    costs = {case.id: seconds[case.id] + pause_before(case, settings.schedule) for case in sent}
    return Timing(runs, costs, {case.id: case.route for case in sent})


def _seconds_taken(answer: Sanitized) -> float:
    """The time of a case and of its probes."""
    exchanges = [answer, *(effect.exchange for effect in answer.effects if effect.asked)]
    return sum(exchange.ended - exchange.started for exchange in exchanges)


def choose_fast_subset(suite: Suite, settings: ReplaySettings, timing: Timing, budget: float) -> FastSubset:
    """The cases that cover the most features within the budget, counting the cases that they need."""
    cases = [result.case for result in timing.runs[0].results if result.live and not result.asked]
    covers = dict(zip((case.id for case in cases), features_of(cases, settings.comparison.headers), strict=True))
    ranked = _rank_by_coverage(suite, settings.schedule, covers, timing.costs, budget - timing.overhead)

    def seconds(count: int) -> float:
        chosen = sorted(ranked[:count], key=lambda case: case.seq)
        sent = cases_to_send(suite, chosen, settings.schedule) if chosen else []
        return timing.overhead + sum(timing.costs.get(case.id, 0.0) for case in sent)

    count = bisect_right(range(1, len(ranked) + 1), budget, key=seconds)
    covered = set().union(*(covers[case.id] for case in ranked[:count]))
    return FastSubset(ranked[:count], seconds(count), len(covered), len(set().union(*covers.values())))


def tag_only(suite: Suite, cases: Sequence[Case], tag: str) -> Suite:
    """The suite with this tag on these cases, and on no other."""
    ids = {case.id for case in cases}
    untagged = (replace(c, tags=tuple(other for other in c.tags if other != tag)) for c in suite.cases)
    return replace(suite, cases=tuple(replace(c, tags=(*c.tags, tag)) if c.id in ids else c for c in untagged))


def _rank_by_coverage(
    suite: Suite, schedule: Schedule, covers: Mapping[str, FeatureSet], costs: Mapping[str, float], seconds_left: float
) -> list[Case]:
    """Pick cases greedily, by new features per second. A case costs its own time and that of the writes it adds."""
    own = [costs.get(case.id, 0.0) for case in suite.cases]
    always_paid = [own[n] if affects_later_cases(c, schedule) else 0.0 for n, c in enumerate(suite.cases)]
    always_paid_up_to, paid = list(accumulate(always_paid)), 0.0
    covered: FeatureSet = set()
    heap = [(-float("inf"), n) for n, case in enumerate(suite.cases) if case.id in covers]
    ranked = []
    while heap:
        n = heapq.heappop(heap)[1]
        gain = covers[suite.cases[n].id] - covered
        cost = own[n] - always_paid[n] + max(0.0, always_paid_up_to[n] - paid)
        if not gain or cost > seconds_left:
            continue
        if heap and (priority := -len(gain) / max(cost, _LEAST_COST)) > heap[0][0]:
            heapq.heappush(heap, (priority, n))
            continue
        ranked.append(suite.cases[n])
        covered |= gain
        seconds_left, paid = seconds_left - cost, max(paid, always_paid_up_to[n])
    return ranked
