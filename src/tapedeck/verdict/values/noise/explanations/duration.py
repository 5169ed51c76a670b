"""Durations: numbers that follow the latency of an exchange, the time since an earlier one, or the time left.

Each keeps its sign and its unit. On a slower machine it may grow as far as the time that really passed there.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from math import ceil

from msgspec.structs import replace

from tapedeck.content.address import ValuePath
from tapedeck.content.names_and_ids import label_of, split_words
from tapedeck.content.value_tree import NUMBER
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.noise.explanations.evidence import Evidence, LiveValue, Mismatch
from tapedeck.verdict.values.noise.sample_table import SampleRow
from tapedeck.verdict.values.parts.holes import Hole
from tapedeck.verdict.values.parts.shapes import DURATION
from tapedeck.verdict.values.parts.timeline import Timeline

_COUNTDOWNS = {"s left": 1, "ms left": 10**3}
_NEAR = 0.05  # the share of its lifetime by which a countdown may be off and still be taken for one
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_STOPWATCH_NAME = re.compile(r"\b(?:took|elapsed|latency|runtime)\b|(?:duration|time|query|exec\w*) (?:ms|millis\w*)$")
_COUNTDOWN_NAME = re.compile(r"\b(?:expires in|ttl|max age|retry after|seconds (?:left|remaining)|remaining seconds)$")
_COUNTDOWN_SECONDS = 3
STILL_BY_CHANCE = 3
"""A stopwatch that shows more than this does not show the same in every run."""


def fit(row: SampleRow, evidence: Evidence) -> Noise | None:
    """Claim a row of durations: numbers with a unit, countdowns, or stopwatch readings.

    A countdown stays just below a round lifetime, and is too long to be a stopwatch. A stopwatch gets the largest unit
    in which every sample is within the time that its run had lasted.
    """
    if all(map(DURATION.fullmatch, row.samples)):
        return Noise("duration")
    if not evidence.is_numeric(row) or min(map(Decimal, row.samples)) < 0:
        return None
    samples = [float(sample) for sample in row.samples]
    lasted = [
        each.ended - run[0].started for each, run in zip(evidence.showings(row), evidence.table.runs, strict=True)
    ]
    pairs = [(max(samples), max(lasted))] if row.in_template else list(zip(samples, lasted, strict=True))
    latency = max(each.ended - each.started for each in evidence.showings(row))
    for unit, scale in _COUNTDOWNS.items():
        lifetime = ceil(max(samples) / (60 * scale)) * 60 * scale
        is_near = all(lifetime - sample <= min(seconds * scale + 1, lifetime * _NEAR) for sample, seconds in pairs)
        if is_near and _is_round(lifetime // (60 * scale)) and min(samples) > latency * scale * 1000:
            return Noise("duration", shape=unit, pattern=evidence.number_shape(row).pattern, most=str(lifetime))
    for unit, scale in _PER_SECOND.items():
        is_finest_used = scale <= 1000 or max(samples) > scale / 10**5  # a tiny number is no time in nanoseconds
        if is_finest_used and all(sample <= seconds * scale + 1 for sample, seconds in pairs):
            shape = evidence.number_shape(row)
            return replace(shape, kind="duration", shape=unit, least="", most=shape.most or "100")
    return None


def _is_round(minutes: int) -> bool:
    return minutes <= 5 or (minutes <= 120 and minutes % 5 == 0) or minutes % 60 == 0


def propose(path: ValuePath, text: str, latency: float, most: float) -> Iterator[Hole]:
    """Find the durations that are too short for the runs to show: a stopwatch near zero, and a countdown just begun.

    A name or a unit proposes these. Each may then move only as far as the exchange's own latency explains.
    """
    name = " ".join(split_words(label_of(path)))
    if NUMBER.fullmatch(text):
        if _STOPWATCH_NAME.search(name) and 0 <= float(text) <= min(most, latency * 1000 + 1):
            yield Hole(0, len(text), Noise("duration", shape="ms", pattern=r"\d+(\.\d+)?", assumed=True))
        elif _COUNTDOWN_NAME.search(name) and text.isdecimal() and int(text) and -int(text) % 30 <= _COUNTDOWN_SECONDS:
            yield Hole(0, len(text), Noise("duration", shape="s left", pattern=r"\d+", assumed=True))
    elif path[0] != "$" or _STOPWATCH_NAME.search(name):
        for match in DURATION.finditer(text):
            if float(match[1]) <= most and _seconds(match) <= latency + 0.001:
                yield Hole(*match.span(), Noise("duration", assumed=True))


class DurationCheck:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def check(self, noise: Noise, value: LiveValue) -> Mismatch | None:
        latency = value.shown.ended - value.shown.started
        passed = latency if noise.assumed else self._timeline.live_seconds
        if value.golden == value.live:
            return None
        if noise.shape in _COUNTDOWNS and not noise.assumed:
            lifetime = float(noise.most)
            is_explained = abs(lifetime - float(value.live)) <= passed * _COUNTDOWNS[noise.shape] + lifetime * _NEAR
        elif noise.shape in _COUNTDOWNS:
            is_explained = 0 <= ceil(int(value.golden) / 30) * 30 - int(value.live) <= _COUNTDOWN_SECONDS
        elif noise.shape:
            is_explained = float(value.live) <= max(float(noise.most or 0), passed * _PER_SECOND[noise.shape] + 1)
        else:
            golden, live = (DURATION.fullmatch(text) for text in (value.golden, value.live))
            room = 0 if noise.assumed or not golden else _seconds(golden) * 100
            is_explained = bool(live and _seconds(live) <= max(room, passed + 0.001))
        return None if is_explained else Mismatch("value", "it may vary, but not by more than the time that passed")


def _seconds(duration: re.Match[str]) -> float:
    unit = {"n": "ns", "m": "ms", "s": "s"}.get(duration[2][0], "us")
    return float(duration[1]) / _PER_SECOND[unit]
