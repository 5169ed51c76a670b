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
        run = yield from replay(suite, settings, selection)
        if times == 1 or run.trouble or run.went_around:
            return RepeatedRun(run)
        runs.append(run)
    return _combine(runs)


def check_repeatable(suite: Suite, settings: ReplaySettings, selection: CaseSelection) -> None:
    """Raise UsageError if the cases to send write, and the service does not start each run with fresh state."""
    sent = cases_to_send(suite, selection.judged(suite), settings.schedule)
    message = "the suite writes, so each of several runs needs fresh state"
    require_fresh_state(sent, settings, message)


def _combine(runs: Sequence[Run]) -> RepeatedRun:
    """One run with the worst result of each case, and the history of each case that did not always pass."""
    by_case = defaultdict(list)
    for run in runs:
        for result in run.results:
            by_case[result.id].append(result)
    worst_results = []
    histories = []
    for results in by_case.values():
        worst = min(results, key=lambda result: _WORST_FIRST.index(result.verdict))
        if worst.verdict not in ("pass", "skipped"):
            history = CaseHistory(results)
            histories.append(history)
            worst = _mark_if_flaky(worst, history, len(runs))
        worst_results.append(worst)
    seconds = sum(run.seconds for run in runs)
    combined = replace(runs[0], results=tuple(worst_results), findings=group_findings(worst_results), seconds=seconds)
    return RepeatedRun(combined, histories, len(runs))


def _mark_if_flaky(result: Result, history: CaseHistory, times: int) -> Result:
    if not history.flaky:
        return result
    label = f"flaky: it did not pass in {history.failures} of {times} runs"
    reason = f"{result.reason}; {label}" if result.reason else label
    return replace(result, flaky=True, reason=reason)
