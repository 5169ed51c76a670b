"""Copying what is intact out of a damaged tape."""

import mmap
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from tapedeck.errors import FileError
from tapedeck.model.exchange import Sanitized
from tapedeck.model.progress import Work
from tapedeck.results.tapes import SalvageResult
from tapedeck.tape.file import write_tape
from tapedeck.tape.frames import PREFIX, DamageError, open_binary, read_frame, signature
from tapedeck.tape.layout import TAPE, TapeEnd, TapeHeader

_SHAPES: dict[str, type[Struct]] = {"header": TapeHeader, "exchange": Sanitized, "end": TapeEnd}
_PAYLOAD = re.compile(b"|".join(re.escape(signature(kind)) for kind in _SHAPES))


def salvage(damaged: Path, output: Path, *, force: bool = False) -> Work[SalvageResult]:
    if output.exists() and not force:
        raise FileError(f"{output} exists", "name another file, or replace it with --force")
    with open_binary(damaged) as file:
        if file.read(len(TAPE.magic)) in (TAPE.magic, b""):  # a newer format is not damage
            file.seek(0)
            TAPE.check(file, damaged)
        header, end, usable = None, None, False
        for content in _intact(file, damaged):
            header = header or (content if isinstance(content, TapeHeader) else None)
            end = content if isinstance(content, TapeEnd) else end
            usable = usable or isinstance(content, Sanitized)
        if not usable:
            raise FileError(f"{damaged}: no intact exchange is in it", TAPE.hint)
        exchanges = (content for content in _intact(file, damaged) if isinstance(content, Sanitized))
        kept = yield from write_tape(output, header or TapeHeader(key_fingerprint=""), exchanges)
    return SalvageResult(kept, max(end.count - kept, 0) if end else None, header is None)


def _intact(file: BinaryIO, path: Path) -> Iterator[Struct]:
    """Frames are found by how their payloads begin, since a damaged length says nothing of where the next one is."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = PREFIX.size
        while found := _PAYLOAD.search(data, at):
            at = found.end()
            file.seek(found.start() - PREFIX.size)
            with suppress(DamageError):
                if frame := read_frame(file, path):
                    at = file.tell()
                    yield frame.read_as(frame.kind, _SHAPES[frame.kind])
