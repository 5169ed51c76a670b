"""How reports put values, differences and totals into words."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from os.path import commonprefix

import msgspec
from msgspec import UNSET

from tapedeck.content.address import BODY_ROOTS, Layer, parse_address
from tapedeck.content.readable_text import as_markup
from tapedeck.content.value_tree import NUMBER, Value, type_name
from tapedeck.model.phrases import count_of, list_some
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
_ACCEPTED_NOTE = (
    "the holdout shows changes that were accepted in the canary ({}). "
    "To take its answers from this build, run tapedeck calibrate with --reason"
)
_OVERFITTED_NOTE = (
    "the canary is green and the holdout is red: the change is fitted to the visible cases. "
    "Revert it and find the rule that it missed; do not patch it case by case"
)


def both_values(difference: Difference, width: int = _WIDTH) -> list[str]:
    """The golden and the live value as text. Long ones are cut to the place where they begin to differ."""
    texts = [_literal(difference.expected, difference.path), _literal(difference.actual, difference.path)]
    needs_cutting = max(map(len, texts)) > width and texts[0] != texts[1]
    start = max(len(commonprefix(texts)) - 20, 0) if needs_cutting else 0
    prefix, end = "…" if start else "", start + width
    return [prefix + text[start:end] + ("…" if len(text) > end else "") for text in texts]


def describe_change(difference: Difference, width: int = _WIDTH) -> str:
    """The change as text, such as `19.99 → 24.99`."""
    if difference.words:
        return difference.words
    values, texts = (difference.expected, difference.actual), both_values(difference, width)
    if difference.kind == "type":
        texts = [f"{text} ({type_name(value)})" for text, value in zip(texts, values, strict=True)]
    return " → ".join(texts)


def describe_difference(difference: Difference) -> str:
    return f"{difference.path}  {describe_change(difference)}   {remark(difference)}".rstrip()


def remark(difference: Difference) -> str:
    """The note shown after a change. For a number outside its band, it starts with the change in percent."""
    if difference.kind == "order":
        return difference.note or "in another order"
    numbers = [Decimal(side) for side in (str(difference.expected), str(difference.actual)) if NUMBER.fullmatch(side)]
    if difference.kind == "band" and len(numbers) == 2 and numbers[0]:
        return f"{(numbers[1] - numbers[0]) / abs(numbers[0]):+.1%}, {difference.note}"
    return difference.note


def describe_tally(tally: Tally) -> str:
    """The counts of values that follow the verdicts in a summary, or nothing if none were counted."""
    if tally == Tally():
        return ""
    assumed = f" ({tally.assumed:,} only assumed)" if tally.assumed else ""
    return (
        f" · {tally.exact:,} values exact, {tally.noise:,} as noise{assumed}, "
        f"{tally.band:,} within a band, {tally.ignored:,} ignored"
    )


def holdout_notes(closed: int, cases: Iterable[tuple[str, Verdict, Sequence[Difference]]]) -> list[str]:
    """Notes for a holdout that is closed, shows accepted changes, or fails while the canary passes.

    `closed` counts the holdout's unjudged cases. Each of `cases` is a split, a verdict and the differences.
    """
    if closed:
        return [f"the holdout is closed: {count_of(closed, 'case')} not judged; --split all opens it"]
    seen, reasons = set(), dict[str, None]()
    for split, verdict, differences in cases:
        accepted = [each.accepted_because for each in differences]
        reasons |= dict.fromkeys(filter(None, accepted))
        if not (accepted and all(accepted)):
            seen.add((split, verdict))
    green = {verdict for split, verdict in seen if split == "canary"} - {"skipped"} == {"pass"}
    notes = [_ACCEPTED_NOTE.format(list_some(reasons))] if reasons else []
    return [*notes, _OVERFITTED_NOTE] if green and seen & {("holdout", "fail"), ("holdout", "blocked")} else notes


def _literal(value: Value, address: str) -> str:
    if isinstance(value, dict | list) and value and (name := _element_name(address)) is not None:
        named = value.items() if isinstance(value, dict) and not name else [(name, value)]
        return "".join(as_markup(*each) for each in named)
    return "absent" if value is UNSET else JSON_ENCODER.encode(value).decode()


def _element_name(address: str) -> str | None:
    """The name of the markup element at an address: empty for a whole document, and None if it is not markup."""
    try:
        path = parse_address(address)
    except ValueError:
        return None
    roots = [n for n, step in enumerate(path) if isinstance(step, Layer) or (step in BODY_ROOTS and n in (0, 3))]
    if not roots or path[roots[-1]] not in ("/", Layer("xml"), Layer("html")):
        return None
    return next((step for step in reversed(path[roots[-1] + 1 :]) if isinstance(step, str)), "")
