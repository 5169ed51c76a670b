"""The spool: a private, append-only file of exchanges that wait to be sealed into a tape.

Each entry goes to the operating system in one write, so a killed recorder loses nothing that it had spooled. Whoever
has a spool open holds a lock on it, which tells a running recording from one that crashed.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import BinaryIO, Self

from msgspec import Struct

from tapedeck.errors import FileError, IncompleteError
from tapedeck.model.exchange import Sanitized
from tapedeck.redact.secret_traces import SecretTrace
from tapedeck.tape.frames import DamageError, Frame, FramedFormat, pack, read_frame, read_frames

SPOOL = FramedFormat("spool", b"\x89TAPESPOOL\r\n\x1a\n", 1, "delete it, or record again with --force")
_TRACES_A_FRAME = 10_000


class SpoolHeader(Struct, frozen=True, kw_only=True):
    """What a seal needs to know, when the process that began the spool is gone."""

    tape: str
    """The file name of the tape to write."""
    key_fingerprint: str
    utc_offset: int
    keep: int = 0
    """How many exchanges of the existing tape go first. With a count, sealing twice does not append twice."""
    replaces: int = 0
    """When the tape that may be replaced was last changed, in nanoseconds."""


class SpoolEntry(Struct, frozen=True, omit_defaults=True):
    exchange: Sanitized
    rank: int
    """The tape is in the order of the ranks."""
    verbatim: tuple[str, ...] = ()
    """The sides in which no value is encoded, so that the seal can search them without parsing them."""


class Spool:
    def __init__(self, path: Path, file: BinaryIO, label: SpoolHeader) -> None:
        self.path, self.label = path, label
        self.torn_bytes = 0
        """How much of its end could not be read."""
        self._file = file
        self._start = file.tell()

    @classmethod
    def create(cls, path: Path, label: SpoolHeader) -> Self:
        try:
            file = _locked(path, os.O_CREAT | os.O_EXCL)
            file.write(SPOOL.opening + pack("label", label))
            file.flush()
        except OSError as error:
            raise IncompleteError(f"cannot write {path}: {error.strerror}") from None
        return cls(path, file, label)

    @classmethod
    def reopen(cls, path: Path) -> Self:
        file = _locked(path)
        try:
            SPOOL.check(file, path)
            if frame := read_frame(file, path):
                return cls(path, file, frame.read_as("label", SpoolHeader))
            raise FileError(f"{path}: the file is cut short", SPOOL.hint)
        except FileError:
            file.close()
            raise

    def append(self, entry: SpoolEntry) -> int:
        """Returns the bytes written."""
        return self._write(pack("entry", entry))

    def append_traces(self, traces: Iterable[SecretTrace]) -> None:
        for some in batched(traces, _TRACES_A_FRAME):
            self._write(pack("traces", some))

    def entries(self) -> Iterator[tuple[int, SpoolEntry]]:
        """Each entry with its offset."""
        return ((frame.offset, frame.read_as("entry", SpoolEntry)) for frame in self._frames("entry"))

    def traces(self) -> Iterator[SecretTrace]:
        for frame in self._frames("traces"):
            yield from frame.read_as("traces", list[SecretTrace])

    def entries_at(self, offsets: Iterable[int]) -> Iterator[SpoolEntry]:
        with self.path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                yield next(read_frames(file, self.path)).read_as("entry", SpoolEntry)

    def close(self) -> None:
        self._file.close()

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)
        self.close()

    def _write(self, frame: bytes) -> int:
        rest = memoryview(frame)
        try:
            while rest:
                rest = rest[os.write(self._file.fileno(), rest) :]
        except OSError as error:
            raise IncompleteError(f"cannot write {self.path}: {error.strerror}") from None
        return len(frame)

    def _frames(self, kind: str) -> Iterator[Frame]:
        """Up to the torn frame that a crash or a full disk may leave."""
        with self.path.open("rb") as file:
            file.seek(self._start)
            try:
                yield from (frame for frame in read_frames(file, self.path) if frame.kind == kind)
            except DamageError as error:
                self.torn_bytes = self.path.stat().st_size - error.offset


def delete_spool(path: Path) -> None:
    """Delete a spool that nobody is writing, whatever is in it."""
    with _locked(path):
        path.unlink()


def _locked(path: Path, flags: int = 0) -> BinaryIO:
    file = os.fdopen(os.open(path, os.O_RDWR | os.O_APPEND | flags, 0o600), "r+b")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise FileError(f"another tapedeck is writing this tape (its spool is {path})", "stop that one first") from None
    return file
