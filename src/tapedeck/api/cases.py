"""Add, describe, retire and explain single cases. Each is named by its id or its `seq`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Unpack

from msgspec.structs import replace

from tapedeck.api.builds import baseline_of
from tapedeck.api.calibrate import calibrate_on_baseline
from tapedeck.api.options import AnyPath, Options, as_list
from tapedeck.curate.review.add_case import add_request
from tapedeck.curate.review.dependency_failure_case import (
    add_failing_copy,
    check_is_called,
    failures_without_a_call,
    positions_of_copy,
    read_failures,
)
from tapedeck.curate.review.describe_cases import build_explanation, change_cases, with_labels, with_retired
from tapedeck.curate.review.ledger import open_complete_suite, require_reason, save_change
from tapedeck.curate.review.parse_curl import read_curl
from tapedeck.curate.review.recalibrate import take_fresh_goldens
from tapedeck.effects.probes.rules import with_probes
from tapedeck.errors import UsageError
from tapedeck.model.progress import OnProgress, Work, finish
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Provenance, Suite
from tapedeck.replay.selection import find_case
from tapedeck.results.gate import CaseExplanation
from tapedeck.results.suites import CanaryFailedError
from tapedeck.storage.config.settings import load_settings
from tapedeck.storage.suite.folder import SuiteFolder, editing_suite, read_suite

_WRITE_IN_THE_MIDDLE = "a write changes what later cases see: give --after a later case"


class _Placement(NamedTuple):
    """A suite with a new case in one of the places where it could stand."""

    suite: Suite
    case: Case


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
    base: str = "",
    on_progress: OnProgress | None = None,
    **options: Unpack[Options],
) -> Case:
    """Add a pinned case, as `tapedeck case add` does. The baseline gives its answer.

    The request comes from a curl command. With `fail`, such as `PAY=503`, it may also be that of the case `like`.
    """
    folder = open_complete_suite(Path(suite))
    old = folder.suite
    with baseline_of(options, base) as settings:
        template = find_case(old, like) if like else None
        predecessor = find_case(old, after) if after else None
        failures = read_failures(as_list(fail), old)
        if curl:
            grown, new = add_request(old, read_curl(as_list(curl)), settings.secrets, template, predecessor)
            grown = change_cases(grown, [new.id], lambda case: replace(case, failing=failures))
            placements = [_Placement(grown, new)]
        elif template and failures:
            placements = []
            positions = [old.cases.index(predecessor) + 1] if predecessor else positions_of_copy(old, template)
            for position in positions:
                grown, new = add_failing_copy(old, template, failures, position)
                placements.append(_Placement(grown, new))
        else:
            raise UsageError("there is no request to add", "give a curl command after --, or --like CASE with --fail")
        grown, new = finish(_calibrate_in_first_place(folder, placements, settings), on_progress)
        check_is_called(find_case(grown, new.id), failures)
        labels = {"name": name, "note": note, "provenance": provenance}
        grown = change_cases(grown, [new.id], lambda case: with_labels(case, as_list(tags), (), **labels))
        if (probed := with_probes(grown, settings.probes)) is not grown:  # a probe takes its values from the answer
            found, fresh = finish(calibrate_on_baseline(folder, probed, settings), on_progress)
            grown = take_fresh_goldens(probed, fresh, found.new, settings)
    why = reason or note or name or "a boundary case"
    save_change(folder, grown, "add", why, {new.id: [new.route]})
    return find_case(grown, new.id)


def _calibrate_in_first_place(
    folder: SuiteFolder, placements: Sequence[_Placement], settings: ReplaySettings
) -> Work[_Placement]:
    """Use the first placement in which the new case makes its failing calls, and changes no other case's answer."""
    first, *others = placements
    grown, new = first
    is_last = grown.cases[-1].id == new.id
    advice = ""
    if others or (new.writes and not is_last):
        advice = _WRITE_IN_THE_MIDDLE
    try:
        outcome, fresh = yield from calibrate_on_baseline(folder, grown, settings, advice=advice)
    except CanaryFailedError:
        if not others:
            raise
        return (yield from _calibrate_in_first_place(folder, others, settings))
    if new.id not in outcome.new:
        raise UsageError("nothing was added: a case that it needs gave no value", "replay the suite to see which")
    if advice and outcome.holdout_fails:
        raise UsageError("nothing was added: the holdout does not pass with it", advice)
    grown = take_fresh_goldens(grown, fresh, [new.id], settings)
    if others and failures_without_a_call(find_case(grown, new.id), new.failing):
        return (yield from _calibrate_in_first_place(folder, others, settings))
    return _Placement(grown, new)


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

    def describe(case: Case) -> Case:
        return with_labels(case, as_list(tags), as_list(untags), **labels)

    with editing_suite(Path(suite)) as folder:
        folder.write(change_cases(folder.suite, as_list(cases), describe))


def retire_cases(suite: AnyPath, cases: Sequence[str], reason: str) -> None:
    """Stop judging cases, as `tapedeck case retire` does."""
    _set_retired(Path(suite), as_list(cases), reason, retired=True)


def restore_cases(suite: AnyPath, cases: Sequence[str], reason: str) -> None:
    """Judge retired cases again, as `tapedeck case restore` does."""
    _set_retired(Path(suite), as_list(cases), reason, retired=False)


def explain_case(suite: AnyPath, case: str) -> CaseExplanation:
    """What a case protects and needs, and which of its values are not compared exactly, as `tapedeck explain` shows."""
    stored = read_suite(Path(suite))
    settings = load_settings()
    return build_explanation(stored, find_case(stored, case), settings.for_comparison(), settings.pause)


def _set_retired(path: Path, cases: Sequence[str], reason: str, *, retired: bool) -> None:
    why = require_reason(reason)
    retired_because = why if retired else ""
    with editing_suite(path) as folder:
        changed = with_retired(folder.suite, cases, retired_because)
        save_change(folder, changed, "retire" if retired else "restore", why)
