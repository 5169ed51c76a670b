"""Replay several times, to tell a case that is flaky from one that changed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.compare.findings import group_findings
from tapedeck.errors import UsageError
from tapedeck.model.events import Work
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Suite
from tapedeck.model.verdict import Difference, Result, Run
from tapedeck.replay.run import replay
from tapedeck.replay.selection import Selection, to_send
from tapedeck.replay.sender import writes

_WORST_FIRST = ("error", "fail", "blocked", "skipped", "pass")


class Unsteady(NamedTuple):
    """A case that did not pass every time."""

    results: Sequence[Result]
    """One for each run."""

    @property
    def failures(self) -> int:
        return sum(result.verdict != "pass" for result in self.results)

    @property
    def flaky(self) -> bool:
        """It changed if some difference showed in every run."""
        everywhere = any(len(each) == len(self.results) for each in self.by_place().values())
        return not everywhere and {result.verdict for result in self.results} != {"blocked"}

    def by_place(self) -> dict[str, list[Difference]]:
        """The differences at each address, one for each run that had one."""
        places = defaultdict(list)
        for result in self.results:
            for path, difference in {each.path: each for each in result.differences}.items():
                places[path].append(difference)
        return places


class Repeated(NamedTuple):
    run: Run
    """Each case with its worst result."""
    unsteady: Sequence[Unsteady] = ()
    times: int = 1


def repeat(suite: Suite, settings: Settings, selection: Selection, times: int) -> Work[Repeated]:
    if times > 1:
        require_fresh_state(suite, settings, selection)
    runs: list[Run] = []
    while len(runs) < times and not (runs and runs[-1].trouble):
        runs.append(
            (yield from replay(suite, settings if times == 1 else replace(settings, fail_fast=False), selection))
        )
    if times == 1 or runs[-1].trouble:
        return Repeated(runs[-1])
    by_case = defaultdict(list)
    for result in (result for run in runs for result in run.results):
        by_case[result.case.id].append(result)
    unsteady = {
        name: Unsteady(each) for name, each in by_case.items() if _worst(each).verdict not in ("pass", "skipped")
    }
    worst = [_labelled(_worst(each), unsteady.get(name), times) for name, each in by_case.items()]
    run = replace(
        runs[0], results=tuple(worst), findings=group_findings(worst), seconds=sum(run.seconds for run in runs)
    )
    return Repeated(run, list(unsteady.values()), times)


def require_fresh_state(suite: Suite, settings: Settings, selection: Selection) -> None:
    sent = to_send(suite, selection.judged(suite), settings)
    if any(writes(case, settings) for case in sent) and not settings.starts_fresh:
        raise UsageError(
            "the suite writes, so each of several runs needs fresh state",
            "pass --start COMMAND to start the service for each run, or --reset COMMAND if it keeps running",
        )


def _worst(results: Sequence[Result]) -> Result:
    return min(results, key=lambda result: _WORST_FIRST.index(result.verdict))


def _labelled(result: Result, unsteady: Unsteady | None, times: int) -> Result:
    if not unsteady or not unsteady.flaky:
        return result
    label = f"flaky: it did not pass in {unsteady.failures} of {times} runs"
    return replace(result, flaky=True, reason="; ".join(filter(None, (result.reason, label))))
