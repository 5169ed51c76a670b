"""Replay several times, to tell a case that is flaky from one that changed."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from tapedeck.compare.findings import group_findings
from tapedeck.model.progress import Work
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Suite
from tapedeck.model.verdict import Result, Run
from tapedeck.replay.run import replay
from tapedeck.replay.selection import CaseSelection, require_fresh_state
from tapedeck.results.suites import CaseHistory, RepeatedRun

_WORST_FIRST = ("error", "fail", "blocked", "skipped", "pass")


def replay_repeatedly(
    suite: Suite, settings: ReplaySettings, selection: CaseSelection, times: int
) -> Work[RepeatedRun]:
    if times > 1:
        require_fresh_state(suite, settings, selection)
    runs: list[Run] = []
    while len(runs) < times and not (runs and runs[-1].trouble):
        runs.append(
            (yield from replay(suite, settings if times == 1 else replace(settings, fail_fast=False), selection))
        )
    if times == 1 or runs[-1].trouble:
        return RepeatedRun(runs[-1])
    by_case = defaultdict(list)
    for result in (result for run in runs for result in run.results):
        by_case[result.case.id].append(result)
    unsteady = {
        name: CaseHistory(each) for name, each in by_case.items() if _worst(each).verdict not in ("pass", "skipped")
    }
    worst = [_labelled(_worst(each), unsteady.get(name), times) for name, each in by_case.items()]
    run = replace(
        runs[0], results=tuple(worst), findings=group_findings(worst), seconds=sum(run.seconds for run in runs)
    )
    return RepeatedRun(run, list(unsteady.values()), times)


def _worst(results: Sequence[Result]) -> Result:
    return min(results, key=lambda result: _WORST_FIRST.index(result.verdict))


def _labelled(result: Result, unsteady: CaseHistory | None, times: int) -> Result:
    if not unsteady or not unsteady.flaky:
        return result
    label = f"flaky: it did not pass in {unsteady.failures} of {times} runs"
    return replace(result, flaky=True, reason="; ".join(filter(None, (result.reason, label))))
