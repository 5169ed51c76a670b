"""Add, describe, retire and explain single cases. Each is named by its id or its `seq`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from tapedeck.api.calibrate import calibrate_on_baseline
from tapedeck.api.options import AnyPath, Options, as_list, settings_of
from tapedeck.config.settings import load_settings
from tapedeck.effects.probes.rules import with_probes
from tapedeck.errors import UsageError
from tapedeck.gate.add_case import add_request
from tapedeck.gate.dependency_failure_case import add_failing_copy, check_is_called, read_failures
from tapedeck.gate.describe_cases import build_explanation, change_cases, with_labels, with_retired
from tapedeck.gate.ledger import open_complete_suite, require_reason, save_change
from tapedeck.gate.parse_curl import read_curl
from tapedeck.gate.recalibrate import take_fresh_goldens
from tapedeck.model.progress import OnProgress, Work, finish
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Provenance, Suite
from tapedeck.replay.selection import find_case
from tapedeck.results.gate import CaseExplanation
from tapedeck.results.suites import CanaryFailedError
from tapedeck.suite.folder import SuiteFolder, editing_suite, read_suite

_WRITE_IN_THE_MIDDLE = "a write changes what later cases see: give --after a later case"


def add_case(
    suite: AnyPath,
    curl: str | Sequence[str] = (),
    *,
    like: str = "",
    after: str = "",
    fail: Sequence[str] = (),
    name: str | None = None,
    note: str | None = None,
    tags: Sequence[str] = (),
    provenance: Provenance | None = None,
    reason: str | None = None,
    on_progress: OnProgress | None = None,
    **options: Unpack[Options],
) -> Case:
    """Add a pinned case, as `tapedeck case add` does. The baseline gives its answer.

    The request comes from a curl command. With `fail`, such as `PAY=503`, it may also be that of the case `like`.
    """
    folder = open_complete_suite(Path(suite))
    old, settings = folder.suite, settings_of(options)
    template, predecessor = (find_case(old, each) if each else None for each in (like, after))
    failures = read_failures(as_list(fail), old)
    if curl or not (template and failures):
        if not curl:
            raise UsageError("there is no request to add", "give a curl command after --, or --like CASE with --fail")
        grown, new = add_request(old, read_curl(as_list(curl)), settings.secrets, template, predecessor)
        places = [(change_cases(grown, [new.id], lambda case: replace(case, failing=failures)), new)]
    else:  # just before that case, the state is such that the call is made
        positions = [old.cases.index(predecessor) + 1] if predecessor else [old.cases.index(template), len(old.cases)]
        places = [add_failing_copy(old, template, failures, position) for position in positions]
    grown, new = finish(_calibrate_in_first_place(folder, places, settings), on_progress)
    check_is_called(find_case(grown, new.id), failures)
    labels = {"name": name, "note": note, "provenance": provenance}
    grown = change_cases(grown, [new.id], lambda case: with_labels(case, as_list(tags), (), **labels))
    if (probed := with_probes(grown, settings.probes)) is not grown:  # a probe takes its values from the answer
        found, fresh = finish(calibrate_on_baseline(folder, probed, settings), on_progress)
        grown = take_fresh_goldens(probed, fresh, found.new, settings)
    save_change(folder, grown, "add", reason or note or name or "a boundary case", {new.id: [new.route]})
    return find_case(grown, new.id)


def _calibrate_in_first_place(
    folder: SuiteFolder, places: Sequence[tuple[Suite, Case]], settings: ReplaySettings
) -> Work[tuple[Suite, Case]]:
    """Each suite has the new case in another place. Use the first in which it changes no other case's answer."""
    (grown, new), *others = places
    advice = _WRITE_IN_THE_MIDDLE if others or (new.writes and grown.cases[-1].id != new.id) else ""
    try:
        found, fresh = yield from calibrate_on_baseline(folder, grown, settings, advice=advice)
    except CanaryFailedError:
        if not others:
            raise
        return (yield from _calibrate_in_first_place(folder, others, settings))
    if new.id not in found.new:
        raise UsageError("nothing was added: a case that it needs gave no value", "replay the suite to see which")
    if advice and found.holdout_fails:
        raise UsageError("nothing was added: the holdout does not pass with it", advice)
    return take_fresh_goldens(grown, fresh, [new.id], settings), new


def describe_cases(
    suite: AnyPath,
    cases: Sequence[str],
    *,
    name: str | None = None,
    note: str | None = None,
    tags: Sequence[str] = (),
    untags: Sequence[str] = (),
    provenance: Provenance | None = None,
    pinned: bool | None = None,
) -> None:
    """Give cases a name, a note, tags, a provenance or a pin, as `tapedeck case set` does."""
    labels = {"name": name, "note": note, "provenance": provenance, "pinned": pinned}
    if not tags and not untags and all(value is None for value in labels.values()):
        raise UsageError("say what to set", "pass --name, --note, --tag, --untag, --provenance, --pin or --unpin")
    added, removed = as_list(tags), as_list(untags)
    with editing_suite(Path(suite)) as folder:
        folder.write(
            change_cases(folder.suite, as_list(cases), lambda case: with_labels(case, added, removed, **labels))
        )


def retire_cases(suite: AnyPath, cases: Sequence[str], reason: str) -> None:
    """Stop judging cases, as `tapedeck case retire` does."""
    _set_retired(Path(suite), as_list(cases), reason, retired=True)


def restore_cases(suite: AnyPath, cases: Sequence[str], reason: str) -> None:
    """Judge retired cases again, as `tapedeck case restore` does."""
    _set_retired(Path(suite), as_list(cases), reason, retired=False)


def explain_case(suite: AnyPath, case: str) -> CaseExplanation:
    """What a case protects and needs, and which of its values are not compared exactly, as `tapedeck explain` shows."""
    stored, settings = read_suite(Path(suite)), load_settings()
    return build_explanation(stored, find_case(stored, case), settings.for_comparison(), settings.pause)


def _set_retired(path: Path, cases: Sequence[str], reason: str, *, retired: bool) -> None:
    why = require_reason(reason)
    with editing_suite(path) as folder:
        new = with_retired(folder.suite, cases, why if retired else "")
        save_change(folder, new, "retire" if retired else "restore", why)
