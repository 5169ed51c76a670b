"""Read and write tape files."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from tapedeck.files import atomic_write
from tapedeck.model.exchange import Sanitized, TapeHeader
from tapedeck.model.progress import Progress, Work
from tapedeck.storage.migrations import Migrations
from tapedeck.storage.tape import format2
from tapedeck.storage.tape.frames import DamageError, Frame, FramedFormat, open_binary, pack_frame, read_frame
from tapedeck.storage.tape.held_file import HeldFile, make_room_to_hold

MIGRATIONS = Migrations[Frame](format2.VERSION, {1: lambda frame: frame})
TAPE = FramedFormat(
    "tape", b"\x89TAPEDECK\r\n\x1a\n", MIGRATIONS, "`tapedeck import` makes a tape from HAR and other captures"
)


def is_tape(path: Path) -> bool:
    with open_binary(path) as file:
        return file.read(len(TAPE.magic)) == TAPE.magic


class Tape:
    """The exchanges of a tape as it was when it was opened. Each iteration reads them afresh and checks all of them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_binary(path) as file:
            self._file = HeldFile(os.dup(file.fileno()))
            self._version = TAPE.read_version(file, path)
            self.header = format2.restore_header(self._next_frame(file).read_as("header", format2.StoredHeader))
            self._start = file.tell()

    @cached_property
    def digest(self) -> str:
        """The first 12 hex digits of the file's SHA-256."""
        with self._file.reader() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:12]

    def __iter__(self) -> Iterator[Sanitized]:
        """The exchanges between the service and its clients."""
        return (exchange for exchange in self.all_exchanges() if not exchange.dependency)

    def calls(self) -> Iterator[Sanitized]:
        """The exchanges between the service and its dependencies."""
        return (
            exchange for exchange in (self.all_exchanges() if self.header.dependencies else ()) if exchange.dependency
        )

    def all_exchanges(self) -> Iterator[Sanitized]:
        """The exchanges with clients and the calls to dependencies, in the order of the tape."""
        return (exchange for _, exchange in self.with_offsets())

    def read_at(self, offsets: Iterable[int]) -> Iterator[Sanitized]:
        with self._file.reader() as file:
            for offset in offsets:
                file.seek(offset)
                yield _restore(self._next_frame(file))

    def with_offsets(self) -> Iterator[tuple[int, Sanitized]]:
        """Yield `(offset in the file, exchange)` for each exchange and each call."""
        with self._file.reader() as file:
            file.seek(self._start)
            count = 0
            while (frame := self._next_frame(file)).kind != "end":
                yield frame.offset, _restore(frame)
                count += 1
            if (written := frame.read_as("end", format2.StoredEnd).count) != count:
                raise DamageError(self.path, frame.offset, f"{written} exchanges were written, and {count} are here")
            if file.read(1):
                raise DamageError(self.path, file.tell() - 1, "bytes follow the end of the tape")

    def _next_frame(self, file: BinaryIO) -> Frame:
        if frame := read_frame(file, self.path):
            return MIGRATIONS.upgrade(frame, self._version)
        raise DamageError(self.path, file.tell(), "the file is cut short")


def open_tapes(paths: Sequence[Path], open_one: Callable[[Path], Tape] = Tape) -> list[Tape]:
    make_room_to_hold(len(paths))
    return [open_one(path) for path in paths]


def _restore(frame: Frame) -> Sanitized:
    return format2.restore_exchange(frame.read_as("exchange", format2.StoredExchange))


def write_tape(path: Path, header: TapeHeader, exchanges: Iterable[Sanitized], total: int | None = None) -> Work[int]:
    """Write a tape atomically, and return the number of exchanges in it."""
    count = 0
    with atomic_write(path) as file:
        file.write(TAPE.opening(format2.VERSION) + pack_frame("header", format2.store_header(header)))
        for count, exchange in enumerate(exchanges, 1):
            file.write(pack_frame("exchange", format2.store_exchange(exchange)))
            yield Progress(f"writing {path}", count, total)
        file.write(pack_frame("end", format2.StoredEnd(count)))
    return count
