"""Judge a branch against its base: with the base's rules, confirmed differences, and the coverage of the change."""

from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.api.builds import Builds
from tapedeck.builds.git.merge_base import copy_of_folder
from tapedeck.checks.gate.confirm import Confirmation
from tapedeck.checks.gate.coverage import coverage_of_change
from tapedeck.checks.gate.coverage_command import run_coverage_command
from tapedeck.checks.gate.suite_changes import changed_goldens, with_tags_of
from tapedeck.errors import TapedeckError, UsageError
from tapedeck.model.progress import Progress, Work
from tapedeck.model.suite import Suite
from tapedeck.model.verdict import Run
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.replay.repeat import replay_repeatedly
from tapedeck.replay.selection import CaseSelection
from tapedeck.report.build import with_repeat_notes
from tapedeck.results.report import Coverage, Gate, GateChange
from tapedeck.storage.suite.folder import SuiteFolder, find_suite

_UNCONFIRMED = "the differences were not confirmed, because that needs a start command and fresh state for both builds"


class BranchSuite(NamedTuple):
    """The suite of a branch as it is to be judged, with what the branch has changed in it."""

    suite: Suite
    changes: list[GateChange]


def suite_of_base(folder: SuiteFolder, builds: Builds) -> SuiteFolder | None:
    with copy_of_folder(builds.base, folder.path) as copy:
        return find_suite(copy) if copy else None


def branch_suite(folder: SuiteFolder, builds: Builds, selection: CaseSelection) -> BranchSuite:
    base = suite_of_base(folder, builds)
    changes = changed_goldens(base, folder)
    if not base:
        changes.append(GateChange("noted", f"{builds.base.revision} has no suite {folder.path}, so all of it is new"))
    suite = with_tags_of(base.suite, folder.suite) if base and selection.tags else folder.suite
    return BranchSuite(suite, changes)


def gate_of(builds: Builds, suite_changes: list[GateChange], *, frozen: bool) -> Gate:
    changes = [*suite_changes, *builds.changes]
    return Gate(base=builds.base.revision, commit=builds.base.commit, frozen=frozen, changes=changes)


def judge_branch(
    judged: BranchSuite, builds: Builds, selection: CaseSelection, repeat: int = 1
) -> Work[tuple[Run, Coverage | None]]:
    new = builds.new
    if new.min_coverage and not new.coverage:
        raise UsageError("there is a least coverage, and nothing measures it", "pass --coverage COMMAND")
    old = builds.judged_old()
    if old and new.service.starts_fresh and repeat == 1:
        changed_cases = {case for change in judged.changes for case in change.cases}
        confirmation = Confirmation(judged.suite, selection, new, old, changed_cases)
        yield from confirmation.replay()
        coverage, trouble = yield from _measure(judged.suite, builds)
        run = yield from confirmation.confirm()
    else:
        run = with_repeat_notes((yield from replay_repeatedly(judged.suite, new, selection, repeat)))
        coverage, trouble = yield from _measure(judged.suite, builds)
        if run.exit_code == 1 and repeat == 1:
            run = run.with_note(_UNCONFIRMED)
    return replace(run, trouble=run.trouble or trouble), coverage


def _measure(suite: Suite, builds: Builds) -> Work[tuple[Coverage | None, str]]:
    """The coverage, or why there is none. The findings of the run are still worth a report then."""
    if not builds.new.coverage:
        return None, ""
    yield Progress("reading the coverage")
    scrub = RunSecrets(suite, settings=builds.new.secrets).begin_pass().scrub_text
    try:
        report = run_coverage_command(builds.new.coverage, scrub)
        return coverage_of_change(report, builds.base, builds.new.min_coverage), ""
    except TapedeckError as error:
        return None, f"{error.message}\n{error.hint}"
