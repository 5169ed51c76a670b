"""Write contracts in the formats of other tools."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tapedeck.contract.openapi.export import build_openapi
from tapedeck.contract.pact.export import build_pact
from tapedeck.contract.storage import ContractFile
from tapedeck.contract.used_fields import check_uses
from tapedeck.errors import FileError
from tapedeck.files import atomic_write


class ContractExportResult(NamedTuple):
    files: list[Path]
    left_out: list[str]
    """What the format cannot say."""


def export_pacts(filed: Sequence[ContractFile], folder: Path, provider: str, *, force: bool) -> ContractExportResult:
    for each in filed:
        check_uses(each)
    pacts = {folder / each.file.name: build_pact(each.contract, provider) for each in filed}
    _write({file: pact.document for file, pact in pacts.items()}, filed, force)
    return ContractExportResult(list(pacts), [part for pact in pacts.values() for part in pact.left_out])


def export_openapi(filed: Sequence[ContractFile], file: Path, provider: str, *, force: bool) -> ContractExportResult:
    document, left_out = build_openapi([each.contract for each in filed], provider)
    _write({file: document}, filed, force)
    return ContractExportResult([file], left_out)


def _write(documents: Mapping[Path, Any], sources: Sequence[ContractFile], force: bool) -> None:
    """JSON is YAML too, so it serves under either name."""
    for file in documents:
        if file.suffix == ".json" and any(file.resolve().parent == each.file.resolve().parent for each in sources):
            raise FileError(f"{file}: this folder holds the contracts", "choose another place")
        if file.is_file() and not force:
            raise FileError(f"{file}: this file exists", "pass --force to replace it")
    for file, document in documents.items():
        with atomic_write(file) as stream:
            stream.write(json.dumps(document, indent=2).encode() + b"\n")
