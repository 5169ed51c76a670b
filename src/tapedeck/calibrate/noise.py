"""From several runs of the baseline to each case's noise.

Each case is surveyed on its own. Then the run as a whole has its say: a constraint that the baseline itself breaks is
loosened, and a value that held still where its like varied is not taken for pinned.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from math import factorial
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.calibrate.survey import Observation, Survey
from tapedeck.compare.clock import Clock, utc_offset
from tapedeck.compare.holes import Hole, mark
from tapedeck.compare.response_surrogates import find_hidden_surrogates
from tapedeck.compare.shapes import NUMBER, items, shape_of
from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.header_selection import select_headers
from tapedeck.content.names_and_ids import label_of
from tapedeck.content.service_origins import Origins
from tapedeck.content.times import read_time
from tapedeck.content.value_tree import Value
from tapedeck.content.view import View, flatten
from tapedeck.model.exchange import Sanitized
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Noise

type _Seen = list[list[Observation]]
"""The observations of each case."""

type _Pools = defaultdict[str, list[Observation]]


class Learned(NamedTuple):
    noise: list[dict[str, tuple[Noise, ...]]]
    doubt: float
    """The chance that more runs would show a list to be unordered."""
    service_offset: int


def learn(
    cases: Sequence[Case],
    runs: Sequence[Sequence[Sanitized]],
    origins: Origins,
    rules: CompareRules,
) -> Learned:
    """The cases hold the first run's answers. Each run has one exchange for each case."""
    known: list[dict[str, str]] = [{} for _ in runs[1:]]
    clocks = [Clock(utc_offset(runs[0][0].started), 0, rules.time_tolerance) for _ in runs[1:]]
    seen: _Seen = []
    doubt = 0.0
    for case, answers in zip(cases, zip(*runs, strict=True), strict=True):
        survey = Survey(case.route, origins, [find_hidden_surrogates(answer) for answer in answers], known)
        survey.node((), [View(select_headers(a.response, case.request.method, rules.headers)).tree for a in answers])
        for clock, answer in zip(clocks, answers[1:], strict=True):
            clock.tick(case, answer)
        seen.append([_timed(each, clocks) for each in survey.observations])
        doubt = max(doubt, survey.doubt)
    seen = _whole_numbers(_consistent(_widened(seen)))
    pools = _pools(cases, seen)
    for case, own in zip(cases, seen, strict=True) if pools else ():
        doubt = max(doubt, _doubt_of_order(case, own, pools, len(runs)))
        own += list(_by_chance(case, own, pools))
    zones = Counter(zone for case, each in zip(cases, seen, strict=True) for zone in _zones_shown(case, each))
    return Learned(list(map(_by_address, seen)), doubt, max(zones, key=zones.__getitem__, default=0))


def _zones_shown(case: Case, observations: list[Observation]) -> Iterator[int]:
    """The zone that each clock value in a body names or, if it shows the present, lies in."""
    for each in observations:
        time = read_time(each.samples[0]) if each.hole.noise.kind == "time" and each.path[0] != "header" else None
        if time and time.zone is None and not time.period:
            ahead = float(time.wall_clocks[0]) - case.started - case.skew
            yield from [round(ahead / 900) * 900] * (abs(ahead) < 15 * 3600 and abs((ahead + 450) % 900 - 450) < 120)
        elif time and time.zone is not None and not time.style.startswith("epoch"):
            yield time.zone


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


def _widened(seen: _Seen) -> _Seen:
    """A short random id may be all digits in every run. The others of its name and length show that it need not be."""
    everything = [observation for each in seen for observation in each if observation.samples]
    wide = {
        _family(o): o.hole.noise for o in everything if o.hole.noise.kind == "id" and o.hole.noise.shape != "digits"
    }
    numeric = (o for o in everything if all(map(NUMBER.fullmatch, o.samples)) and len(set(map(len, o.samples))) == 1)
    widened = {o.samples: wide[_family(o)] for o in numeric if _family(o) in wide}
    return [[_with_noise(o, widened[o.samples]) if o.samples in widened else o for o in each] for each in seen]


def _whole_numbers(seen: _Seen) -> _Seen:
    """A number stays an integer if those of its name always were, more often than a dropped `.0` can explain."""
    samples: defaultdict[str, set[str]] = defaultdict(set)
    for o in (o for each in seen for o in each if o.hole.noise.kind == "number"):
        samples[label_of(o.path)].update(o.samples)
    whole = {label for label, texts in samples.items() if len(texts) >= 6 and shape_of(list(texts)) == "digits"}

    def settled(o: Observation) -> Observation:
        is_whole = o.hole.noise.kind == "number" and label_of(o.path) in whole
        return _with_noise(o, Noise("number", shape="digits")) if is_whole else o

    return [[settled(observation) for observation in each] for each in seen]


def _family(observation: Observation) -> tuple[str, int]:
    return label_of(observation.path), len(observation.samples[0])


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


def _pools(cases: Sequence[Case], seen: _Seen) -> _Pools:
    """A set, or a value with few possibilities, comes out alike in some cases by chance. Its kin in others show it."""
    pools: _Pools = defaultdict(list)
    for case, observations in zip(cases, seen, strict=True):
        for each in observations:
            whole = each.hole.end - each.hole.start == len(each.text)
            if whole and each.hole.noise.kind in ("unordered", "number", "text"):
                pools[_kin(case.route, each.path)].append(each)
                if each.hole.noise.kind == "unordered":
                    pools[_namesakes(each.path)].append(each)
    return pools


def _kin(route: str, path: ValuePath) -> str:
    """The same position on the same route. Headers are kin across routes."""
    return (
        format_address(path, general=True) if path[0] == "header" else f"{route} {format_address(path, general=True)}"
    )


def _namesakes(path: ValuePath) -> str:
    """Sets of one name, wherever the object that holds them turns up."""
    return "set " + ".".join([step for step in path if isinstance(step, str)][-2:])


def _by_chance(case: Case, own: list[Observation], pools: _Pools) -> Iterator[Observation]:
    """The strings and numbers of a case that held still, but are among what their kin took as they varied."""
    noted = {observation.path for observation in own}
    for path, value in flatten(View(case.response).tree):
        pool = [*pools.get(_kin(case.route, path), [])[:64], *pools.get(_namesakes(path), [])[:64]]
        if path not in noted and (kin := next((each for each in pool if _could_be(each, value)), None)):
            yield Observation(path, str(value), Hole(0, len(str(value)), kin.hole.noise))


def _doubt_of_order(case: Case, own: list[Observation], pools: _Pools, runs: int) -> float:
    """The chance that a list which kept its order is as unordered as its kin."""
    view, noted = View(case.response), {observation.path for observation in own}
    seconds = {path[:depth] for path, _ in flatten(view.tree) for depth, step in enumerate(path) if step == 1}
    suspects = (path for path in seconds - noted if any(not o.samples for o in pools.get(_kin(case.route, path), ())))
    lists = (found for found in map(view.get, suspects) if len(found) < 6 and found[0] != found[1])
    return max((float(factorial(len(found)) ** (1 - runs)) for found in lists), default=0.0)


def _could_be(other: Observation, value: Value) -> bool:
    kind, samples = other.hole.noise.kind, other.samples
    if kind == "unordered":
        return bool(samples) and isinstance(value, str) and items(samples[0]) == items(value)
    if kind == "number" and NUMBER.fullmatch(str(value)) and all(map(NUMBER.fullmatch, samples)):
        return min(map(Decimal, samples)) <= Decimal(str(value)) <= max(map(Decimal, samples))
    return value in samples


def _by_address(observations: list[Observation]) -> dict[str, tuple[Noise, ...]]:
    noise: defaultdict[str, list[Noise]] = defaultdict(list)
    for each in observations:
        if each.path:
            noise[format_address(each.path)].append(mark(each.text, each.hole))
    return {address: tuple(marks) for address, marks in noise.items()}
