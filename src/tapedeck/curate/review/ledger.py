"""Save changes to goldens, each with a ledger entry that says who changed what, when and why."""

import getpass
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from tapedeck.errors import FileError, UsageError
from tapedeck.model.golden import goldens_with_results
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.suite import LedgerAction, LedgerChange, LedgerEntry, Suite
from tapedeck.results.gate import UnrecordedEdit
from tapedeck.storage.suite.folder import SuiteFolder, open_suite
from tapedeck.storage.suite.ledger import case_digest

type ChangeNotes = Mapping[str, Sequence[str]]
"""By the id of a case or a probe, what changed in it, in words."""


def require_reason(reason: str | None) -> str:
    if not reason or not reason.strip():
        raise UsageError("a golden changes only with a reason", 'say why, for the ledger: --reason "…"')
    return reason.strip()


def open_complete_suite(path: Path) -> SuiteFolder:
    """Open a suite, and fail if it has lost cases that its ledger lists."""
    folder = open_suite(path)
    if lost := folder.lost_cases():
        raise FileError(
            f"{path}: the suite is missing {count_of(len(lost), 'case')} that its ledger lists: {list_some(lost)}",
            "restore the files from version control; if they were removed on purpose: "
            "tapedeck accept SUITE --edits --reason TEXT",
        )
    return folder


def find_unrecorded_edits(folder: SuiteFolder) -> list[UnrecordedEdit]:
    """The cases whose digests differ from those that the ledger expects."""
    digests = _digests(folder.suite)
    expected = folder.expected_digests()
    edits = [UnrecordedEdit(case, "removed") for case in expected if case not in digests]
    for case, digest in digests.items():
        if set(expected.get(case, ())) != {digest}:
            file, line = folder.case_places[case]
            if case in expected:
                edits.append(UnrecordedEdit(case, "changed", f"{file}:{line}"))
            else:
                edits.append(UnrecordedEdit(case, "added", f"{file}:{line}"))
    return edits


def save_change(
    folder: SuiteFolder, new: Suite, action: LedgerAction, why: str, notes: ChangeNotes | None = None
) -> None:
    """Write the suite, and an entry for the cases that differ. An earlier edit by hand stays unrecorded."""
    folder.read_ledger()  # fail on a damaged ledger before the suite is changed
    before = {case: (digest,) for case, digest in _digests(folder.suite).items()}
    changes = _list_changes(before, _digests(new), _notes_by_case(new, notes or {}))
    entry = _new_entry(action, why, changes)
    if entry:
        known = set(folder.suite.accepted)
        newly_accepted = tuple(change for change in new.accepted if change not in known)
        entry = replace(entry, accepted=newly_accepted)
    folder.write(new, entry)


def replace_all_goldens(folder: SuiteFolder, suite: Suite, action: LedgerAction, why: str) -> None:
    """Replace all goldens, with an entry that supersedes every digest in the ledger."""
    has_history = any(entry.when or entry.action != "reduce" for entry in folder.read_ledger())
    entry: LedgerEntry | None
    if action == "reduce" and not has_history:
        entry = LedgerEntry(action=action, changes=_list_changes({}, _digests(suite), {}))
    else:
        entry = _new_entry(action, why, _list_changes(folder.expected_digests(), _digests(suite), {}))
    folder.write(suite, entry)


def record_edits(folder: SuiteFolder, why: str) -> list[UnrecordedEdit]:
    """Add a ledger entry for the cases that were edited by hand, and return those edits."""
    edits = find_unrecorded_edits(folder)
    if folder.read_ledger():
        _refuse_holdout_edits(folder.suite, edits)
    notes = {edit.case: [f"{edit.what} by hand"] for edit in edits}
    changes = _list_changes(folder.expected_digests(), _digests(folder.suite), notes)
    entry = _new_entry("edit", why, changes)
    if entry:
        folder.write_entry(entry)
    return edits


def _refuse_holdout_edits(suite: Suite, edits: Sequence[UnrecordedEdit]) -> None:
    holdout = {case.id for case in suite.cases if case.split == "holdout"}
    for edit in edits:
        if edit.case in holdout:
            raise UsageError(
                f"{edit.case} is in the holdout, and is not blessed this way",
                "restore it from version control; a holdout case changes by: tapedeck calibrate SUITE --reason TEXT",
            )


def _notes_by_case(suite: Suite, notes: ChangeNotes) -> ChangeNotes:
    """The ledger has one change for a case and its probes."""
    by_case = {}
    for case in suite.cases:
        own, *asked = goldens_with_results(case)
        lines = list(notes.get(own.id, ()))
        for golden in asked:
            lines += [f"{golden.route}: {line}" for line in notes.get(golden.id, ())]
        by_case[case.id] = lines
    return by_case


def _digests(suite: Suite) -> dict[str, str]:
    return {case.id: case_digest(case) for case in suite.cases}


def _list_changes(
    before: Mapping[str, tuple[str, ...]], after: Mapping[str, str], notes: ChangeNotes
) -> tuple[LedgerChange, ...]:
    changes = []
    for case in dict.fromkeys((*after, *before)):
        old_digests = before.get(case, ())
        is_unchanged = case in after and set(old_digests) == {after[case]}
        if not is_unchanged:
            changes.append(LedgerChange(case, old_digests, after.get(case, ""), tuple(notes.get(case, ()))))
    return tuple(changes)


def _new_entry(action: LedgerAction, why: str, changes: tuple[LedgerChange, ...]) -> LedgerEntry | None:
    if not changes:
        return None
    return LedgerEntry(action=action, who=_author(), when=datetime.now(UTC), why=why, changes=changes)


def _author() -> str:
    with suppress(OSError):
        git = subprocess.run(["git", "config", "user.name"], capture_output=True, text=True, errors="replace")
        name = git.stdout.strip()
        if name:
            return name
    with suppress(OSError, KeyError):  # a user id without a name, as in a container; Python 3.12 raises KeyError
        return getpass.getuser()
    return "unknown"
