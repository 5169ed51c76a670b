"""Reduce tapes to a suite: learn the routes, choose the exchanges to keep, and turn them into cases."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from tapedeck.bind.links import Linker, Step, Tie, wanted_values
from tapedeck.compare.clock import skew_of
from tapedeck.content.header_selection import select_headers
from tapedeck.content.operations import operation_of
from tapedeck.content.service_origins import Origins
from tapedeck.content.view import View
from tapedeck.errors import FileError
from tapedeck.model.exchange import Request, Sanitized
from tapedeck.model.limits import PAUSE_SECONDS
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import ReduceRules
from tapedeck.model.suite import Case, Link, Suite
from tapedeck.reduce.actors import actor_of
from tapedeck.reduce.assume import Assumer
from tapedeck.reduce.features import FeatureIndex, FeatureNames, iter_bits
from tapedeck.reduce.resource_creators import find_preexisting_ids
from tapedeck.reduce.route_templates import RouteTemplates
from tapedeck.reduce.scenarios import ScenarioBuilder
from tapedeck.reduce.secret_names import SecretNames, name_tokens_by_principal
from tapedeck.reduce.set_cover import GreedySetCover
from tapedeck.results.suites import Reduction
from tapedeck.tape.file import Tape

_MAX_PROTECTED = 12
_TRANSPORT_HEADERS = frozenset({
    "host", "content-length", "connection", "keep-alive", "proxy-connection", "proxy-authorization",
    "transfer-encoding", "te", "upgrade", "http2-settings", "expect",
})  # fmt: skip
_SHORTEST_PAUSE = 0.05


def build_suite(
    tapes: Sequence[Tape],
    rules: ReduceRules,
    *,
    keep_all: bool = False,
    keep: Callable[[Step], bool] | None = None,
    templates: Iterable[str] = (),
) -> Work[Reduction]:
    """Exchanges for which `keep` is true stay, with all that they need. `templates` are like `/users/{name}`."""
    _check_tapes(tapes)
    routes = RouteTemplates(templates)
    linker, total = yield from _learn_routes(tapes, routes)
    seeded = {str(rule.recorded) for rule in rules.seed}
    index, scenarios = FeatureIndex(rules.headers), ScenarioBuilder(seeded)
    ties: list[tuple[Tie, ...]] = []
    required = []
    for seq, exchange in enumerate(chain.from_iterable(tapes), 1):
        step = _to_step(seq, exchange, routes, rules)
        actor = actor_of(step)
        ties.append(tuple(linker.ties(step)))
        index.add(step, actor.role, scenarios.add(step, ties[-1], actor))
        if keep_all or (keep and keep(step)):
            required.append(seq - 1)
        yield Progress("describing", seq, total)
    del linker
    names = index.names()
    wanted = {route: sum(features) for route, features in names.items()}
    yield Progress("choosing")
    kept = sorted(GreedySetCover(scenarios.graph(), index.routes, index.masks, wanted).choose(required))
    protects = dict(_first_features(kept, index, names, () if keep_all else ("what other cases need",)))
    steps = [_to_step(n, e, routes, rules) for n, e in enumerate(chain.from_iterable(tapes), 1) if n in protects]
    suite = _assemble_suite(steps, {seq: ties[seq - 1] for seq in protects}, protects, tapes, rules)
    expected = [each for ids in find_preexisting_ids(suite.cases).values() for each in ids if each.text not in seeded]
    dropped = sum(number < kept[-1] and number + 1 not in protects for number in scenarios.writes)
    return Reduction(suite, total, sum(map(len, names.values())), dropped, expected)


def _check_tapes(tapes: Sequence[Tape]) -> None:
    for tape in tapes:
        if tape.header.key_fingerprint != tapes[0].header.key_fingerprint:
            hint = "reduce them into separate suites, or record both with one TAPEDECK_KEY"
            raise FileError(f"{tapes[0].path} and {tape.path} were recorded under different keys", hint)
    for path, count in Counter(tape.path.resolve() for tape in tapes).items():
        if count > 1:
            raise FileError(f"{path.name} is named twice, so each of its writes would be sent twice", "name it once")


def _learn_routes(tapes: Sequence[Tape], routes: RouteTemplates) -> Work[tuple[Linker, int]]:
    wanted: set[str] = set()
    total = 0
    for total, exchange in enumerate(chain.from_iterable(tapes), 1):
        routes.observe(exchange)
        wanted.update(wanted_values(Step(total, exchange.request.target, False, exchange)))
        yield Progress("reading", total)
    if not total:
        raise FileError(f"{', '.join(str(tape.path) for tape in tapes)}: there is no exchange", "record some traffic")
    routes.infer_templates()
    return Linker(wanted), total


def _to_step(seq: int, exchange: Sanitized, routes: RouteTemplates, rules: ReduceRules) -> Step:
    step = Step(seq, "", False, exchange)
    operation = operation_of(step.request, exchange.response)
    step.route = f"{exchange.request.method} {routes.template(step.path)} {operation.name}".rstrip()
    step.writes = operation.writes and not any(rule.covers(step.route) for rule in rules.read)
    return step


def _first_features(
    kept: list[int], index: FeatureIndex, names: dict[str, FeatureNames], default: tuple[str, ...]
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Pair the seq of each kept exchange with the features that it is the first to show, rarest first."""
    shown = [(n, index.routes[n], index.masks[n]) for n in kept]
    holders = Counter((route, bit) for _, route, mask in shown for bit in iter_bits(mask))
    seen: defaultdict[str, int] = defaultdict(int)
    for number, route, mask in shown:
        new = ((holders[route, bit], names[route].get(bit, "")) for bit in iter_bits(mask & ~seen[route]))
        seen[route] |= mask
        features = [name for _, name in sorted(new) if name][:_MAX_PROTECTED]
        yield number + 1, tuple(features) or default


def _assemble_suite(
    steps: list[Step],
    ties: Mapping[int, Sequence[Tie]],
    protects: Mapping[int, tuple[str, ...]],
    tapes: Sequence[Tape],
    rules: ReduceRules,
) -> Suite:
    origins = tuple(dict.fromkeys(o for step in steps for o in (step.exchange.origin, step.exchange.via) if o))
    names, case_ids = SecretNames(), CaseIds()
    assumer = Assumer(Origins(origins), names.secrets)
    ids: dict[int, str] = {}
    shown: set[str] = set()
    cases = []
    for step, pause in zip(steps, _pauses(steps), strict=True):
        exchange = step.exchange
        ids[step.seq] = case_ids.next(step.route, exchange.request, exchange.response.status)
        golden = select_headers(exchange.response, exchange.request.method, rules.headers)
        secrets = names.collect(exchange, {tie.text for tie in ties[step.seq]}, shown)
        shown.update(each.text for each in exchange.surrogates if each.text not in names.secrets)
        cases.append(
            Case(
                id=ids[step.seq],
                seq=step.seq,
                route=step.route,
                request=_without_transport_headers(exchange.request),
                response=golden,
                started=round(exchange.started, 3),
                elapsed=round(exchange.ended - exchange.started, 4),
                skew=skew_of(exchange),
                writes=step.writes,
                pause=pause,
                skip=_skip_reason(exchange),
                secrets=secrets,
                links=tuple(Link(tie.at, tie.text, ids[tie.producer], tie.address) for tie in ties[step.seq]),
                noise=assumer.noise(step, golden),
                protects=protects[step.seq],
            )
        )
    suite = Suite(
        cases=tuple(cases),
        origins=origins,
        key_fingerprint=tapes[0].header.key_fingerprint,
        utc_offset=tapes[0].header.utc_offset,
        secrets=tuple(names.secrets.values()),
        places=tuple(sorted({place for tape in tapes for place in tape.header.places})),
    )
    return name_tokens_by_principal(suite, names.bearers)


def _without_transport_headers(request: Request) -> Request:
    return replace(request, headers=tuple(h for h in request.headers if h[0].lower() not in _TRANSPORT_HEADERS))


def _skip_reason(exchange: Sanitized) -> str:
    flaw = exchange.request.flaw
    if flaw == "withheld":
        return "the sanitizer withheld it"
    return f"its request body is {flaw}" if flaw else ""


def _pauses(steps: list[Step]) -> Iterator[float]:
    """The client's wait before each step, counting only time within `PAUSE_SECONDS` of the last write."""
    idle_since = written = float("-inf")
    for step in steps:
        wait = min(step.exchange.started, written + PAUSE_SECONDS) - idle_since
        yield round(wait, 2) if wait >= _SHORTEST_PAUSE else 0.0
        idle_since = max(idle_since, step.exchange.ended)
        written = step.exchange.ended if step.writes else written


class CaseIds:
    """Makes case ids from the route, the request's shape, the status, and the count of such cases so far."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._taken: set[str] = set()

    def next(self, route: str, request: Request, status: int) -> str:
        tree = View(request).tree
        fields = sorted(body) if isinstance(body := tree.get("$"), dict) else []
        shape = repr((route, sorted(tree.get("query", ())), fields, status))
        self._counts[shape] += 1
        digest = hashlib.sha256(f"{shape} {self._counts[shape]}".encode()).hexdigest()
        method, *rest = re.findall(r"[a-z0-9]+", route.replace("{id}", "").lower()) or ["case"]
        stem = "-".join([method, *rest[-3:]])[:48]
        case_id = next(name for size in range(4, 64) if (name := f"{stem}-{digest[:size]}") not in self._taken)
        self._taken.add(case_id)
        return case_id
