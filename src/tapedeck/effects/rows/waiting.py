"""Wait for the rows that a service writes after it has answered, and only where it does."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from tapedeck.effects.observer import PassOptions
from tapedeck.effects.rows.expected_rows import ExpectedRows
from tapedeck.effects.rows.judged_changes import JudgedChanges
from tapedeck.model.channels import ROWS
from tapedeck.model.limits import CALL_SECONDS
from tapedeck.model.suite import Case, Effect

_POLL_SECONDS = 0.01
_LONGEST_POLL_SECONDS = 0.1
"""If a poll takes longer, the machine stood still, and the service with it."""
_QUIET_SECONDS = 0.1
"""A row that a background thread writes at once comes within this time."""
_QUIET_SECONDS_AFTER_UNKNOWN_WRITE = 0.3
_PATIENCE_SECONDS = 1.0
"""The wait for a row that the baseline had written when it answered."""
_CASES_TO_KNOW_A_ROUTE = 2
"""If so many cases of a route have written nothing late, the first run does not wait for its others."""


class RowWaiter:
    def __init__(self, changes: JudgedChanges, cases: Sequence[Case], options: PassOptions) -> None:
        self._changes = changes
        self._options = options
        self._delays: defaultdict[str, float] = defaultdict(float)
        """By route, how long after the response its rows may come."""
        for case in cases:
            for golden in _row_goldens(case):
                self._delays[case.route] = max(self._delays[case.route], golden.delay)
        self._watched: Counter[tuple[str, int]] = Counter()
        self._given_up: set[tuple[str, str]] = set()
        """The tables and verbs that have once been waited for in vain."""
        self.late_writes: dict[str, float] = {}
        """When each table was last written to, if that was after the latest response."""

    async def wait_after(self, case: Case) -> None:
        self.late_writes = {}
        if self._options.finds_owners or not case.response.status:
            await self._watch_unknown(case)
            return
        await self._wait_for_goldens(case)
        if self._options.learning and self._delays[case.route]:  # not all values to wait for are known yet
            await self._wait_for_quiet(self._quiet_seconds(case.route))

    async def drain(self) -> None:
        await self._wait_for_quiet(max(map(self._quiet_seconds, self._delays), default=_QUIET_SECONDS))

    async def learn_background(self, seconds: float) -> None:
        """Send nothing for so long, and note what changes all the same."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._changes.forget()
            await asyncio.sleep(_LONGEST_POLL_SECONDS)
            self._changes.poll()
            self._changes.take_for_background()

    async def _watch_unknown(self, case: Case) -> None:
        kind = case.route, case.response.status
        self._watched[kind] += 1
        if self._watched[kind] > _CASES_TO_KNOW_A_ROUTE and not self._delays[case.route]:
            return
        answered = time.time()
        least = _QUIET_SECONDS_AFTER_UNKNOWN_WRITE if case.writes else _QUIET_SECONDS
        await self._wait_for_quiet(max(least, self._quiet_seconds(case.route)))
        for written in self.late_writes.values():
            self._delays[case.route] = max(self._delays[case.route], written - answered)

    async def _wait_for_goldens(self, case: Case) -> None:
        goldens = _row_goldens(case)
        if not goldens:
            return
        expected = ExpectedRows(goldens, self._changes, knows_noise=not self._options.learning)
        missing = expected.missing(self._changes.since_forgotten())
        if not missing:
            return
        late = {(golden.name, golden.request.method) for golden in goldens if golden.delay}

        def is_over(changed: bool, waited: float) -> bool:
            nonlocal missing
            if changed:
                missing = expected.missing(self._changes.since_forgotten())
            return all(waited >= self._patience(kind, case.route, is_late=kind in late) for kind in missing)

        await self._poll_until(is_over)
        self._given_up |= missing

    def _patience(self, kind: tuple[str, str], route: str, *, is_late: bool) -> float:
        if kind in self._given_up:
            return self._quiet_seconds(route)
        if is_late and not self._options.learning:
            return CALL_SECONDS
        return _PATIENCE_SECONDS + self._quiet_seconds(route)

    async def _wait_for_quiet(self, seconds: float) -> None:
        last_change = 0.0

        def is_quiet(changed: bool, waited: float) -> bool:
            nonlocal last_change
            if changed:
                last_change = waited
            return waited - last_change >= seconds

        await self._poll_until(is_quiet)

    async def _poll_until(self, is_over: Callable[[bool, float], bool]) -> None:
        """`is_over` is told whether the last poll found a change, and for how long this has waited."""
        waited = 0.0
        while waited < CALL_SECONDS:
            before = time.monotonic()
            await asyncio.sleep(_POLL_SECONDS)
            changed = self._changes.poll()
            self.late_writes |= dict.fromkeys(changed, time.time())
            waited += min(time.monotonic() - before, _LONGEST_POLL_SECONDS)
            if is_over(bool(changed), waited):
                return

    def _quiet_seconds(self, route: str) -> float:
        return max(2 * self._delays[route], _QUIET_SECONDS)


def _row_goldens(case: Case) -> list[Effect]:
    return [effect for effect in case.effects if effect.channel == ROWS]
