"""JSON and JSON Lines, with exact numbers."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import NoReturn

import msgspec

from tapedeck.content.address import PathStep
from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value, is_deeper_than, offset_spans
from tapedeck.model.limits import DEPTH

_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[\[\]{},]|[^\s\[\]{},:"\ufeff]++')
_LINE = re.compile(r"\S[^\r\n]*")


def _reject_constant(constant: str) -> NoReturn:
    raise ValueError(constant)


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=_reject_constant)
_QUICK_DECODER = msgspec.json.Decoder(float_hook=Decimal)


def _read(text: str) -> ParsedText:
    try:
        tree = _decode(text.removeprefix("\ufeff"))
    except (RecursionError, ArithmeticError) as error:
        raise ValueError("past a limit") from error
    may_be_too_deep = text.count("[") + text.count("{") > DEPTH
    if may_be_too_deep and is_deeper_than(tree, DEPTH):
        raise ValueError("nested too deeply")
    return ParsedText(tree, lambda: _spans(text))


def _decode(text: str) -> Value:
    """Parse with msgspec, which is quicker, or else with `json`, which accepts lone surrogates (non-text bytes)."""
    try:
        return _QUICK_DECODER.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return _DECODER.decode(text)


def _spans(text: str) -> Iterator[Span]:
    path: list[PathStep] = []
    key_is_next = False
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token in ("{", "["):
            key_is_next = token == "{"
            path.append("" if key_is_next else 0)
        elif token in ("}", "]"):
            key_is_next = False
            path.pop()
        elif token == ",":
            if isinstance(path[-1], int):
                path[-1] += 1
            else:
                key_is_next = True
        elif key_is_next:
            path[-1] = json.loads(token) if "\\" in token else token[1:-1]
            key_is_next = False
        else:
            write = write_ascii if token.isascii() else _write
            yield Span(tuple(path), match.start(), match.end(), write)


def repeated_keys(text: str) -> set[str]:
    """The keys that occur twice in one object. Some parsers take the first, some the last, and some refuse."""
    repeated: set[str] = set()

    def check(pairs: list[tuple[str, Value]]) -> None:
        if len(dict(pairs)) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            repeated.update(key for key, count in counts.items() if count > 1)

    with suppress(ValueError, RecursionError):
        json.loads(text.removeprefix("\ufeff"), object_pairs_hook=check)
    return repeated


def may_repeat_keys(text: str, tree: Value) -> bool:
    """A quick test that is False only if no key repeats. A repeat makes the re-encoded tree lose a colon."""
    if "\\u003" in text:  # it may be an escaped colon, which would upset the count
        return True
    try:
        return msgspec.json.encode(tree).count(b":") != text.count(":")
    except UnicodeEncodeError:
        return True


def write_ascii(value: Value) -> str:
    """Write a value as JSON, with non-ASCII characters escaped."""
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def _write(value: Value) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else write_ascii(value)


def _read_lines(text: str) -> ParsedText:
    lines = [(line.start(), _read(line[0])) for line in _LINE.finditer(text)]

    def spans() -> Iterator[Span]:
        for number, (start, parsed) in enumerate(lines):
            yield from offset_spans(parsed, (number,), start)

    return ParsedText([parsed.tree for _, parsed in lines], spans)


JSON = ContentFormat("json", _read)
JSON_LINES = ContentFormat("jsonl", _read_lines)
