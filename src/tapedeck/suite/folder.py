"""Reading and writing a suite."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct

from tapedeck.content import address
from tapedeck.errors import FileError
from tapedeck.model.suite import Case, Suite
from tapedeck.suite.journal import INDEX, file_names, finish_write, is_empty, replace_files, route_files
from tapedeck.suite.json_file import REPAIR, decode_document, encode_document, read_bytes
from tapedeck.suite.stored import FORMAT, StoredRoute, StoredSuite, restore_case, restore_suite, store_case, store_suite

_MAKE_ONE = "make one with: tapedeck reduce TAPE -o SUITE"


class _Versioned(Struct):
    format: int


class _Outline(Struct):
    cases: list[Raw]


class _Named(Struct):
    id: str


def read_suite(path: Path) -> Suite:
    """The suite in a folder, with its cases in the order of `seq`."""
    index = _read_index(path)
    cases = sorted((case for file in route_files(path) for case in _read_cases(file)), key=_order)
    earlier: dict[str, Case] = {}
    for case in cases:
        if fault := _fault(case, earlier):
            raise _case_error(path, case.id, fault)
        earlier[case.id] = case
    return restore_suite(index, cases)


def write_suite(suite: Suite, path: Path, *, force: bool = False) -> None:
    """Write the suite whole or not at all. With `force` it replaces another suite, but never anything else."""
    check_destination(path, force=force)
    if list(suite.cases) != sorted(suite.cases, key=_order):
        raise ValueError("the cases of a suite must be in the order of seq")
    routes: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for case in suite.cases:
        routes[case.route].append(store_case(case))
    documents = {name: {"route": route, "cases": routes[route]} for route, name in file_names(routes).items()}
    documents[INDEX] = store_suite(suite)
    replace_files(path, {name: encode_document(document) for name, document in documents.items()})


def check_destination(path: Path, *, force: bool = False) -> None:
    """Refuse a place that `write_suite` would refuse, before any work is done."""
    finish_write(path)
    if not path.exists() or (path.is_dir() and is_empty(path)):
        return
    if not (path / INDEX).is_file():
        raise FileError(f"{path}: this exists and is not a suite", "choose a new or empty folder")
    if not force:
        raise FileError(f"{path}: a suite is already there", "pass --force to replace it, or choose another folder")


def locate_cases(path: Path) -> dict[str, tuple[Path, int]]:
    """The file and line of each case, by its id."""
    return {name: (file, line) for file in route_files(path) for name, line in _case_lines(file)}


def _order(case: Case) -> tuple[int, str]:
    return case.seq, case.id


def _read_index(path: Path) -> Any:
    finish_write(path)
    file = path / INDEX
    if not path.exists():
        raise FileError(f"{path}: no such suite", _MAKE_ONE)
    if not path.is_dir():
        beside = (path.parent / INDEX).is_file() and path.suffix == ".json"
        raise FileError(
            f"{path}: a suite is a folder, and this is a file", f"use {path.parent}" if beside else _MAKE_ONE
        )
    if not file.exists():
        raise FileError(f"{path}: not a suite, since it has no {INDEX}", _MAKE_ONE)
    data = read_bytes(file)
    if (version := decode_document(file, data, _Versioned).format) != FORMAT:
        hint = "upgrade tapedeck" if version > FORMAT else REPAIR
        raise FileError(f"{file}: the suite has format {version}, and this tapedeck reads format {FORMAT}", hint)
    return decode_document(file, data, StoredSuite)


def _read_cases(file: Path) -> Iterator[Case]:
    document = decode_document(file, read_bytes(file), StoredRoute)
    for stored in document.cases:
        try:
            yield restore_case(stored, document.route)
        except ValueError as error:
            raise _case_error(file.parent, stored.id, str(error), [file]) from None


def _fault(case: Case, earlier: Mapping[str, Case]) -> str:
    if case.id in earlier:
        return "two cases have this id"
    for link in case.links:
        if link.producer not in earlier:
            return f'it needs a value from "{link.producer}", and no earlier case has that id'
    for spelled in (*case.noise, *(end for link in case.links for end in (link.at, link.address))):
        try:
            address.parse_address(spelled)
        except ValueError:
            return f'"{spelled}" is not an address'
    return ""


def _case_error(folder: Path, case_id: str, fault: str, files: list[Path] | None = None) -> FileError:
    found = ((file, name, line) for file in files or route_files(folder) for name, line in _case_lines(file))
    places = " and ".join(f"{file}:{line}" for file, name, line in found if name == case_id)
    return FileError(f"{places}: case {case_id}: {fault}", REPAIR)


def _case_lines(file: Path) -> Iterator[tuple[str, int]]:
    data = read_bytes(file)
    end, counted, line = 0, 0, 1
    for raw in map(bytes, decode_document(file, data, _Outline).cases):
        start = data.index(raw, end)
        end, at = start + len(raw), start + raw.find(b'"id"')
        line, counted = line + data.count(b"\n", counted, at), at
        yield decode_document(file, raw, _Named).id, line
