"""What the frames of a tape hold, besides its exchanges."""

from msgspec import Struct

from tapedeck.model.exchange import Place
from tapedeck.tape.frames import Format

TAPE = Format("tape", b"\x89TAPEDECK\r\n\x1a\n", 1, "`tapedeck import` makes a tape from HAR and other captures")


class Header(Struct, frozen=True, kw_only=True):
    key_fingerprint: str
    """Of the key that made the surrogates."""
    utc_offset: int = 0
    """Seconds east of UTC on the machine that recorded."""
    places: tuple[Place, ...] = ()


class End(Struct, frozen=True):
    """Without it, a tape cut between two frames would look whole."""

    count: int
