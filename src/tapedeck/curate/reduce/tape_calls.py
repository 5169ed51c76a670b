"""Decide which exchange on a tape made each call: by the ids that they share, and then by time.

A small number may be shared by chance, so it decides only between exchanges that were both under way.
Only an outline of each call is kept in memory. Calibration corrects a wrong choice, since it sends one case at a time.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace

from tapedeck.content.rpc_operations import Operation, exchange_writes, operation_of
from tapedeck.content.view import View
from tapedeck.curate.reduce.features import call_features
from tapedeck.curate.reduce.golden_effects import (
    EffectMaker,
    SentRoutes,
    issued_tokens,
    tokens_used,
    with_shared_effects,
)
from tapedeck.model.exchange import CALL, LiveEffect, Message, Request, Sanitized, join_dependencies
from tapedeck.model.limits import CALL_SECONDS
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Effect, Suite
from tapedeck.storage.tape.file import Tape
from tapedeck.verdict.values.effects.call_echoes import ids_in
from tapedeck.verdict.values.parts.candidates import find_candidates

_MOST_HOLDERS = 32  # an id that is in more calls than this, such as an account's, says nothing of their owners
_MOST_SHARED = 200


@dataclass(slots=True)
class _Outline:
    dependency: str
    method: str
    target: str
    operation: Operation
    status: int
    started: float
    ended: float
    tokens: set[str]
    numbers: set[tuple[str, str]]
    route: str = ""
    owner: int = 0
    """The seq of the likeliest exchange so far, or 0."""
    evidence: tuple[float, ...] = ()
    sends_id_of_owner: bool = False


class TapeCalls:
    """Assigns each call to the exchange that made it. Call `claim_calls` for each in order, then `assign_unclaimed`."""

    def __init__(self, tapes: Sequence[Tape]) -> None:
        self._tapes = tapes
        self.dependencies = join_dependencies(*(tape.header.dependencies for tape in tapes))
        self._calls: list[_Outline] = []
        self._holders: defaultdict[str, list[tuple[_Outline, bool]]] = defaultdict(list)
        self._used_tokens: set[str] = set()
        self._writes: list[tuple[float, int]] = []
        self._began = float("inf")
        self._owned: defaultdict[int, list[_Outline]] = defaultdict(list)
        routes = SentRoutes()
        for call in self._read():
            routes.observe(call.dependency, call)
            self._add(call)
        routes.infer_templates()
        for each in self._calls:
            each.route = routes.route(each.dependency, each.method, each.target, each.operation.name)
        self._by_time = sorted(self._calls, key=_start)

    def claim_calls(self, seq: int, exchange: Sanitized, *, writes: bool) -> None:
        """Let the exchange claim the calls for which it has better evidence than any before it."""
        if not self._calls:
            return
        self._began = min(self._began, exchange.started)
        if writes:
            self._writes.append((exchange.started, seq))
        first = bisect_left(self._by_time, exchange.started, key=_start)
        if first == bisect_right(self._by_time, exchange.ended + CALL_SECONDS, key=_start):
            return
        during = self._by_time[first : bisect_right(self._by_time, exchange.ended, key=_start)]
        groups = (self._holders.get(text, ()) for text in ids_in(exchange.request, exchange.response))
        sharing = [holder for group in groups if len(group) <= _MOST_HOLDERS for holder in group]
        counts, senders = Counter(id(call) for call, _ in sharing), {id(call) for call, sent in sharing if sent}
        numbers = _small_ids(exchange.request, exchange.response) if during else set()
        for call in chain(during, (call for call, _ in sharing)):
            if exchange.started <= call.started <= exchange.ended + CALL_SECONDS:
                shared, is_within = counts[id(call)], call.ended <= exchange.ended
                clues = (
                    (writes, bool(shared), is_within) if call.operation.writes else (is_within, bool(shared), writes)
                )
                shares_number = is_within and not numbers.isdisjoint(call.numbers)
                if (evidence := (*clues, shared, shares_number, exchange.started)) > call.evidence:
                    call.owner, call.evidence, call.sends_id_of_owner = seq, evidence, id(call) in senders

    def assign_unclaimed(self) -> None:
        """Assign each unclaimed call to the write just before it, and leave token fetches with no owner."""
        self._writes.sort()
        for call in self._by_time:
            before = bisect_right(self._writes, (call.started, float("inf"))) - 1
            if not call.owner and before >= 0 and call.started - self._writes[before][0] <= CALL_SECONDS:
                call.owner = self._writes[before][1]
            if self._fetches_token(call):
                call.owner = 0
            self._owned[call.owner].append(call)
        self._holders.clear()

    def features(self, seq: int) -> list[str]:
        calls = self._owned.get(seq, ())
        return call_features((c.dependency, c.route, c.status) for c in calls) if self.dependencies else []

    def add_calls_to(self, suite: Suite, headers: HeaderChoice) -> Suite:
        """The suite with the calls of its cases, whose `seq` must be their positions on the tapes."""
        if not self.dependencies:
            return suite
        ends = {case.seq: case.started + case.elapsed for case in suite.cases}
        wanted = {id(call) for call in chain(self._shared(), *(self._owned.get(seq, ()) for seq in ends))}
        loaded = (pair for pair in zip(self._calls, self._read(), strict=True) if id(pair[0]) in wanted)
        maker = EffectMaker(suite, headers)
        own: defaultdict[int, list[Effect]] = defaultdict(list)
        shared = []
        for outline, call in sorted(loaded, key=lambda pair: pair[0].started):
            live = LiveEffect(channel=CALL, name=call.dependency, exchange=call, writes=exchange_writes(call))
            if outline.owner in ends:
                own[outline.owner].append(maker.make_own(live, outline.route, ends[outline.owner]))
            else:
                shared.append(maker.make_shared(live, outline.route))
        cases = with_shared_effects([case.with_effects(own[case.seq]) for case in suite.cases], shared)
        secrets = (*suite.secrets, *maker.served_surrogates.values())
        return replace(suite, cases=tuple(cases), secrets=secrets, dependencies=self.dependencies)

    def _read(self) -> Iterator[Sanitized]:
        """The calls on the tapes, except those that the sanitizer withheld, which have no status."""
        return (call for tape in self._tapes for call in tape.calls() if call.response.status)

    def _add(self, call: Sanitized) -> None:
        request = call.request
        operation = operation_of(View(request), call.response)
        times = call.started, call.ended
        outline = _Outline(
            call.dependency,
            request.method,
            request.target,
            operation,
            call.response.status,
            *times,
            issued_tokens(call),
            _small_ids(request),
        )
        self._calls.append(outline)
        self._used_tokens |= tokens_used(call)
        sent = ids_in(request)
        for text in sent | ids_in(call.response):
            if len(holders := self._holders[text]) <= _MOST_HOLDERS:
                holders.append((outline, text in sent))

    def _fetches_token(self, call: _Outline) -> bool:
        """Whether the call fetches the service's own token. One fetched for a client's login code is its case's."""
        return bool(call.tokens & self._used_tokens) and not call.sends_id_of_owner

    def _shared(self) -> Iterator[_Outline]:
        """The ownerless calls to keep as shared calls.

        One on a route that other calls own is left out, since its exchange was probably not recorded. It is kept if it
        came before the first exchange, or if its answer holds a credential.
        """
        owned = {(call.dependency, call.route) for call in self._calls if call.owner}
        counts: Counter[tuple[str, str]] = Counter()
        for call in self._owned.get(0, ()):
            counts[route := (call.dependency, call.route)] += 1
            if counts[route] <= _MOST_SHARED and (route not in owned or call.started < self._began or call.tokens):
                yield call


def _small_ids(request: Request, *others: Message) -> set[tuple[str, str]]:
    """The (resource, id) pairs of the small numeric ids in the messages, as in `/orders/41` or `"order_id": 41`."""
    found = (each for message in (request, *others) for each in find_candidates(View(message), request.target))
    return {(each.resource, each.text) for each in found if each.resource}


def _start(call: _Outline) -> float:
    return call.started
