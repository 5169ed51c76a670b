"""Writing a tape: all of it, or nothing."""

from collections.abc import Iterable
from pathlib import Path

from tapedeck.files import atomic_write
from tapedeck.model.events import Progress, Work
from tapedeck.model.exchange import Sanitized
from tapedeck.tape.frames import pack
from tapedeck.tape.layout import TAPE, End, Header


def write_tape(path: Path, header: Header, exchanges: Iterable[Sanitized], total: int | None = None) -> Work[int]:
    """Returns the number of exchanges."""
    count = 0
    with atomic_write(path) as file:
        file.write(TAPE.opening + pack("header", header))
        for count, exchange in enumerate(exchanges, 1):
            file.write(pack("exchange", exchange))
            yield Progress(f"writing {path}", count, total)
        file.write(pack("end", End(count)))
    return count
