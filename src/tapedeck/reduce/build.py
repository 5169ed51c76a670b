"""Reduce tapes to a suite, in three readings: learn the routes, describe every exchange, and fetch those to keep."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from tapedeck.bind.links import Linker, Step, Tie, wanted_values
from tapedeck.content.operations import operation_of
from tapedeck.errors import FileError
from tapedeck.model.events import Progress, Work
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Suite
from tapedeck.reduce.actors import actor_of
from tapedeck.reduce.cases import suite_of
from tapedeck.reduce.cover import Cover
from tapedeck.reduce.features import Catalogue, Names, single_bits
from tapedeck.reduce.makers import Expected, expected_ids
from tapedeck.reduce.routes import Routes
from tapedeck.reduce.scenarios import Scenarios
from tapedeck.tape.reader import Tape

_MOST_PROTECTED = 12


class Reduction(NamedTuple):
    suite: Suite
    exchanges: int
    features: int
    dropped_writes: int = 0
    """Writes that were dropped although a kept case came after them, whose answer may show their effect."""
    expected: Sequence[Expected] = ()
    """The ids that must exist before the suite begins and that no rule maps, once for each use."""


def reduce_tapes(
    tapes: Sequence[Tape],
    settings: Settings,
    *,
    keep_all: bool = False,
    keep: Callable[[Step], bool] | None = None,
    templates: Iterable[str] = (),
) -> Work[Reduction]:
    """Exchanges for which `keep` holds stay, with all that they need. `templates` are paths such as `/users/{name}`."""
    _check(tapes)
    routes = Routes(templates)
    linker, total = yield from _survey(tapes, routes)
    seeded = {str(rule.recorded) for rule in settings.seed}
    catalogue, scenarios = Catalogue(settings.headers), Scenarios(seeded)
    ties: list[tuple[Tie, ...]] = []
    required = []
    for seq, exchange in enumerate(chain.from_iterable(tapes), 1):
        step = _routed(seq, exchange, routes, settings)
        actor = actor_of(step)
        ties.append(tuple(linker.ties(step)))
        catalogue.add(step, actor.role, scenarios.add(step, ties[-1], actor))
        required += [seq - 1] * (keep_all or bool(keep and keep(step)))
        yield Progress("describing", seq, total)
    del linker
    names = catalogue.names()
    wanted = {route: sum(features) for route, features in names.items()}
    yield Progress("choosing")
    kept = sorted(Cover(scenarios.graph(), catalogue.routes, catalogue.masks, wanted).choose(required))
    protects = dict(_protected(kept, catalogue, names, "" if keep_all else "what other cases need"))
    steps = [_routed(n, e, routes, settings) for n, e in enumerate(chain.from_iterable(tapes), 1) if n in protects]
    suite = suite_of(steps, {seq: ties[seq - 1] for seq in protects}, protects, tapes, settings)
    expected = [each for ids in expected_ids(suite.cases).values() for each in ids if each.text not in seeded]
    dropped = sum(number < kept[-1] and number + 1 not in protects for number in scenarios.writes)
    return Reduction(suite, total, sum(map(len, names.values())), dropped, expected)


def _check(tapes: Sequence[Tape]) -> None:
    for tape in tapes:
        if tape.header.key_fingerprint != tapes[0].header.key_fingerprint:
            hint = "reduce them into separate suites, or record both with one TAPEDECK_KEY"
            raise FileError(f"{tapes[0].path} and {tape.path} were recorded under different keys", hint)
    for path, count in Counter(tape.path.resolve() for tape in tapes).items():
        if count > 1:
            raise FileError(f"{path.name} is named twice, so each of its writes would be sent twice", "name it once")


def _survey(tapes: Sequence[Tape], routes: Routes) -> Work[tuple[Linker, int]]:
    wanted: set[str] = set()
    total = 0
    for total, exchange in enumerate(chain.from_iterable(tapes), 1):
        routes.see(exchange)
        wanted.update(wanted_values(Step(total, exchange.request.target, False, exchange)))
        yield Progress("reading", total)
    if not total:
        raise FileError(f"{', '.join(str(tape.path) for tape in tapes)}: there is no exchange", "record some traffic")
    routes.settle()
    return Linker(wanted), total


def _routed(seq: int, exchange: Sanitized, routes: Routes, settings: Settings) -> Step:
    step = Step(seq, "", False, exchange)
    operation = operation_of(step.request, exchange.response)
    step.route = f"{exchange.request.method} {routes.template(step.path)} {operation.name}".rstrip()
    step.writes = operation.writes and not any(rule.covers(step.route) for rule in settings.read)
    return step


def _protected(
    kept: list[int], catalogue: Catalogue, names: dict[str, Names], otherwise: str
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """For the seq of each kept exchange, the features that it is the first to show, from the rarest on."""
    shown = [(n, catalogue.routes[n], catalogue.masks[n]) for n in kept]
    holders = Counter((route, bit) for _, route, mask in shown for bit in single_bits(mask))
    seen: defaultdict[str, int] = defaultdict(int)
    for number, route, mask in shown:
        new = ((holders[route, bit], names[route].get(bit, "")) for bit in single_bits(mask & ~seen[route]))
        seen[route] |= mask
        features = [name for _, name in sorted(new) if name][:_MOST_PROTECTED] or [otherwise] * bool(otherwise)
        yield number + 1, tuple(features)
