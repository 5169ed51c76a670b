"""Parse JSON or YAML as a stream of events, and build the items of one list from it, one at a time.

Every YAML tag but `!!binary` is ignored, so a file cannot construct an object. Scalars other than null stay text.
"""

import binascii
import re
from collections.abc import Container, Iterator
from decimal import Decimal
from itertools import chain
from typing import Any, BinaryIO, TextIO

import ijson
import yaml

from tapedeck.errors import FileError
from tapedeck.model.limits import ALIAS_BYTES, IMPORT_DEPTH

type KeyPath = tuple[str, ...]
type ParseEvent = tuple[str, Any]
"""An event in ijson's form, such as `("start_map", None)` or `("string", "a")`."""

INVALID_TEXT_MARK = "\ufdd0"
"""A Unicode noncharacter that replaces invalid text in a JSON file, so that only one entry is affected."""

_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_YAML_KINDS = {
    yaml.MappingStartEvent: "start_map",
    yaml.MappingEndEvent: "end_map",
    yaml.SequenceStartEvent: "start_array",
    yaml.SequenceEndEvent: "end_array",
}
_ESCAPES = re.compile(
    r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<unfinished>.{0,10}\Z)|(?P<lone>u[dD][89a-fA-F]\w\w))", re.DOTALL
)
_JSON_ERROR_CAUSE = re.compile(r"\A(?:b.)?(?:lexical|parse) error: ([^.\\\n]+)")
_LONGEST_ESCAPE = 12
_CHUNK_SIZE = 2**16


def find_list(events: Iterator[ParseEvent], list_paths: Container[KeyPath]) -> KeyPath | None:
    """Advance to the start of the first list at one of these key paths, and return its path."""
    kind, _ = next(events, ("null", None))
    if kind == "start_map":
        return _find_in_mapping(events, list_paths, ())
    return () if kind == "start_array" and () in list_paths else None


def _find_in_mapping(events: Iterator[ParseEvent], list_paths: Container[KeyPath], path: KeyPath) -> KeyPath | None:
    while (key := next(events))[0] != "end_map":
        here, first = (*path, str(_build_value(key, events))), next(events)
        if first[0] == "start_array" and here in list_paths:
            return here
        if first[0] != "start_map" or path:
            _build_value(first, events)
        elif found := _find_in_mapping(events, list_paths, here):
            return found
    return None


def read_list_items(events: Iterator[ParseEvent]) -> Iterator[Any]:
    """Yield the items of the list that has just begun, then check that the rest of the document is well formed."""
    for event in events:
        if event[0] == "end_array":
            break
        yield _build_value(event, events)
    for _ in events:
        pass


def _build_value(event: ParseEvent, events: Iterator[ParseEvent]) -> Any:
    stack: list[list[Any]] = []
    children: list[Any] = []
    for kind, value in chain([event], events):
        if kind not in _DEPTH_CHANGE:  # a Decimal is a time, or a status or size that was written with a point
            children.append(float(value) if type(value) is Decimal else value)
        elif _DEPTH_CHANGE[kind] == 1:
            stack.append(children)
            children = []
            if len(stack) > IMPORT_DEPTH:
                raise _too_deep_error()
        else:
            stack[-1].append(children if kind == "end_array" else _to_mapping(children))
            children = stack.pop()
        if not stack:
            break
    return children[0]


def _too_deep_error() -> FileError:
    return FileError(f"nested past the limit of {IMPORT_DEPTH} levels", "save the file without that entry")


def _to_mapping(flat: list[Any]) -> dict[str, Any]:
    mapping, items = {}, iter(flat)
    for key in items:
        value = next(items)
        if isinstance(key, str):
            mapping[key] = value
        elif isinstance(key, bytes):  # as Ruby writes headers
            mapping[key.decode("latin-1")] = value
    merged = mapping.get("<<")  # YAML's merge key
    if isinstance(merged, dict):
        del mapping["<<"]
        return merged | mapping
    return mapping


def json_events(text: TextIO) -> Iterator[ParseEvent]:
    return chain.from_iterable(_json_events_by_chunk(text))


def _json_events_by_chunk(text: TextIO) -> Iterator[list[ParseEvent]]:
    events = ijson.sendable_list()
    parser, size, rest = ijson.basic_parse_coro(events), _CHUNK_SIZE, ""
    try:
        while chunk := text.read(size):
            ready, rest = _mark_invalid_text(rest + chunk)
            if ready:
                parser.send(ready)
            size = _CHUNK_SIZE if events else 2 * size  # the parser scans an unfinished string again with each chunk
            yield events
            events.clear()
        if rest:
            parser.send(rest.encode(errors="replace"))
        parser.close()
        yield events
    except (ijson.JSONError, ValueError, ArithmeticError) as error:
        yield events
        cause = _JSON_ERROR_CAUSE.search(str(error))  # the lines after the first quote the file
        fault = "its JSON is damaged or cut short" + (f": {cause[1].strip()}" if cause else "")
        raise FileError(fault, "save or export the file again") from None


def _mark_invalid_text(chunk: str) -> tuple[bytes, str]:
    """Mark lone surrogates, which ijson rejects. Return the bytes to parse, and any unfinished escape at the end."""
    rest = ""

    def substitute(match: re.Match[str]) -> str:
        nonlocal rest
        if match.lastgroup == "unfinished":
            rest = match[0]
            return ""
        return INVALID_TEXT_MARK if match.lastgroup else match[0]

    start = 0 if "\\ud" in chunk or "\\uD" in chunk else len(chunk[:-_LONGEST_ESCAPE].rstrip("\\"))
    marked = chunk[:start] + _ESCAPES.sub(substitute, chunk[start:])
    return (marked if marked.isascii() else re.sub("[\udc80-\udcff]", INVALID_TEXT_MARK, marked)).encode(), rest


def yaml_events(file: BinaryIO) -> Iterator[ParseEvent]:
    aliases, documents = _Aliases(), 0
    try:
        for parsed in yaml.parse(file, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            documents += isinstance(parsed, yaml.DocumentStartEvent)
            if documents > 1:
                raise FileError("a second YAML document begins", "keep one cassette in each file")
            if isinstance(parsed, yaml.AliasEvent):
                yield from aliases.expand(parsed.anchor)
            elif event := _yaml_event(parsed):
                aliases.remember(event, getattr(parsed, "anchor", None))
                yield event
    except yaml.YAMLError as error:  # its message quotes the file
        if "nesting depth" in getattr(error, "problem", ""):  # libyaml has the same limit
            raise _too_deep_error() from None
        mark = getattr(error, "problem_mark", None)
        fault = f"is damaged at line {mark.line + 1}" if mark else "holds bytes that are not UTF-8 text"
        raise FileError(f"its YAML {fault}", "mend the cassette, or record it again") from None


def _yaml_event(parsed: yaml.Event) -> ParseEvent | None:
    if not isinstance(parsed, yaml.ScalarEvent):
        return (_YAML_KINDS[type(parsed)], None) if type(parsed) in _YAML_KINDS else None
    if (parsed.tag or "").endswith("binary"):
        try:
            return "binary", binascii.a2b_base64(parsed.value)
        except ValueError:
            return "boolean", False  # no field takes this, so the entry is skipped
    is_null = parsed.implicit[0] and parsed.value in ("", "~", "null", "Null", "NULL")
    return ("null", None) if is_null else ("string", parsed.value)


class _Aliases:
    """Stores the events of anchored values, and expands aliases up to the size limit."""

    def __init__(self) -> None:
        self._anchored_events: list[ParseEvent] = []
        self._spans: dict[str | None, slice] = {}
        self._open_anchors: list[tuple[str, int, int]] = []
        self._depth = 0
        self._expanded_bytes = 0

    def remember(self, event: ParseEvent, anchor: str | None) -> None:
        if anchor:
            self._open_anchors.append((anchor, len(self._anchored_events), self._depth))
        self._depth += _DEPTH_CHANGE.get(event[0], 0)
        if self._open_anchors:
            self._anchored_events.append(event)
            if self._open_anchors[-1][2] == self._depth:
                name, start, _ = self._open_anchors.pop()
                self._spans[name] = slice(start, len(self._anchored_events))

    def expand(self, anchor: str | None) -> list[ParseEvent]:
        if anchor not in self._spans:
            raise FileError("a YAML alias names no finished anchor", "mend the cassette, or record it again")
        events = self._anchored_events[self._spans[anchor]]
        self._expanded_bytes += sum(64 + len(value or "") for _, value in events)
        if self._expanded_bytes > ALIAS_BYTES:
            limit = f"{ALIAS_BYTES >> 20} MiB"
            raise FileError(f"its YAML aliases repeat more than the limit of {limit}", "split the cassette")
        if self._open_anchors:
            self._anchored_events += events
        return events
