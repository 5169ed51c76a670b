"""Copy the intact exchanges out of a damaged tape."""

import mmap
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from tapedeck.errors import FileError
from tapedeck.file_locks import claim_file
from tapedeck.model.exchange import Dependency, TapeHeader
from tapedeck.model.progress import Work
from tapedeck.results.tapes import SalvageResult
from tapedeck.tape.file import MIGRATIONS, TAPE, write_tape
from tapedeck.tape.format2 import StoredEnd, StoredExchange, StoredHeader, restore_exchange, restore_header
from tapedeck.tape.frames import PREFIX, DamageError, open_binary, payload_start, read_frame

_FRAME_TYPES: dict[str, type[Struct]] = {"header": StoredHeader, "exchange": StoredExchange, "end": StoredEnd}
_PAYLOAD_START = re.compile(b"|".join(re.escape(payload_start(kind)) for kind in _FRAME_TYPES))


def salvage(damaged: Path, output: Path, *, force: bool = False) -> Work[SalvageResult]:
    """Write the intact exchanges of a damaged tape to a new tape."""
    with claim_file(output), open_binary(damaged) as file:
        if output.exists() and not force:
            raise FileError(f"{output} exists", "name another file, or replace it with --force")
        version = MIGRATIONS.current
        if file.read(len(TAPE.magic)) in (TAPE.magic, b""):  # a newer format is not damage
            file.seek(0)
            version = TAPE.read_version(file, damaged)
        header, end, has_exchange = None, None, False
        called: dict[str, Dependency] = {}
        for frame in _read_intact_frames(file, damaged, version):
            if isinstance(frame, StoredHeader):
                header = header or restore_header(frame)
            elif isinstance(frame, StoredEnd):
                end = frame
            else:
                has_exchange = True
                if isinstance(frame, StoredExchange) and frame.dependency:
                    called.setdefault(frame.dependency, Dependency(frame.dependency, frame.origin))
        if not has_exchange:
            raise FileError(f"{damaged}: no intact exchange is in it", TAPE.hint)
        frames = _read_intact_frames(file, damaged, version)
        exchanges = (restore_exchange(frame) for frame in frames if isinstance(frame, StoredExchange))
        guessed = TapeHeader(key_fingerprint="", dependencies=tuple(called.values()))
        kept = yield from write_tape(output, header or guessed, exchanges)
    return SalvageResult(kept, max(end.count - kept, 0) if end else None, header is None)


def _read_intact_frames(file: BinaryIO, path: Path, version: int) -> Iterator[Struct]:
    """Find frames by the first bytes of their payloads, because a damaged length cannot lead to the next frame."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = PREFIX.size
        while found := _PAYLOAD_START.search(data, at):
            at = found.end()
            file.seek(found.start() - PREFIX.size)
            with suppress(DamageError):
                if frame := read_frame(file, path):
                    at = file.tell()
                    yield MIGRATIONS.upgrade(frame, version).read_as(frame.kind, _FRAME_TYPES[frame.kind])
