"""The faults that can be seeded in a golden answer, and the trees that have them."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from decimal import Decimal
from typing import Literal

from msgspec import UNSET

from tapedeck.compare.holes import locate
from tapedeck.compare.shapes import NUMBER
from tapedeck.content.address import Path
from tapedeck.content.times import find_times
from tapedeck.content.tree import Blob, Value, is_number, retyped
from tapedeck.model.rules import Band
from tapedeck.model.suite import Noise

type FaultKind = Literal["dropped", "nulled", "retyped", "nudged", "swapped", "shortened"]

_CHARACTER = re.compile(r"[^\W_]")
_FAR_ID = 1_000_003  # the next id may be another resource's, and that clash is not the fault to be judged
_OTHER = dict(zip("0123456789aA", "1234567898bB", strict=True))


def kinds_at(path: Path, value: Value, typed: bool) -> Iterator[FaultKind]:
    """In a format that is not `typed`, all values are text."""
    if len(path) > 1 and isinstance(path[-1], str):
        yield "dropped"
    if typed and len(path) > 1 and value is not None:
        yield "nulled"
    if isinstance(value, list) and len(value) > 1:
        yield "shortened"
        if path[0] != "header" and any(item != value[0] for item in value):
            yield "swapped"
    if not isinstance(value, dict | list):
        if typed:
            yield "retyped"
        if value is not None:
            yield "nudged"


def faulty(kind: FaultKind, value: Value, band: Band | None, noise: Sequence[Noise]) -> Value:
    match kind:
        case "dropped":
            return UNSET
        case "nulled":
            return None
        case "retyped":
            return 0 if isinstance(value, str) else str(value)
        case "shortened":
            return value[:-1]
        case "swapped":
            other = next(n for n, item in enumerate(value) if item != value[0])
            return [value[other], *value[1:other], value[0], *value[other + 1 :]]
    return _nudged(value, band, noise)


def with_value(tree: Value, path: Path, value: Value) -> Value:
    """A tree with another value at the path, or none if that is `UNSET`. It shares all the rest."""
    changed = copy(tree)
    if len(path) > 1:
        changed[path[0]] = with_value(tree[path[0]], path[1:], value)
    elif value is UNSET:
        del changed[path[0]]
    else:
        changed[path[0]] = value
    return changed


def _nudged(value: Value, band: Band | None, noise: Sequence[Noise]) -> Value:
    """The least change that ought to be seen, in the same type and format."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, Blob):
        return Blob(value[:-1] + chr(ord(value[-1:] or "\0") ^ 1))
    text, kinds = str(value), {each.kind for each in noise if not each.text}
    if (kinds & {"time", "any-time"} or (band and band.seconds is not None)) and (times := find_times(text)):
        digits = [n for n in range(times[0].start, times[0].end) if text[n].isdigit()]
        return retyped(_changed_at(text, digits[:4][-1]), value)  # a year, or some days of an epoch
    if is_number(value) or (band and NUMBER.fullmatch(text)):
        return type(value)(_FAR_ID + value if "id" in kinds and is_number(value) else _past(Decimal(text), band))
    holes = [] if kinds else [hole for each in noise if (hole := locate(text, each))]
    fixed = (c.start() for c in _CHARACTER.finditer(text) if not any(h.start <= c.start() < h.end for h in holes))
    at = max(fixed, default=None) if kinds else next(fixed, None)
    return text + "x" if at is None else _changed_at(text, at)


def _past(number: Decimal, band: Band | None) -> Decimal:
    """The first number with as many decimals that lies outside the band."""
    unit = Decimal(1).scaleb(max(min(int(number.as_tuple().exponent), 0), number.adjusted() - 25, -999))
    allowed = max(band.abs or Decimal(0), (band.rel or Decimal(0)) * abs(number)) if band else Decimal(0)
    return number + ((allowed / unit).to_integral_value("ROUND_FLOOR") + 1) * unit


def _changed_at(text: str, at: int) -> str:
    """A digit stays a digit, and hexadecimal stays hexadecimal."""
    return text[:at] + _OTHER.get(text[at], "A" if text[at].isupper() else "a") + text[at + 1 :]
