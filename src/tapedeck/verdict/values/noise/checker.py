"""Check the strings and numbers of a live run against their goldens and their noise."""

from collections.abc import Iterator, Sequence
from math import inf

from tapedeck.content.address import ValuePath
from tapedeck.content.names_and_ids import label_of
from tapedeck.content.service_origins import Origins
from tapedeck.content.times import Time, find_times
from tapedeck.content.value_tree import replace_ranges
from tapedeck.model.golden import Golden, Shown
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.noise.explanations import constant, duration
from tapedeck.verdict.values.noise.explanations.clock import ClockCheck
from tapedeck.verdict.values.noise.explanations.derived import DigestCheck
from tapedeck.verdict.values.noise.explanations.duration import DurationCheck
from tapedeck.verdict.values.noise.explanations.evidence import HideClaim, LiveValue, Mismatch
from tapedeck.verdict.values.noise.explanations.free import FreeCheck
from tapedeck.verdict.values.noise.explanations.hidden import hidden_conflict
from tapedeck.verdict.values.noise.explanations.minted import MintedCheck
from tapedeck.verdict.values.parts.golden_to_live import ValueClasses
from tapedeck.verdict.values.parts.holes import Hole, disjoint_holes, fill_holes, locate_hole
from tapedeck.verdict.values.parts.timeline import Timeline


class ValueChecker:
    """Checks live values against their goldens. It remembers earlier ids and times, so the cases must come in order."""

    def __init__(self, origins: Origins, timeline: Timeline, hide: HideClaim | None = None, *, keyed: bool) -> None:
        self.origins, self.timeline, self.keyed = origins, timeline, keyed
        self.classes = ValueClasses()
        self.minted = MintedCheck(self.classes, hide, keyed=keyed)
        self._digests, self._free = DigestCheck(), FreeCheck(self.classes)
        self._checks = {
            "id": self.minted.check,
            "secret": self.minted.check,
            "time": ClockCheck(timeline, self.classes).check,
            "duration": DurationCheck(timeline).check,
            "digest": self._digests.check,
        }

    def begin(self, golden: Golden, live: Shown) -> None:
        self._golden, self._shown = golden, live
        self.timeline.advance(golden, live)

    def mismatch(self, path: ValuePath, golden: str, live: str, noise: Sequence[Noise]) -> Mismatch | None:
        """What is wrong with the live text, if anything."""
        is_whole = len(noise) == 1 and not noise[0].text
        golden, live = self.origins.mask(golden), self.origins.mask(live)
        if not noise and (
            golden == live or {golden, live} <= self.origins.hosts or self.minted.is_renumbered(path, golden, live)
        ):
            return None
        declared = [hole for each in noise if (hole := locate_hole(golden, each))]
        holes = declared if is_whole else disjoint_holes(declared, len(golden))
        texts = fill_holes(golden, holes, live) if holes else None
        if texts is None and not is_whole:
            holes = disjoint_holes([*declared, *self._undeclared_holes(path, golden)], len(golden))
            texts = fill_holes(golden, holes, live) if holes else None
        if texts is None and is_whole:
            return Mismatch("format", f"it may vary, but not its format ({_describe_shape(noise[0])})")
        if texts is None:
            return Mismatch("value")
        found = (
            self._check(hole, path, golden[hole.start : hole.end], text)
            for hole, text in zip(holes, texts, strict=True)
        )
        return next(filter(None, found), None)

    def digest_mismatch(self, path: ValuePath, golden: str, live: str) -> Mismatch | None:
        """Check a digest that differs from its golden because the body's bytes do."""
        return self._digests.check(Noise("digest"), LiveValue(self._golden, self._shown, path, golden, live))

    def with_live_dates(self, golden: str, live: str) -> str:
        """The golden text, with the live date in place of each date that has only moved on with the calendar."""
        ours, theirs = (list(filter(_is_date, find_times(text))) for text in (golden, live))
        pairs = zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ()
        turned = [(a.start, a.end, live[b.start : b.end]) for a, b in pairs if self.timeline.explains(a, b)]
        return replace_ranges(golden, turned)

    def _undeclared_holes(self, path: ValuePath, golden: str) -> Iterator[Hole]:
        """The parts of a text that may change without being noise: short durations, dates, ages and ports.

        Calibration would have shown a longer duration, so in a calibrated case only a very short one counts.
        """
        longest = duration.STILL_BY_CHANCE if self._golden.case.calibrated else inf
        yield from duration.propose(path, golden, self._golden.elapsed, longest)
        yield from constant.movable_parts(golden, label_of(path), self.origins)

    def _check(self, hole: Hole, path: ValuePath, golden: str, live: str) -> Mismatch | None:
        noise, value = hole.noise, LiveValue(self._golden, self._shown, path, golden, live)
        if not hole.declared:
            return None if constant.is_explained(golden, live, self.timeline, self.origins) else Mismatch("value")
        if noise.kind == "hidden":
            conflict = hidden_conflict(golden, live, self.classes, keyed=self.keyed)
            return Mismatch("value", conflict) if conflict else None
        mismatch = self._checks.get(noise.kind, self._free.check)(noise, value)
        return mismatch or (self._free.check(noise, value) if noise.kind == "duration" else None)


def _is_date(time: Time) -> bool:
    return time.unit in ("day", "month") and not time.period


def _describe_shape(noise: Noise) -> str:
    return noise.pattern or (
        noise.shape if noise.shape not in ("", "opaque") and noise.kind != "secret" else noise.kind
    )
