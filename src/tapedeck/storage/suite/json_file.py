"""Encode and decode indented JSON files, with errors that name the file and line.

Outside bodies, a lone surrogate, which stands for a byte that was not UTF-8, is written as U+FDD0 and four hex digits.
So is U+FDD0 itself.
"""

import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from tapedeck.errors import FileError

REPAIR = "undo the edit, or restore the file from version control"

_MARK = "\ufdd0"
_UNWRITABLE = re.compile(f"[{_MARK}\ud800-\udfff]")
_MARKED = re.compile(f"{_MARK}([0-9a-f]{{4}})")
_CONFLICT = re.compile(rb"^(?:<{7}|={7}|>{7})", re.MULTILINE)


class Versioned(Struct):
    """The one field that is read before a file's format is known."""

    format: int


def encode_document(document: dict[str, Any]) -> bytes:
    writable = _map_text(document, _mark_unwritable)
    return msgspec.json.format(msgspec.json.encode(writable), indent=2) + b"\n"


def read_bytes(file: Path) -> bytes:
    try:
        return file.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise FileError(f"{file}: {error.strerror}") from None


def decode_document[T](file: Path, data: bytes, document_type: type[T]) -> T:
    try:
        text = data.decode()
        document = msgspec.json.decode(data, type=document_type)
    except UnicodeDecodeError as error:
        raise FileError(f"{file}:{line_at(data, error.start)}: the file is not UTF-8", "save it as UTF-8") from None
    except msgspec.ValidationError as error:
        raise _conflict_error(file, data) or FileError(f"{file}: {_plain_message(error)}", REPAIR) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise _conflict_error(file, data) or _syntax_error(file, data, error) from None
    if _MARK in text:
        document = _map_text(document, _restore_marked)
    return document


def line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1


def _mark_unwritable(text: str) -> str:
    return _UNWRITABLE.sub(lambda found: f"{_MARK}{ord(found[0]):04x}", text)


def _restore_marked(text: str) -> str:
    return _MARKED.sub(lambda found: chr(int(found[1], 16)), text)


def _conflict_error(file: Path, data: bytes) -> FileError | None:
    if marker := _CONFLICT.search(data):
        place = f"{file}:{line_at(data, marker.start())}"
        return FileError(f"{place}: a merge conflict is not resolved", "keep one side, and delete the markers")
    return None


def _syntax_error(file: Path, data: bytes, error: Exception) -> FileError:
    found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))
    fault, offset = (found[1], int(found[2])) if found else (_plain_message(error), len(data))
    return FileError(f"{file}:{line_at(data, offset)}: not valid JSON: {fault}", REPAIR)


def _plain_message(error: Exception) -> str:
    text = str(error).replace(" - at ", " at ").replace("`", '"')
    return text[:1].lower() + text[1:]


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to each string in a document that is not ASCII, keys included."""
    match value:
        case str():
            return value if value.isascii() else change(value)
        case dict():
            return {_map_text(key, change): _map_text(child, change) for key, child in value.items()}
        case list() | tuple():
            return type(value)(_map_text(child, change) for child in value)
        case Struct():
            return replace(value, **_map_text(asdict(value), change))
    return value
