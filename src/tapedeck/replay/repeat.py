"""Replay several times, to tell a case that is flaky from one that changed."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from tapedeck.model.progress import Work
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Suite
from tapedeck.model.verdict import Result, Run
from tapedeck.replay.run import replay
from tapedeck.replay.selection import CaseSelection, cases_to_send
from tapedeck.replay.write_guard import require_fresh_state
from tapedeck.results.suites import CaseHistory, RepeatedRun
from tapedeck.verdict.compare.group_findings import group_findings

_WORST_FIRST = ("error", "fail", "blocked", "skipped", "pass")


def replay_repeatedly(
    suite: Suite, settings: ReplaySettings, selection: CaseSelection, times: int
) -> Work[RepeatedRun]:
    if times > 1:
        check_repeatable(suite, settings, selection)
        settings = replace(settings, fail_fast=False)
    runs: list[Run] = []
    for _ in range(times):
        runs.append((yield from replay(suite, settings, selection)))
        if times == 1 or runs[-1].trouble or runs[-1].went_around:
            return RepeatedRun(runs[-1])
    by_case = defaultdict(list)
    for result in (result for run in runs for result in run.results):
        by_case[result.id].append(result)
    unsteady = {
        name: CaseHistory(each) for name, each in by_case.items() if _worst(each).verdict not in ("pass", "skipped")
    }
    worst = [_mark_if_flaky(_worst(each), unsteady.get(name), times) for name, each in by_case.items()]
    seconds = sum(run.seconds for run in runs)
    run = replace(runs[0], results=tuple(worst), findings=group_findings(worst), seconds=seconds)
    return RepeatedRun(run, list(unsteady.values()), times)


def check_repeatable(suite: Suite, settings: ReplaySettings, selection: CaseSelection) -> None:
    """Raise UsageError if the cases to send write, and the service does not start each run with fresh state."""
    sent = cases_to_send(suite, selection.judged(suite), settings.schedule)
    message = "the suite writes, so each of several runs needs fresh state"
    require_fresh_state(sent, settings, message)


def _worst(results: Sequence[Result]) -> Result:
    return min(results, key=lambda result: _WORST_FIRST.index(result.verdict))


def _mark_if_flaky(result: Result, history: CaseHistory | None, times: int) -> Result:
    if not history or not history.flaky:
        return result
    label = f"flaky: it did not pass in {history.failures} of {times} runs"
    return replace(result, flaky=True, reason="; ".join(filter(None, (result.reason, label))))
