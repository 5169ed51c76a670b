"""What the frames of a tape hold, besides its exchanges."""

from msgspec import Struct

from tapedeck.model.exchange import Place
from tapedeck.tape.frames import FramedFormat

TAPE = FramedFormat("tape", b"\x89TAPEDECK\r\n\x1a\n", 1, "`tapedeck import` makes a tape from HAR and other captures")


class TapeHeader(Struct, frozen=True, kw_only=True):
    key_fingerprint: str
    """Of the key that made the surrogates."""
    utc_offset: int = 0
    """Seconds east of UTC on the machine that recorded."""
    places: tuple[Place, ...] = ()


class TapeEnd(Struct, frozen=True):
    """Without it, a tape cut between two frames would look whole."""

    count: int
