"""How reports put values, differences and totals into words."""

from collections.abc import Iterable
from decimal import Decimal
from os.path import commonprefix

import msgspec
from msgspec import UNSET

from tapedeck.compare.shapes import NUMBER
from tapedeck.content.value_tree import Value, type_name
from tapedeck.model.verdict import Difference, Tally, Verdict

IMPACTS = {"breaking": "can break a client", "changed": "changes a value", "additive": "only adds"}

ENCODER = msgspec.json.Encoder(decimal_format="number")
_WIDTH = 60
VERDICTS: dict[Verdict, str] = {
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


def sides(difference: Difference, width: int = _WIDTH) -> list[str]:
    """The golden and the live value. Long ones are cut to the place where they part."""
    texts = [literal(difference.expected), literal(difference.actual)]
    parts_late = max(map(len, texts)) > width and texts[0] != texts[1]
    start = max(len(commonprefix(texts)) - 20, 0) if parts_late else 0
    return ["…" * bool(start) + text[start : start + width] + "…" * (len(text) > start + width) for text in texts]


def change(difference: Difference) -> str:
    """`19.99 → 24.99`."""
    if difference.words:
        return difference.words
    values, texts = (difference.expected, difference.actual), sides(difference)
    if difference.kind == "type":
        texts = [f"{text} ({type_name(value)})" for text, value in zip(texts, values, strict=True)]
    return " → ".join(texts)


def described(difference: Difference) -> str:
    return f"{difference.path}  {change(difference)}   {remark(difference)}".rstrip()


def remark(difference: Difference) -> str:
    if difference.kind == "order":
        return difference.note or "in another order"
    numbers = [Decimal(side) for side in (str(difference.expected), str(difference.actual)) if NUMBER.fullmatch(side)]
    if difference.kind == "band" and len(numbers) == 2 and numbers[0]:
        return f"{(numbers[1] - numbers[0]) / abs(numbers[0]):+.1%}, {difference.note}"
    return difference.note


def checked(tally: Tally) -> str:
    """What follows the verdicts in a summary. A run that counted no values says nothing of them."""
    return "" if tally == Tally() else f" · {values(tally)}"


def values(tally: Tally) -> str:
    assumed = f" ({tally.assumed:,} only assumed)" if tally.assumed else ""
    return (
        f"{tally.exact:,} values exact, {tally.noise:,} as noise{assumed}, "
        f"{tally.band:,} within a band, {tally.ignored:,} ignored"
    )
