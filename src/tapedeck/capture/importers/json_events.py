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
"""The deepest list of entries is that of HAR, which lies in two mappings: `log.entries`."""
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
        self._file = file
        self._text = ""
        self._at = 0

    def peek(self) -> str:
        """The next character that is not a space, or the empty string at the end of the file."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text):
                return self._text[self._at]
            if not self._read_more():
                return ""

    def takes(self, char: str) -> bool:
        """Consume the next character if it is `char`, and return whether it was."""
        if self.peek() != char:
            return False
        self._at += 1
        return True

    def expect(self, char: str) -> None:
        if self.takes(char):
            return
        if self.peek():
            _refuse(f"a {char} is missing")
        _refuse("it ends too early")

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                may_go_on = end + _LONGEST_TOKEN >= len(self._text)  # as a number does
                if may_go_on and self._read_more():
                    continue
                source = self._text[self._at : end]
                self._at = end
                return _checked(value, source)
            except json.JSONDecodeError as error:
                self._read_more_or_refuse(error)
            except RecursionError:
                raise too_deep_error() from None
            except ValueError:
                _refuse("a number is too long")

    def _read_more_or_refuse(self, error: json.JSONDecodeError) -> None:
        """Read on if the error may only mean that the value is not whole yet."""
        is_in_string = error.msg.startswith("Unterminated")  # `json` tells this in no other way
        is_near_end = error.pos + _LONGEST_TOKEN > len(self._text)
        if not is_in_string and not is_near_end:
            _refuse(error.msg.removesuffix(" at").lower())  # the message quotes nothing of the file
        if not self._read_more():
            _refuse("it ends too early")

    def _read_more(self) -> bool:
        """Double what is left of the text, since an unfinished value is decoded again from its start."""
        unread_length = len(self._text) - self._at
        more = self._file.read(max(_CHUNK_SIZE, unread_length))
        if not more:
            return False
        self._text = self._text[self._at :] + more
        self._at = 0
        return True


def _events(reader: _Reader, mappings: int) -> Iterator[ParseEvent]:
    """The events of one value, in which this many levels of mappings are streamed."""
    if reader.takes("["):
        yield "start_array", None
        for _ in _members(reader, "]"):
            yield "value", reader.value()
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
    if not _may_hold_surrogate(source):
        return value
    unescaped = json.dumps(value, ensure_ascii=False)
    marked, count = _SURROGATE.subn(INVALID_TEXT_MARK, unescaped)
    return json.loads(marked) if count else value


def _may_hold_surrogate(source: str) -> bool:
    if "\\ud" in source or "\\uD" in source:
        return True
    return not source.isascii() and bool(_SURROGATE.search(source))


def _refuse(cause: str) -> NoReturn:
    raise FileError(f"its JSON is damaged or cut short: {cause}", "save or export the file again") from None
