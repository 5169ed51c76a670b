"""Send copies of one write, in turn or at once, after the cases that it needs and before its probes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from tapedeck.credentials.run_secrets import RunSecrets
from tapedeck.effects.calls.silence import describe_uncalled
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Exchange
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Suite
from tapedeck.replay.calls import ServedDependencies
from tapedeck.replay.sender import Sender, StopCheck
from tapedeck.transport.http import open_transports
from tapedeck.transport.interface import Transport

COPIES = 8

_LONGEST_HOLD_SECONDS = 2  # a server with a short backlog takes no further connection until a request ends


def copies_of(case: Case) -> list[Case]:
    """`COPIES` copies of the case. The first keeps the case's id, so that probes can take their values from it."""
    first = replace(case, calls=(), pending=())
    return [first, *(replace(first, id=f"{case.id}#{n}") for n in range(2, COPIES + 1))]


class CopySender(Sender):
    def __init__(
        self,
        suite: Suite,
        settings: ReplaySettings,
        secrets: RunSecrets,
        learning: bool,
        stop: StopCheck | None,
        calls: ServedDependencies | None,
        *,
        copied: Case,
        at_once: bool,
    ) -> None:
        super().__init__(suite, settings, secrets, learning, stop, calls)
        self._copied, self._at_once = copied, at_once

    async def _send_all(self, cases: Sequence[Case]) -> None:
        first = next(number for number, case in enumerate(cases) if case.id == self._copied.id)
        copies = cases[first : first + COPIES]
        async with open_transports(self._settings.target, 1 + COPIES) as (transport, *others):
            await self._send_in_turn(transport, cases[:first])
            if self._at_once:
                await self._send_at_once(others, copies)
            else:
                self.answers[copies[0].id] = await self._send_case(transport, copies[0])
                await self._check_calls_came()
                await self._send_in_turn(transport, [replace(copy, pause=0) for copy in copies[1:]])
            answers = (self.answers[copy.id] for copy in copies)
            if succeeded := next((a for a in answers if isinstance(a, Exchange) and a.response.status < 400), None):
                self._binder.answered(self._copied, succeeded.response)
            await self._send_in_turn(transport, cases[first + COPIES :])

    async def _send_in_turn(self, transport: Transport, cases: Sequence[Case]) -> None:
        for case in cases:
            self.answers[case.id] = await self._send_case(transport, case)
        if self._calls and cases:
            await self._calls.responder.drain()

    async def _send_at_once(self, transports: Sequence[Transport], copies: Sequence[Case]) -> None:
        holding, everyone_holds = 0, asyncio.Event()

        async def release() -> None:
            nonlocal holding
            holding += 1
            if holding < len(copies):
                with suppress(TimeoutError):
                    await asyncio.wait_for(everyone_holds.wait(), _LONGEST_HOLD_SECONDS)
            everyone_holds.set()

        sending = (self._send_case(each, copy, release) for each, copy in zip(transports, copies, strict=True))
        self.answers.update(zip((copy.id for copy in copies), await asyncio.gather(*sending), strict=True))
        if self._calls:
            await self._calls.responder.drain()

    async def _check_calls_came(self) -> None:
        """Fail if the first copy's calls did not come. The real dependency may be in use, so no more may be sent."""
        answer = self.answers[self._copied.id]
        succeeded = isinstance(answer, Exchange) and answer.response.status < 400
        if (
            self._calls
            and succeeded
            and (silent := await self._calls.responder.wait_for_calls(self._copied, self._copied.own_calls))
        ):
            message, hint = describe_uncalled(silent)
            raise UsageError(f"{self._copied.route}: {message}", hint)
