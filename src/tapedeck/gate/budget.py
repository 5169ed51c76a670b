"""How long a suite takes, and the part of it that is worth the most in less time."""

import heapq
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.gate.coverage import Features, features_of
from tapedeck.gate.repeat import require_fresh_state
from tapedeck.model.events import Work
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Run
from tapedeck.replay.run import replay
from tapedeck.replay.selection import Selection, to_send
from tapedeck.replay.sender import pause_before, writes

RUNS = 3
_LEAST_COST = 0.001  # so that a case which is sent anyway is still ranked by what it covers


class Timing(NamedTuple):
    runs: Sequence[Run]
    """It ends at the first that is not green."""
    costs: Mapping[str, float]
    """The median seconds of each case that was sent, with the pause before it."""

    @property
    def median(self) -> float:
        return median(run.seconds for run in self.runs)

    @property
    def overhead(self) -> float:
        """Starting and stopping the service, and comparing."""
        return max(0.0, self.median - sum(self.costs.values()))


class Core(NamedTuple):
    cases: Sequence[Case]
    seconds: float
    covered: int
    features: int


def time_suite(suite: Suite, settings: Settings, selection: Selection) -> Work[Timing]:
    require_fresh_state(suite, settings, selection)
    runs: list[Run] = []
    for _ in range(RUNS):
        runs.append((yield from replay(suite, settings, selection)))
        if runs[-1].exit_code:
            return Timing(runs, {})
    sent = (case for case in suite.cases if all(case.id in run.heard for run in runs))
    return Timing(runs, {case.id: _seconds(case, runs) + pause_before(case, settings) for case in sent})


def fast_core(suite: Suite, settings: Settings, timing: Timing) -> Core:
    """The cases that cover the most features within the budget, counting all that must be sent for their sake."""
    cases = [result.case for result in timing.runs[0].results if result.live]
    covers = dict(zip((case.id for case in cases), features_of(cases, settings), strict=True))
    budget = settings.budget
    ranked = _ranked(suite, settings, covers, timing.costs, budget - timing.overhead)

    def seconds(count: int) -> float:
        sent = to_send(suite, sorted(ranked[:count], key=lambda case: case.seq), settings) if count else []
        return timing.overhead + sum(timing.costs.get(case.id, 0.0) for case in sent)

    count = bisect_right(range(1, len(ranked) + 1), budget, key=seconds)
    covered = set().union(*(covers[case.id] for case in ranked[:count]))
    return Core(ranked[:count], seconds(count), len(covered), len(set().union(*covers.values())))


def tagged(suite: Suite, cases: Sequence[Case], tag: str) -> Suite:
    """The suite with this tag on these cases, and on no other."""
    ids = {case.id for case in cases}
    tags = ((*(other for other in case.tags if other != tag), *[tag] * (case.id in ids)) for case in suite.cases)
    return replace(suite, cases=tuple(replace(case, tags=each) for case, each in zip(suite.cases, tags, strict=True)))


def _seconds(case: Case, runs: Sequence[Run]) -> float:
    return median(run.heard[case.id].ended - run.heard[case.id].started for run in runs)


def _ranked(
    suite: Suite,
    settings: Settings,
    covers: Mapping[str, Features],
    costs: Mapping[str, float],
    left: float,
) -> list[Case]:
    """Greedily, by new features per second. A case costs its own time and that of the writes which it adds."""
    own = [costs.get(case.id, 0.0) for case in suite.cases]
    forced = [own[n] * bool(writes(c, settings) or pause_before(c, settings)) for n, c in enumerate(suite.cases)]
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
