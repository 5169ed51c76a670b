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

from tapedeck.content.compared_messages import compared_request
from tapedeck.content.times import skew_of
from tapedeck.effects.calls.forwarding import Forwarder, bad_gateway
from tapedeck.effects.calls.incoming_call import IncomingCall
from tapedeck.effects.observer import HOLD_SECONDS, PassOptions
from tapedeck.model.exchange import CALL, Dependency, Exchange, Request, Response
from tapedeck.model.limits import CALL_SECONDS
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Case, Effect, Suite, shared_effects_of
from tapedeck.verdict.values.effects.call_echoes import CallEchoes, EchoedChanges, ids_in, made_by_dependency, new_ids
from tapedeck.verdict.values.effects.matching import SentRequest

_POLL_SECONDS = 0.002
_LEAST_QUIET, _QUIET_OF_UNKNOWN_CALLS = 0.1, 0.5
_NEARBY_CASES = 32
_START_UP_SECONDS = 2


@dataclass
class _CaseState:
    case: Case
    waiting: list[Effect]
    """Its own calls that have not come yet."""
    exchange: Exchange | None = None
    made: list[Exchange] = field(default_factory=list)
    echoes: CallEchoes | None = None
    """For the answers that it borrows from other cases."""


class CallResponder:
    """Answers a service's calls from the suite, and notes which case made each.

    `answer` is called on the listeners' threads, and the rest by whoever sends the cases, one at a time.
    """

    def __init__(
        self, suite: Suite, cases: Sequence[Case], options: PassOptions, sandboxes: Mapping[str, Forwarder]
    ) -> None:
        self._options = options
        self._sandboxes = sandboxes
        self._states = [_CaseState(case, case.own_calls) for case in cases]
        self._positions = {case.id: number for number, case in enumerate(cases)}
        self._settled = {case.id for case in suite.cases if case.calibrated}
        self._current = -1
        self._overdue: list[_CaseState] = []
        known = [call for case in (*cases, *suite.cases) for call in case.calls] if cases else []
        self._shared = [call for call in shared_effects_of(cases) if call.channel == CALL] or suite.shared_calls
        self._examples = list({call.key: call for call in sorted(known, key=_succeeds)}.values())
        """One call for each route, and one that succeeds if there is one."""
        self._echoes = CallEchoes(min((call.started for call in known), default=0) - _START_UP_SECONDS)
        longest = max((call.delay for call in known), default=0)
        least = _QUIET_OF_UNKNOWN_CALLS if sandboxes or (options.copied and longest) else _LEAST_QUIET
        self._quiet = min(max(2 * longest, least), CALL_SECONDS)
        self._given_up: set[tuple[str, str, str]] = set()
        self._unexpected: list[tuple[int, Exchange]] = []
        self._last_call = self._skew = 0.0
        self._under_way = 0
        self._lock = threading.Lock()

    def begin(self, case: Case) -> None:
        with self._lock:
            self._current = self._positions[case.id]

    async def finish(self, case: Case, exchange: Exchange) -> None:
        """Learn from the case's answer, and wait for its calls."""
        state = self._states[self._positions[case.id]]
        with self._lock:
            state.exchange = exchange
            self._skew = skew_of(exchange)
            if case.noise:
                self._echoes.learn(case.response, exchange.response, case.noise)
        await self.wait_for_calls(case)
        calls_are_unknown = self._options.finds_owners or not case.response.status
        if calls_are_unknown and case.failing:
            await asyncio.sleep(CALL_SECONDS)  # nothing is known yet of how long the service goes on trying
        elif calls_are_unknown and case.writes:
            await self.drain()

    async def wait_for_calls(self, case: Case, prompted_by: str = "") -> None:
        """A route that has once been waited for in vain gets only a short wait."""
        state = self._states[self._positions[case.id]]

        def missing() -> set[tuple[str, str, str]]:
            return {call.key for call in list(state.waiting) if call.prompted_by == prompted_by}

        seconds = self._quiet if missing() <= self._given_up else CALL_SECONDS
        await _wait_until(lambda: not missing() and not self._under_way, seconds)
        with self._lock:
            self._given_up |= missing()
            if missing() and not any(each is state for each in self._overdue[-1:]):
                self._overdue.append(state)

    async def drain(self) -> None:
        """Wait until no call has come for twice the longest delay of a golden call, within fixed bounds."""
        began = time.monotonic()

        def is_quiet() -> bool:
            return not self._under_way and time.monotonic() - max(began, self._last_call) >= self._quiet

        await _wait_until(is_quiet, CALL_SECONDS)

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
                live = SentRequest(CALL, candidate.name, request)
                awaited = [call for call, _ in self._awaited(live, may_be_early=True)]
                if golden := live.nearest_on_route(awaited or self._shared, self._echoes.live_form):
                    ranked.append((live.distance(golden, self._echoes.live_form), golden.started, number))
        return candidates[min(ranked)[-1] if ranked else 0]

    def answer(self, incoming: IncomingCall) -> Response:
        """The reply for the service."""
        dependency, request = incoming.dependency, incoming.request
        started, live = time.time(), SentRequest(CALL, dependency.name, request)
        sandbox = self._sandboxes.get(dependency.name)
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
            if self._options.holds_writes and live.operation.writes and sum(call.writes for call in case.calls) > 1:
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

    def _pick(self, live: SentRequest) -> tuple[Effect | None, _CaseState | None]:
        """The golden call whose answer to give, and the case that made the live one, as far as they are known."""
        current, live_form = self._states[max(self._current, 0)], self._echoes.live_form
        shared = live.nearest_on_route(self._shared, live_form)
        found = live.nearest(self._awaited(live, may_be_early=not shared), live_form)
        if earlier := self._repeated_case(live, found[0] if found else None):
            return None, earlier
        if not found and self._options.learning and not live.nearest_on_route(self._examples):
            alike = (call for call in current.waiting if live.has_route_of(call, loosely=True))
            found = live.nearest(((call, current) for call in alike), live_form)
        if found:
            golden, state = found
            state.waiting[:] = [call for call in state.waiting if call is not golden]
            return golden, current if self._options.finds_owners else state
        if shared:
            return shared, current
        if current.case.pending and (again := live.nearest_on_route(current.case.own_calls)):
            return again, current
        return (
            None,
            current if self._options.finds_owners or self._is_copying or not current.case.response.status else None,
        )

    @property
    def _is_copying(self) -> bool:
        return self._options.copied is not None and self._current >= self._positions[self._options.copied.id]

    def _awaited(self, live: SentRequest, *, may_be_early: bool) -> Iterator[tuple[Effect, _CaseState]]:
        """The calls on this route that have not come, those of the current case first."""
        if self._current < 0:
            return iter(())
        states = [self._states[self._current], *self._overdue[: -_NEARBY_CASES - 1 : -1]]
        if self._options.finds_owners and may_be_early:
            later = self._states[self._current + 1 : self._current + _NEARBY_CASES]
            states += (state for state in later if state.case.id not in self._settled)
        return ((call, state) for state in states for call in state.waiting if live.has_route_of(call))

    def _repeated_case(self, live: SentRequest, awaited: Effect | None) -> _CaseState | None:
        """The earlier case whose delayed call this one repeats exactly, unless it also equals the awaited call."""
        if self._options.learning or self._options.copied:
            return None
        recent = reversed(self._states[max(self._current - _NEARBY_CASES, 0) : max(self._current, 0)])
        late = ((call, s) for s in recent if s.made and not s.waiting for call in s.case.own_calls if call.delay)
        found = live.nearest((each for each in late if live.has_route_of(each[0])), self._echoes.live_form)
        if not found or live.distance(found[0], self._echoes.live_form):
            return None
        return found[1] if not awaited or live.distance(awaited, self._echoes.live_form) else None

    def _recorded_answer(self, golden: Effect, case: Case, live: SentRequest) -> Response:
        _learn(self._echoes, golden, live, "ids" if self._options.learning or not case.calibrated else "noise")
        return self._echoes.bind(golden.response, self._seconds_since(golden, case))

    def _borrowed_answer(self, state: _CaseState, live: SentRequest) -> Response | None:
        """The answer of another call on the route, with new ids. Only a copy, a new case or a calibration gets one."""
        own = sorted(self._options.copied.own_calls, key=_succeeds, reverse=True) if self._options.copied else []
        may_borrow = self._options.learning or self._is_copying or not state.case.response.status
        golden = may_borrow and (live.nearest_on_route(own) or live.nearest_on_route(self._examples))
        if not golden:
            return None
        state.echoes = state.echoes or self._echoes.branch()
        _learn(state.echoes, golden, live, "all")
        renewed = new_ids(made_by_dependency(golden.response, [golden.request])) if golden.writes else {}
        return state.echoes.bind(golden.response, self._seconds_since(golden, state.case), renewed)

    def _seconds_since(self, golden: Effect, case: Case) -> float:
        return time.time() + self._skew - golden.started - case.skew

    def _likely_owner(self, position: int, call: Exchange) -> _CaseState:
        """The case that an unexpected call belongs to: the one it came during, or the last write that shares an id."""
        current = self._states[position]
        came_within = not current.exchange or call.ended <= current.exchange.ended
        if came_within and (
            current.case.writes or not SentRequest(CALL, call.dependency, call.request).operation.writes
        ):
            return current
        ids = ids_in(call.request)
        for state in reversed(self._states[max(position - _NEARBY_CASES, 0) : position + 1]):
            exchange = state.exchange
            is_recent_write = exchange and state.case.writes and call.started - exchange.ended < CALL_SECONDS
            if exchange and is_recent_write and ids & ids_in(exchange.request, exchange.response):
                return state
        return current


def _learn(echoes: CallEchoes, golden: Effect, live: SentRequest, changes: EchoedChanges) -> None:
    ours, theirs = (compared_request(each, HeaderChoice()) for each in (golden.request, live.request))
    echoes.learn(ours, theirs, golden.noise, changes)


def _succeeds(call: Effect) -> bool:
    return 0 < call.response.status < 400


async def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
