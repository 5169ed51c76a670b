"""What a tape holds besides its exchanges."""

from msgspec import Struct

from tapedeck.model.exchange import Place


class TapeHeader(Struct, frozen=True, kw_only=True):
    key_fingerprint: str
    """Identifies the key that made the tape's surrogates."""
    utc_offset: int = 0
    """Seconds east of UTC on the machine that recorded."""
    places: tuple[Place, ...] = ()
