"""The files of a suite's ledger. Each entry has a file of its own, so entries from two branches never conflict."""

import hashlib
from pathlib import Path

from msgspec import to_builtins

from tapedeck.errors import FileError
from tapedeck.files import atomic_write
from tapedeck.model.suite import Case, LedgerEntry
from tapedeck.suite.json_file import decode_document, encode_document, read_bytes
from tapedeck.suite.stored import store_case

FORMAT = 1
FOLDER = "ledger"

_ORIGIN = "0-origin.json"
_FREE_TO_EDIT = frozenset({"seq", "provenance", "name", "note", "tags", "pinned", "protects", "elapsed", "pause"})


def case_digest(case: Case) -> str:
    """Of all that decides whether the case passes."""
    guarded = {name: value for name, value in store_case(case).items() if name not in _FREE_TO_EDIT}
    return hashlib.sha256(encode_document(guarded | {"route": case.route})).hexdigest()[:16]


def read_ledger(suite: Path) -> list[LedgerEntry]:
    """Oldest first."""
    return [_read_entry(file) for file in sorted((suite / FOLDER).glob("*.json"))]


def write_entry(suite: Path, entry: LedgerEntry) -> None:
    data = encode_document(to_builtins(entry))
    name = f"{entry.when:%Y%m%d-%H%M%S.%f}-{entry.action}.json" if entry.when else _ORIGIN
    with atomic_write(suite / FOLDER / name) as file:
        file.write(data)


def _read_entry(file: Path) -> LedgerEntry:
    entry = decode_document(file, read_bytes(file), LedgerEntry)
    if entry.format != FORMAT:
        raise FileError(f"{file}: the entry has format {entry.format}, and not {FORMAT}", "upgrade tapedeck")
    return entry
