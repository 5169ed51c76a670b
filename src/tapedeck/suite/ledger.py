"""Read and write a suite's ledger. Each entry has a file of its own, so entries from two branches never conflict."""

import hashlib
from pathlib import Path

from tapedeck.files import atomic_write
from tapedeck.model.migrations import Migrations
from tapedeck.model.suite import AcceptedChange, Case, LedgerEntry
from tapedeck.suite import format2, ledger_format2
from tapedeck.suite.journal import finish_write
from tapedeck.suite.json_file import Versioned, decode_document, encode_document, read_bytes

MIGRATIONS = Migrations[bytes](ledger_format2.VERSION, {1: lambda data: data})  # format 2 only adds a field
FOLDER = "ledger"

_FIRST_ENTRY = "0-origin.json"
_FREE_TO_EDIT = frozenset({"seq", "provenance", "name", "note", "tags", "pinned", "protects", "elapsed", "pause"})


def case_digest(case: Case) -> str:
    """A hash of the stored fields that decide whether the case passes."""
    stored = format2.to_document(format2.store_case(case))
    guarded = {name: value for name, value in stored.items() if name not in _FREE_TO_EDIT}
    return hashlib.sha256(encode_document(guarded | {"route": case.route})).hexdigest()[:16]


def read_ledger(suite: Path) -> list[LedgerEntry]:
    """The entries of a suite's ledger, oldest first."""
    finish_write(suite)
    return [_read_entry(file) for file in sorted((suite / FOLDER).glob("*.json"))]


def read_accepted_changes(suite: Path) -> tuple[AcceptedChange, ...]:
    entries = map(_read_entry, sorted((suite / FOLDER).glob("*-accept.json")))
    return tuple(dict.fromkeys(change for entry in entries for change in entry.accepted))


def encode_entry(entry: LedgerEntry) -> tuple[str, bytes]:
    """The path of an entry's file within the suite, and its content."""
    name = f"{entry.when:%Y%m%d-%H%M%S.%f}-{entry.action}.json" if entry.when else _FIRST_ENTRY
    return f"{FOLDER}/{name}", encode_document(format2.to_document(ledger_format2.store_entry(entry)))


def write_entry(suite: Path, entry: LedgerEntry) -> None:
    """Write an entry that changes no file of the suite."""
    name, data = encode_entry(entry)
    with atomic_write(suite / name) as file:
        file.write(data)


def _read_entry(file: Path) -> LedgerEntry:
    data = read_bytes(file)
    version = decode_document(file, data, Versioned).format
    MIGRATIONS.check(version, f"{file}: the entry")
    stored = decode_document(file, MIGRATIONS.upgrade(data, version), ledger_format2.StoredEntry)
    return ledger_format2.restore_entry(stored)
