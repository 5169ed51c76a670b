"""Every change to a golden goes through here, and leaves who, when, why and what.

An entry supersedes digests of cases and gives new ones. The digests that nothing supersedes are what the suite must
hold. That needs no order among the entries, so it survives any merge of branches.
"""

import getpass
import subprocess
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from tapedeck.errors import UsageError
from tapedeck.model.suite import LedgerAction, LedgerChange, LedgerEntry, Suite
from tapedeck.results.gate import UnrecordedEdit
from tapedeck.suite.folder import locate_cases, write_suite
from tapedeck.suite.ledger import case_digest, read_ledger, write_entry

type Notes = Mapping[str, Sequence[str]]
"""What changed in each case, in words."""


def require_reason(reason: str | None) -> str:
    if not reason or not reason.strip():
        raise UsageError("a golden changes only with a reason", 'say why, for the ledger: --reason "…"')
    return reason.strip()


def find_unrecorded_edits(path: Path, suite: Suite) -> list[UnrecordedEdit]:
    """The cases that are not as the ledger left them."""
    heads, digests = _heads(read_ledger(path)), _digests(suite)
    found = [UnrecordedEdit(case, "removed") for case in heads if case not in digests]
    edited = (case for case, now in digests.items() if set(heads.get(case, ())) != {now})
    places = {case: f"{file}:{line}" for case, (file, line) in locate_cases(path).items()}
    return found + [UnrecordedEdit(case, "changed" if case in heads else "added", places[case]) for case in edited]


def save_change(path: Path, old: Suite, new: Suite, action: LedgerAction, why: str, notes: Notes | None = None) -> None:
    """Write the suite, and an entry for the cases that differ. An earlier edit by hand stays unrecorded."""
    read_ledger(path)
    before = {case: (each,) for case, each in _digests(old).items()}
    write_suite(new, path, force=True)
    _enter(path, action, why, _changes(before, _digests(new), notes or {}))


def replace_all_goldens(path: Path, suite: Suite, action: LedgerAction, why: str) -> None:
    """Write a suite whose goldens owe nothing to those before. Its entry supersedes whatever the ledger holds."""
    entries = read_ledger(path)
    write_suite(suite, path, force=True)
    if action == "reduce" and not any(entry.when for entry in entries):
        write_entry(path, LedgerEntry(action=action, changes=_changes({}, _digests(suite), {})))
    else:
        _enter(path, action, why, _changes(_heads(entries), _digests(suite), {}))


def record_edits(path: Path, suite: Suite, why: str) -> list[UnrecordedEdit]:
    """Enter what was edited by hand."""
    edits, entries = find_unrecorded_edits(path, suite), read_ledger(path)
    closed = {case.id for case in suite.cases if case.split == "holdout"}
    if entries and (refused := [edit.case for edit in edits if edit.case in closed]):
        raise UsageError(
            f"{refused[0]} is in the holdout, and is not blessed this way",
            "restore it from version control; a holdout case changes by: tapedeck calibrate SUITE --reason TEXT",
        )
    notes = {edit.case: [f"{edit.what} by hand"] for edit in edits}
    _enter(path, "edit", why, _changes(_heads(entries), _digests(suite), notes))
    return edits


def _digests(suite: Suite) -> dict[str, str]:
    return {case.id: case_digest(case) for case in suite.cases}


def _heads(entries: Sequence[LedgerEntry]) -> dict[str, tuple[str, ...]]:
    balance: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for change in (change for entry in entries for change in entry.changes):
        balance[change.case].subtract(change.before)
        balance[change.case].update(filter(None, [change.after]))
    return {case: heads for case, counts in balance.items() if (heads := tuple(counts.elements()))}


def _changes(before: Mapping[str, tuple[str, ...]], after: Mapping[str, str], notes: Notes) -> tuple[LedgerChange, ...]:
    return tuple(
        LedgerChange(case, before.get(case, ()), after.get(case, ""), tuple(notes.get(case, ())))
        for case in dict.fromkeys((*after, *before))
        if set(before.get(case, ())) != {after.get(case)}
    )


def _enter(path: Path, action: LedgerAction, why: str, changes: tuple[LedgerChange, ...]) -> None:
    if changes:
        entry = LedgerEntry(action=action, who=_author(), when=datetime.now(UTC), why=why, changes=changes)
        write_entry(path, entry)


def _author() -> str:
    with suppress(OSError):
        name = subprocess.run(["git", "config", "user.name"], capture_output=True, text=True, errors="replace").stdout
        return name.strip() or getpass.getuser()
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return "unknown"
