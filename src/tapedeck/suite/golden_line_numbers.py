"""Find the file and line of a golden value in a suite."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tapedeck.content.address import PathStep, ValuePath, parse_address
from tapedeck.content.formats.json import JSON
from tapedeck.content.value_tree import Value
from tapedeck.suite.json_file import read_bytes

_MAX_FILE_BYTES = 8 * 2**20


class _FileIndex(NamedTuple):
    cases: dict[str, tuple[int, Value]]
    """The position and stored form of each case, by its id."""
    lines: dict[ValuePath, int]
    """The line of the first leaf at or below each path."""


class GoldenLocator:
    """Finds the line of a suite's file on which a golden value is stored."""

    def __init__(self, cases: Mapping[str, tuple[Path, int]]) -> None:
        self._cases = cases
        self._files: dict[Path, _FileIndex] = {}

    def __call__(self, case_id: str, at: str = "") -> str:
        """`FILE:LINE` of the value at an address, or else of the nearest enclosing value in the file."""
        if case_id not in self._cases:
            return ""
        file, line = self._cases[case_id]
        if at and file.stat().st_size <= _MAX_FILE_BYTES:
            line = self._find_line(file, case_id, at) or line
        return f"{file}:{line}"

    def _find_line(self, file: Path, case_id: str, at: str) -> int | None:
        if file not in self._files:
            self._files[file] = _index_file(file)
        cases, lines = self._files[file]
        number, case = cases[case_id]
        path = ("cases", number, *_path_in_case(at, case))
        return next((lines[path[:end]] for end in range(len(path), 2, -1) if path[:end] in lines), None)


def _index_file(file: Path) -> _FileIndex:
    text = read_bytes(file).decode()
    reading = JSON.read(text)
    lines: dict[ValuePath, int] = {}
    line, counted = 1, 0
    for span in reading.spans():
        line, counted = line + text.count("\n", counted, span.start), span.start
        for end in range(len(span.path), 2, -1):
            lines.setdefault(span.path[:end], line)
    return _FileIndex({case["id"]: (n, case) for n, case in enumerate(reading.tree["cases"])}, lines)


def _path_in_case(at: str, case: Value) -> ValuePath:
    """Convert an address to its path in the stored form of the case. A call that the case lacks has none."""
    try:
        path = parse_address(at)
    except ValueError:
        return ()
    if path[0] != "call":
        return "response", *_stored_path(path, case["response"])
    own = [n for n, call in enumerate(case.get("calls", ())) if call["dependency"] == path[1] and "shared" not in call]
    position = dict[PathStep, int](enumerate(own)).get(path[2])
    if position is None:
        return ()
    in_request = ("request", *_stored_path(path[3:], case["calls"][position]["request"])) if path[3:] else ()
    return "calls", position, *in_request


def _stored_path(path: ValuePath, message: Value) -> ValuePath:
    root, *steps = path
    if root == "header" and steps:
        names = [header.partition(":")[0].lower() for header in message.get("headers", ())]
        return ("headers", names.index(steps[0])) if steps[0] in names else ("headers",)
    if root in ("status", "path", "query"):
        return (root,)
    if "json" in message:
        return ("json", *steps)
    return ("text", *steps[:1]) if root == "line" else ("text",)
