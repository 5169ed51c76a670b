"""Send cases in an order that keeps their meaning.

A case that writes, sets a cookie, receives a token or waits is a barrier, and is sent alone. The reads between two
barriers are sent concurrently, each as soon as its producers have answered. In a suite with dependencies every case is
sent alone, since only that shows which case made a call.
"""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.content.path_prefix import exchange_without_prefix, with_prefix, without_prefix
from tapedeck.content.service_origins import Origins
from tapedeck.content.stream_records import first_records, record_ends
from tapedeck.content.view import View
from tapedeck.credentials.run_secrets import RunSecrets
from tapedeck.model.exchange import Exchange, Request, Response
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import PROBE, Case, Suite
from tapedeck.model.verdict import Verdict
from tapedeck.replay.calls import ServedDependencies
from tapedeck.replay.probes import find_command_rule
from tapedeck.replay.selection import pause_before
from tapedeck.replay.signing import Signer
from tapedeck.replay.write_guard import is_write
from tapedeck.transport.command import CommandTransport
from tapedeck.transport.http import open_transports
from tapedeck.transport.interface import Release, StreamEnd, Transport, TransportError, UnreachableError
from tapedeck.values.binder import Binder, UnboundError, describe_need
from tapedeck.values.explanations.clock import TICK
from tapedeck.values.polls import PollState, is_pending, states_shown

WENT_AROUND = "not sent: the service may be calling a real dependency"
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 0.5


class Unanswered(NamedTuple):
    """Stands in for the answer of a case that was skipped, was blocked or met an error."""

    verdict: Verdict
    reason: str


type StopCheck = Callable[[Mapping[str, Exchange | Unanswered]], bool]
"""Given the answers so far, returns true if no more cases should be sent."""


class Sender:
    def __init__(
        self,
        suite: Suite,
        settings: ReplaySettings,
        secrets: RunSecrets,
        learning: bool,
        stop: StopCheck | None = None,
        calls: ServedDependencies | None = None,
    ) -> None:
        self._stop, self._stopped, self._calls = stop, False, calls
        self._next_send_time = 0.0
        self._settings, self._secrets, self._learning = settings, secrets, learning
        self._origins = Origins(origin for origin in suite.origins if origin != settings.target.url)
        self._binder = Binder()
        self._signer = Signer(settings.target, settings.secrets, secrets)
        self._producers: set[str] = set()
        self._pending: dict[str, asyncio.Event] = {}
        self.answers: dict[str, Exchange | Unanswered] = {}
        """The answers by case id. They are raw: nothing here may be shown before it is sanitized."""
        self.poll_states: list[tuple[str, set[PollState]]] = []
        """The route of each poll that ended after waiting, with the states that it went through."""
        self._has_times = any(case.has_noise("time") for case in suite.cases)
        self._clock_moved_at = 0.0
        self.unreachable = ""
        self.interrupted = False

    def send(self, cases: Sequence[Case], label: str) -> Work[None]:
        self._producers = {link.producer for case in cases for link in case.links}
        with asyncio.Runner() as runner:
            task = runner.get_loop().create_task(self._send_all(cases))
            try:
                while not task.done():
                    runner.run(asyncio.wait([task], timeout=0.1))
                    yield Progress(label, len(self.answers), len(cases))
                task.result()
            except KeyboardInterrupt:
                self.interrupted = True

    async def _send_all(self, cases: Sequence[Case]) -> None:
        self._pending = {case.id: asyncio.Event() for case in cases if case.id in self._producers}
        async with open_transports(self._settings.target, self._settings.schedule.concurrency) as pool:
            for alone, group in groupby(cases, self._is_barrier):
                batch = list(group)
                queue = iter(batch)
                await asyncio.gather(
                    *(self._send_from_queue(each, queue) for each in pool[: 1 if alone else len(batch)])
                )
            if self._calls:
                await self._calls.responder.drain()

    def _is_barrier(self, case: Case) -> bool:
        return bool(
            self._calls
            or case.kind != "request"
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
                if self._stop and self._stop(self.answers):
                    self._stopped = True
            if case.id in self._pending:
                self._pending[case.id].set()

    async def _send_case(
        self, transport: Transport, case: Case, release: Release | None = None
    ) -> Exchange | Unanswered:
        if case.skip:
            return Unanswered("skipped", case.skip)
        if self.unreachable:
            return Unanswered("error", "not sent: the target is unreachable")
        if self._calls and self._calls.stopped_after:
            return Unanswered("skipped", WENT_AROUND)
        if case.kind == "command-probe":
            transport = CommandTransport(find_command_rule(case, self._settings.probes), self._settings.target.timeout)
        try:
            bound, missing = self._binder.bind(case)
            request = self._secrets.insert_secrets(case, self._retarget(bound.request))
            if (wait := max(self._pause(case), self._clock_moved_at - time.monotonic(), self._token_wait(case))) > 0:
                await asyncio.sleep(wait)
            if self._calls:
                self._calls.responder.begin(case)
            exchange = await self._ask_until_settled(transport, case, request, release)
        except UnboundError as error:
            return Unanswered("blocked", str(error))
        except TransportError as error:
            if isinstance(error, UnreachableError):
                self.unreachable = str(error)
            return Unanswered("error", str(error))
        if self._calls:
            await self._calls.finish(case, exchange)
        if self._has_times and case.writes:  # or a time that the next case renews could come out the same
            self._clock_moved_at = time.monotonic() + TICK * 1.25
        if missing and exchange.response.status // 100 != case.response.status // 100:
            return Unanswered("blocked", describe_need(missing[0]))
        if case.id in self._producers or exchange.response.header("set-cookie"):
            self._binder.answered(case, exchange.response)
        if case.kind == "command-probe":  # redaction rules match their route against the request, as `PROBE /NAME`
            return replace(exchange, request=replace(exchange.request, method=PROBE))
        return exchange

    async def _ask_until_settled(
        self, transport: Transport, case: Case, request: Request, release: Release | None
    ) -> Exchange:
        """Send the request, and repeat a poll until it is no longer pending or times out. Return the last exchange."""
        deadline, interval = time.monotonic() + self._settings.target.timeout, _FIRST_POLL_SECONDS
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
            await asyncio.sleep(interval)
            interval = min(interval * 1.5, _LONGEST_POLL_SECONDS)

    async def _ask(self, transport: Transport, case: Case, request: Request, release: Release | None) -> Exchange:
        if self._settings.schedule.rate:
            await self._wait_for_rate_limit()
        url, prefix = self._settings.target.url, self._settings.target.prefix
        request, started = self._signer.sign(case, with_prefix(request, url, prefix)), time.time()
        response = _drop_extra_records(case, await transport.send(request, _stream_end(case), release))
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
        await asyncio.sleep(turn - now)

    def _retarget(self, request: Request) -> Request:
        """Replace the recorded origin with the target wherever the request names it, for example in `Referer`."""
        raw = repr(request)
        if not any(host in raw for host in self._origins.hosts):
            return request
        view = View(request)
        urls = (leaf for leaf in view.leaves if isinstance(leaf.value, str))
        moved = ((leaf, self._origins.retarget(leaf.value, self._settings.target.url)) for leaf in urls)
        return view.splice({leaf.path: text for leaf, text in moved if text != leaf.value})


def _stream_end(case: Case) -> StreamEnd | None:
    """For a stream that was still open when recorded, a test of whether as much of it has arrived. Otherwise None."""
    if case.response.flaw != "incomplete":
        return None
    records, size = len(record_ends(case.response)), len(case.response.body)
    return lambda live: len(record_ends(live)) >= records if records else len(live.body) >= size


def _drop_extra_records(case: Case, live: Response) -> Response:
    """Cut a stream after as many records as its golden has. More may have arrived before it was closed."""
    if case.response.flaw != "incomplete" or live.flaw != "incomplete":
        return live
    records = len(record_ends(case.response))
    return first_records(live, records) if records and record_ends(live) else live
