"""Framing, shared by tapes and spools: a magic number, a version, then checksummed msgpack frames."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgpack
import msgspec

from tapedeck.errors import FileError
from tapedeck.model.limits import FRAME_BYTES

_VERSION = struct.Struct(">H")
PREFIX = struct.Struct(">II")
"""The length and the CRC-32 of the payload that follows."""


class DamageError(FileError):
    """The bytes at an offset are not what was written there."""

    def __init__(self, path: Path, offset: int, problem: str) -> None:
        hint = f"keep the intact exchanges with: tapedeck salvage {path} -o NEW_TAPE"
        super().__init__(f"{path}: damaged at offset {offset}: {problem}", hint)
        self.offset = offset


class Frame(NamedTuple):
    path: Path
    offset: int
    kind: str
    content: Any

    def read_as[T](self, kind: str, shape: type[T]) -> T:
        if self.kind != kind:
            raise DamageError(self.path, self.offset, f"the {kind} frame is missing")
        try:
            return msgspec.convert(self.content, shape, builtin_types=(bytes,))
        except msgspec.ValidationError as error:
            raise DamageError(self.path, self.offset, f"the {kind} frame is malformed: {error}") from None


class FramedFormat(NamedTuple):
    name: str
    magic: bytes
    version: int
    hint: str
    """What to do with a file of some other format."""

    @property
    def opening(self) -> bytes:
        return self.magic + _VERSION.pack(self.version)

    def check(self, file: BinaryIO, path: Path) -> None:
        """Read the opening, and refuse a file that this code cannot read."""
        opening = file.read(len(self.opening))
        if len(opening) < len(self.opening) or not opening.startswith(self.magic):
            raise FileError(f"{path}: {'not a' if opening else 'an empty file, not a'} {self.name}", self.hint)
        (version,) = _VERSION.unpack_from(opening, len(self.magic))
        if version != self.version:
            message = f"{path}: a {self.name} of format {version}, and this tapedeck reads format {self.version}"
            raise FileError(message, "upgrade tapedeck")


def pack(kind: str, value: object) -> bytes:
    content = msgspec.to_builtins(value, builtin_types=(bytes,))
    payload: bytes = msgpack.packb((kind, content), unicode_errors="surrogatepass")
    if len(payload) > FRAME_BYTES:
        raise FileError(f"one {kind} takes {len(payload):,} bytes, and a frame holds at most {FRAME_BYTES:,}")
    return PREFIX.pack(len(payload), zlib.crc32(payload)) + payload


def signature(kind: str) -> bytes:
    """The bytes with which every payload of this kind begins."""
    payload: bytes = msgpack.packb((kind, None))
    return payload[:-1]


def read_frames(file: BinaryIO, path: Path) -> Iterator[Frame]:
    while frame := read_frame(file, path):
        yield frame


def read_frame(file: BinaryIO, path: Path) -> Frame | None:
    """The frame at the file's position, or None at the end of the file."""
    offset = file.tell()
    if not (prefix := file.read(PREFIX.size)):
        return None
    if len(prefix) < PREFIX.size:
        raise DamageError(path, offset, "the file ends inside a frame")
    length, checksum = PREFIX.unpack(prefix)
    if length > FRAME_BYTES:
        raise DamageError(path, offset, f"a frame claims {length:,} bytes, and the limit is {FRAME_BYTES:,}")
    if len(payload := file.read(length)) < length:
        raise DamageError(path, offset, "the file ends inside a frame")
    if zlib.crc32(payload) != checksum:
        raise DamageError(path, offset, "a frame does not match its checksum")
    try:
        kind, content = msgpack.unpackb(payload, use_list=False, unicode_errors="surrogatepass")
    except (ValueError, TypeError):
        raise DamageError(path, offset, "a frame is not a msgpack pair") from None
    return Frame(path, offset, kind, content)


def open_binary(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        hint = f"make a tape with `tapedeck record`; after a recording that was cut short, run: tapedeck seal {path}"
        raise FileError(f"{path}: {error.strerror}", hint) from None
