"""Answer the calls of one pass as they come, and wait for those that are due."""

import asyncio
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from tapedeck.effects.calls.bypass import BypassWatch
from tapedeck.effects.calls.call_owners import CallOwners, Pick
from tapedeck.effects.calls.forwarding import bad_gateway
from tapedeck.effects.calls.incoming_call import IncomingCall
from tapedeck.effects.calls.mail_forwarding import AnyForwarder
from tapedeck.effects.calls.recorded_answers import RecordedAnswers
from tapedeck.effects.calls.write_holds import WriteHolds
from tapedeck.effects.observer import PassOptions
from tapedeck.model.channels import CALL
from tapedeck.model.exchange import Dependency, Exchange, Request, Response
from tapedeck.model.limits import CALL_SECONDS
from tapedeck.model.mail import MAIL_ACCEPTED, is_mail_url
from tapedeck.model.suite import Case, Effect, Suite
from tapedeck.verdict.values.effects.matching import SentRequest

_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.002, 0.01
"""Most calls come at once. The longer a wait has lasted, the less often it looks."""
_STANDSTILL_SECONDS = 0.03
"""If a poll takes longer, this process stood still. No call could be taken in then, so that time is no silence."""
_LEAST_QUIET_SECONDS = 0.1
"""A call that a background thread sends at once comes within this time."""
_QUIET_SECONDS_FOR_UNKNOWN_CALLS = 0.5
"""The least wait where the goldens do not tell what will come, and so cannot tell how late."""
_PATIENCE_FACTOR = 2
"""If the service answered its case without a call's answer, that is held back until it does so again. A build that
waits for it gets it after this many times as long as the old one waited."""


class CallResponder:
    """Answers a service's calls from the suite or a sandbox, and notes which case made each.

    `answer` is called on the listeners' threads, and the rest by whoever sends the cases, one at a time.
    """

    def __init__(
        self,
        suite: Suite,
        cases: Sequence[Case],
        options: PassOptions,
        sandboxes: Mapping[str, AnyForwarder],
        bypass: BypassWatch,
    ) -> None:
        self._bypass = bypass
        self._options = options
        self._sandboxes = sandboxes
        known_calls: list[Effect] = []
        if cases:
            for case in (*cases, *suite.cases):
                known_calls += case.calls
        self._answers = RecordedAnswers(known_calls, suite.secrets, options)
        self._owners = CallOwners(suite, cases, options, self._answers)
        self._holds = WriteHolds(options)
        self._quiet_seconds = _quiet_seconds(known_calls, options)
        self._calls_by_route: defaultdict[str, list[Effect]] = defaultdict(list)
        for case in cases:
            self._calls_by_route[case.route] += case.own_calls
        self._waits_in_vain: Counter[tuple[str, str, str]] = Counter()
        """By the route of a call, how often it was waited for and did not come."""
        self._last_call = 0.0
        self._under_way = 0
        self._lock = threading.Lock()

    def begin(self, case: Case) -> None:
        with self._lock:
            self._owners.begin(case)
            self._answers.learn_from_request(case)

    async def finish(self, case: Case, exchange: Exchange) -> None:
        """Learn from the case's answer, and wait for its calls."""
        with self._lock:
            state = self._owners.state_of(case)
            state.exchange = exchange
            state.is_answered.set()
            self._answers.learn_from_case(case, exchange)
        await self.wait_for_calls(case)
        calls_are_unknown = self._options.finds_owners or not case.response.status
        if calls_are_unknown and case.failing:
            await asyncio.sleep(CALL_SECONDS)  # nothing is known yet of how long the service goes on trying
        elif calls_are_unknown and case.writes:
            await self._wait_for_quiet(_quiet_seconds(self._calls_by_route[case.route], self._options))

    async def wait_for_calls(self, case: Case, prompted_by: str = "") -> None:
        """Each wait in vain halves the next one for that route. One lost call then costs no later one that is slow."""
        state = self._owners.state_of(case)

        def missing() -> set[tuple[str, str, str]]:
            return {call.key for call in state.own.untaken() if call.prompted_by == prompted_by}

        misses = min((self._waits_in_vain[route] for route in missing()), default=math.inf)
        seconds = max(CALL_SECONDS * 0.5**misses, self._quiet_seconds)
        await _wait_until(lambda: not missing() and not self._under_way, seconds)
        with self._lock:
            if overdue := missing():
                self._waits_in_vain.update(overdue)
                self._owners.note_overdue(state)

    async def drain(self) -> None:
        """Wait until no call has come for as long as the latest known one may take."""
        await self._wait_for_quiet(self._quiet_seconds)

    async def _wait_for_quiet(self, seconds: float) -> None:
        began = time.monotonic()

        def is_quiet() -> bool:
            silent_for = time.monotonic() - max(began, self._last_call)
            return not self._under_way and silent_for >= seconds

        await _wait_until(is_quiet, CALL_SECONDS)

    def calls_by_case(self) -> dict[str, list[Exchange]]:
        with self._lock:
            return self._owners.calls_by_case()

    def choose_dependency(self, candidates: Sequence[Dependency], request: Request) -> Dependency:
        """The candidate whose awaited call is nearest to this request. In a tie, the one that was called first wins."""
        ranks: dict[Dependency, tuple[int, float]] = {}
        with self._lock:
            for candidate in candidates:
                live = SentRequest(CALL, candidate.name, request)
                if golden := self._owners.nearest_expected(live):
                    ranks[candidate] = (live.distance(golden, self._answers.live_form), golden.started)
        return min(ranks, key=lambda candidate: ranks[candidate], default=candidates[0])

    def answer(self, incoming: IncomingCall) -> Response:
        """The reply for the service."""
        dependency = incoming.dependency
        started = time.time()
        live = SentRequest(CALL, dependency.name, incoming.request)
        with self._lock:
            position = self._owners.position
            pick = self._owners.pick(live)
            state = pick.owner or self._owners.current
            case = state.case
            response = self._answer_from_suite(pick, case, live)
            self._under_way += 1
            if pick.golden is None or not pick.golden.shared:
                self._bypass.note_call(dependency.name, writes=(pick.golden or live.operation).writes)
        try:
            reply = None
            if failure := _planned_failure(pick, case, dependency):
                response = failure
            elif sandbox := self._sandboxes.get(dependency.name):
                reply, response = sandbox.send(incoming)
            elif pick.golden and pick.golden.elapsed:
                state.is_answered.wait(_PATIENCE_FACTOR * pick.golden.elapsed)
            self._holds.hold(pick.golden, is_one_of_several_writes=live.operation.writes and state.has_several_writes)
            response = response or _answer_without_golden(dependency)
            call = Exchange(
                origin=dependency.url,
                dependency=dependency.name,
                request=incoming.request,
                response=response,
                started=started,
                ended=time.time(),
            )
            if pick.owner:
                pick.owner.made.append(call)
            else:
                self._owners.note_unexpected(position, call)
            if reply:
                return reply
            with self._lock:
                response = self._answers.with_live_tokens(response, case, live)
            return incoming.reply(response)
        finally:
            with self._lock:
                self._under_way -= 1
                self._last_call = time.monotonic()

    def _answer_from_suite(self, pick: Pick, case: Case, live: SentRequest) -> Response | None:
        """A call without a golden may borrow an answer only in a calibration, a copy or a case that is new."""
        if pick.golden:
            return self._answers.answer_of(pick.golden, case, live)
        has_goldens = case.response.status and (case.calibrated or not case.derived_from)
        if self._options.learning or self._owners.is_copying or not has_goldens:
            return self._answers.borrowed_answer(case, self._owners.model_of(case), live)
        return None


def _quiet_seconds(known_calls: Sequence[Effect], options: PassOptions) -> float:
    """How long a silence must last to count as the end: twice the longest delay of a golden call, within bounds."""
    longest_delay = max((call.delay for call in known_calls), default=0)
    least = _LEAST_QUIET_SECONDS
    if options.sandboxes or (options.copied and longest_delay):
        least = _QUIET_SECONDS_FOR_UNKNOWN_CALLS
    return min(max(2 * longest_delay, least), CALL_SECONDS)


def _planned_failure(pick: Pick, case: Case, dependency: Dependency) -> Response | None:
    """The error that the case wants from this dependency. Shared calls are not the case's own, so they succeed."""
    if pick.golden and pick.golden.shared:
        return None
    status = dict(case.failing).get(dependency.name)
    return None if status is None else Response(status=status)


def _answer_without_golden(dependency: Dependency) -> Response:
    """What a mail server would answer is known. So an added mail is one finding, and breaks nothing after it."""
    if is_mail_url(dependency.url):
        return MAIL_ACCEPTED
    return bad_gateway(f"the suite has no answer for this call to {dependency.name}")


async def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    waited = 0.0
    while not condition() and waited < seconds:
        before = time.monotonic()
        await asyncio.sleep(min(_FIRST_POLL_SECONDS + waited / 10, _LAST_POLL_SECONDS))
        waited += min(time.monotonic() - before, _STANDSTILL_SECONDS)
