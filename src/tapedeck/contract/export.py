"""Write contracts in the formats of other tools."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tapedeck.contract.openapi.export import build_openapi
from tapedeck.contract.pact.export import build_pact
from tapedeck.contract.storage import ContractFile
from tapedeck.contract.used_fields import check_uses
from tapedeck.errors import FileError
from tapedeck.files import atomic_write
from tapedeck.results.contracts import ContractExportResult


def export_pacts(
    contracts: Sequence[ContractFile], folder: Path, provider: str, *, force: bool
) -> ContractExportResult:
    for each in contracts:
        check_uses(each)
    pacts = {folder / each.path.name: build_pact(each.contract, provider) for each in contracts}
    _write_documents({file: pact.document for file, pact in pacts.items()}, contracts, force)
    return ContractExportResult(list(pacts), [part for pact in pacts.values() for part in pact.left_out])


def export_openapi(
    contracts: Sequence[ContractFile], file: Path, provider: str, *, force: bool
) -> ContractExportResult:
    document, left_out = build_openapi([each.contract for each in contracts], provider)
    _write_documents({file: document}, contracts, force)
    return ContractExportResult([file], left_out)


def _write_documents(documents: Mapping[Path, Any], sources: Sequence[ContractFile], force: bool) -> None:
    """Write each document as JSON, even under a `.yaml` name, since JSON is valid YAML."""
    for file in documents:
        if file.suffix == ".json" and any(file.resolve().parent == each.path.resolve().parent for each in sources):
            raise FileError(f"{file}: this folder holds the contracts", "choose another place")
        if file.is_file() and not force:
            raise FileError(f"{file}: this file exists", "pass --force to replace it")
    for file, document in documents.items():
        with atomic_write(file) as stream:
            stream.write(json.dumps(document, indent=2).encode() + b"\n")
