r"""Framing, shared by tapes and spools: a magic number, a version, then checksummed msgpack frames.

A tape begins with the 13 bytes `\x89TAPEDECK\r\n\x1a\n`, which change if a tool converts line ends, and two bytes of
version. Then come one `header` frame, any number of `exchange` frames, and an `end` frame with their `count`. A frame
is a 4-byte length, the 4-byte CRC-32 of the payload, and the payload: the msgpack array `[kind, map]`. Integers outside
payloads are big-endian. A reader ignores keys that it does not know. A tape without signatures and calls is written as
format 1.
"""

import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgpack
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tapedeck.errors import FileError
from tapedeck.model.limits import FRAME_BYTES
from tapedeck.storage.migrations import Migrations

PREFIX = struct.Struct(">II")
"""The length and the CRC-32 of the payload that follows."""
_VERSION_BYTES = 2
_PAIR = msgspec.msgpack.Decoder(tuple[str, msgspec.Raw])


class DamageError(FileError):
    """The bytes at an offset are not what was written there."""

    def __init__(self, path: Path, offset: int, problem: str) -> None:
        hint = f"keep the intact exchanges with: tapedeck salvage {path} -o NEW_TAPE"
        super().__init__(f"{path}: damaged at offset {offset}: {problem}", hint)
        self.offset = offset


class Frame(Struct, frozen=True):
    path: Path
    offset: int
    kind: str
    payload: bytes | msgspec.Raw
    """The msgpack of the frame's map."""

    @property
    def content(self) -> Any:
        try:
            return msgpack.unpackb(self.payload, use_list=False, unicode_errors="surrogatepass")
        except (ValueError, TypeError):
            raise DamageError(self.path, self.offset, "a frame is not a msgpack pair") from None

    def with_content(self, content: object) -> "Frame":
        return replace(self, payload=_encode(content))

    def read_as[T](self, kind: str, content_type: type[T]) -> T:
        """Decode the payload as this type. Raises DamageError if the frame is malformed or of another kind."""
        if self.kind != kind:
            raise DamageError(self.path, self.offset, f"the {kind} frame is missing")
        try:
            try:
                return msgspec.msgpack.decode(self.payload, type=content_type)
            except (msgspec.DecodeError, UnicodeError):  # it refuses lone surrogates, which stand for undecoded bytes
                return msgspec.convert(self.content, content_type, builtin_types=(bytes,))
        except msgspec.DecodeError as error:
            raise DamageError(self.path, self.offset, f"the {kind} frame is malformed: {error}") from None


class FramedFormat(NamedTuple):
    """A kind of file that is made of frames: a tape or a spool."""

    name: str
    magic: bytes
    migrations: Migrations[Frame]
    hint: str
    """What to tell a user who gave some other kind of file."""

    def opening(self, version: int) -> bytes:
        """The first bytes of a file: the magic number and the version."""
        return self.magic + version.to_bytes(_VERSION_BYTES)

    def read_version(self, file: BinaryIO, path: Path) -> int:
        """Read the magic number and the version. Raises FileError if this release cannot read the file."""
        size = len(self.magic) + _VERSION_BYTES
        opening = file.read(size)
        if not opening:
            raise FileError(f"{path}: an empty file, not a {self.name}", self.hint)
        if len(opening) < size or not opening.startswith(self.magic):
            raise FileError(f"{path}: not a {self.name}", self.hint)
        version = int.from_bytes(opening.removeprefix(self.magic))
        if not self.migrations.can_read(version):
            current = self.migrations.current
            message = f"{path}: a {self.name} of format {version}, and this tapedeck reads up to format {current}"
            raise FileError(message, "upgrade tapedeck")
        return version


def pack_frame(kind: str, value: object) -> bytes:
    payload = _encode((kind, value))
    if len(payload) > FRAME_BYTES:
        raise FileError(f"one {kind} takes {len(payload):,} bytes, and a frame holds at most {FRAME_BYTES:,}")
    return PREFIX.pack(len(payload), zlib.crc32(payload)) + payload


def _encode(value: object) -> bytes:
    try:
        return msgspec.msgpack.encode(value)
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value, builtin_types=(bytes,))
        return bytes(msgpack.packb(plain, unicode_errors="surrogatepass"))


def payload_start(kind: str) -> bytes:
    """The bytes with which every payload of this kind begins."""
    payload: bytes = msgpack.packb((kind, None))
    return payload[:-1]  # without the one byte of the None


def read_frame(file: BinaryIO, path: Path) -> Frame | None:
    """The frame at the file's position, or None at the end of the file."""
    offset = file.tell()
    prefix = file.read(PREFIX.size)
    if not prefix:
        return None
    if len(prefix) < PREFIX.size:
        raise DamageError(path, offset, "the file ends inside a frame")
    length, checksum = PREFIX.unpack(prefix)
    if length > FRAME_BYTES:
        raise DamageError(path, offset, f"a frame claims {length:,} bytes, and the limit is {FRAME_BYTES:,}")
    payload = file.read(length)
    if len(payload) < length:
        raise DamageError(path, offset, "the file ends inside a frame")
    if zlib.crc32(payload) != checksum:
        raise DamageError(path, offset, "a frame does not match its checksum")
    try:
        kind, content = _PAIR.decode(payload)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise DamageError(path, offset, "a frame is not a msgpack pair") from None
    return Frame(path, offset, kind, content)


def open_binary(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        hint = f"make a tape with `tapedeck record`; after a recording that was cut short, run: tapedeck seal {path}"
        raise FileError(f"{path}: {error.strerror}", hint) from None
