"""From several runs of the baseline to the noise of each case."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tapedeck.content.address import Layer, ValuePath, format_address
from tapedeck.content.service_origins import Origins
from tapedeck.model.golden import Golden, Shown
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.noise.explanations import clock, derived, duration, free, minted
from tapedeck.verdict.values.noise.explanations.evidence import Evidence, HideClaim
from tapedeck.verdict.values.noise.explanations.list_order import find_unordered
from tapedeck.verdict.values.noise.sample_table import CasePlace, SampleRow, SampleTable
from tapedeck.verdict.values.parts.holes import Hole, disjoint_holes, to_noise

ACCEPTED_DOUBT = 0.01

EXPLANATIONS = [clock.fit, derived.fit, minted.fit, duration.fit]
"""The tightest comes first. A value that fits none is free."""


class Inference(NamedTuple):
    noise: list[dict[str, tuple[Noise, ...]]]
    """For each golden, by address."""
    doubt: float
    """The greatest chance that something held still only by luck. More runs lower it."""
    service_offset: int


def infer(
    goldens: Sequence[Golden],
    runs: Sequence[Sequence[Shown]],
    origins: Origins,
    rules: CompareRules,
    hide: HideClaim | None = None,
) -> Inference:
    """Infer each golden's noise. The goldens are the first run's messages, and each run has one for each."""
    table = SampleTable(goldens, runs, origins, rules.headers)
    explained = list(_explain(Evidence(table, rules.time_tolerance, hide)))
    ids = [(row.place, row.samples[0]) for row, noise in explained if noise.kind in ("id", "secret")]
    unordered, undecided = find_unordered(table, ids)
    unordered += [place for place, chance in undecided.items() if chance > ACCEPTED_DOUBT]

    noise_by_case = _NoiseByCase(len(goldens))
    for row, noise in [*explained, *((row, Noise("hidden")) for row in table.hidden)]:
        noise_by_case.add_hole(row.place.case, row.place.path, row.text, Hole(row.start, row.end, noise))
    for place, noise in [*table.structure, *((place, Noise("unordered")) for place in unordered)]:
        noise_by_case.add(place, noise)
    for position, path, text, hole in minted.find_counters(goldens):
        noise_by_case.add_hole_if_steady(position, path, origins.mask(text), hole)

    times = (row for row, noise in explained if noise.kind == "time" and row.place.path[0] != "header")
    zone = clock.service_zone((goldens[row.place.case], row.samples[0]) for row in times)
    return Inference(noise_by_case.by_address(), max([_chance_of_holding_still(table), *undecided.values()]), zone)


def _explain(evidence: Evidence) -> Iterator[tuple[SampleRow, Noise]]:
    rows = {position: list(group) for position, group in groupby(evidence.table.rows, lambda row: row.place.case)}
    for position in range(len(evidence.table.goldens)):
        evidence.advance(position)
        for row in rows.get(position, ()):
            fitting = (noise for fit in EXPLANATIONS if (noise := fit(row, evidence)))
            yield row, free.with_equality(next(fitting, None) or free.fit(row, evidence), row, evidence)


def _chance_of_holding_still(table: SampleTable) -> float:
    """The greatest chance that a value was steady only by luck, judged by how its field varies in other cases."""
    samples: defaultdict[ValuePath, defaultdict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for row in (row for row in table.rows if row.end - row.start == len(row.text)):
        samples[row.place.path[-1:]][row.place.field].update(row.samples)
    chances = [0.0]
    for place, text in table.steady:
        if place.path[-1:] in samples and (seen := samples[place.path[-1:]].get(place.field)):
            chances.append((seen[text] / seen.total()) ** len(table.runs))
    return max(chances)


class _NoiseByCase:
    """Gathers the noise of each case by path."""

    def __init__(self, cases: int) -> None:
        self._structure: list[defaultdict[ValuePath, list[Noise]]] = [defaultdict(list) for _ in range(cases)]
        self._holes: list[dict[ValuePath, tuple[str, list[Hole]]]] = [{} for _ in range(cases)]

    def add(self, place: CasePlace, noise: Noise) -> None:
        if place.path and noise not in self._structure[place.case][place.path]:
            self._structure[place.case][place.path].append(noise)

    def add_hole(self, case: int, path: ValuePath, text: str, hole: Hole) -> None:
        self._holes[case].setdefault(path, (text, []))[1].append(hole)

    def add_hole_if_steady(self, case: int, path: ValuePath, text: str, hole: Hole) -> None:
        """Add the hole, unless it lies inside a text or a list that already varies."""
        outer = [path[:depth] for depth, step in enumerate(path) if isinstance(step, Layer | int)]
        varies = any(each.kind == "varies" for above in outer for each in self._structure[case].get(above, ()))
        if not varies and not any(above in self._holes[case] for above in outer) and hole.end <= len(text):
            self.add_hole(case, path, text, hole)

    def by_address(self) -> list[dict[str, tuple[Noise, ...]]]:
        found = []
        for structure, holes in zip(self._structure, self._holes, strict=True):
            parts = {
                path: [to_noise(text, h) for h in disjoint_holes(each, len(text))]
                for path, (text, each) in holes.items()
            }
            paths = dict.fromkeys([*parts, *structure])
            found.append({format_address(path): (*parts.get(path, ()), *structure.get(path, ())) for path in paths})
        return found
