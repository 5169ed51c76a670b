"""How reports put values, differences and totals into words."""

from collections.abc import Iterable
from decimal import Decimal
from os.path import commonprefix

import msgspec
from msgspec import UNSET

from tapedeck.compare.shapes import NUMBER
from tapedeck.content.value_tree import Value, type_name
from tapedeck.model.phrases import count_of
from tapedeck.model.verdict import Difference, Tally, Verdict

IMPACTS = {"breaking": "can break a client", "changed": "changes a value", "additive": "only adds"}

JSON_ENCODER = msgspec.json.Encoder(decimal_format="number")
_WIDTH = 60
VERDICTS: dict[Verdict, str] = {
    "pass": "passed",
    "fail": "failed",
    "blocked": "blocked",
    "error": "in error",
    "skipped": "skipped",
}
OVERFITTED_NOTE = (
    "the canary is green and the holdout is red: the change is fitted to the visible cases. "
    "Revert it and find the rule that it missed; do not patch it case by case"
)


def literal(value: Value) -> str:
    return "absent" if value is UNSET else JSON_ENCODER.encode(value).decode()


def both_values(difference: Difference, width: int = _WIDTH) -> list[str]:
    """The golden and the live value. Long ones are cut to the place where they part."""
    texts = [literal(difference.expected), literal(difference.actual)]
    parts_late = max(map(len, texts)) > width and texts[0] != texts[1]
    start = max(len(commonprefix(texts)) - 20, 0) if parts_late else 0
    return ["…" * bool(start) + text[start : start + width] + "…" * (len(text) > start + width) for text in texts]


def describe_change(difference: Difference) -> str:
    """`19.99 → 24.99`."""
    if difference.words:
        return difference.words
    values, texts = (difference.expected, difference.actual), both_values(difference)
    if difference.kind == "type":
        texts = [f"{text} ({type_name(value)})" for text, value in zip(texts, values, strict=True)]
    return " → ".join(texts)


def describe_difference(difference: Difference) -> str:
    return f"{difference.path}  {describe_change(difference)}   {remark(difference)}".rstrip()


def remark(difference: Difference) -> str:
    if difference.kind == "order":
        return difference.note or "in another order"
    numbers = [Decimal(side) for side in (str(difference.expected), str(difference.actual)) if NUMBER.fullmatch(side)]
    if difference.kind == "band" and len(numbers) == 2 and numbers[0]:
        return f"{(numbers[1] - numbers[0]) / abs(numbers[0]):+.1%}, {difference.note}"
    return difference.note


def describe_tally(tally: Tally) -> str:
    """What follows the verdicts in a summary. A run that counted no values says nothing of them."""
    return "" if tally == Tally() else f" · {values(tally)}"


def values(tally: Tally) -> str:
    assumed = f" ({tally.assumed:,} only assumed)" if tally.assumed else ""
    return (
        f"{tally.exact:,} values exact, {tally.noise:,} as noise{assumed}, "
        f"{tally.band:,} within a band, {tally.ignored:,} ignored"
    )


def holdout_notes(closed: int, verdicts: Iterable[tuple[str, Verdict]]) -> list[str]:
    """`verdicts` has the split and the verdict of each case."""
    if closed:
        return [f"the holdout is closed: {count_of(closed, 'case')} not judged; --split all opens it"]
    seen = set(verdicts)
    green = {verdict for split, verdict in seen if split == "canary"} - {"skipped"} == {"pass"}
    return [OVERFITTED_NOTE] * (green and bool(seen & {("holdout", "fail"), ("holdout", "blocked")}))
