"""Which parts of an accepted value will vary. One run cannot show it, so what is not known is marked as assumed.

A value that the baseline held still stays exact. Only one in a new or noisy place is judged by its looks.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.bind.values import candidates
from tapedeck.compare.clock import skew_of
from tapedeck.compare.holes import Hole, occurrences
from tapedeck.compare.response_surrogates import find_hidden_surrogates, find_surrogate_holes
from tapedeck.compare.shapes import fits, shape_of
from tapedeck.compare.timers import DURATION, is_stopwatch
from tapedeck.content.address import ValuePath, format_address, outermost_path, parse_address
from tapedeck.content.alignment import find_text_counterpart
from tapedeck.content.names_and_ids import labels_of, looks_generated
from tapedeck.content.service_origins import Origins
from tapedeck.content.times import DAY, Time, find_times
from tapedeck.content.view import View, flatten
from tapedeck.gate.translate import Translation, is_text
from tapedeck.model.exchange import Sanitized
from tapedeck.model.suite import Case, Noise, NoiseKind, Suite

_PIECES = tuple(map(re.compile, (r"(?s).+", r"[\w-]{4,}", r"[^\W_]{4,}")))
_RANDOM = re.compile(r"[A-Za-z0-9][\w+/-]{4,}[A-Za-z0-9]=*")
_CARRIED = ("id", "token", "number", "text", "time", "any-time", "unordered")
_START_UP = 240
_NEAR = 400 * DAY


class _Sample(NamedTuple):
    text: str
    noise: list[tuple[str, Noise]]
    """Each piece with the text that it stands on."""


class Guesser:
    """What the suite and the run as a whole can tell."""

    def __init__(self, suite: Suite, translation: Translation) -> None:
        self.suite, self.translation = suite, translation
        self.began = min(live.started for live in translation.rejudged.answers.by_case.values())
        self.sent = {secret.surrogate for secret in suite.secrets}
        self.kin = cache(self._kin)
        self.is_old = cache(lambda text: text in self._all_text)

    def _kin(self, route: str) -> dict[str, _Sample]:
        """A golden value for each place in the route's answers, and one with noise if there is one."""
        places: dict[str, _Sample] = {}
        for case in (case for case in self.suite.cases if case.route == route):
            samples = _samples(case, self.translation.origins)
            for path, sample in samples.items():
                place = format_address(path, general=True)
                if place not in places or not places[place].noise:
                    places[place] = sample
        return places

    @cached_property
    def _all_text(self) -> str:
        """What the clients sent and the baseline held still is not made up by the new build."""
        texts = [case.request.target + case.request.body.decode(errors="replace") for case in self.suite.cases]
        for case in self.suite.cases:
            steady = (
                value for path, value in flatten(View(case.response).tree) if format_address(path) not in case.noise
            )
            texts += [*map(str, steady), *(value for _, value in case.request.headers)]
        return "\n".join(texts)


class CaseGuesser:
    def __init__(self, guesser: Guesser, case: Case, live: Sanitized) -> None:
        self._run, self._case, self._live = guesser, case, live
        self._golden = _samples(case, guesser.translation.origins)
        self._known = guesser.translation.rejudged.golden_forms
        self._surrogates = {each for found in find_hidden_surrogates(live, guesser.sent).values() for each in found}
        self._numbers: defaultdict[ValuePath, list[tuple[str, str]]] = defaultdict(list)
        for each in candidates(View(live.response), case.route):
            if each.resource and (each.resource, each.text) in self._known:
                self._numbers[outermost_path(each.leaf.path)].append((each.resource, each.text))

    def holes(self, text: str, live_path: ValuePath, golden_path: ValuePath | None) -> Iterator[Hole]:
        """The surest come first, since of two that overlap the first counts."""
        for each in self._surrogates:
            yield from find_surrogate_holes(text, each, Noise("secret" if each.kind == "credential" else "hidden"))
        yield from self._known_ids(text, live_path)
        own = self._golden.get(golden_path or ())
        like = own or self._run.kin(self._case.route).get(format_address(live_path, general=True))
        if like:
            yield from _carried(like, text)
        yield from (hole for time in find_times(text) if (hole := self._clock_value(text, time)))
        if not like or like.noise or (not own and live_path[0] != "$"):
            was_an_id = bool(like and [noise.kind for _, noise in like.noise] == ["id"])
            yield from self._made_up(text, live_path, "id" if was_an_id else "token")

    def _known_ids(self, text: str, path: ValuePath) -> Iterator[Hole]:
        for piece in (match for pattern in _PIECES for match in pattern.finditer(text)):
            if known := self._known.get(("", piece[0])):
                yield Hole(*piece.span(), known[0])
        for scope, number in self._numbers.get(path, ()):
            for match in list(re.finditer(rf"(?<!\d){number}(?!\d)", text))[-1:]:
                yield Hole(*match.span(), self._known[scope, number][0])

    def _clock_value(self, text: str, time: Time) -> Hole | None:
        """A time of this run, or one that lies a round number of minutes from this answer."""
        part, age = text[time.start : time.end], self._live.ended + skew_of(self._live) - float(time.instant)
        if time.period or self._run.is_old(part):
            return None
        if time.unit == "day":
            return Hole(time.start, time.end, Noise("time"), False) if 0 <= age < DAY else None
        span, step = self._live.ended - self._run.began, 60 if abs(age) < 3700 else 900
        follows = -2 < age < span + _START_UP or (abs(age) < _NEAR and (age + 2) % step < min(span, 60) + 4)
        return Hole(time.start, time.end, Noise("time", assumed=True)) if follows and time.unit == "second" else None

    def _made_up(self, text: str, path: ValuePath, kind: NoiseKind) -> Iterator[Hole]:
        label = "".join(labels_of(path)[-1:])
        if is_stopwatch(text, label, self._live.ended - self._live.started):
            yield Hole(0, len(text), Noise("number", assumed=True))
        if path[0] != "$":
            yield from (Hole(*match.span(), Noise("number", assumed=True)) for match in DURATION.finditer(text))
        for match in _RANDOM.finditer(text):
            if looks_generated(match[0]) and not self._run.is_old(match[0]):
                yield Hole(*match.span(), Noise(kind, shape=shape_of([match[0]]) or "opaque", assumed=True))


def _samples(case: Case, origins: Origins) -> dict[ValuePath, _Sample]:
    view = View(case.response)
    samples = {path: _Sample(origins.mask(str(value)), []) for path, value in flatten(view.tree) if is_text(value)}
    for address, noise in case.noise.items():
        if sample := samples.get(outermost_path(path := parse_address(address))):
            sample.noise.extend((each.text or str(view.get(path)), each) for each in noise if each.kind in _CARRIED)
    return samples


def _carried(like: _Sample, text: str) -> Iterator[Hole]:
    for part, noise in like.noise:
        for start in list(occurrences(like.text, part))[noise.nth : noise.nth + 1]:
            if (new := find_text_counterpart(like.text, start, start + len(part), text)) and new in text:
                at = start if text.startswith(new, start) else text.rindex(new)
                yield from _adapted(noise, text, at, at + len(new), part)


def _adapted(noise: Noise, text: str, start: int, end: int, golden: str) -> Iterator[Hole]:
    """Noise that was learned of another value, as far as it suits this one."""
    part, noise = text[start:end], replace(noise, text="", nth=0)
    if noise.kind in ("id", "token") and not fits(noise, golden, part):
        noise = replace(noise, shape=shape_of([part]) or "opaque", scope="", assumed=True)
    if noise.scope:  # a small number that the run did not pair may be the golden id of something else
        noise = Noise("token", shape=noise.shape, assumed=True)
    if fits(noise, part, part):
        yield Hole(start, end, noise)
