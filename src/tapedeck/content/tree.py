"""What every format reads into, and how changes find their way back to the text."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from tapedeck.content.address import Path

type Value = Any
"""JSON's data model with exact numbers: dict, list, str, int, Decimal, bool or None."""


class Blob(str):
    """Bytes that are not text, held as Latin-1."""

    __slots__ = ()


class Element(dict[str, Any]):
    """A markup element: `@attribute` to text, and child name or `text()` to a list."""

    __slots__ = ("order",)

    def __init__(self) -> None:
        self.order: list[str] = []
        """The names of its children, in document order."""

    def append(self, name: str, child: Value) -> int:
        siblings = self.setdefault(name, [])
        siblings.append(child)
        self.order.append(name)
        return len(siblings) - 1


class Span(NamedTuple):
    """Where a value lies in the text, and how to write another there."""

    path: Path
    start: int
    end: int
    write: Callable[[Value], str] = str


class Reading(NamedTuple):
    tree: Value
    spans: Callable[[], Iterable[Span]]
    """Lists the spans of the leaves in text order. Most readings are never spliced, so it may do the work late."""


class Format(NamedTuple):
    name: str
    read: Callable[[str], Reading]
    """Raises ValueError for text that is not in this format."""
    root: str = "$"
    """The first step of addresses in a body of this format."""
    binary: bool = False
    """Its text is bytes held as Latin-1, and no charset applies."""


def splice(text: str, spans: Iterable[Span], edits: Mapping[Path, Value]) -> str:
    """The text with new values at these paths, and every other character as it was."""
    return substitute(text, ((s.start, s.end, s.write(edits[s.path])) for s in spans if s.path in edits))


def substitute(text: str, changes: Iterable[tuple[int, int, str]]) -> str:
    """Apply (start, end, new text) changes given in text order. One that overlaps an earlier one is dropped."""
    pieces, at = [], 0
    for start, end, new in changes:
        if start >= at:
            pieces += [text[at:start], new]
            at = end
    return "".join(pieces) + text[at:]


def gather(fields: Iterable[tuple[str, Value, Span]]) -> Reading:
    """Named fields as an object, in which a repeated name holds a list. A span's path is relative to its field."""
    listed = list(fields)
    groups: dict[str, list[Value]] = {}
    positions = []
    for name, value, _ in listed:
        positions.append(len(groups.setdefault(name, [])))
        groups[name].append(value)

    def spans() -> Iterable[Span]:
        for (name, _, span), position in zip(listed, positions, strict=True):
            yield span._replace(path=((name, position) if len(groups[name]) > 1 else (name,)) + span.path)

    return Reading({name: values if len(values) > 1 else values[0] for name, values in groups.items()}, spans)


def within(reading: Reading, steps: Path, offset: int) -> Iterable[Span]:
    """The spans of a reading that is one part of a larger text."""
    return (Span((*steps, *s.path), s.start + offset, s.end + offset, s.write) for s in reading.spans())


def type_name(value: Value) -> str:
    """The JSON type of a value."""
    match value:
        case None:
            return "null"
        case bool():
            return "boolean"
        case str():
            return "string"
        case int() | Decimal():
            return "number"
    return "array" if isinstance(value, list) else "object"


def is_number(value: Value) -> bool:
    return type(value) in (int, Decimal)


def retyped(text: str, like: Value) -> Value:
    """Text as a value of the same type as `like`, if it can be one."""
    if is_number(like) and text.isascii() and text.removeprefix("-").replace(".", "", 1).isdigit():
        return Decimal(text) if "." in text else int(text)
    return text
