"""Answer the calls of one pass from the suite, and note which case made each.

An answer is picked loosely here, and the request is judged strictly later. Picking by the whole request would turn each
changed call into an error, and so into a chain of findings.
"""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tapedeck.content.call_messages import compared_part
from tapedeck.content.times import skew_of
from tapedeck.effects.calls.forwarding import Forwarder, bad_gateway
from tapedeck.effects.calls.incoming_call import IncomingCall
from tapedeck.model.exchange import Dependency, Exchange, Request, Response
from tapedeck.model.limits import CALL_SECONDS
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Call, Case, Suite
from tapedeck.values.call_echoes import CallEchoes, EchoedChanges, ids_in, made_by_dependency, new_ids
from tapedeck.values.call_matching import LiveCall

HOLD_SECONDS = 0.05
"""How long `AnswerOptions.holds_writes` holds an answer. A call that still comes after it was waiting for it."""

_POLL_SECONDS = 0.002
_LEAST_QUIET, _QUIET_OF_UNKNOWN_CALLS = 0.1, 0.5
_NEARBY_CASES = 32
_START_UP_SECONDS = 2


class AnswerOptions(NamedTuple):
    """The ways in which a pass may answer calls differently from a plain replay."""

    finds_owners: bool = False
    """The suite may have a call in the wrong case. So wait for quiet after each write, and go by what comes."""
    holds_writes: bool = False
    """Hold the answers to writes, which shows whether the service sends them in turn or at once."""
    sandboxes: Mapping[str, Forwarder] = {}
    """The dependencies whose calls are forwarded."""
    copied: Case | None = None
    """A case that is sent many times. Its copies expect no calls, and borrow its answers."""


@dataclass
class _CaseState:
    case: Case
    waiting: list[Call]
    """Its own calls that have not come yet."""
    exchange: Exchange | None = None
    made: list[Exchange] = field(default_factory=list)
    echoes: CallEchoes | None = None
    """For the answers that it borrows from other cases."""


class CallResponder:
    """Answers a service's calls from the suite, and notes which case made each.

    `answer` is called on the listeners' threads, and the rest by whoever sends the cases, one at a time.
    """

    def __init__(self, suite: Suite, cases: Sequence[Case], how: AnswerOptions, *, learning: bool) -> None:
        self._how, self._learning = how, learning
        self._states = [_CaseState(case, case.own_calls) for case in cases]
        self._positions = {case.id: number for number, case in enumerate(cases)}
        self._settled = {case.id for case in suite.cases if case.calibrated}
        self._current = -1
        self._overdue: list[_CaseState] = []
        self._shared = [call for case in cases for call in case.calls if call.shared] or suite.shared_calls
        known = [call for case in (*cases, *suite.cases) for call in case.calls]
        self._examples = list({(c.dependency, c.route): c for c in sorted(known, key=_succeeds)}.values())
        self._echoes = CallEchoes(min((call.started for call in known), default=0) - _START_UP_SECONDS)
        longest = max((call.delay for call in known), default=0)
        least = _QUIET_OF_UNKNOWN_CALLS if how.sandboxes or (how.copied and longest) else _LEAST_QUIET
        self._quiet = min(max(2 * longest, least), CALL_SECONDS)
        self._given_up: set[tuple[str, str]] = set()
        self._unexpected: list[tuple[int, Exchange]] = []
        self._last_call = self._skew = 0.0
        self._under_way = 0
        self._lock = threading.Lock()

    def begin(self, case: Case) -> None:
        with self._lock:
            self._current = self._positions[case.id]

    async def finish(self, case: Case, exchange: Exchange) -> None:
        """Wait for the case's calls. A route that has once been waited for in vain gets only a short wait."""
        state = self._states[self._positions[case.id]]
        with self._lock:
            state.exchange, self._skew = exchange, skew_of(exchange)
            if case.noise:
                self._echoes.learn(case.response, exchange.response, case.noise)
        has_given_up = all((call.dependency, call.route) in self._given_up for call in state.waiting)
        seconds = self._quiet if has_given_up else CALL_SECONDS
        await _wait_until(lambda: not state.waiting and not self._under_way, seconds)
        with self._lock:
            if state.waiting:
                self._given_up.update((call.dependency, call.route) for call in state.waiting)
                self._overdue.append(state)
        calls_are_unknown = self._how.finds_owners or not case.response.status
        if calls_are_unknown and case.failing:
            await asyncio.sleep(CALL_SECONDS)  # nothing is known yet of how long the service goes on trying
        elif calls_are_unknown and case.writes:
            await self.drain()

    async def drain(self) -> None:
        """Wait until no call has come for twice the longest delay of a golden call, within fixed bounds."""
        began = time.monotonic()

        def is_quiet() -> bool:
            return not self._under_way and time.monotonic() - max(began, self._last_call) >= self._quiet

        await _wait_until(is_quiet, CALL_SECONDS)

    async def wait_for_calls(self, case: Case, expected: Sequence[Call]) -> list[str]:
        """Wait for a case to make calls on these routes, and return the dependencies that then got none of them."""
        made = self._states[self._positions[case.id]].made

        def came(call: Call) -> bool:
            return any(LiveCall(each.dependency, each.request).has_route_of(call) for each in list(made))

        await _wait_until(lambda: all(map(came, expected)), CALL_SECONDS)
        return sorted({call.dependency for call in expected} - {call.dependency for call in made})

    def calls_by_case(self) -> dict[str, list[Exchange]]:
        """The raw calls so far, in the order in which they came."""
        with self._lock:
            calls = defaultdict(list, {each.case.id: list(each.made) for each in self._states if each.made})
            for position, call in self._unexpected:
                calls[self._likely_owner(position, call).case.id].append(call)
        return {name: sorted(each, key=lambda call: call.started) for name, each in calls.items()}

    def choose_dependency(self, candidates: Sequence[Dependency], request: Request) -> Dependency:
        """The candidate whose awaited call is nearest to this request. In a tie, the one that was called first wins."""
        ranked: list[tuple[int, float, int]] = []
        with self._lock:
            for number, candidate in enumerate(candidates):
                live = LiveCall(candidate.name, request)
                awaited = [call for call, _ in self._awaited(live, may_be_early=True)]
                if golden := live.nearest_on_route(awaited or self._shared, self._echoes.live_form):
                    ranked.append((live.distance(golden, self._echoes.live_form), golden.started, number))
        return candidates[min(ranked)[-1] if ranked else 0]

    def answer(self, incoming: IncomingCall) -> Response:
        """The reply for the service."""
        dependency, request = incoming.dependency, incoming.request
        started, live = time.time(), LiveCall(dependency.name, request)
        sandbox = self._how.sandboxes.get(dependency.name)
        with self._lock:
            position = max(self._current, 0)
            golden, owner = self._pick(live)
            state = owner or self._states[position]
            case = state.case
            failure = None if golden and golden.shared else dict(case.failing).get(dependency.name)
            response = self._recorded_answer(golden, case, live) if golden else self._borrowed_answer(state, live)
            self._under_way += 1
        try:
            reply = None
            if failure is not None:
                response = Response(status=failure)
            elif sandbox:
                reply, response = sandbox.send(incoming)
            if self._how.holds_writes and live.operation.writes and sum(call.writes for call in case.calls) > 1:
                time.sleep(HOLD_SECONDS)
            response = response or bad_gateway(f"the suite has no answer for this call to {dependency.name}")
            call = Exchange(
                origin=dependency.url,
                dependency=dependency.name,
                request=request,
                response=response,
                started=started,
                ended=time.time(),
            )
            if owner:
                owner.made.append(call)
            else:
                self._unexpected.append((position, call))
            return reply or incoming.reply(response)
        finally:
            with self._lock:
                self._under_way, self._last_call = self._under_way - 1, time.monotonic()

    def _pick(self, live: LiveCall) -> tuple[Call | None, _CaseState | None]:
        """The golden call whose answer to give, and the case that made the live one, as far as they are known."""
        current, live_form = self._states[max(self._current, 0)], self._echoes.live_form
        shared = live.nearest_on_route(self._shared, live_form)
        found = live.nearest(self._awaited(live, may_be_early=not shared), live_form)
        if earlier := self._repeated_case(live, found[0] if found else None):
            return None, earlier
        if not found and self._learning and not live.nearest_on_route(self._examples):
            alike = (call for call in current.waiting if live.has_route_of(call, loosely=True))
            found = live.nearest(((call, current) for call in alike), live_form)
        if found:
            golden, state = found
            state.waiting[:] = [call for call in state.waiting if call is not golden]
            return golden, current if self._how.finds_owners else state
        if shared:
            return shared, current
        if current.case.pending and (again := live.nearest_on_route(current.case.own_calls)):
            return again, current
        return None, current if self._how.finds_owners or self._is_copying or not current.case.response.status else None

    @property
    def _is_copying(self) -> bool:
        return self._how.copied is not None and self._current >= self._positions[self._how.copied.id]

    def _awaited(self, live: LiveCall, *, may_be_early: bool) -> Iterator[tuple[Call, _CaseState]]:
        """The calls on this route that have not come, those of the current case first."""
        if self._current < 0:
            return iter(())
        states = [self._states[self._current], *self._overdue[: -_NEARBY_CASES - 1 : -1]]
        if self._how.finds_owners and may_be_early:
            later = self._states[self._current + 1 : self._current + _NEARBY_CASES]
            states += (state for state in later if state.case.id not in self._settled)
        return ((call, state) for state in states for call in state.waiting if live.has_route_of(call))

    def _repeated_case(self, live: LiveCall, awaited: Call | None) -> _CaseState | None:
        """The earlier case whose delayed call this one repeats exactly, unless it also equals the awaited call."""
        if self._learning or self._how.copied:
            return None
        recent = reversed(self._states[max(self._current - _NEARBY_CASES, 0) : max(self._current, 0)])
        late = ((call, s) for s in recent if s.made and not s.waiting for call in s.case.own_calls if call.delay)
        found = live.nearest((each for each in late if live.has_route_of(each[0])), self._echoes.live_form)
        if not found or live.distance(found[0], self._echoes.live_form):
            return None
        return found[1] if not awaited or live.distance(awaited, self._echoes.live_form) else None

    def _recorded_answer(self, golden: Call, case: Case, live: LiveCall) -> Response:
        _learn(self._echoes, golden, live, "ids" if self._learning or not case.calibrated else "noise")
        return self._echoes.bind(golden.response, self._seconds_since(golden, case))

    def _borrowed_answer(self, state: _CaseState, live: LiveCall) -> Response | None:
        """The answer of another call on the route, with new ids. Only a copy, a new case or a calibration gets one."""
        own = sorted(self._how.copied.own_calls, key=_succeeds, reverse=True) if self._how.copied else []
        may_borrow = self._learning or self._is_copying or not state.case.response.status
        golden = may_borrow and (live.nearest_on_route(own) or live.nearest_on_route(self._examples))
        if not golden:
            return None
        state.echoes = state.echoes or self._echoes.branch()
        _learn(state.echoes, golden, live, "all")
        renewed = new_ids(made_by_dependency(golden.response, [golden.request])) if golden.writes else {}
        return state.echoes.bind(golden.response, self._seconds_since(golden, state.case), renewed)

    def _seconds_since(self, golden: Call, case: Case) -> float:
        return time.time() + self._skew - golden.started - case.skew

    def _likely_owner(self, position: int, call: Exchange) -> _CaseState:
        """The case that an unexpected call belongs to: the one it came during, or the last write that shares an id."""
        current = self._states[position]
        came_within = not current.exchange or call.ended <= current.exchange.ended
        if came_within and (current.case.writes or not LiveCall(call.dependency, call.request).operation.writes):
            return current
        ids = ids_in(call.request)
        for state in reversed(self._states[max(position - _NEARBY_CASES, 0) : position + 1]):
            exchange = state.exchange
            is_recent_write = exchange and state.case.writes and call.started - exchange.ended < CALL_SECONDS
            if exchange and is_recent_write and ids & ids_in(exchange.request, exchange.response):
                return state
        return current


def _learn(echoes: CallEchoes, golden: Call, live: LiveCall, changes: EchoedChanges) -> None:
    ours, theirs = (compared_part(each, HeaderChoice()) for each in (golden.request, live.request))
    echoes.learn(ours, theirs, golden.noise, changes)


def _succeeds(call: Call) -> bool:
    return 0 < call.response.status < 400


async def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
