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
from tapedeck.model.exchange import Place, Request, Sanitized
from tapedeck.model.golden import Shown
from tapedeck.model.limits import PAUSE_SECONDS
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import ReduceRules
from tapedeck.model.suite import Case, Link, Suite
from tapedeck.storage.tape.file import Tape
from tapedeck.verdict.values.noise.assumed_noise import AssumedNoiseFinder, Step
from tapedeck.verdict.values.requests.tape_step import TapeLink, TapeStep
from tapedeck.verdict.values.requests.tentative_links import propose_links

_TRANSPORT_HEADERS = frozenset({
    "host", "content-length", "connection", "keep-alive", "proxy-connection", "proxy-authorization",
    "transfer-encoding", "te", "upgrade", "http2-settings", "expect",
})  # fmt: skip
_SHORTEST_ASSUMED_ID = 16
"""A shorter value that a write returned and a request sent back may be an ordinary word."""
_SHORTEST_PAUSE = 0.05
"""A gap of fewer seconds is not taken for a wait."""
_ANY_SENDER = None
"""The key under which times are kept for all senders together."""
_ROUTE_WORDS_IN_ID = 3
_LONGEST_ID_STEM = 48
_SHORTEST_ID_DIGEST = 4
"""Users type the id of a case, so its three parts are short. The digest grows only to make it unique."""


def make_cases(
    steps: list[TapeStep],
    known_links: Mapping[int, Sequence[TapeLink]],
    protects: Mapping[int, tuple[str, ...]],
    tapes: Sequence[Tape],
    rules: ReduceRules,
) -> Work[Suite]:
    """A suite with a case for each step. `known_links` and `protects` are keyed by the step's `seq`."""
    origins = _origins_of(steps)
    names = SecretNames()
    case_ids = CaseIds()
    proposed = propose_links(steps, known_links)
    made_by_writes = _ids_made_by_writes(steps, known_links)
    noise_finder = AssumedNoiseFinder(Origins(origins), names.secrets, made_by_writes.__contains__)
    ids: dict[int, str] = {}
    shown: set[str] = set()
    cases = []
    for step, pause in zip(steps, _pauses(steps), strict=True):
        exchange = step.exchange
        ids[step.seq] = case_ids.next(step.route, exchange.request, exchange.response.status)
        golden = select_headers(exchange.response, exchange.request.method, rules.headers)
        links = [*known_links[step.seq], *proposed[step.seq]]
        linked = {link.text for link in links if not link.tentative}
        secrets = names.collect(exchange, linked, shown)
        shown.update(surrogate.text for surrogate in exchange.surrogates if surrogate.text not in names.secrets)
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
                links=tuple(_case_link(link, ids) for link in links),
                noise=noise_finder.noise(Step(Shown(step.exchange), step.route, step.writes), golden),
                protects=protects[step.seq],
            )
        )
        yield Progress("making cases", len(cases), len(steps))
    places: set[Place] = set()
    for tape in tapes:
        places.update(tape.header.places)
    suite = Suite(
        cases=tuple(cases),
        origins=origins,
        key_fingerprint=tapes[0].header.key_fingerprint,
        utc_offset=tapes[0].header.utc_offset,
        secrets=tuple(names.secrets.values()),
        places=tuple(sorted(places)),
    )
    suite = name_tokens_by_principal(suite, names.bearers)
    return name_passwords_by_owner(suite)


def _origins_of(steps: Sequence[TapeStep]) -> tuple[str, ...]:
    origins = []
    for step in steps:
        origins += [step.exchange.origin, step.exchange.via]
    return tuple(origin for origin in dict.fromkeys(origins) if origin)


def _ids_made_by_writes(steps: Sequence[TapeStep], known_links: Mapping[int, Sequence[TapeLink]]) -> set[str]:
    """The long values that a successful write returned, and that a later request sent back."""
    writes = {step.seq for step in steps if step.is_successful_write}
    ids = set()
    for step in steps:
        for link in known_links[step.seq]:
            if link.producer in writes and len(link.text) >= _SHORTEST_ASSUMED_ID:
                ids.add(link.text)
    return ids


def _case_link(link: TapeLink, id_by_seq: Mapping[int, str]) -> Link:
    return Link(link.at, link.text, id_by_seq[link.producer], link.address, link.tentative, link.derivation)


def _skip_reason(exchange: Sanitized) -> str:
    flaw = exchange.request.flaw
    if flaw == "withheld":
        return "the sanitizer withheld it"
    if flaw:
        return f"its request body is {flaw}"
    return ""


def _pauses(steps: list[TapeStep]) -> Iterator[float]:
    """The sender's wait before each step, counting only time within `PAUSE_SECONDS` of a write.

    It is measured among all the steps and among the sender's own, since others may have been busy in the meantime.
    """
    idle_since: dict[object, float] = {}
    written: dict[object, float] = {}
    for step in steps:
        senders = (_ANY_SENDER, actor_of(step.exchange).sender)
        wait = 0.0
        for sender in senders:
            if sender in written:
                waited_until = min(step.exchange.started, written[sender] + PAUSE_SECONDS)
                wait = max(wait, waited_until - idle_since[sender])
        yield round(wait, 2) if wait >= _SHORTEST_PAUSE else 0.0
        ended = step.exchange.ended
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
        body = tree.get("$")
        fields = sorted(body) if isinstance(body, dict) else []
        parameters = sorted(tree.get("query", ()))
        shape = repr((route, parameters, fields, status))
        self._counts[shape] += 1
        digest = hashlib.sha256(f"{shape} {self._counts[shape]}".encode()).hexdigest()
        stem = _id_stem(route)
        for size in range(_SHORTEST_ID_DIGEST, len(digest)):
            case_id = f"{stem}-{digest[:size]}"
            if case_id not in self._taken:
                break
        self._taken.add(case_id)
        return case_id


def _id_stem(route: str) -> str:
    """The method and the last words of the route, as in `post-orders`."""
    words = re.findall(r"[a-z0-9]+", route.replace("{id}", "").lower())
    if not words:
        return "case"
    method, *path_words = words
    stem = "-".join([method, *path_words[-_ROUTE_WORDS_IN_ID:]])
    return stem[:_LONGEST_ID_STEM]
