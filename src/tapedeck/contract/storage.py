"""A folder of contracts: one JSON file for each consumer, with one line for each field."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from tapedeck.contract.model import (
    Contract,
    FieldCounts,
    Profile,
    ResponseProfile,
    RouteProfile,
    split_address,
    walk_fields,
)
from tapedeck.errors import FileError, UsageError
from tapedeck.files import atomic_write
from tapedeck.suite.journal import file_names
from tapedeck.suite.json_file import REPAIR, decode_document, encode_document, line_at, read_bytes

CONTRACT_FORMAT = 1
USES_NOTE = (
    "Traffic shows what a consumer received, not what it reads. "
    'To narrow a contract, list the fields that it reads under "uses"; a rebuild keeps them.'
)

_MAKE_ONE = "make some with: tapedeck contract build TAPE -o DIR"


class _Versioned(Struct):
    format: int


class _Stored(Contract, kw_only=True, forbid_unknown_fields=True):
    format: int
    note: str = ""


class ContractFile(NamedTuple):
    """A contract, and the file that it is in."""

    contract: Contract
    file: Path
    data: bytes

    def place(self, *keys: str) -> str:
        """`FILE:LINE` of the last of these keys that is there, each one looked for after the one before."""
        return _place(self.file, self.data, keys)


def read_contracts(path: Path) -> list[ContractFile]:
    """The contracts in a folder, or the one in a file."""
    if not path.exists():
        raise FileError(f"{path}: no such folder", _MAKE_ONE)
    filed = _in_folder(path) if path.is_dir() else [_read(path)]
    if not filed:
        raise FileError(f"{path}: there is no contract here", _MAKE_ONE)
    return filed


def select_contracts(filed: list[ContractFile], consumer: str | None) -> list[ContractFile]:
    """One consumer's contract, or all."""
    names = [each.contract.consumer for each in filed]
    if consumer is not None and consumer not in names:
        close = get_close_matches(consumer, names, 1)
        hint = f"did you mean {close[0]}?" if close else f"there are contracts for {', '.join(names)}"
        raise UsageError(f'there is no contract for "{consumer}"', hint)
    return [each for each in filed if consumer in (None, each.contract.consumer)]


def read_replaceable_contracts(folder: Path, *, force: bool) -> list[ContractFile]:
    """The contracts that a build into this folder may replace."""
    if folder.exists() and not folder.is_dir():
        raise FileError(f"{folder}: this is a file", "give a folder for the contracts")
    filed = _in_folder(folder)
    if filed and not force:
        raise FileError(f"{folder}: contracts are already there", 'pass --force to rebuild them; "uses" is kept')
    return filed


def write_contracts(contracts: Sequence[Contract], folder: Path, before: Sequence[ContractFile]) -> list[ContractFile]:
    """A consumer that had a contract keeps its file and its `uses`."""
    old = {each.contract.consumer: each for each in before}
    names = file_names([*old, *(contract.consumer for contract in contracts if contract.consumer not in old)])
    filed = []
    for contract in contracts:
        kept = old.get(contract.consumer)
        contract = replace(contract, uses=kept.contract.uses) if kept else contract
        filed.append(
            ContractFile(contract, kept.file if kept else folder / names[contract.consumer], _encoded(contract))
        )
        if not kept and filed[-1].file.exists():
            raise FileError(f"{filed[-1].file}: this is not the contract of {contract.consumer}", "rename the file")
    for each in filed:
        with atomic_write(each.file) as file:
            file.write(each.data)
    return filed


def _in_folder(folder: Path) -> list[ContractFile]:
    filed: dict[str, ContractFile] = {}
    for each in map(_read, sorted(folder.glob("[!.]*.json"))):
        if (other := filed.setdefault(each.contract.consumer, each)) is not each:
            raise FileError(f"{other.file} and {each.file}: two contracts for {each.contract.consumer}", "keep one")
    return list(filed.values())


def _read(file: Path) -> ContractFile:
    data = read_bytes(file)
    if (version := decode_document(file, data, _Versioned).format) != CONTRACT_FORMAT:
        hint = "upgrade tapedeck" if version > CONTRACT_FORMAT else REPAIR
        raise FileError(
            f"{file}: the contract has format {version}, and this tapedeck reads format {CONTRACT_FORMAT}", hint
        )
    stored = _decoded(file, data)
    flat = ContractFile(Contract(**{name: getattr(stored, name) for name in Contract.__struct_fields__}), file, data)
    return flat._replace(contract=_with_profiles(flat.contract, lambda fields, *keys: _nested(fields, flat, keys)))


def _decoded(file: Path, data: bytes) -> _Stored:
    """msgspec leaves the keys of a table out of its errors, so on a fault each part is tried alone."""
    try:
        return decode_document(file, data, _Stored)
    except FileError as error:
        for keys, part, kind in _parts(decode_document(file, data, Any)):
            try:
                msgspec.convert(part, kind)
            except msgspec.ValidationError as fault:
                raise FileError(f"{_place(file, data, keys)}: {' > '.join(keys[1:])}: {fault}", REPAIR) from None
        raise error


def _parts(document: Any) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """The entries of the tables in a contract, innermost first, with their keys and types."""
    for name, route in _table(document, "routes"):
        yield from ((("routes", name, address), field, FieldCounts) for address, field in _table(route, "sends"))
        for key, answer in _table(route, "gets"):
            yield from (
                (("routes", name, key, address), field, FieldCounts) for address, field in _table(answer, "fields")
            )
            yield ("routes", name, key), answer, ResponseProfile
        yield ("routes", name), route, RouteProfile
    yield from ((("uses", name), used, list[str]) for name, used in _table(document, "uses"))


def _table(holder: Any, key: str) -> Iterable[tuple[str, Any]]:
    table = holder.get(key) if isinstance(holder, dict) else None
    return table.items() if isinstance(table, dict) else ()


def _place(file: Path, data: bytes, keys: Iterable[str]) -> str:
    at = 0
    for key in keys:
        at = max(data.find(json.dumps(key, ensure_ascii=False).encode(errors="replace"), at), at)
    return f"{file}:{line_at(data, at)}"


def _with_profiles(contract: Contract, change: Callable[..., Profile]) -> Contract:
    routes = {
        name: replace(
            route,
            sends=change(route.sends, name),
            gets={key: replace(answer, fields=change(answer.fields, name, key)) for key, answer in route.gets.items()},
        )
        for name, route in contract.routes.items()
    }
    return replace(contract, routes=routes)


def _nested(fields: Profile, filed: ContractFile, keys: tuple[str, ...]) -> Profile:
    """Deleting a field's line deletes all that is below it, too."""
    profile: Profile = {}
    for address in sorted(fields, key=len):
        if not (steps := split_address(address)):
            raise FileError(f'{filed.place("routes", *keys, address)}: "{address}" is not an address', REPAIR)
        parent = "".join(steps[:-1])
        if not parent or parent in fields:
            (fields[parent].below if parent else profile)[steps[-1]] = fields[address]
    return profile


def _flat(profile: Profile, *_: str) -> Profile:
    return {
        address: replace(field, below={})
        for address, field in sorted(walk_fields(profile), key=lambda pair: split_address(pair[0]))
    }


def _encoded(contract: Contract) -> bytes:
    document = {"format": CONTRACT_FORMAT, "note": USES_NOTE} | asdict(_with_profiles(contract, _flat))
    return (_indented(json.loads(encode_document(document)), "") + "\n").encode()


def _indented(value: Any, margin: str) -> str:
    if not isinstance(value, dict) or not value or isinstance(value.get("present"), int):
        return json.dumps(value, ensure_ascii=False)
    lines = (f"{margin}  {_indented(key, '')}: {_indented(child, margin + '  ')}" for key, child in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{margin}}}"
