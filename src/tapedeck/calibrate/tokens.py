"""Which parts of a text differ between its samples, and what kind of thing stands in each."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple

from tapedeck.compare.holes import Hole, disjoint, occurrences
from tapedeck.compare.shapes import GROUPED, MEASURES, NUMBER, shape_of
from tapedeck.compare.timers import AGO, DURATION
from tapedeck.content.names_and_ids import UUID, looks_generated
from tapedeck.content.times import find_times, read_time
from tapedeck.model.suite import Noise

_WORD = re.compile(r"(?:(?<![\w-])-)?\d+\.\d+(?:[eE][-+]?\d+)?(?![\w.])|[^\W_]+|\s+|.", re.DOTALL)
_GLUE = re.compile(r"[-_+/.=%]+(?:[A-Za-z0-9]{1,2}[-_+/.=%]+)*")
_OCTETS = re.compile(r"\b[0-9a-fA-F]{2}(?::[0-9a-fA-F]{2}){5,}+\b")  # a MAC address, or a fingerprint
_MOST_TOKENS = 1500
_ATOM = Noise("text")


class Region(NamedTuple):
    """One varying part: where it lies in each sample, the golden one first."""

    spans: tuple[tuple[int, int], ...]

    def texts(self, samples: Sequence[str]) -> tuple[str, ...]:
        return tuple(sample[start:end] for sample, (start, end) in zip(samples, self.spans, strict=True))


def regions(samples: Sequence[str], atoms: Iterable[str] = ()) -> list[Region]:
    """The parts that are not the same in all samples. No atom, UUID, time or duration is ever split."""
    tokens = [_tokens(sample, atoms) for sample in samples]
    edges = [[0, *accumulate(map(len, each))] for each in tokens]
    matches = [_matches(tokens[0], each) for each in tokens]
    stable = [tuple(match[i] for match in matches) for i in range(len(tokens[0])) if all(i in m for m in matches)]
    found: list[Region] = []
    for before, after in pairwise([(-1,) * len(samples), *stable, tuple(map(len, tokens))]):
        if any(b + 1 < a for b, a in zip(before, after, strict=True)):
            if before[0] + 1 == after[0]:  # a hole needs some golden text, so this one takes in a neighbour
                before, after = _widened(before, after, len(tokens[0]))
            found.append(Region(tuple((e[b + 1], e[a]) for e, b, a in zip(edges, before, after, strict=True))))
    return _merged(found, samples)


def kind_of(texts: Sequence[str]) -> Noise:
    """The tightest constraint that all the samples of one part meet."""
    times = [read_time(text) for text in texts]
    if all(times) and len({time.style for time in times if time}) == 1 and not _too_far_apart(texts):
        return Noise("time")
    if any(all(map(pattern.fullmatch, texts)) for pattern in MEASURES):
        return Noise("number")
    shape = shape_of(texts)
    if not shape:
        return Noise("text", shape="" if all(texts) else "any")
    if shape != "opaque" or any(map(looks_generated, texts)):
        return Noise("id" if min(map(len, texts)) >= 6 else "token", shape=shape)
    return Noise("text")


def _too_far_apart(texts: Sequence[str]) -> bool:
    """Random numbers can pass for times since the epoch, but not for times of one hour."""
    numbers = all(map(NUMBER.fullmatch, texts))
    return numbers and (len(texts[0]) < 10 or max(int(t[:10]) for t in texts) - min(int(t[:10]) for t in texts) > 86400)


def _tokens(text: str, atoms: Iterable[str]) -> list[str]:
    spans = [(at, at + len(atom)) for atom in atoms for at in occurrences(text, atom)]
    spans += [match.span() for pattern in (UUID, _OCTETS) for match in pattern.finditer(text)]
    spans += [(time.start, time.end) for time in find_times(text)]
    spans += [match.span() for pattern in (AGO, DURATION, GROUPED) for match in pattern.finditer(text)]
    tokens, at = [], 0
    for hole in disjoint((Hole(start, end, _ATOM) for start, end in spans), len(text)):
        tokens += [*_WORD.findall(text[at : hole.start]), text[hole.start : hole.end]]
        at = hole.end
    return tokens + _WORD.findall(text[at:])


def _matches(golden: list[str], other: list[str]) -> dict[int, int]:
    """From each golden token to the same token in the other sample, where it has one."""
    if len(golden) == len(other):
        in_place = {i: i for i, (ours, theirs) in enumerate(zip(golden, other, strict=True)) if ours == theirs}
        if all(i in in_place or golden[i][0].isalnum() == other[i][0].isalnum() is True for i in range(len(golden))):
            return in_place
    matcher = SequenceMatcher(None, golden, other, autojunk=len(golden) > _MOST_TOKENS)
    return {i + n: j + n for i, j, size in matcher.get_matching_blocks() for n in range(size)}


def _widened(before: tuple[int, ...], after: tuple[int, ...], count: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if before[0] >= 0:
        return tuple(i - 1 for i in before), after
    return before, tuple(i + 1 for i in after) if count else after


def _merged(found: list[Region], samples: Sequence[str]) -> list[Region]:
    """Join parts that only a chance likeness keeps apart: the `-` inside a random token, the space in a random name."""
    merged: list[Region] = []
    for region in found:
        if merged and _belong_together(merged[-1], region, samples):
            region = Region(tuple((a[0], b[1]) for a, b in zip(merged.pop().spans, region.spans, strict=True)))
        merged.append(region)
    return [_with_padding(region, samples) for region in merged]


def _belong_together(first: Region, second: Region, samples: Sequence[str]) -> bool:
    between = samples[0][first.spans[0][1] : second.spans[0][0]]
    if not between:
        return True
    parts = [region.texts(samples) for region in (first, second)]
    kinds = {kind_of(texts).kind for texts in parts}
    if between.isspace():
        return kinds == {"text"}
    uneven = any(len(set(map(len, texts))) > 1 for texts in parts)
    return _GLUE.fullmatch(between) is not None and uneven and not kinds <= {"number", "time"}


def _with_padding(region: Region, samples: Sequence[str]) -> Region:
    """Base64 may end in the same padding three times running."""
    padding = re.compile(r"={1,2}(?![\w\"'=])|")
    ends = (padding.match(sample, end) for sample, (_, end) in zip(samples, region.spans, strict=True))
    return Region(
        tuple((start, match.end() if match else end) for (start, end), match in zip(region.spans, ends, strict=True))
    )
