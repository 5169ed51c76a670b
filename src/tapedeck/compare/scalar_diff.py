"""Compare two strings or numbers, allowing for the case's noise and for origins, dates and timers."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tapedeck.compare.claims import changed_claim
from tapedeck.compare.clock import Clock
from tapedeck.compare.holes import Hole, disjoint, fill, locate
from tapedeck.compare.identities import Identities
from tapedeck.compare.stamps import Stamps
from tapedeck.compare.timers import AGO, DURATION, has_aged, is_same_countdown, is_stopwatch, names_a_timer
from tapedeck.content.address import ValuePath
from tapedeck.content.names_and_ids import label_of
from tapedeck.content.service_origins import Origins
from tapedeck.content.times import Time, find_times, read_time, zone_spelling
from tapedeck.model.exchange import Exchange
from tapedeck.model.suite import Case, Noise

_TIME, _NUMBER = Noise("time"), Noise("number")
_PORT_LIKE = re.compile(r"(?<![\w.])\d{2,5}(?![\w.])")


class ScalarMismatch(NamedTuple):
    kind: Literal["value", "format"]
    note: str = ""


class ScalarComparer:
    """Compares the scalars of one run, and keeps the run's clock and its map from golden to live ids."""

    def __init__(self, origins: Origins, clock: Clock, *, keyed: bool) -> None:
        self.origins, self.clock, self.keyed = origins, clock, keyed
        self.identities = Identities()
        self._stamps = Stamps()
        self._latencies = (0.0, 0.0)
        self._calibrated = False
        self._kept_precision: set[tuple[str, int]] = set()

    def begin(self, case: Case, live: Exchange) -> None:
        self.clock.tick(case, live)
        self._stamps.begin(case, live)
        self._latencies = case.elapsed, live.ended - live.started
        self._calibrated = case.calibrated

    def mismatch(self, path: ValuePath, golden: str, live: str, noise: tuple[Noise, ...]) -> ScalarMismatch | None:
        """Return how the live text differs from the golden one, or None if it passes."""
        label = label_of(path)
        whole = len(noise) == 1 and not noise[0].text
        if not whole:
            golden, live = self.origins.mask(golden), self.origins.mask(live)
            if not noise and (golden == live or {golden, live} <= self.origins.hosts):
                return None
        declared = [hole for each in noise if (hole := locate(golden, each))]
        holes = declared if whole else disjoint(declared, len(golden))
        filled = fill(golden, holes, live) if holes else None
        if filled is None and not whole:
            holes = disjoint([*declared, *self._implicit_holes(path, label, golden)], len(golden))
            filled = fill(golden, holes, live) if holes else None
        if filled is None and whole:
            shape = noise[0].kind if noise[0].shape in ("", "opaque") else noise[0].shape
            return ScalarMismatch("format", f"it may vary, but not its format ({shape})")
        if filled is None:
            return ScalarMismatch("value")
        for hole, text in zip(holes, filled, strict=True):
            if mismatch := self._check_hole(hole, label, golden[hole.start : hole.end], text):
                return mismatch
        return None

    def _implicit_holes(self, path: ValuePath, label: str, golden: str) -> Iterator[Hole]:
        """The parts that may change although no noise is recorded for them: dates, timers and the service's port."""
        if names_a_timer(label):
            yield Hole(0, len(golden), _NUMBER, False)
        for match in _PORT_LIKE.finditer(golden):
            if match[0] in self.origins.ports and ("port" in label.lower() or len(match[0]) < len(golden)):
                yield Hole(*match.span(), _NUMBER, False)
        yield from (Hole(time.start, time.end, _TIME, False) for time in find_times(golden))
        yield from (Hole(*match.span(), _NUMBER, False) for match in AGO.finditer(golden))
        if path[0] != "$":
            yield from (Hole(*match.span(), _NUMBER, False) for match in DURATION.finditer(golden))

    def _check_hole(self, hole: Hole, label: str, golden: str, live: str) -> ScalarMismatch | None:
        kind = hole.noise.kind
        if not hole.shown:
            return None if golden == live or self._is_explained(kind, label, golden, live) else ScalarMismatch("value")
        if kind == "hidden" and self.keyed:
            return None if golden == live else ScalarMismatch("value", "these are surrogates: the real values differ")
        if kind in ("id", "hidden"):
            conflict = self.identities.conflict(hole.noise, golden, live)
            return ScalarMismatch("value", conflict) if conflict else None
        if kind == "secret" and (claim := changed_claim(hole.noise.shape, golden, live, keyed=self.keyed)):
            return ScalarMismatch("value", f"its claim {claim} changed")
        if golden == live and not self._calibrated:
            return None  # only calibration can show that a time must move
        if kind == "time" and (ours := read_time(golden)) and (theirs := read_time(live)):
            if ours.zone == theirs.zone and zone_spelling(golden) != zone_spelling(live):
                return ScalarMismatch("format", "its zone is spelled another way")
            return self._check_time(label, ours, theirs)
        return None

    def _is_explained(self, kind: str, label: str, golden: str, live: str) -> bool:
        if kind == "time":
            ours, theirs = read_time(golden), read_time(live)
            return bool(ours and theirs and self.clock.explains(ours, theirs))
        if golden in self.origins.ports and live in self.origins.ports:
            return True
        return (
            all(map(is_stopwatch, (golden, live), (label, label), self._latencies))
            or is_same_countdown(golden, live, label)
            or has_aged(golden, live, *self.clock.spans)
        )

    def _check_time(self, label: str, golden: Time, live: Time) -> ScalarMismatch | None:
        if not self.clock.keeps_offset(golden, live):
            return ScalarMismatch("value", "it follows the clock, but no longer at the same distance")
        if conflict := self._stamps.conflict(label, golden, live):
            return ScalarMismatch("value", conflict)
        if golden.zone != live.zone and not self.clock.zone_may_differ(golden.zone, live.zone):
            return ScalarMismatch("format", "another time zone")
        if golden.style.startswith("epoch") or abs(golden.digits - live.digits) < 3:
            self._kept_precision.add((label, golden.digits))
        elif live.digits > golden.digits or (label, golden.digits) not in self._kept_precision:
            return ScalarMismatch("format", "another precision")  # many writers drop trailing zeros, but not every time
        return None
