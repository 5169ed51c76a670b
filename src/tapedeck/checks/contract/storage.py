"""Read and write a folder of contracts, which has one file for each consumer, and write their exports."""

import json
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from tapedeck.checks.contract.format1 import decode_contract, encode_contract, locate_keys
from tapedeck.checks.contract.model import Contract
from tapedeck.errors import FileError, UsageError
from tapedeck.files import atomic_write
from tapedeck.storage.suite.journal import file_names
from tapedeck.storage.suite.json_file import read_bytes

_BUILD_HINT = "make some with: tapedeck contract build TAPE -o DIR"


class ContractFile(NamedTuple):
    """A contract, and the file that it is in."""

    contract: Contract
    path: Path
    data: bytes

    def place(self, *keys: str) -> str:
        """`FILE:LINE` of the entry that these nested keys lead to."""
        return locate_keys(self.path, self.data, keys)


def read_contracts(path: Path) -> list[ContractFile]:
    """Read the contracts in a folder, or the one in a file."""
    if not path.exists():
        raise FileError(f"{path}: no such folder", _BUILD_HINT)
    files = _read_folder(path) if path.is_dir() else [_read_file(path)]
    if not files:
        raise FileError(f"{path}: there is no contract here", _BUILD_HINT)
    return files


def select_contracts(files: list[ContractFile], consumer: str | None) -> list[ContractFile]:
    """Select the contract of one consumer, or all contracts if none is named."""
    if consumer is None:
        return list(files)
    names = [file.contract.consumer for file in files]
    if consumer not in names:
        close = get_close_matches(consumer, names, 1)
        if close:
            hint = f"did you mean {close[0]}?"
        else:
            hint = f"there are contracts for {', '.join(names)}"
        raise UsageError(f'there is no contract for "{consumer}"', hint)
    return [file for file in files if file.contract.consumer == consumer]


def read_replaceable_contracts(folder: Path, *, force: bool) -> list[ContractFile]:
    """Read the contracts that a build into this folder would replace. Without `force`, there must be none."""
    if folder.exists() and not folder.is_dir():
        raise FileError(f"{folder}: this is a file", "give a folder for the contracts")
    files = _read_folder(folder)
    if files and not force:
        raise FileError(f"{folder}: contracts are already there", 'pass --force to rebuild them; "uses" is kept')
    return files


def write_contracts(
    contracts: Sequence[Contract], folder: Path, existing: Sequence[ContractFile]
) -> list[ContractFile]:
    """Write the contracts. A consumer that already has one keeps its file name and its `uses`."""
    by_consumer = {file.contract.consumer: file for file in existing}
    new_consumers = [contract.consumer for contract in contracts if contract.consumer not in by_consumer]
    names = file_names([*by_consumer, *new_consumers])
    files = []
    for contract in contracts:
        path = folder / names[contract.consumer]
        if old := by_consumer.get(contract.consumer):
            contract = replace(contract, uses=old.contract.uses)
            path = old.path
        elif path.exists():
            raise FileError(f"{path}: this is not the contract of {contract.consumer}", "rename the file")
        files.append(ContractFile(contract, path, encode_contract(contract)))
    for file in files:
        with atomic_write(file.path) as stream:
            stream.write(file.data)
    return files


def write_exports(documents: Mapping[Path, Any], sources: Sequence[ContractFile], *, force: bool) -> None:
    """Write each document as JSON, even under a `.yaml` name, since JSON is valid YAML."""
    contract_folders = {source.path.resolve().parent for source in sources}
    for path in documents:
        if path.suffix == ".json" and path.resolve().parent in contract_folders:
            raise FileError(f"{path}: this folder holds the contracts", "choose another place")
        if path.is_file() and not force:
            raise FileError(f"{path}: this file exists", "pass --force to replace it")
    for path, document in documents.items():
        with atomic_write(path) as stream:
            stream.write(json.dumps(document, indent=2).encode() + b"\n")


def _read_folder(folder: Path) -> list[ContractFile]:
    files: dict[str, ContractFile] = {}
    for path in sorted(folder.glob("[!.]*.json")):
        file = _read_file(path)
        consumer = file.contract.consumer
        if consumer in files:
            raise FileError(f"{files[consumer].path} and {path}: two contracts for {consumer}", "keep one")
        files[consumer] = file
    return list(files.values())


def _read_file(path: Path) -> ContractFile:
    data = read_bytes(path)
    return ContractFile(decode_contract(path, data), path, data)
