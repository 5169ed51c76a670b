"""Parse JSON into events. Only the outer mappings and lists are streamed, and each item of a list is decoded whole."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn, TextIO

from tapedeck.capture.importers.stream_list_items import ParseEvent, too_deep_error
from tapedeck.content.value_tree import is_deeper_than
from tapedeck.errors import FileError
from tapedeck.model.limits import IMPORT_DEPTH

INVALID_TEXT_MARK = "\ufdd0"
"""A Unicode noncharacter that replaces invalid text in a JSON file, so that only one entry is affected."""

_STREAMED_MAPPINGS = 2
_CHUNK_SIZE = 2**16
_LONGEST_TOKEN = 12
"""An error this near the end of the text may only mean that an escape or a word such as `false` is not whole yet."""
_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODER = json.JSONDecoder()


def json_events(file: TextIO) -> Iterator[ParseEvent]:
    reader = _Reader(file)
    yield from _events(reader, _STREAMED_MAPPINGS)
    if reader.peek():
        _refuse("more follows its end")


class _Reader:
    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0

    def peek(self) -> str:
        """The next character that is not a space, or the empty string at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def takes(self, char: str) -> bool:
        """Consume the next character if it is `char`, and return whether it was."""
        is_next = self.peek() == char
        self._at += is_next
        return is_next

    def expect(self, char: str) -> None:
        if not self.takes(char):
            _refuse(f"a {char} is missing" if self.peek() else "it ends too early")

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                if end + _LONGEST_TOKEN < len(self._text) or not self._read_more():  # a number may go on
                    source, self._at = self._text[self._at : end], end
                    return _checked(value, source)
            except json.JSONDecodeError as error:  # its own text quotes nothing of the file
                is_unfinished = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN > len(self._text)
                if not (is_unfinished and self._read_more()):
                    _refuse("it ends too early" if is_unfinished else error.msg.removesuffix(" at").lower())
            except RecursionError:
                raise too_deep_error() from None
            except ValueError:
                _refuse("a number is too long")

    def _read_more(self) -> bool:
        """Double what is left of the text, since an unfinished value is decoded again from its start."""
        if more := self._file.read(max(_CHUNK_SIZE, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def _events(reader: _Reader, mappings: int) -> Iterator[ParseEvent]:
    """The events of one value, in which this many levels of mappings are streamed."""
    if reader.takes("["):
        yield "start_array", None
        yield from (("value", reader.value()) for _ in _members(reader, "]"))
        yield "end_array", None
    elif mappings and reader.takes("{"):
        yield "start_map", None
        for _ in _members(reader, "}"):
            yield "value", reader.value()
            reader.expect(":")
            yield from _events(reader, mappings - 1)
        yield "end_map", None
    else:
        yield "value", reader.value()


def _members(reader: _Reader, closing: str) -> Iterator[None]:
    """Yield once before each member of a list or mapping, and consume the commas and the closing bracket."""
    if not reader.takes(closing):
        yield
        while reader.takes(","):
            yield
        reader.expect(closing)


def _checked(value: Any, source: str) -> Any:
    """Refuse a value nested too deeply, and mark each lone surrogate (an unpaired escape, or a non-text byte)."""
    may_be_too_deep = len(source) > IMPORT_DEPTH and source.count("[") + source.count("{") > IMPORT_DEPTH
    if may_be_too_deep and is_deeper_than(value, IMPORT_DEPTH):
        raise too_deep_error()
    if "\\ud" in source or "\\uD" in source or (not source.isascii() and _SURROGATE.search(source)):
        marked, count = _SURROGATE.subn(INVALID_TEXT_MARK, json.dumps(value, ensure_ascii=False))
        return json.loads(marked) if count else value
    return value


def _refuse(cause: str) -> NoReturn:
    raise FileError(f"its JSON is damaged or cut short: {cause}", "save or export the file again") from None
