"""Reduce tapes to a suite: learn the routes, choose the exchanges to keep, and turn them into cases."""

import hashlib
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing

from msgspec.structs import replace

from tapedeck.content.header_selection import select_headers
from tapedeck.content.service_origins import Origins
from tapedeck.content.view import View
from tapedeck.errors import FileError
from tapedeck.model.exchange import Request, Sanitized
from tapedeck.model.limits import PAUSE_SECONDS
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import ReduceRules
from tapedeck.model.suite import Case, Link, Suite
from tapedeck.reduce.actors import actor_of
from tapedeck.reduce.features import FeatureIndex, FeatureNames, iter_bits
from tapedeck.reduce.given_evidence import GivenEvidence
from tapedeck.reduce.resource_creators import find_preexisting_ids
from tapedeck.reduce.scenarios import ScenarioBuilder
from tapedeck.reduce.secret_names import SecretNames, name_passwords_by_owner, name_tokens_by_principal
from tapedeck.reduce.set_cover import GreedySetCover
from tapedeck.reduce.tape_reader import TapeReader
from tapedeck.reduce.token_ages import with_token_ages
from tapedeck.results.suites import Reduction
from tapedeck.tape.file import Tape
from tapedeck.values.assume import Assumer
from tapedeck.values.future_dates import with_moving_dates
from tapedeck.values.links import Linker, Step, TapeLink
from tapedeck.values.polls import PollFinder, with_pending_states
from tapedeck.values.tentative_links import propose_links
from tapedeck.values.timeline import skew_of

_MAX_PROTECTED = 12
_TRANSPORT_HEADERS = frozenset({
    "host", "content-length", "connection", "keep-alive", "proxy-connection", "proxy-authorization",
    "transfer-encoding", "te", "upgrade", "http2-settings", "expect",
})  # fmt: skip
_SHORTEST_ASSUMED_ID = 16
_SHORTEST_PAUSE = 0.05


def build_suite(
    tapes: Sequence[Tape],
    rules: ReduceRules,
    *,
    keep_all: bool = False,
    keep: Callable[[Step], bool] | None = None,
    templates: Iterable[str] = (),
    known: Mapping[str, frozenset[str]] | None = None,
) -> Work[Reduction]:
    """Exchanges for which `keep` is true stay, with all that they need. `templates` are like `/users/{name}`.

    With the features that a suite has `known`, only new ones are covered. A larger or smaller value is none.
    """
    _check_tapes(tapes)
    reader = TapeReader(tapes, templates, rules)
    yield from reader.learn()
    seqs, polls, calls, total = reader.seqs, reader.polls, reader.calls, reader.total
    linker, given = Linker(), GivenEvidence()
    seeded = {str(rule.recorded) for rule in rules.seed}
    index, scenarios = FeatureIndex(rules.headers), ScenarioBuilder(seeded)
    ties: list[tuple[TapeLink, ...]] = []
    required = []
    with closing(reader.read_steps()) as batches:
        for batch in batches:  # one stage at a time, which is quicker than one step at a time
            first = len(ties)
            steps = [
                Step(n, sys.intern(read.route), read.writes, read.exchange) for n, read in enumerate(batch, first + 1)
            ]
            ties += [tuple(linker.ties(step, read.offers)) for step, read in zip(steps, batch, strict=True)]
            described = list(zip(steps, ties[first:], [actor_of(step.exchange) for step in steps], strict=True))
            follows = [scenarios.add(*each, is_poll=seqs[each[0].seq - 1] in polls.passed) for each in described]
            for (step, _, actor), after in zip(described, follows, strict=True):
                index.add(step, actor.role, after, calls.features(seqs[step.seq - 1]))
            for (step, links, actor), read in zip(described, batch, strict=True):
                given.add(step, links, read.shown, scenarios.writes, actor[:2])
            required += [step.seq - 1 for step in steps if keep_all or (keep and keep(step))]
            yield Progress("describing", len(ties), total)
    del linker
    for number, fact in given.refusals_of_served_ids():
        index.add_fact(number, fact)
    names, digests = index.names(), _feature_digests(index)
    wanted = {route: sum(features) for route, features in names.items()}
    if known is not None:
        wanted = {
            r: sum(b for b, digest in each.items() if digest not in known.get(r, ())) for r, each in digests.items()
        }
    yield Progress("choosing")
    graph, writes = scenarios.graph(), sorted(scenarios.writes)
    del scenarios  # a long tape needs the memory
    cover = GreedySetCover(graph, index.routes, index.masks, wanted)
    kept = sorted(cover.add(list(given.needed_by(sorted(cover.choose(required))))))
    protects = dict(_first_features(kept, index, names, () if keep_all else ("what other cases need",)))
    steps = list(reader.steps_at(protects))
    suite = _assemble_suite(steps, {seq: ties[seq - 1] for seq in protects}, protects, tapes, rules)
    suite = replace(
        calls.added_to(
            replace(suite, cases=_with_polls(with_moving_dates(with_token_ages(suite.cases)), seqs, polls)),
            rules.headers,
        ),
        tapes=tuple(dict.fromkeys(tape.digest for tape in tapes)),
        features={route: frozenset(each.values()) for route, each in digests.items()},
    )
    expected = [each for ids in find_preexisting_ids(suite.cases).values() for each in ids if each.text not in seeded]
    dropped = sum(number < max(kept[-1:], default=0) and number + 1 not in protects for number in writes)
    return Reduction(suite, total, sum(map(len, names.values())), dropped, expected)


def _feature_digests(index: FeatureIndex) -> dict[str, dict[int, str]]:
    """By route and bit. A name may hold a value, and a digest is short and shows none."""
    return {
        route: {bit: hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6] for bit, name in names.items()}
        for route, names in index.names(extremes=False).items()
    }


def _with_polls(cases: Sequence[Case], seqs: Sequence[int], polls: PollFinder) -> tuple[Case, ...]:
    """Give the cases their positions on the tape, and each poll its states in place of a pause."""
    placed = [replace(case, seq=seqs[case.seq - 1]) for case in cases]
    placed = [replace(c, pending=tuple(polls.passed[c.seq]), pause=0.0) if c.seq in polls.passed else c for c in placed]
    return tuple(with_pending_states(placed, [(case.route, case.pending) for case in placed]))


def _check_tapes(tapes: Sequence[Tape]) -> None:
    for tape in tapes:
        if tape.header.key_fingerprint != tapes[0].header.key_fingerprint:
            hint = "reduce them into separate suites, or record both with one TAPEDECK_KEY"
            raise FileError(f"{tapes[0].path} and {tape.path} were recorded under different keys", hint)
    for path, count in Counter(tape.path.resolve() for tape in tapes).items():
        if count > 1:
            raise FileError(f"{path.name} is named twice, so each of its writes would be sent twice", "name it once")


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
    ties: Mapping[int, Sequence[TapeLink]],
    protects: Mapping[int, tuple[str, ...]],
    tapes: Sequence[Tape],
    rules: ReduceRules,
) -> Suite:
    origins = tuple(dict.fromkeys(o for step in steps for o in (step.exchange.origin, step.exchange.via) if o))
    names, case_ids = SecretNames(), CaseIds()
    writes = {step.seq for step in steps if step.changes}
    proposed = propose_links(steps, ties)
    sent_back = {tie.text for step in steps for tie in ties[step.seq] if len(tie.text) >= _SHORTEST_ASSUMED_ID}
    made_by_writes = {tie.text for step in steps for tie in ties[step.seq] if tie.producer in writes} & sent_back
    assumer = Assumer(Origins(origins), names.secrets, made_by_writes.__contains__)
    ids: dict[int, str] = {}
    shown: set[str] = set()
    cases = []
    for step, pause in zip(steps, _pauses(steps), strict=True):
        exchange = step.exchange
        ids[step.seq] = case_ids.next(step.route, exchange.request, exchange.response.status)
        golden = select_headers(exchange.response, exchange.request.method, rules.headers)
        links = [*ties[step.seq], *proposed[step.seq]]
        secrets = names.collect(exchange, {link.text for link in links if not link.tentative}, shown)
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
                signatures=exchange.signatures,
                links=tuple(Link(k.at, k.text, ids[k.producer], k.address, k.tentative, k.derivation) for k in links),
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
    return name_passwords_by_owner(name_tokens_by_principal(suite, names.bearers))


def _without_transport_headers(request: Request) -> Request:
    return replace(request, headers=tuple(h for h in request.headers if h[0].lower() not in _TRANSPORT_HEADERS))


def _skip_reason(exchange: Sanitized) -> str:
    flaw = exchange.request.flaw
    if flaw == "withheld":
        return "the sanitizer withheld it"
    return f"its request body is {flaw}" if flaw else ""


def _pauses(steps: list[Step]) -> Iterator[float]:
    """The sender's wait before each step, counting only time within `PAUSE_SECONDS` of a write.

    It is measured among all the steps and among the sender's own, since others may have been busy in the meantime.
    """
    idle_since: dict[object, float] = {}
    written: dict[object, float] = {}
    for step in steps:
        started, ended, senders = step.exchange.started, step.exchange.ended, (None, actor_of(step.exchange)[:2])
        waits = (min(started, written[each] + PAUSE_SECONDS) - idle_since[each] for each in senders if each in written)
        wait = max(waits, default=0.0)
        yield round(wait, 2) if wait >= _SHORTEST_PAUSE else 0.0
        for sender in senders:
            idle_since[sender] = max(idle_since.get(sender, ended), ended)
            if step.writes:
                written[sender] = ended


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
