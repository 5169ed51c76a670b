"""From several runs of the baseline to each case's noise.

Each case is surveyed on its own. Then the run as a whole has its say: a constraint that the baseline itself breaks is
loosened, and a value that held still where its like varied is not taken for pinned.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.calibrate.survey import Observation, Survey
from tapedeck.compare.clock import Clock, utc_offset
from tapedeck.compare.headers import selected
from tapedeck.compare.hidden import hidden_values
from tapedeck.compare.holes import Hole, mark
from tapedeck.compare.shapes import NUMBER, items
from tapedeck.content.address import Path, spell
from tapedeck.content.origins import Origins
from tapedeck.content.times import read_time
from tapedeck.content.tree import Value
from tapedeck.content.view import View, flatten
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Noise

type _Seen = list[list[Observation]]
"""The observations of each case."""


class Learned(NamedTuple):
    noise: list[dict[str, tuple[Noise, ...]]]
    doubt: float
    """The chance that more runs would show a list to be unordered."""


def learn(
    cases: Sequence[Case],
    runs: Sequence[Sequence[Sanitized]],
    origins: Origins,
    sent: Container[str],
    settings: Settings,
) -> Learned:
    """The cases hold the first run's answers. Each run has one exchange for each case."""
    known: list[dict[str, str]] = [{} for _ in runs[1:]]
    clocks = [Clock(utc_offset(runs[0][0].started), settings.time_tolerance) for _ in runs[1:]]
    seen: _Seen = []
    doubt = 0.0
    for case, answers in zip(cases, zip(*runs, strict=True), strict=True):
        survey = Survey(case.route, origins, [hidden_values(answer, sent) for answer in answers], known)
        survey.node((), [View(selected(a.response, case.request.method, settings.headers)).tree for a in answers])
        for clock, answer in zip(clocks, answers[1:], strict=True):
            clock.tick(case, answer)
        seen.append([_timed(each, clocks) for each in survey.observations])
        doubt = max(doubt, survey.doubt)
    seen = _pooled(cases, _consistent(seen))
    return Learned([_by_address(observations) for observations in seen], doubt)


def _with_noise(observation: Observation, noise: Noise) -> Observation:
    return observation._replace(hole=observation.hole._replace(noise=noise))


def _timed(observation: Observation, clocks: list[Clock]) -> Observation:
    """A time that does not follow the clock, or has no one precision, keeps only its format."""
    if observation.hole.noise.kind != "time":
        return observation
    golden, *others = filter(None, map(read_time, observation.samples))
    follows = all(clock.keeps_offset(golden, other) for clock, other in zip(clocks, others, strict=True))
    steady = golden.style.startswith("epoch") or all(other.digits - golden.digits < 3 for other in others)
    return observation if follows and steady else _with_noise(observation, Noise("any-time"))


def _consistent(seen: _Seen) -> _Seen:
    """Ids that the baseline does not map one to one are only tokens. A number that moves as an id does is one."""
    ids = {(o.hole.noise.scope, o.samples) for each in seen for o in each if o.hole.noise.kind == "id"}
    sharing: defaultdict[tuple[str, int, str], set[tuple[str, ...]]] = defaultdict(set)
    for scope, samples in ids:
        for run, text in enumerate(samples):
            sharing[scope, run, text].add(samples)
    torn = {(key[0], samples) for key, group in sharing.items() if len(group) > 1 for samples in group}
    small = {samples: scope for scope, samples in sorted(ids - torn) if scope and len(set(samples)) == len(samples)}

    def settled(observation: Observation) -> Observation:
        noise, samples = observation.hole.noise, observation.samples
        if noise.kind == "id" and (noise.scope, samples) in torn:
            return _with_noise(observation, replace(noise, kind="token", scope=""))
        if noise.kind == "number" and samples in small and len(samples[0]) > 2:
            return _with_noise(observation, Noise("id", shape="digits", scope=small[samples]))
        return observation

    return [[settled(observation) for observation in each] for each in seen]


def _pooled(cases: Sequence[Case], seen: _Seen) -> _Seen:
    """A set, or a value with few possibilities, comes out alike in some cases by chance. Its kin in others show it."""
    pools: defaultdict[str, list[Observation]] = defaultdict(list)
    for case, observations in zip(cases, seen, strict=True):
        for each in observations:
            whole = each.hole.end - each.hole.start == len(each.text)
            if whole and each.hole.noise.kind in ("unordered", "number", "text"):
                pools[_kin(case.route, each.path, each.hole.noise.kind == "unordered")].append(each)
    if not pools:
        return seen
    return [[*each, *_by_chance(case, each, pools)] for case, each in zip(cases, seen, strict=True)]


def _kin(route: str, path: Path, by_name: bool) -> str:
    """Headers are kin across routes. So are sets of one name, wherever the object that holds them turns up."""
    if by_name and path[0] == "$":
        return "set " + ".".join([step for step in path if isinstance(step, str)][-2:])
    return spell(path, general=True) if path[0] == "header" else f"{route} {spell(path, general=True)}"


def _by_chance(case: Case, own: list[Observation], pools: dict[str, list[Observation]]) -> Iterator[Observation]:
    noted = {observation.path for observation in own}
    for path, value in _nodes(View(case.response).tree):
        if path not in noted:
            text = "" if isinstance(value, list) else str(value)
            pool = pools.get(_kin(case.route, path, False)) or pools.get(_kin(case.route, path, True), [])
            if noise := next((each.hole.noise for each in pool[:64] if _could_be(each, value)), None):
                yield Observation(path, text, Hole(0, len(text), noise))


def _nodes(tree: Value) -> Iterator[tuple[Path, Value]]:
    """The leaves, and the lists that hold leaves."""
    for path, value in flatten(tree):
        yield path, value
        if path[-1] == 1:
            yield path[:-1], []


def _could_be(other: Observation, value: Value) -> bool:
    """Whether a value that held still is among those that another position took as it varied."""
    kind, samples = other.hole.noise.kind, other.samples
    if kind == "unordered":
        return items(samples[0]) == items(value) if samples and isinstance(value, str) else not samples and value == []
    if kind == "number" and NUMBER.fullmatch(str(value)) and all(map(NUMBER.fullmatch, samples)):
        return min(map(Decimal, samples)) <= Decimal(str(value)) <= max(map(Decimal, samples))
    return value in samples


def _by_address(observations: list[Observation]) -> dict[str, tuple[Noise, ...]]:
    noise: defaultdict[str, list[Noise]] = defaultdict(list)
    for each in observations:
        if each.path:
            noise[spell(each.path)].append(mark(each.text, each.hole))
    return {address: tuple(marks) for address, marks in noise.items()}
