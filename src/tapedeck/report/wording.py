"""How reports put values, differences and totals into words."""

from collections.abc import Iterable
from decimal import Decimal
from os.path import commonprefix

import msgspec
from msgspec import UNSET

from tapedeck.compare.shapes import NUMBER
from tapedeck.content.tree import Value, type_name
from tapedeck.model.verdict import Difference, Run, Tally, Verdict

IMPACTS = {"breaking": "can break a client", "changed": "changes a value", "additive": "only adds"}

ENCODER = msgspec.json.Encoder(decimal_format="number")
_WIDTH = 60
_VERDICTS: dict[Verdict, str] = {
    "pass": "passed",
    "fail": "failed",
    "blocked": "blocked",
    "error": "in error",
    "skipped": "skipped",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], most: int = 3) -> str:
    listed = list(dict.fromkeys(names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def literal(value: Value) -> str:
    return "absent" if value is UNSET else ENCODER.encode(value).decode()


def change(difference: Difference) -> str:
    """`19.99 → 24.99`. Long values are cut to the place where they part."""
    sides = [literal(difference.expected), literal(difference.actual)]
    start = max(len(commonprefix(sides)) - 20, 0) if max(map(len, sides)) > _WIDTH else 0
    sides = [("…" * bool(start) + side[start : start + _WIDTH] + "…" * (len(side) > start + _WIDTH)) for side in sides]
    if difference.kind == "type":
        sides = [
            f"{side} ({type_name(v)})" for side, v in zip(sides, (difference.expected, difference.actual), strict=True)
        ]
    return " → ".join(sides)


def remark(difference: Difference) -> str:
    if difference.kind == "order":
        return difference.note or "in another order"
    numbers = [Decimal(side) for side in (str(difference.expected), str(difference.actual)) if NUMBER.fullmatch(side)]
    if difference.kind == "band" and len(numbers) == 2 and numbers[0]:
        return f"{(numbers[1] - numbers[0]) / abs(numbers[0]):+.1%}, {difference.note}"
    return difference.note


def verdicts(run: Run) -> str:
    counts = run.counts
    shown = (f"{counts[v]:,} {word}" for v, word in _VERDICTS.items() if counts[v] or v in ("pass", "fail"))
    return f"{', '.join(shown)} in {run.seconds:.1f} s"


def values(tally: Tally) -> str:
    assumed = f" ({tally.assumed:,} only assumed)" if tally.assumed else ""
    return (
        f"{tally.exact:,} values exact, {tally.noise:,} as noise{assumed}, "
        f"{tally.band:,} within a band, {tally.ignored:,} ignored"
    )
