"""Replay on the new build, and confirm each difference against both builds before it is reported."""

import os
from collections.abc import Container
from functools import partial
from typing import Literal

from msgspec.structs import replace

from tapedeck.builds.lanes import Lanes
from tapedeck.checks.gate.evidence import Evidence
from tapedeck.checks.gate.hidden_values import with_hidden_values_compared
from tapedeck.checks.gate.suspects import RUNS_TO_EXCUSE
from tapedeck.errors import IncompleteError, TapedeckError
from tapedeck.model.phrases import list_some
from tapedeck.model.progress import Work, relabelled
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Suite
from tapedeck.model.verdict import Run
from tapedeck.replay.adapt_suite import with_patience_spent
from tapedeck.replay.run import RunInterrupted, replay
from tapedeck.replay.selection import CaseSelection
from tapedeck.storage.config.keys import find_key

type _Side = Literal["new", "old"]

_FEWEST_RUNS = 3
_CHECKPOINTS = (_FEWEST_RUNS, RUNS_TO_EXCUSE, 12, 20, 30, 45, 60)
"""After so many runs of each build, the evidence is weighed. Each change of build may cost a `setup`."""
_KEY_BYTES = 32
_ADVICE_ON_BOTH = (
    "this change did not cause it, or both start commands run the same code; "
    "after a change of fixtures, run tapedeck calibrate SUITE --base REV --reason TEXT"
)


class _OldBuildStoppedError(Exception):
    """It has left out a call, perhaps one that the branch has added. It may not be run again, and that is no fault."""


class Confirmation:
    def __init__(
        self,
        suite: Suite,
        selection: CaseSelection,
        new: ReplaySettings,
        old: ReplaySettings,
        changed_cases: Container[str] = (),
    ) -> None:
        """`changed_cases` are those whose goldens the branch has changed."""
        key = find_key() or os.urandom(_KEY_BYTES)
        self._settings = {"new": _with_key(new, key), "old": _with_key(old, key)}
        self._lanes = {side: Lanes(settings) for side, settings in self._settings.items()}
        self._suite = suite
        self._selection = selection
        self._changed_cases = changed_cases
        self._runs: dict[_Side, list[Run]] = {"new": [], "old": []}
        self._ran_last: _Side = "new"

    def replay(self) -> Work[None]:
        """Make the run that is on trial. It leaves out the client's pauses, unless a case fails after one."""
        with_pauses = self._suite
        self._suite = replace(with_pauses, cases=tuple(replace(case, patience=0.0) for case in with_pauses.cases))
        hasty = yield from replay(self._suite, self._settings["new"], self._selection)
        self._runs["new"] = [hasty]
        if not _may_be_confirmed(hasty):
            return
        failed = [result.case.id for result in hasty.results if result.verdict in ("fail", "blocked")]
        paced = with_patience_spent(with_pauses.cases, until="" if self._settings["new"].fail_fast else failed[-1])
        if paced != list(with_pauses.cases):
            self._suite = replace(with_pauses, cases=tuple(replace(case, patience=0.0) for case in paced))
            yield from self._replay_with_pauses(hasty)

    def confirm(self) -> Work[Run]:
        """The run on trial, without the differences that the old build's own variation explains."""
        try:
            return (yield from self._confirm())
        except KeyboardInterrupt:
            noted = self._runs["new"][0].with_note("the differences are not confirmed: the run was interrupted")
            raise RunInterrupted(replace(noted, interrupted=True)) from None
        except _OldBuildStoppedError:
            note = "the old build does not make a call that the suite has, so the builds were not compared"
            return self._runs["new"][0].with_note(note)
        except TapedeckError as error:
            trouble = f"the builds could not be compared: {error.message}"
            return replace(self._runs["new"][0], trouble=f"{trouble}\n{error.hint}" if error.hint else trouble)

    def _replay_with_pauses(self, hasty: Run) -> Work[None]:
        """One good run could be luck, if the build is flaky. So it takes several to put the blame on the pauses."""
        runs: list[Run] = []
        while len(runs) < _FEWEST_RUNS and not any(run.exit_code for run in runs):
            work = replay(self._suite, self._settings["new"], self._selection)
            runs.insert(0, (yield from relabelled(work, "replaying with the client's pauses")))
        if not runs[0].exit_code:
            paths = list_some(finding.path for finding in hasty.findings)
            note = f"{paths} differed without the client's pauses, and in none of {len(runs)} runs with them"
            runs[0] = runs[0].with_note(note)
        self._runs["new"] = runs

    def _confirm(self) -> Work[Run]:
        first = self._runs["new"][0]
        if first.trouble or first.went_around or first.exit_code not in (0, 1):
            return first
        if first.tally.unkeyed:
            yield from self._add_runs("old", 1)
        if not self._compared("new")[0].exit_code:
            return self._compared("new")[0]
        for count in _CHECKPOINTS:
            yield from self._run_both(count)
            evidence = self._evidence(is_final=count == _CHECKPOINTS[-1])
            conclusions = set(evidence.conclusions.values())
            if "open" not in conclusions:
                break
            is_red_anyway = bool(conclusions - {"open", "excused"})
            if is_red_anyway and count >= RUNS_TO_EXCUSE:
                evidence = self._evidence(is_final=True)
                break
        return evidence.as_one_run(_ADVICE_ON_BOTH)

    def _run_both(self, count: int) -> Work[None]:
        sides: tuple[_Side, _Side] = ("new", "old") if self._ran_last == "new" else ("old", "new")
        for side in sides:
            yield from self._add_runs(side, count)

    def _add_runs(self, side: _Side, count: int) -> Work[None]:
        """Add runs of one build until it has so many. After a change of build the first goes alone, for its `setup`."""
        has_setup_to_run = side != self._ran_last and self._settings[side].service.setup
        self._ran_last = side
        if has_setup_to_run:
            yield from self._add_runs(side, len(self._runs[side]) + 1)
        tasks = [partial(self._replay_again, side, number + 1) for number in range(len(self._runs[side]), count)]
        with self._lanes[side].side_by_side(tasks) as runs:
            for work in runs:
                run = yield from work
                if run.went_around and side == "old":
                    raise _OldBuildStoppedError
                if problem := run.trouble or run.went_around:
                    raise IncompleteError(f"on the {side} build, {problem}")
                self._runs[side].append(run)

    def _replay_again(self, side: _Side, number: int, lane: ReplaySettings) -> Work[Run]:
        work = replay(self._suite, replace(lane, fail_fast=False), self._selection)
        paths = list_some(finding.path for finding in self._runs["new"][0].findings)
        return relabelled(work, f"confirming {paths or 'hidden values'}, run {number} of the {side} build")

    def _compared(self, side: _Side) -> list[Run]:
        if not self._runs["new"][0].tally.unkeyed:
            return self._runs[side]
        reference = self._runs["old"][0]
        return [with_hidden_values_compared(run, reference, self._changed_cases) for run in self._runs[side]]

    def _evidence(self, *, is_final: bool) -> Evidence:
        return Evidence(self._suite, self._compared("new"), self._compared("old"), is_final=is_final)


def _may_be_confirmed(run: Run) -> bool:
    return run.exit_code == 1 and not run.went_around


def _with_key(settings: ReplaySettings, key: bytes) -> ReplaySettings:
    return replace(settings, secrets=replace(settings.secrets, key=key))
