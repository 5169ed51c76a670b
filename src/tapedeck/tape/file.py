"""Read a tape as a stream, and write one whole or not at all."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from tapedeck.files import atomic_write
from tapedeck.model.exchange import Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.tape.frames import DamageError, Frame, open_binary, pack, read_frame
from tapedeck.tape.layout import TAPE, TapeEnd, TapeHeader


def is_tape(path: Path) -> bool:
    with open_binary(path) as file:
        return file.read(len(TAPE.magic)) == TAPE.magic


class Tape:
    """The exchanges of a tape file, in order. Each iteration reads the file afresh and checks all of it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_binary(path) as file:
            TAPE.check(file, path)
            self.header = self._next(file).read_as("header", TapeHeader)
            self._start = file.tell()

    def __iter__(self) -> Iterator[Sanitized]:
        with open_binary(self.path) as file:
            file.seek(self._start)
            count = 0
            while (frame := self._next(file)).kind != "end":
                yield frame.read_as("exchange", Sanitized)
                count += 1
            if (written := frame.read_as("end", TapeEnd).count) != count:
                raise DamageError(self.path, frame.offset, f"{written} exchanges were written, and {count} are here")
            if file.read(1):
                raise DamageError(self.path, file.tell() - 1, "bytes follow the end of the tape")

    def _next(self, file: BinaryIO) -> Frame:
        if frame := read_frame(file, self.path):
            return frame
        raise DamageError(self.path, file.tell(), "the file is cut short")


def write_tape(path: Path, header: TapeHeader, exchanges: Iterable[Sanitized], total: int | None = None) -> Work[int]:
    """Returns the number of exchanges."""
    count = 0
    with atomic_write(path) as file:
        file.write(TAPE.opening + pack("header", header))
        for count, exchange in enumerate(exchanges, 1):
            file.write(pack("exchange", exchange))
            yield Progress(f"writing {path}", count, total)
        file.write(pack("end", TapeEnd(count)))
    return count
