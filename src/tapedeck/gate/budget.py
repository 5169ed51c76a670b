"""How long a suite takes, and the part of it that is worth the most in less time."""

import heapq
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import median

from msgspec.structs import replace

from tapedeck.gate.case_features import Features, features_of
from tapedeck.model.progress import Work
from tapedeck.model.settings import ReplaySettings, Schedule
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Run
from tapedeck.replay.run import replay
from tapedeck.replay.selection import CaseSelection, cases_to_send, require_fresh_state
from tapedeck.replay.sender import pause_before
from tapedeck.replay.write_guard import is_write
from tapedeck.results.gate import FastSubset, Timing

RUNS = 3
_LEAST_COST = 0.001  # so that a case which is sent anyway is still ranked by what it covers


def time_suite(suite: Suite, settings: ReplaySettings, selection: CaseSelection) -> Work[Timing]:
    require_fresh_state(suite, settings, selection)
    runs: list[Run] = []
    for _ in range(RUNS):
        runs.append((yield from replay(suite, settings, selection)))
        if runs[-1].exit_code:
            return Timing(runs, {})
    sent = [case for case in suite.cases if all(case.id in run.answers for run in runs)]
    costs = {case.id: _seconds(case, runs) + pause_before(case, settings.schedule) for case in sent}
    return Timing(runs, costs, {case.id: case.route for case in sent})


def choose_fast_subset(suite: Suite, settings: ReplaySettings, timing: Timing, budget: float) -> FastSubset:
    """The cases that cover the most features within the budget, counting all that must be sent for their sake."""
    cases = [result.case for result in timing.runs[0].results if result.live]
    covers = dict(zip((case.id for case in cases), features_of(cases, settings.comparison.headers), strict=True))
    ranked = _ranked(suite, settings.schedule, covers, timing.costs, budget - timing.overhead)

    def seconds(count: int) -> float:
        sent = (
            cases_to_send(suite, sorted(ranked[:count], key=lambda case: case.seq), settings.schedule) if count else []
        )
        return timing.overhead + sum(timing.costs.get(case.id, 0.0) for case in sent)

    count = bisect_right(range(1, len(ranked) + 1), budget, key=seconds)
    covered = set().union(*(covers[case.id] for case in ranked[:count]))
    return FastSubset(ranked[:count], seconds(count), len(covered), len(set().union(*covers.values())))


def tag_only(suite: Suite, cases: Sequence[Case], tag: str) -> Suite:
    """The suite with this tag on these cases, and on no other."""
    ids = {case.id for case in cases}
    tags = ((*(other for other in case.tags if other != tag), *[tag] * (case.id in ids)) for case in suite.cases)
    return replace(suite, cases=tuple(replace(case, tags=each) for case, each in zip(suite.cases, tags, strict=True)))


def _seconds(case: Case, runs: Sequence[Run]) -> float:
    return median(run.answers[case.id].ended - run.answers[case.id].started for run in runs)


def _ranked(
    suite: Suite,
    schedule: Schedule,
    covers: Mapping[str, Features],
    costs: Mapping[str, float],
    left: float,
) -> list[Case]:
    """Greedily, by new features per second. A case costs its own time and that of the writes which it adds."""
    own = [costs.get(case.id, 0.0) for case in suite.cases]
    forced = [own[n] * bool(is_write(c, schedule) or pause_before(c, schedule)) for n, c in enumerate(suite.cases)]
    up_to, paid = list(accumulate(forced)), 0.0
    covered: Features = set()
    heap = [(-float("inf"), n) for n, case in enumerate(suite.cases) if case.id in covers]
    ranked = []
    while heap:
        n = heapq.heappop(heap)[1]
        gain, cost = covers[suite.cases[n].id] - covered, own[n] - forced[n] + max(0.0, up_to[n] - paid)
        if not gain or cost > left:
            continue
        if heap and (worth := -len(gain) / max(cost, _LEAST_COST)) > heap[0][0]:
            heapq.heappush(heap, (worth, n))
            continue
        ranked.append(suite.cases[n])
        covered |= gain
        left, paid = left - cost, max(paid, up_to[n])
    return ranked
