"""The files of a suite's ledger. Each entry has a file of its own, so entries from two branches never conflict."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct, to_builtins

from tapedeck.errors import FileError
from tapedeck.files import atomic_write
from tapedeck.model.suite import Case
from tapedeck.suite.document import decode_document, encode_document, read_bytes
from tapedeck.suite.stored import store_case

type Action = Literal["reduce", "merge", "calibrate", "accept", "edit", "add", "retire", "restore"]

FORMAT = 1
FOLDER = "ledger"

_ORIGIN = "0-origin.json"
_FREE_TO_EDIT = frozenset({"seq", "provenance", "name", "note", "tags", "pinned", "protects", "elapsed", "pause"})


class Change(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    case: str
    before: tuple[str, ...] = ()
    """The digests that this change supersedes. None for a new case."""
    after: str = ""
    """Empty for a case that was removed."""
    what: tuple[str, ...] = ()


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    format: int
    action: Action
    who: str = ""
    when: datetime | None = None
    """The entry of a new suite has no author and no time, so that the same tape gives the same bytes."""
    why: str = ""
    changes: tuple[Change, ...]


def digest(case: Case) -> str:
    """Of all that decides whether the case passes."""
    guarded = {name: value for name, value in store_case(case).items() if name not in _FREE_TO_EDIT}
    return hashlib.sha256(encode_document(guarded | {"route": case.route})).hexdigest()[:16]


def read_ledger(suite: Path) -> list[Entry]:
    """Oldest first."""
    return [_read_entry(file) for file in sorted((suite / FOLDER).glob("*.json"))]


def write_entry(suite: Path, entry: Entry) -> None:
    data = encode_document(to_builtins(entry))
    name = f"{entry.when:%Y%m%d-%H%M%S.%f}-{entry.action}.json" if entry.when else _ORIGIN
    with atomic_write(suite / FOLDER / name) as file:
        file.write(data)


def _read_entry(file: Path) -> Entry:
    entry = decode_document(file, read_bytes(file), Entry)
    if entry.format != FORMAT:
        raise FileError(f"{file}: the entry has format {entry.format}, and not {FORMAT}", "upgrade tapedeck")
    return entry
