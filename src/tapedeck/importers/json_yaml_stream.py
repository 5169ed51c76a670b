"""JSON and YAML as one stream of events, from which the items of one list are built, one at a time.

No YAML tag is ever acted on but `!!binary`, so no object can be built. Scalars stay text, apart from null.
"""

import binascii
import re
from collections.abc import Container, Iterator
from decimal import Decimal
from typing import Any, BinaryIO, TextIO

import ijson
import yaml

from tapedeck.errors import FileError
from tapedeck.model.limits import ALIAS_BYTES, IMPORT_DEPTH

type ParseEvent = tuple[str, Any]
"""As ijson gives them, such as `("start_map", None)` and `("string", "a")`."""

INVALID_TEXT_MARK = "\ufdd0"
"""A noncharacter. It stands where a JSON file holds something that is not text, so that only that entry suffers."""

_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_YAML_KINDS = {
    yaml.MappingStartEvent: "start_map",
    yaml.MappingEndEvent: "end_map",
    yaml.SequenceStartEvent: "start_array",
    yaml.SequenceEndEvent: "end_array",
}
_ESCAPES = re.compile(
    r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<unfinished>.{0,10}\Z)|(?P<lone>u[dD][89a-fA-F]\w\w))", re.DOTALL
)
_JSON_FAULT = re.compile(r"\A(?:b.)?(?:lexical|parse) error: ([^.\\\n]+)")
_PIECE = 2**16


def find_list(events: Iterator[ParseEvent], places: Container[tuple[str, ...]]) -> tuple[str, ...] | None:
    """Read on to the start of the first list that is at one of these places, and say which."""
    kind, _ = next(events, ("null", None))
    if kind == "start_map":
        return _find_below(events, places, ())
    return () if kind == "start_array" and () in places else None


def _find_below(
    events: Iterator[ParseEvent], places: Container[tuple[str, ...]], path: tuple[str, ...]
) -> tuple[str, ...] | None:
    while (key := next(events))[0] != "end_map":
        here, first = (*path, str(_build(key, events))), next(events)
        if first[0] == "start_array" and here in places:
            return here
        if first[0] != "start_map" or path:
            _build(first, events)
        elif found := _find_below(events, places, here):
            return found
    return None


def read_list_items(events: Iterator[ParseEvent]) -> Iterator[Any]:
    """The items of the list that has just begun. The rest of the document must be well formed too."""
    for event in events:
        if event[0] == "end_array":
            break
        yield _build(event, events)
    for _ in events:
        pass


def _build(event: ParseEvent, events: Iterator[ParseEvent]) -> Any:
    stack: list[list[Any]] = []
    while True:
        kind, value = event
        if _STEPS.get(kind) == 1:
            stack.append([])
            if len(stack) > IMPORT_DEPTH:
                raise _too_deep()
        else:
            if kind in _STEPS:
                value = stack.pop() if kind == "end_array" else _mapping(stack.pop())
            elif isinstance(value, Decimal):
                value = float(value)  # a time, or a status or size that was written with a point
            if not stack:
                return value
            stack[-1].append(value)
        event = next(events)


def _too_deep() -> FileError:
    return FileError(f"nested past the limit of {IMPORT_DEPTH} levels", "save the file without that entry")


def _mapping(flat: list[Any]) -> dict[str, Any]:
    mapping = {key: value for key, value in zip(flat[::2], flat[1::2], strict=True) if isinstance(key, str)}
    merged = mapping.get("<<")  # YAML's merge key
    if isinstance(merged, dict):
        del mapping["<<"]
        return merged | mapping
    return mapping


def json_events(text: TextIO) -> Iterator[ParseEvent]:
    events = ijson.sendable_list()
    parser, size, rest = ijson.basic_parse_coro(events), _PIECE, ""
    try:
        while piece := text.read(size):
            ready, rest = _mend(rest + piece)
            if ready:
                parser.send(ready)
            size = _PIECE if events else 2 * size  # the parser scans an unfinished string again with each piece
            yield from events
            events.clear()
        if rest:
            parser.send(rest.encode(errors="replace"))
        parser.close()
        yield from events
    except (ijson.JSONError, ValueError, ArithmeticError) as error:
        yield from events
        cause = _JSON_FAULT.search(str(error))  # the lines after the first quote the file
        fault = "its JSON is damaged or cut short" + (f": {cause[1].strip()}" if cause else "")
        raise FileError(fault, "save or export the file again") from None


def _mend(piece: str) -> tuple[bytes, str]:
    """The piece with `LOST` for each lone surrogate, on which ijson gives up, and an escape that may go on."""
    rest = ""

    def mended(match: re.Match[str]) -> str:
        nonlocal rest
        if match.lastgroup == "unfinished":
            rest = match[0]
            return ""
        return INVALID_TEXT_MARK if match.lastgroup else match[0]

    return re.sub("[\udc80-\udcff]", INVALID_TEXT_MARK, _ESCAPES.sub(mended, piece)).encode(), rest


def yaml_events(file: BinaryIO) -> Iterator[ParseEvent]:
    aliases, documents = _Aliases(), 0
    try:
        for parsed in yaml.parse(file, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            documents += isinstance(parsed, yaml.DocumentStartEvent)
            if documents > 1:
                raise FileError("a second YAML document begins", "keep one cassette in each file")
            if isinstance(parsed, yaml.AliasEvent):
                yield from aliases.repeat(parsed.anchor)
            elif event := _yaml_event(parsed):
                aliases.note(event, getattr(parsed, "anchor", None))
                yield event
    except yaml.YAMLError as error:  # its message quotes the file
        if "nesting depth" in getattr(error, "problem", ""):  # libyaml has the same limit
            raise _too_deep() from None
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
    """Keeps the events of anchored values, and repeats them within a budget."""

    def __init__(self) -> None:
        self._kept: list[ParseEvent] = []
        self._spans: dict[str | None, slice] = {}
        self._open: list[tuple[str, int, int]] = []
        self._depth = 0
        self._repeated = 0

    def note(self, event: ParseEvent, anchor: str | None) -> None:
        if anchor:
            self._open.append((anchor, len(self._kept), self._depth))
        self._depth += _STEPS.get(event[0], 0)
        if self._open:
            self._kept.append(event)
            if self._open[-1][2] == self._depth:
                name, start, _ = self._open.pop()
                self._spans[name] = slice(start, len(self._kept))

    def repeat(self, anchor: str | None) -> list[ParseEvent]:
        if anchor not in self._spans:
            raise FileError("a YAML alias names no finished anchor", "mend the cassette, or record it again")
        events = self._kept[self._spans[anchor]]
        self._repeated += sum(64 + len(value or "") for _, value in events)
        if self._repeated > ALIAS_BYTES:
            limit = f"{ALIAS_BYTES >> 20} MiB"
            raise FileError(f"its YAML aliases repeat more than the limit of {limit}", "split the cassette")
        if self._open:
            self._kept += events
        return events
