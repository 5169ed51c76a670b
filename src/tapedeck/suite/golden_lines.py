"""The line of a suite's file on which a golden value stands."""

from collections.abc import Mapping
from pathlib import Path

from tapedeck.content import address
from tapedeck.content.formats.json import JSON
from tapedeck.content.value_tree import Value
from tapedeck.suite.json_file import read_bytes

_MOST_BYTES = 8 * 2**20


class GoldenLocator:
    def __init__(self, cases: Mapping[str, tuple[Path, int]]) -> None:
        self._cases = cases
        self._files: dict[Path, tuple[dict[str, tuple[int, Value]], dict[address.ValuePath, int]]] = {}

    def __call__(self, case_id: str, at: str = "") -> str:
        """`FILE:LINE` of the value at an address, or of the nearest thing around it that the file shows."""
        if case_id not in self._cases:
            return ""
        file, line = self._cases[case_id]
        if at and file.stat().st_size <= _MOST_BYTES:
            line = self._line(file, case_id, at) or line
        return f"{file}:{line}"

    def _line(self, file: Path, case_id: str, at: str) -> int | None:
        if file not in self._files:
            self._files[file] = _read(file)
        cases, lines = self._files[file]
        number, response = cases[case_id]
        path = ("cases", number, "response", *_stored_at(at, response))
        return next((lines[path[:end]] for end in range(len(path), 2, -1) if path[:end] in lines), None)


def _read(file: Path) -> tuple[dict[str, tuple[int, Value]], dict[address.ValuePath, int]]:
    """Each case's position and response, and the line of the first leaf at or below each path."""
    text = read_bytes(file).decode()
    reading = JSON.read(text)
    lines: dict[address.ValuePath, int] = {}
    line, counted = 1, 0
    for span in reading.spans():
        line, counted = line + text.count("\n", counted, span.start), span.start
        for end in range(len(span.path), 2, -1):
            lines.setdefault(span.path[:end], line)
    return {case["id"]: (n, case["response"]) for n, case in enumerate(reading.tree["cases"])}, lines


def _stored_at(at: str, response: Value) -> address.ValuePath:
    try:
        root, *steps = address.parse_address(at)
    except ValueError:
        return ()
    if root == "header" and steps:
        names = [header.partition(":")[0].lower() for header in response.get("headers", ())]
        return ("headers", names.index(steps[0])) if steps[0] in names else ("headers",)
    if root == "status":
        return (root,)
    return ("json", *steps) if "json" in response else ("text", *steps[: root == "line"])
