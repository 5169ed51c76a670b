"""Values that tell how much time has gone or is left: stopwatches, countdowns, and "3 minutes ago".

They often hold still through every run of calibration, and then move on a slower machine. Each is excused only as far
as the time that really passed can explain it.
"""

import re
from decimal import Decimal
from math import ceil

from tapedeck.content.names_and_ids import split_words
from tapedeck.content.times import DAY

DURATION = re.compile(r"(?<![\w.])(\d{1,20}(?:\.\d{1,20})?) ?(ns|[µμu]s|ms|s|secs?|seconds?|milliseconds?)\b")
AGO = re.compile(
    r"\b(?:(?:about |over |almost )?(?P<count>\d{1,4}|an?|a few|less than an?)\s"
    r"(?P<unit>second|minute|hour|day|week|month|year)s? ago|just now|moments ago)\b|^now$",
    re.IGNORECASE,
)

_PER_SECOND = {"n": 10**9, "µ": 10**6, "μ": 10**6, "u": 10**6, "m": 1000, "s": 1}
_LENGTHS = {"second": 1, "minute": 60, "hour": 3600, "day": DAY, "week": 7 * DAY, "month": 30 * DAY, "year": 365 * DAY}
_STOPWATCH = re.compile(r"\b(?:took|elapsed|latency|runtime)\b|(?:duration|time|query|exec\w*) (?:ms|millis\w*)$")
_COUNTDOWN = re.compile(r"\b(?:expires in|ttl|max age|retry after|seconds (?:left|remaining)|remaining seconds)$")
_PLAIN_NUMBER = re.compile(r"\d{1,20}(?:\.\d{1,20})?(?:[eE]-\d\d?)?")
_COUNTDOWN_SLACK = 3


def names_a_timer(label: str) -> bool:
    name = " ".join(split_words(label))
    return bool(_STOPWATCH.search(name) or _COUNTDOWN.search(name))


def is_stopwatch(text: str, label: str, took: float) -> bool:
    """Whether a value is a duration that fits inside the exchange that showed it."""
    if duration := DURATION.fullmatch(text):
        seconds = Decimal(duration[1]) / _PER_SECOND[duration[2][0]]
    elif _STOPWATCH.search(" ".join(split_words(label))) and _PLAIN_NUMBER.fullmatch(text):
        seconds = Decimal(text) / 1000
    else:
        return False
    return seconds <= took + 0.001


def is_same_countdown(golden: str, live: str, label: str) -> bool:
    """Whether both have just begun to count down from one round number."""
    if not (_COUNTDOWN.search(" ".join(split_words(label))) and golden.isdecimal() and live.isdecimal()):
        return False
    start = ceil(int(golden) / 30) * 30
    return all(0 <= start - int(text) <= _COUNTDOWN_SLACK for text in (golden, live))


def has_aged(golden: str, live: str, run: float, between_runs: float) -> bool:
    """Whether two ages are both of something made in the run, or as far apart as the runs are."""
    ours, theirs = _age(golden), _age(live)
    if not ours or not theirs:
        return False
    return max(ours[0], theirs[0]) <= run + 60 or max(theirs[0] - ours[1], 0) <= between_runs <= theirs[1] - ours[0]


def _age(text: str) -> tuple[float, float] | None:
    """The least and the most that a phrase can mean."""
    match = AGO.fullmatch(text)
    if not match or not match["unit"]:
        return match and (0, 60)
    count, unit = int(match["count"]) if match["count"].isdecimal() else 1, _LENGTHS[match["unit"].lower()]
    return (count - 0.5) * unit, (count + 1) * unit
