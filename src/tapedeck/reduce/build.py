"""Reduce tapes to a suite: route and link every exchange, keep those that matter, and make cases of them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.bind.links import Linker, Step, Tie, wanted_values
from tapedeck.compare.clock import skew_of
from tapedeck.compare.headers import selected
from tapedeck.content.origins import Origins
from tapedeck.content.words import resource_of
from tapedeck.errors import FileError
from tapedeck.model.events import Progress, Work
from tapedeck.model.exchange import Request, Sanitized
from tapedeck.model.limits import PAUSE_SECONDS
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Link, Suite
from tapedeck.reduce.assume import Assumer
from tapedeck.reduce.features import features
from tapedeck.reduce.names import CaseIds, SecretNames
from tapedeck.reduce.principals import with_principals
from tapedeck.reduce.routes import route_of
from tapedeck.tape.reader import Tape

_SET_BY_THE_TRANSPORT = frozenset({
    "host", "content-length", "connection", "keep-alive", "proxy-connection", "proxy-authorization",
    "transfer-encoding", "te", "upgrade", "http2-settings", "expect",
})  # fmt: skip
_SHORTEST_PAUSE = 0.05
_MOST_PROTECTED = 12


class Reduction(NamedTuple):
    suite: Suite
    exchanges: int
    features: int


def reduce_tapes(tapes: Sequence[Tape], settings: Settings, *, keep_all: bool = False) -> Work[Reduction]:
    if len({tape.header.key_fingerprint for tape in tapes}) > 1:
        raise FileError("these tapes were recorded under different keys", "reduce them into separate suites")
    yield Progress("reading")
    linker = Linker(wanted_values(_steps(tapes, settings)))
    ties: dict[int, list[Tie]] = {}
    protects: dict[int, list[str]] = {}
    covered: set[tuple[str, str]] = set()
    last_write = ""
    for step in _steps(tapes, settings):
        ties[step.seq] = linker.ties(step)
        found = features(step.exchange.request, step.exchange.response)
        if resource_of(last_write) == resource_of(step.route) and not step.writes:
            found.add(f"follows {last_write}")
        new = sorted(feature for feature in found if (step.route, feature) not in covered)
        covered.update((step.route, feature) for feature in new)
        if keep_all or new or step.writes or step.exchange.response.header("set-cookie"):
            protects[step.seq] = new
        last_write = step.route if step.writes else last_write
        yield Progress("reducing", step.seq)
    for seq in sorted(ties, reverse=True):
        for tie in ties[seq] if seq in protects else ():
            protects.setdefault(tie.producer, [])
    kept = [step for step in _steps(tapes, settings) if step.seq in protects]
    return Reduction(_suite(kept, ties, protects, tapes, settings), len(ties), len(covered))


def _steps(tapes: Sequence[Tape], settings: Settings) -> Iterator[Step]:
    for seq, exchange in enumerate(chain.from_iterable(tapes), 1):
        route, writes = route_of(exchange.request)
        yield Step(seq, route, writes and not any(rule.covers(route) for rule in settings.read), exchange)


def _suite(
    steps: list[Step],
    ties: dict[int, list[Tie]],
    protects: dict[int, list[str]],
    tapes: Sequence[Tape],
    settings: Settings,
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
        golden = selected(exchange.response, exchange.request.method, settings.headers)
        secrets = names.carried(exchange, {tie.text for tie in ties[step.seq]}, shown)
        shown.update(each.text for each in exchange.surrogates if each.text not in names.secrets)
        cases.append(
            Case(
                id=ids[step.seq],
                seq=step.seq,
                route=step.route,
                request=_replayable(exchange.request),
                response=golden,
                started=round(exchange.started, 3),
                elapsed=round(exchange.ended - exchange.started, 4),
                skew=skew_of(exchange),
                writes=step.writes,
                pause=pause,
                skip=_why_not_sent(exchange),
                secrets=secrets,
                links=tuple(Link(tie.at, tie.text, ids[tie.producer], tie.address) for tie in ties[step.seq]),
                noise=assumer.noise(step, golden),
                protects=tuple(protects[step.seq][:_MOST_PROTECTED]),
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
    return with_principals(suite, names.bearers)


def _replayable(request: Request) -> Request:
    return replace(request, headers=tuple(h for h in request.headers if h[0].lower() not in _SET_BY_THE_TRANSPORT))


def _why_not_sent(exchange: Sanitized) -> str:
    flaw = exchange.request.flaw
    return "" if not flaw else "the sanitizer withheld it" if flaw == "withheld" else f"its request body is {flaw}"


def _pauses(steps: list[Step]) -> Iterator[float]:
    """The client's wait before each step, as far as it fell within the cap after a write."""
    idle_since = written = float("-inf")
    for step in steps:
        wait = min(step.exchange.started, written + PAUSE_SECONDS) - idle_since
        yield round(wait, 2) if wait >= _SHORTEST_PAUSE else 0.0
        idle_since = max(idle_since, step.exchange.ended)
        written = step.exchange.ended if step.writes else written
