"""Text in which only some parts vary. The varying parts are holes, and everything around them must be the same."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.content.address import Layer, ValuePath, format_address
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.parts.shapes import has_shape

_MOST_TRIES = 200


class Hole(NamedTuple):
    """A span of a golden text that may vary, with the noise that says how."""

    start: int
    end: int
    noise: Noise
    declared: bool = True
    """It is in the case's noise. Otherwise it is a part of a constant that the calendar or the target may change."""


def locate_hole(text: str, noise: Noise) -> Hole | None:
    """Where in its golden text a piece of noise lies."""
    if not noise.text:
        return Hole(0, len(text), noise)
    start = next(islice(occurrences(text, noise.text), noise.nth, None), None)
    return None if start is None else Hole(start, start + len(noise.text), noise)


def to_noise(text: str, hole: Hole) -> Noise:
    """The noise that `locate_hole` turns back into this hole."""
    if hole.end - hole.start == len(text):
        return hole.noise
    part = text[hole.start : hole.end]
    nth = next(n for n, start in enumerate(occurrences(text, part)) if start == hole.start)
    return replace(hole.noise, text=part, nth=nth)


def disjoint_holes(holes: Iterable[Hole], length: int) -> list[Hole]:
    """The holes in text order, without any that overlaps one given before it."""
    taken, kept = bytearray(length + 1), []
    for hole in holes:
        if 1 not in taken[hole.start : hole.end]:
            taken[hole.start : hole.end] = b"\1" * (hole.end - hole.start)
            kept.append(hole)
    return sorted(kept, key=lambda hole: hole.start)


def fill_holes(golden: str, holes: list[Hole], live: str) -> list[str] | None:
    """What the live text has in each hole, or None if it differs outside them or breaks a hole's format."""
    at = holes[0].start
    if not live.startswith(golden[:at]):
        return None
    filled = []
    for hole, following in zip(holes, [*holes[1:], None], strict=True):
        ours, literal = golden[hole.start : hole.end], golden[hole.end : following.start if following else None]
        tries = chain([at + len(ours)], islice(occurrences(live, literal, at), _MOST_TRIES))
        ends = tries if following else [len(live) - len(literal)]
        fitting = (end for end in ends if end >= at and live.startswith(literal, end))
        end = next((end for end in fitting if live[at:end] == ours or has_shape(hole.noise, ours, live[at:end])), None)
        if end is None:
            return None
        filled.append(live[at:end])
        at = end + len(literal)
    return filled


def occurrences(text: str, part: str, start: int = 0) -> Iterator[int]:
    at = text.find(part, start)
    while at >= 0:
        yield at
        at = text.find(part, at + 1)


def noise_around(noise: Mapping[str, Sequence[Noise]], path: ValuePath) -> list[Noise]:
    """A case's noise at a path, in the strings that hold that path, and in a list of varying length above it."""
    above = (path[:depth] for depth, step in enumerate(path) if isinstance(step, Layer | int))
    found = (each for at in (*above, path) for each in noise.get(format_address(at), ()))
    return [each for each in found if each.kind not in ("unordered", "optional", "keys")]
