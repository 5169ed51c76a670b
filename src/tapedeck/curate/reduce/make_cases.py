"""Turn the steps that a reduction keeps into cases, with their ids, links, secrets and assumed noise."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tapedeck.content.headers import select_headers, without_headers
from tapedeck.content.service_origins import Origins
from tapedeck.content.times import skew_of
from tapedeck.content.view import View
from tapedeck.curate.reduce.actors import actor_of
from tapedeck.curate.reduce.secret_names import SecretNames, name_passwords_by_owner, name_tokens_by_principal
from tapedeck.model.exchange import Request, Sanitized
from tapedeck.model.golden import Shown
from tapedeck.model.limits import PAUSE_SECONDS
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import ReduceRules
from tapedeck.model.suite import Case, Link, Suite
from tapedeck.storage.tape.file import Tape
from tapedeck.verdict.values.noise.assumed_noise import AssumedNoiseFinder, Step
from tapedeck.verdict.values.requests.links import TapeLink
from tapedeck.verdict.values.requests.tape_step import TapeStep
from tapedeck.verdict.values.requests.tentative_links import propose_links

_TRANSPORT_HEADERS = frozenset({
    "host", "content-length", "connection", "keep-alive", "proxy-connection", "proxy-authorization",
    "transfer-encoding", "te", "upgrade", "http2-settings", "expect",
})  # fmt: skip
_SHORTEST_ASSUMED_ID = 16
_SHORTEST_PAUSE = 0.05


def make_cases(
    steps: list[TapeStep],
    known_links: Mapping[int, Sequence[TapeLink]],
    protects: Mapping[int, tuple[str, ...]],
    tapes: Sequence[Tape],
    rules: ReduceRules,
) -> Work[Suite]:
    """A suite with a case for each step. `known_links` and `protects` are keyed by the step's `seq`."""
    origins = tuple(dict.fromkeys(o for step in steps for o in (step.exchange.origin, step.exchange.via) if o))
    names, case_ids = SecretNames(), CaseIds()
    writes = {step.seq for step in steps if step.is_successful_write}
    proposed = propose_links(steps, known_links)
    sent_back = {
        link.text for step in steps for link in known_links[step.seq] if len(link.text) >= _SHORTEST_ASSUMED_ID
    }
    made_by_writes = {
        link.text for step in steps for link in known_links[step.seq] if link.producer in writes
    } & sent_back
    noise_finder = AssumedNoiseFinder(Origins(origins), names.secrets, made_by_writes.__contains__)
    ids: dict[int, str] = {}
    shown: set[str] = set()
    cases = []
    for step, pause in zip(steps, _pauses(steps), strict=True):
        exchange = step.exchange
        ids[step.seq] = case_ids.next(step.route, exchange.request, exchange.response.status)
        golden = select_headers(exchange.response, exchange.request.method, rules.headers)
        links = [*known_links[step.seq], *proposed[step.seq]]
        secrets = names.collect(exchange, {link.text for link in links if not link.tentative}, shown)
        shown.update(each.text for each in exchange.surrogates if each.text not in names.secrets)
        cases.append(
            Case(
                id=ids[step.seq],
                seq=step.seq,
                route=step.route,
                request=without_headers(exchange.request, _TRANSPORT_HEADERS),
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
                noise=noise_finder.noise(Step(Shown(step.exchange), step.route, step.writes), golden),
                protects=protects[step.seq],
            )
        )
        yield Progress("making cases", len(cases), len(steps))
    suite = Suite(
        cases=tuple(cases),
        origins=origins,
        key_fingerprint=tapes[0].header.key_fingerprint,
        utc_offset=tapes[0].header.utc_offset,
        secrets=tuple(names.secrets.values()),
        places=tuple(sorted({place for tape in tapes for place in tape.header.places})),
    )
    return name_passwords_by_owner(name_tokens_by_principal(suite, names.bearers))


def _skip_reason(exchange: Sanitized) -> str:
    flaw = exchange.request.flaw
    if flaw == "withheld":
        return "the sanitizer withheld it"
    return f"its request body is {flaw}" if flaw else ""


def _pauses(steps: list[TapeStep]) -> Iterator[float]:
    """The sender's wait before each step, counting only time within `PAUSE_SECONDS` of a write.

    It is measured among all the steps and among the sender's own, since others may have been busy in the meantime.
    """
    idle_since: dict[object, float] = {}
    written: dict[object, float] = {}
    for step in steps:
        started, ended, senders = step.exchange.started, step.exchange.ended, (None, actor_of(step.exchange).sender)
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
