"""Send cases in an order that keeps their meaning.

A case that writes, sets a cookie, receives a token or waits is a barrier, and is sent alone. The reads between two
barriers are sent concurrently, each as soon as its producers have answered. An observer may also ask that a case is
sent alone, as when only that shows which case made a call.
"""

import asyncio
import time
from asyncio import sleep
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.content.path_prefix import exchange_without_prefix, with_prefix, without_prefix
from tapedeck.content.service_origins import Origins
from tapedeck.content.stream_records import first_records, record_ends
from tapedeck.content.view import View
from tapedeck.effects.all_observers import Observers
from tapedeck.effects.observer import PassOptions
from tapedeck.model.exchange import Exchange, Request, Response
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import ReplaySettings, Target
from tapedeck.model.suite import Case, Effect, Suite
from tapedeck.model.verdict import Verdict
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.replay.selection import pause_before
from tapedeck.replay.signing import Signer
from tapedeck.replay.write_guard import is_write
from tapedeck.transport.http import open_transports
from tapedeck.transport.interface import Release, StreamEnd, Transport, TransportError, UnreachableError
from tapedeck.verdict.values.parts.timeline import TICK
from tapedeck.verdict.values.requests.binder import Binder, UnboundError, describe_need
from tapedeck.verdict.values.requests.polls import PollState, is_pending, states_shown

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 0.5
"""A poll is repeated quickly at first, for work that is nearly done, and then ever more slowly."""
_POLL_GROWTH = 1.5
_PROGRESS_SECONDS = 0.1
_CLOCK_WAIT_SECONDS = TICK * 1.25
"""The pause after a write. Without it, a time that the next case renews could come out the same."""


class Unanswered(NamedTuple):
    """Stands in for the answer of a case that was skipped, was blocked or met an error."""

    verdict: Verdict
    reason: str
    blocked_by: str = ""
    """The id of the case that did not give a value that this one needs."""


WENT_AROUND = Unanswered("skipped", "not sent: the service may be calling a real dependency")


class SenderParts(NamedTuple):
    suite: Suite
    settings: ReplaySettings
    target: Target
    """That of the service which runs for this pass."""
    secrets: RunSecrets
    observers: Observers
    options: PassOptions
    should_stop: Callable[[Mapping[str, Exchange | Unanswered]], bool]
    """Given the answers so far, it says whether no more cases should be sent."""


class Sender:
    def __init__(self, parts: SenderParts) -> None:
        self._settings = parts.settings
        self._target = parts.target
        self._secrets = parts.secrets
        self._observers = parts.observers
        self._learning = parts.options.learning
        self._should_stop = parts.should_stop
        self._stopped = False
        self._next_send_time = 0.0
        self._origins = Origins(origin for origin in parts.suite.origins if origin != parts.target.url)
        self._binder = Binder()
        self._signer = Signer(parts.target, parts.settings.secrets, parts.secrets)
        self._producers: set[str] = set()
        self._pending: dict[str, asyncio.Event] = {}
        self.answers: dict[str, Exchange | Unanswered] = {}
        """The answers by case id. They are raw: nothing here may be shown before it is sanitized."""
        self.poll_states: list[tuple[str, set[PollState]]] = []
        """The route of each poll that ended after waiting, with the states that it went through."""
        self._has_times = any(case.has_noise("time") for case in parts.suite.cases)
        self._clock_moved_at = 0.0
        self.unreachable: UnreachableError | None = None
        self.interrupted = False

    def send(self, cases: Sequence[Case], label: str) -> Work[None]:
        for case in cases:
            self._producers.update(link.producer for link in case.links)
        with asyncio.Runner() as runner:
            task = runner.get_loop().create_task(self._send_all(cases))
            try:
                while not task.done():
                    runner.run(asyncio.wait([task], timeout=_PROGRESS_SECONDS))
                    yield Progress(label, len(self.answers), len(cases))
                task.result()
            except KeyboardInterrupt:
                self.interrupted = True

    async def _send_all(self, cases: Sequence[Case]) -> None:
        self._pending = {case.id: asyncio.Event() for case in cases if case.id in self._producers}
        async with open_transports(self._target, self._settings.schedule.concurrency) as pool:
            await self._observers.start()
            for alone, group in groupby(cases, self._is_barrier):
                batch = list(group)
                queue = iter(batch)
                transports = pool[:1] if alone else pool[: len(batch)]
                await asyncio.gather(*(self._send_from_queue(transport, queue) for transport in transports))
            await self._observers.drain()

    def _is_barrier(self, case: Case) -> bool:
        return bool(
            self._observers.needs_turn(case)
            or is_write(case, self._settings.schedule)
            or case.response.header("set-cookie")
            or case.gets_a_token
            or self._pause(case)
            or case.pending
            or case.token_age
        )

    def _pause(self, case: Case) -> float:
        return pause_before(case, self._settings.schedule)

    def _token_wait(self, case: Case) -> float:
        if not case.token_age:
            return 0.0
        issuers = (self.answers.get(link.producer) for link in case.links if link.is_in_header)
        issued = max((each.ended for each in issuers if isinstance(each, Exchange)), default=0.0)
        return issued + case.token_age - time.time()

    async def _send_from_queue(self, transport: Transport, queue: Iterator[Case]) -> None:
        for case in queue:
            for link in case.links:
                if link.producer in self._pending:
                    await self._pending[link.producer].wait()
            if not self._stopped:
                self.answers[case.id] = await self._send_case(transport, case)
                self._stopped = self._stopped or self._should_stop(self.answers)
            if case.id in self._pending:
                self._pending[case.id].set()

    async def _send_case(
        self, transport: Transport, case: Case, release: Release | None = None
    ) -> Exchange | Unanswered:
        if case.skip:
            return Unanswered("skipped", case.skip)
        if self.unreachable:
            return Unanswered("error", "not sent: the target is unreachable")
        if self._observers.stopped_after:
            return WENT_AROUND
        try:
            return await self._exchange(transport, case, release)
        except UnboundError as error:
            return Unanswered("blocked", describe_need(error.link), error.link.producer)
        except TransportError as error:
            return self._note_error(error)

    async def _exchange(self, transport: Transport, case: Case, release: Release | None) -> Exchange:
        """Bind and send the case, and then see to its effects."""
        bound, missing = self._binder.bind(case)
        request = self._secrets.insert_secrets(case, self._retarget(bound.request))
        wait = max(self._pause(case), self._clock_moved_at - time.monotonic(), self._token_wait(case))
        if wait > 0:
            await sleep(wait)
        self._observers.begin(case)
        exchange = await self._ask_until_settled(transport, case, request, release)
        await self._observers.wait(case, exchange)
        sent = self._observers.take_sent()
        if self._has_times and case.writes:
            self._clock_moved_at = time.monotonic() + _CLOCK_WAIT_SECONDS
        if missing and exchange.response.status // 100 != case.response.status // 100:
            raise UnboundError(missing[0])
        if case.id in self._producers or sent or exchange.response.header("set-cookie"):
            self._binder.answered(case, exchange.response, sent)
        if case.effects:
            await self._ask_for_effects(transport, case, exchange)
        return exchange

    async def _ask_for_effects(self, transport: Transport, case: Case, exchange: Exchange) -> None:
        await self._observers.ask(case, exchange, partial(self._ask, transport))

    def _note_error(self, error: TransportError) -> Unanswered:
        if isinstance(error, UnreachableError):
            self.unreachable = error
        return Unanswered("error", str(error))

    async def _ask_until_settled(
        self, transport: Transport, case: Case, request: Request, release: Release | None
    ) -> Exchange:
        """Send the request, and repeat a poll until it is no longer pending or times out. Return the last exchange."""
        deadline = time.monotonic() + self._target.timeout
        interval = _FIRST_POLL_SECONDS
        passed: set[PollState] = set()
        while True:
            exchange = await self._ask(transport, case, request, release)
            response = exchange.response
            if not case.pending or not is_pending(case, response, learning=self._learning):
                if passed:
                    self.poll_states.append((case.route, passed - states_shown(passed, response)))
                return exchange
            if time.monotonic() + interval > deadline:
                return exchange
            passed |= {state for state in states_shown(case.pending, response) if state[0] not in case.noise}
            await sleep(interval)
            interval = min(interval * _POLL_GROWTH, _LONGEST_POLL_SECONDS)

    async def _ask(
        self, transport: Transport, case: Case | Effect, request: Request, release: Release | None = None
    ) -> Exchange:
        if self._settings.schedule.rate:
            await self._wait_for_rate_limit()
        url, prefix = self._target.url, self._target.prefix
        request = self._signer.sign(case, with_prefix(request, url, prefix))
        started = time.time()
        response = await transport.send(request, _stream_end(case), release)
        response = _drop_extra_records(case, response)
        exchange = Exchange(origin=url, request=request, response=response, started=started, ended=time.time())
        if prefix:
            is_in_golden = without_prefix(case.response, url, prefix) != case.response  # a gateway took it off requests
            exchange = exchange_without_prefix(exchange, prefix)
            if is_in_golden:
                exchange = replace(exchange, response=response)
        self._signer.observe(exchange)
        return exchange

    async def _wait_for_rate_limit(self) -> None:
        """Wait until the rate allows a request. Time that was not used is not saved up for a burst."""
        now = time.monotonic()
        turn = max(self._next_send_time, now)
        self._next_send_time = turn + 1 / self._settings.schedule.rate
        await sleep(turn - now)

    def _retarget(self, request: Request) -> Request:
        """Replace the recorded origin with the target wherever the request names it, for example in `Referer`."""
        raw = repr(request)
        if not any(host in raw for host in self._origins.hosts):
            return request
        view = View(request)
        changes = {}
        for leaf in view.leaves:
            if isinstance(leaf.value, str):
                moved = self._origins.retarget(leaf.value, self._target.url)
                if moved != leaf.value:
                    changes[leaf.path] = moved
        return view.splice(changes)


def _stream_end(case: Case | Effect) -> StreamEnd | None:
    """For a stream that was still open when recorded, a test of whether as much of it has arrived. Otherwise None."""
    if case.response.flaw != "incomplete":
        return None
    if records := len(record_ends(case.response)):
        return lambda live: len(record_ends(live)) >= records
    return lambda live: len(live.body) >= len(case.response.body)


def _drop_extra_records(case: Case | Effect, live: Response) -> Response:
    """Cut a stream after as many records as its golden has. More may have arrived before it was closed."""
    if case.response.flaw != "incomplete" or live.flaw != "incomplete":
        return live
    records = len(record_ends(case.response))
    return first_records(live, records) if records and record_ends(live) else live
