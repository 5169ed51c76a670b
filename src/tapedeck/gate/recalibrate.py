"""Calibrate a suite that has been calibrated before, without letting that bless a regression.

The build must first pass the canary, or it is no baseline. Then new cases get their goldens. An old case changes only
with a reason: when its noise is other than it was, or when it is in the holdout and the baseline now answers otherwise.
The whole suite is calibrated afresh for this, and only those cases are brought over from that run.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.bind.dates import shifted
from tapedeck.calibrate.run import RUNS, calibrate
from tapedeck.compare.findings import group_findings
from tapedeck.content.address import ValuePath, outermost_path, parse_address
from tapedeck.errors import IncompleteError
from tapedeck.gate.rejudge import RunAnswers, rejudge
from tapedeck.gate.relink import rebind_links
from tapedeck.gate.translate import Translation
from tapedeck.model.progress import Work
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Difference, Result, Run
from tapedeck.redact.sanitizer import case_to_exchange
from tapedeck.replay.run import replay
from tapedeck.replay.selection import CaseSelection
from tapedeck.results.suites import UnreproducedCase

UNANSWERED = 0
"""The status of a case that waits for the baseline to give its answer."""


class Recalibration(NamedTuple):
    canary: Run
    """The old cases of the canary on this build, without what merely varies. Unless it is green, nothing follows."""
    unreproduced: Sequence[UnreproducedCase] = ()
    fresh: Suite | None = None
    """The whole suite, calibrated from nothing."""
    new: Sequence[str] = ()
    noisier: Mapping[str, Sequence[str]] = {}
    """For the old cases of the canary, the addresses whose noise is other than it was."""
    holdout: Sequence[str] = ()
    """The old cases of the holdout whose answer or noise is other than it was."""
    holdout_is_red: bool = False
    canary_varies: bool = False
    """Until the new noise is taken, the canary fails."""


def recalibrate(suite: Suite, settings: ReplaySettings, runs: int = RUNS) -> Work[Recalibration]:
    lenient = replace(settings, latency=(), fail_fast=False, comparison=replace(settings.comparison, strict=False))
    run = yield from replay(suite, lenient, CaseSelection(split="all"))
    if error := run.trouble or next((f"{r.case.id}: {r.reason}" for r in run.results if r.verdict == "error"), ""):
        raise IncompleteError(error, "the suite is as it was")
    old = [result for result in run.results if result.case.calibrated and result.verdict != "skipped"]
    canary = [result for result in old if result.case.split == "canary"]
    if any(not result.live or result.live.response.status != result.case.response.status for result in canary):
        return Recalibration(_of(run, canary))
    calibration = yield from calibrate(replace(suite, cases=tuple(_trial(c, run) for c in suite.cases)), settings, runs)
    if calibration.unreproduced:
        return Recalibration(_of(run, canary), calibration.unreproduced)
    fresh = {case.id: case for case in calibration.suite.cases if not case.skip}
    noisier = {r.case.id: _other_noise(r.case, fresh[r.case.id]) for r in old if r.case.id in fresh}
    held = [result for result in old if result.case.split == "holdout"]
    return Recalibration(
        canary=_of(run, [_steady(result, noisier[result.case.id]) for result in canary]),
        fresh=calibration.suite,
        new=[case.id for case in suite.cases if not case.calibrated and case.id in fresh and not case.retired],
        noisier={result.case.id: found for result in canary if (found := noisier[result.case.id])},
        holdout=[r.case.id for r in held if r.case.id in fresh and (r.differences or noisier[r.case.id])],
        holdout_is_red=any(result.verdict != "pass" for result in held),
        canary_varies=any(result.differences for result in canary),
    )


def take_fresh_goldens(suite: Suite, fresh: Suite, names: Sequence[str], settings: ReplaySettings) -> Suite:
    """The suite with the fresh goldens and noise of these cases, in its own ids and on its own timeline."""
    then = next((case.started for case in suite.cases if case.calibrated), suite.cases[0].started)
    fresh = replace(fresh, cases=tuple(shifted(fresh.cases, settings.adaptations.shift, then, suite.utc_offset)))
    old, theirs = ({case.id: case for case in each.cases} for each in (suite, fresh))
    answers = {name: case_to_exchange(case) for name, case in theirs.items() if old[name].calibrated and not case.skip}
    keyed = fresh.key_fingerprint == suite.key_fingerprint
    translation = Translation(
        suite, rejudge(suite, settings.comparison, RunAnswers(settings.target.url, keyed, answers))
    )
    cases, wanted = dict(old), set(names)
    shift = next((old[name].started - theirs[name].started for name in answers), 0.0)
    for name, case in theirs.items():
        shift = old[name].started - case.started if name in answers else shift
        if name in wanted:
            cases[name] = translation.case(case, round(case.started + shift, 3))
    kept = rebind_links([case for name, case in cases.items() if name not in wanted], old, cases)
    taken = rebind_links([cases[name] for name in wanted], theirs, cases)
    cases |= {case.id: case for case in (*kept, *taken)}
    return replace(suite, cases=tuple(cases.values()), secrets=fresh.secrets)


def _of(run: Run, results: list[Result]) -> Run:
    return replace(run, results=tuple(results), findings=group_findings(results), unused_rules=(), latency=())


def _trial(case: Case, run: Run) -> Case:
    """The case as calibration gets it. The canary and a tape vouch for a status; for the rest, the baseline does."""
    free = case.retired or case.response.status == UNANSWERED or (case.calibrated and case.split == "holdout")
    if case.skip or not free:
        return case
    if live := run.answers.get(case.id):
        return replace(case, response=replace(case.response, status=live.response.status))
    return replace(case, skip="it was not sent")


def _other_noise(old: Case, fresh: Case) -> list[str]:
    """Where calibration finds noise that the case lacks, or tests noise that was only assumed."""
    had, has = _kinds(old), _kinds(fresh)
    more = (at for at, noise in fresh.noise.items() if has[_leaf(at)] - had.get(_leaf(at), set()) and noise)
    assumed = (address for address, noise in old.noise.items() if any(each.assumed for each in noise))
    return sorted({*more, *assumed})


def _kinds(case: Case) -> dict[ValuePath, set[str]]:
    kinds: dict[ValuePath, set[str]] = {}
    for address, noise in case.noise.items():
        kinds.setdefault(_leaf(address), set()).update(each.kind for each in noise)
    return kinds


def _leaf(address: str) -> ValuePath:
    return outermost_path(parse_address(address))


def _steady(result: Result, noisier: Sequence[str]) -> Result:
    """The result without the differences that new noise accounts for. What is missing or retyped is never noise."""
    leaves = set(map(_leaf, noisier))

    def varies(difference: Difference) -> bool:
        return difference.kind in ("value", "band", "order") and _leaf(difference.path) in leaves

    left = tuple(difference for difference in result.differences if not varies(difference))
    return replace(result, differences=left, verdict="fail" if left else "pass")
