"""Encode and decode a suite's ledger. Each entry has a file of its own, so entries from two branches never conflict."""

import hashlib
from pathlib import Path

from tapedeck.model.migrations import Migrations
from tapedeck.model.suite import Case, LedgerEntry
from tapedeck.suite import format2, ledger_format2
from tapedeck.suite.journal import LEDGER
from tapedeck.suite.json_file import Versioned, decode_document, encode_document

MIGRATIONS = Migrations[bytes](ledger_format2.VERSION, {1: lambda data: data})  # format 2 only adds a field

_FIRST_ENTRY = "0-origin.json"
_FREE_TO_EDIT = frozenset({"seq", "provenance", "name", "note", "tags", "pinned", "protects", "elapsed", "pause"})


def case_digest(case: Case) -> str:
    """A hash of the stored fields that decide whether the case passes."""
    stored = format2.to_document(format2.store_case(case))
    guarded = {name: value for name, value in stored.items() if name not in _FREE_TO_EDIT}
    return hashlib.sha256(encode_document(guarded | {"route": case.route})).hexdigest()[:16]


def encode_entry(entry: LedgerEntry) -> tuple[str, bytes]:
    """The path of an entry's file within the suite, and its content."""
    name = f"{entry.when:%Y%m%d-%H%M%S.%f}-{entry.action}.json" if entry.when else _FIRST_ENTRY
    return f"{LEDGER}/{name}", encode_document(format2.to_document(ledger_format2.store_entry(entry)))


def decode_entry(file: Path, data: bytes) -> LedgerEntry:
    version = decode_document(file, data, Versioned).format
    MIGRATIONS.check(version, f"{file}: the entry")
    stored = decode_document(file, MIGRATIONS.upgrade(data, version), ledger_format2.StoredEntry)
    return ledger_format2.restore_entry(stored)
