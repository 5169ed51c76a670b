"""The format of a string or a number: what a consumer's parser may rely on."""

import re
from collections.abc import Collection
from decimal import Decimal
from functools import lru_cache

from tapedeck.content import jwt
from tapedeck.content.names_and_ids import UUID
from tapedeck.content.times import read_time

TEXT = "text"
"""A string of no known format."""
EMPTY = "empty"
"""A string of no length."""

PATTERNS = {
    "uuid": UUID.pattern,
    "date": r"\d{4}-\d\d-\d\d",
    "date-time": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)",
    "local date-time": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?",
    "HTTP date": r"[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d GMT",
    "digits": r"-?\d+",
    "decimal": r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,3})?",
    "hex": r"[0-9a-f]{16,}",
    "email": r"[^@\s/]+@[^@\s/.]+(?:\.[^@\s/.]+)+",
    "url": r"https?://\S+",
}
"""The pattern of each string format. Each is also valid in the regular expressions of Pact's libraries."""

_FIRST = re.compile("|".join(f"({pattern})" for pattern in PATTERNS.values()), re.ASCII)
_NAMES = tuple(PATTERNS)
_WITHIN = {"digits": ("decimal", "hex")}
"""The wider formats that a string of a format may also belong to."""
_EPOCHS = {"epoch seconds": 10**9, "epoch milliseconds": 10**12, "epoch microseconds": 10**15}
_EPOCH_SPAN = 3
"""From one to three times such a number is a time between 2001 and 2065."""
_LONGEST_TIME = 64
"""Text of this length or more is not read as a time, which keeps it out of the cache too."""
_FRACTION = re.compile(r"(?<=0:0:0)[.,]0")


def format_of_text(text: str) -> str:
    if match := _FIRST.fullmatch(text):
        assert match.lastindex  # each pattern is one group
        return _NAMES[match.lastindex - 1]
    if jwt.PATTERN.fullmatch(text):
        return "jwt"
    if not text:
        return EMPTY
    if len(text) < _LONGEST_TIME:
        return _time_format(text)
    return TEXT


def format_of_number(number: int | Decimal) -> str:
    """The epoch unit that a number's size suggests, or the empty string. Any large number may look like a time."""
    for name, least in _EPOCHS.items():
        if least <= number < _EPOCH_SPAN * least:
            return name
    return ""


def is_epoch(name: str) -> bool:
    return name in _EPOCHS


def new_formats(known: Collection[str], seen: Collection[str]) -> list[str]:
    """The string formats in `seen` that `known` does not cover. Free text covers them all."""
    expected = {name for name in known if not is_epoch(name)}
    if TEXT in expected or expected <= {EMPTY}:
        return []
    new = []
    for name in seen:
        covering = (name, *_WITHIN.get(name, ()))
        if not is_epoch(name) and expected.isdisjoint(covering):
            new.append(name)
    return new


@lru_cache(maxsize=4096)
def _time_format(text: str) -> str:
    """The format's name for a time, or `TEXT`. Fractions of a second are ignored, as many writers omit a zero one."""
    if not any(map(str.isdigit, text)):
        return TEXT
    time = read_time(text)
    if not time:
        return TEXT
    _, _, layout = time.style.partition(" ")
    return "time like " + _FRACTION.sub("", layout)
