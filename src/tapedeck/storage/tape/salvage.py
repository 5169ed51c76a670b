"""Copy the intact exchanges out of a damaged tape."""

import mmap
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from tapedeck.errors import FileError
from tapedeck.file_locks import claim_file
from tapedeck.model.exchange import Dependency, TapeHeader
from tapedeck.model.progress import Work
from tapedeck.results.tapes import SalvageResult
from tapedeck.storage.tape.file import MIGRATIONS, TAPE, write_tape
from tapedeck.storage.tape.format2 import StoredEnd, StoredExchange, StoredHeader, restore_exchange, restore_header
from tapedeck.storage.tape.frames import PREFIX, DamageError, open_binary, payload_start, read_frame

_FRAME_TYPES: dict[str, type[Struct]] = {"header": StoredHeader, "exchange": StoredExchange, "end": StoredEnd}
_PAYLOAD_START = re.compile(b"|".join(re.escape(payload_start(kind)) for kind in _FRAME_TYPES))


@dataclass
class _Survey:
    """What a first pass finds in the intact frames of a tape."""

    header: TapeHeader | None = None
    end: StoredEnd | None = None
    has_exchange: bool = False
    dependencies: dict[str, Dependency] = field(default_factory=dict)
    """Those that the exchanges name, for a tape whose header is lost."""


def salvage(damaged: Path, output: Path, *, force: bool = False) -> Work[SalvageResult]:
    """Write the intact exchanges of a damaged tape to a new tape."""
    with claim_file(output), open_binary(damaged) as file:
        if output.exists() and not force:
            raise FileError(f"{output} exists", "name another file, or replace it with --force")
        version = _read_version(file, damaged)
        survey = _survey_frames(_read_intact_frames(file, damaged, version))
        if not survey.has_exchange:
            raise FileError(f"{damaged}: no intact exchange is in it", TAPE.hint)
        header = survey.header
        if header is None:
            header = TapeHeader(key_fingerprint="", dependencies=tuple(survey.dependencies.values()))
        frames = _read_intact_frames(file, damaged, version)
        exchanges = (restore_exchange(frame) for frame in frames if isinstance(frame, StoredExchange))
        kept = yield from write_tape(output, header, exchanges)
    lost = None
    if survey.end:
        lost = max(survey.end.count - kept, 0)
    return SalvageResult(kept, lost, survey.header is None)


def _read_version(file: BinaryIO, path: Path) -> int:
    """The tape's version, or the current one if its magic number is damaged."""
    if file.read(len(TAPE.magic)) not in (TAPE.magic, b""):
        return MIGRATIONS.current
    file.seek(0)
    return TAPE.read_version(file, path)  # it refuses an empty file or a newer format, which is not damage


def _survey_frames(frames: Iterator[Struct]) -> _Survey:
    survey = _Survey()
    for frame in frames:
        if isinstance(frame, StoredHeader) and survey.header is None:
            survey.header = restore_header(frame)
        elif isinstance(frame, StoredEnd):
            survey.end = frame
        elif isinstance(frame, StoredExchange):
            survey.has_exchange = True
            if frame.dependency:
                survey.dependencies.setdefault(frame.dependency, Dependency(frame.dependency, frame.origin))
    return survey


def _read_intact_frames(file: BinaryIO, path: Path, version: int) -> Iterator[Struct]:
    """Find frames by the first bytes of their payloads, because a damaged length cannot lead to the next frame."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = PREFIX.size
        while payload := _PAYLOAD_START.search(data, at):
            at = payload.end()
            file.seek(payload.start() - PREFIX.size)
            with suppress(DamageError):
                if frame := read_frame(file, path):
                    at = file.tell()
                    upgraded = MIGRATIONS.upgrade(frame, version)
                    yield upgraded.read_as(frame.kind, _FRAME_TYPES[frame.kind])
