"""Read and write a suite folder."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from tapedeck.content.address import parse_address
from tapedeck.errors import FileError
from tapedeck.model.migrations import Migrations
from tapedeck.model.suite import Case, LedgerEntry, Suite
from tapedeck.suite import format2
from tapedeck.suite.journal import INDEX, file_names, finish_write, is_empty, replace_files, route_files
from tapedeck.suite.json_file import REPAIR, Versioned, decode_document, encode_document, read_bytes
from tapedeck.suite.ledger import encode_entry, read_accepted_changes

MIGRATIONS = Migrations[dict[Path, bytes]](format2.VERSION, {1: lambda files: files})  # format 2 only adds fields
"""Each migration gets all the files of a suite at once, since a case can depend on the index and on other cases."""

_REDUCE_HINT = "make one with: tapedeck reduce TAPE -o SUITE"


class _RawCases(Struct):
    cases: list[Raw]


class _CaseId(Struct):
    id: str


def read_suite(path: Path) -> Suite:
    """The suite in a folder, with its cases in the order of `seq`."""
    files = _read_files(path)
    index = decode_document(path / INDEX, files.pop(path / INDEX), format2.StoredSuite)
    cases = sorted((case for file, data in files.items() for case in _decode_cases(file, data)), key=_sending_order)
    earlier: dict[str, Case] = {}
    names = {dependency.name for dependency in index.dependencies}
    for case in cases:
        if fault := _find_fault(case, earlier) or _find_fault_in_calls(case, names):
            raise _case_error(path, case.id, fault)
        earlier[case.id] = case
    return replace(format2.restore_suite(index, cases), accepted=read_accepted_changes(path))


def write_suite(suite: Suite, path: Path, *, force: bool = False, entry: LedgerEntry | None = None) -> None:
    """Write the suite and its ledger entry whole or not at all. `force` replaces another suite, and nothing else."""
    check_destination(path, force=force)
    if list(suite.cases) != sorted(suite.cases, key=_sending_order):
        raise ValueError("the cases of a suite must be in the order of seq")
    routes: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for case in suite.cases:
        routes[case.route].append(format2.to_document(format2.store_case(case)))
    documents = {name: {"route": route, "cases": routes[route]} for route, name in file_names(routes).items()}
    documents[INDEX] = format2.to_document(format2.store_suite(suite))
    files = {name: encode_document(document) for name, document in documents.items()}
    if entry:
        files.update([encode_entry(entry)])
    replace_files(path, files)


def check_destination(path: Path, *, force: bool = False) -> None:
    """Raise FileError if `write_suite` would refuse this path, so that a command can fail before it does any work."""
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


def _sending_order(case: Case) -> tuple[int, str]:
    return case.seq, case.id


def _read_files(path: Path) -> dict[Path, bytes]:
    """The index and the route files, migrated to the current format."""
    finish_write(path)
    file = path / INDEX
    if not path.exists():
        raise FileError(f"{path}: no such suite", _REDUCE_HINT)
    if not path.is_dir():
        is_in_suite = (path.parent / INDEX).is_file() and path.suffix == ".json"
        hint = f"use {path.parent}" if is_in_suite else _REDUCE_HINT
        raise FileError(f"{path}: a suite is a folder, and this is a file", hint)
    if not file.exists():
        raise FileError(f"{path}: not a suite, since it has no {INDEX}", _REDUCE_HINT)
    data = read_bytes(file)
    version = decode_document(file, data, Versioned).format
    MIGRATIONS.check(version, f"{file}: the suite")
    return MIGRATIONS.upgrade({file: data} | {route: read_bytes(route) for route in route_files(path)}, version)


def _decode_cases(file: Path, data: bytes) -> Iterator[Case]:
    document = decode_document(file, data, format2.StoredRoute)
    for stored in document.cases:
        try:
            yield format2.restore_case(stored, document.route)
        except ValueError as error:
            raise _case_error(file.parent, stored.id, str(error), [file]) from None


def _find_fault(case: Case, earlier: Mapping[str, Case]) -> str:
    if case.id in earlier:
        return "two cases have this id"
    for link in case.links:
        if link.producer not in earlier:
            return f'it needs a value from "{link.producer}", and no earlier case has that id'
    in_calls = (address for call in case.calls for address in call.noise)
    for text in (*case.noise, *in_calls, *(end for link in case.links for end in (link.at, link.address))):
        try:
            parse_address(text)
        except ValueError:
            return f'"{text}" is not an address'
    return ""


def _find_fault_in_calls(case: Case, dependencies: Container[str]) -> str:
    for name in (*(call.dependency for call in case.calls), *dict(case.failing)):
        if name not in dependencies:
            return f'{INDEX} has no dependency "{name}"'
    for position, call in enumerate(case.calls):
        if call.after is not None and call.after not in range(position):
            return f'"after" is {call.after}, and no earlier call has that position'
        if call.response.status and call.response.status not in range(200, 1000):
            return f"a call cannot be answered with the status {call.response.status}"
    return ""


def _case_error(folder: Path, case_id: str, fault: str, files: list[Path] | None = None) -> FileError:
    found = ((file, name, line) for file in files or route_files(folder) for name, line in _case_lines(file))
    places = " and ".join(f"{file}:{line}" for file, name, line in found if name == case_id)
    return FileError(f"{places}: case {case_id}: {fault}", REPAIR)


def _case_lines(file: Path) -> Iterator[tuple[str, int]]:
    """The id of each case in a route file, with the line on which that id stands."""
    data = read_bytes(file)
    end, counted, line = 0, 0, 1
    for raw in map(bytes, decode_document(file, data, _RawCases).cases):
        start = data.index(raw, end)
        end, at = start + len(raw), start + raw.find(b'"id"')
        line, counted = line + data.count(b"\n", counted, at), at
        yield decode_document(file, raw, _CaseId).id, line
