"""Encode a suite as its index and route files, and decode those with errors that name a case's file and line."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct

from tapedeck.content.address import parse_address
from tapedeck.errors import FileError
from tapedeck.model.migrations import Migrations
from tapedeck.model.suite import Case, Suite
from tapedeck.suite import format2
from tapedeck.suite.journal import INDEX, file_names
from tapedeck.suite.json_file import REPAIR, Versioned, decode_document, encode_document

MIGRATIONS = Migrations[dict[Path, bytes]](format2.VERSION, {1: lambda files: files})  # format 2 only adds fields
"""Each migration gets all the files of a suite at once, since a case can depend on the index and on other cases."""


class _RawCases(Struct):
    cases: list[Raw]


class _CaseId(Struct):
    id: str


def encode_suite(suite: Suite) -> dict[str, bytes]:
    """The content of the index and of each route file, by the file's name."""
    if list(suite.cases) != sorted(suite.cases, key=_sending_order):
        raise ValueError("the cases of a suite must be in the order of seq")
    routes: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for case in suite.cases:
        routes[case.route].append(format2.to_document(format2.store_case(case)))
    files = {}
    for route, name in file_names(routes).items():
        files[name] = encode_document({"route": route, "cases": routes[route]})
    files[INDEX] = encode_document(format2.to_document(format2.store_suite(suite)))
    return files


def decode_suite(index_file: Path, index_data: bytes, routes: Mapping[Path, bytes]) -> Suite:
    """The suite in these files, with its cases in the order of `seq`."""
    version = decode_document(index_file, index_data, Versioned).format
    MIGRATIONS.check(version, f"{index_file}: the suite")
    files = MIGRATIONS.upgrade({index_file: index_data, **routes}, version)
    index = decode_document(index_file, files.pop(index_file), format2.StoredSuite)
    cases: list[Case] = []
    for file, data in files.items():
        cases += _decode_cases(file, data)
    cases.sort(key=_sending_order)
    earlier: dict[str, Case] = {}
    names = {dependency.name for dependency in index.dependencies}
    for case in cases:
        if fault := _find_fault(case, earlier) or _find_fault_in_calls(case, names):
            raise _case_error(routes, case.id, fault)
        earlier[case.id] = case
    return format2.restore_suite(index, cases)


def case_lines(routes: Mapping[Path, bytes]) -> Iterator[tuple[str, Path, int]]:
    """The id of each case, with the file and the line on which that id stands."""
    for file, data in routes.items():
        end, counted, line = 0, 0, 1
        for raw in map(bytes, decode_document(file, data, _RawCases).cases):
            start = data.index(raw, end)
            end = start + len(raw)
            id_offset = start + raw.find(b'"id"')
            line += data.count(b"\n", counted, id_offset)
            counted = id_offset
            yield decode_document(file, raw, _CaseId).id, file, line


def _sending_order(case: Case) -> tuple[int, str]:
    return case.seq, case.id


def _decode_cases(file: Path, data: bytes) -> Iterator[Case]:
    document = decode_document(file, data, format2.StoredRoute)
    for stored in document.cases:
        try:
            yield format2.restore_case(stored, document.route)
        except ValueError as error:
            raise _case_error({file: data}, stored.id, str(error)) from None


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


def _case_error(routes: Mapping[Path, bytes], case_id: str, fault: str) -> FileError:
    places = [f"{file}:{line}" for name, file, line in case_lines(routes) if name == case_id]
    return FileError(f"{' and '.join(places)}: case {case_id}: {fault}", REPAIR)
