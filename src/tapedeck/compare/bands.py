"""How much of a tolerance band a move takes. The arithmetic is decimal, and the bounds themselves are inside."""

from decimal import Decimal

from tapedeck.compare.clock import Clock
from tapedeck.compare.shapes import NUMBER
from tapedeck.content.times import read_time
from tapedeck.model.rules import Band

_OUTSIDE = Decimal("Infinity")


def share_taken(band: Band, golden: str, live: str, clock: Clock | None) -> Decimal | None:
    """Over 1 if the move is outside the band, and None if the band has no bound for such values.

    A clock is given for a time that follows it. Such a time has no fixed place to move from, so it is only in or out.
    """
    ours, theirs = read_time(golden), read_time(live)
    if band.seconds is not None and ours and theirs and ours.style == theirs.style:
        if clock:
            return Decimal(0) if clock.keeps_offset(ours, theirs, float(band.seconds)) else _OUTSIDE
        return _share(theirs.instant - ours.instant, band.seconds)
    if (band.abs, band.rel) == (None, None) or not (NUMBER.fullmatch(golden) and NUMBER.fullmatch(live)):
        return None
    allowed = max(band.abs or Decimal(0), (band.rel or Decimal(0)) * abs(Decimal(golden)))
    return _share(Decimal(live) - Decimal(golden), allowed)


def _share(move: Decimal, allowed: Decimal) -> Decimal:
    return _OUTSIDE if abs(move) > allowed else abs(move) / allowed if move else Decimal(0)
