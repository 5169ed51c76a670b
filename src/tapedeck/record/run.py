"""Run a recording from the start of the proxy to the sealed tape, rotating the tape when it is due."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from tapedeck.config.keys import private_folder
from tapedeck.errors import IncompleteError
from tapedeck.ingest.tape_builder import TapeBuilder
from tapedeck.mitm.capture import CaptureAddon
from tapedeck.mitm.proxy_server import CA_CERT_FILE, run_proxy
from tapedeck.model.progress import Progress, Work
from tapedeck.model.recording import ProxyOptions, RecordOptions, RotationLimits
from tapedeck.model.settings import RedactRules
from tapedeck.record.capture_queue import CaptureQueue
from tapedeck.record.proxy_setup import check_target_is_up, client_environment, validate_proxy_options
from tapedeck.record.recorder import Recorder
from tapedeck.results.tapes import ProxyEndpoint, RecordResult
from tapedeck.service.client import run_client

_GRACE_SECONDS = 30
"""A finished part waits this long for the request that shows one of its last values to be a secret."""
_MOST_WAITING = 64
"""Each part that waits is an open file."""
RECORDING_STARTED = Progress("recording")
"""Yielded once the proxy listens and the client command runs."""
SEALING_STARTED = Progress("sealing")
"""Yielded once both have ended."""
_TICK_SECONDS = 0.1


class TapeRotator:
    def __init__(self, intake: TapeBuilder, rotation: RotationLimits) -> None:
        self._intake, self._rotation = intake, rotation
        self._begun = time.monotonic()
        self._due: deque[float] = deque()
        self._sealing: Work[None] | None = None

    def rotate_if_due(self) -> None:
        now, size, limits = time.monotonic(), self._intake.part_bytes, self._rotation
        if not size:
            self._begun = now
        elif 0 < limits.size <= size or 0 < limits.seconds <= now - self._begun:
            self._intake.rotate()
            self._begun = now
            self._due.append(now + _GRACE_SECONDS)

    def seal_some(self, steps: int) -> bool:
        """Take a few steps in sealing the oldest part, if it is due. Returns whether there are more to take."""
        if not self._sealing and self._due and (self._due[0] <= time.monotonic() or len(self._due) > _MOST_WAITING):
            self._due.popleft()
            self._sealing = self._intake.seal_oldest()
        if self._sealing and not all(next(self._sealing, None) for _ in range(steps)):
            self._sealing = None
        return self._sealing is not None

    def finish(self) -> Work[None]:
        """End the seal that is under way."""
        if self._sealing:
            yield from self._sealing


def record_tape(
    plan: RecordOptions,
    rules: RedactRules,
    stop: threading.Event,
    *,
    on_listening: Callable[[ProxyEndpoint], None] = lambda _: None,
    on_warning: Callable[[str], None] = lambda _: None,
) -> Work[RecordResult]:
    """Record until `stop` is set or the client command ends, then seal the tape."""
    proxy, parts = validate_proxy_options(plan.proxy), plan.rotation != RotationLimits()
    with TapeBuilder(plan.tape, rules, force=plan.force, append=plan.append, durable=True, parts=parts) as intake:
        recorder, rotator = Recorder(intake, proxy, plan.selection, on_warning), TapeRotator(intake, plan.rotation)
        backlog, status = CaptureQueue(), None
        if proxy.target:
            check_target_is_up(proxy.target)
        with _keeping_the_spool(intake):
            with _listening(proxy, backlog) as listening, ExitStack() as stack:
                on_listening(listening)
                variables = client_environment(proxy, listening.url, listening.authority)
                child = stack.enter_context(run_client(plan.command, variables)) if plan.command else None
                yield RECORDING_STARTED
                while not stop.is_set() and (child is None or (status := child.poll()) is None):
                    if _spool(backlog, recorder, rotator):
                        yield Progress("recording", intake.added)
            stopped = stop.is_set()  # Ctrl-C reaches the client too, and how that ends is then no failure
            yield SEALING_STARTED
            for event in backlog.take(0):
                recorder.take(event)
                rotator.rotate_if_due()
            yield from rotator.finish()
            return RecordResult((yield from intake.seal_in_steps()), recorder.skipped, 0 if stopped else status or 0)


def _spool(backlog: CaptureQueue, recorder: Recorder, rotator: TapeRotator) -> int:
    """Take one batch, and return its size. A seal takes two steps an exchange, so at four it outruns the traffic."""
    events = backlog.take(0 if rotator.seal_some(steps=32) else _TICK_SECONDS)
    for event in events:
        recorder.take(event)
        rotator.rotate_if_due()
        rotator.seal_some(steps=4)
    rotator.rotate_if_due()
    return len(events)


@contextmanager
def _listening(proxy: ProxyOptions, backlog: CaptureQueue) -> Iterator[ProxyEndpoint]:
    folder = private_folder() / "authority"
    with run_proxy(proxy, CaptureAddon(backlog.put), folder) as port:
        host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(proxy.listen, proxy.listen)
        url = f"{'https' if proxy.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        signs = proxy.hosts or (proxy.tls and not proxy.cert)
        try:
            yield ProxyEndpoint(url, folder / CA_CERT_FILE if signs else None, proxy.target)
        finally:
            backlog.lift_bound()


@contextmanager
def _keeping_the_spool(intake: TapeBuilder) -> Iterator[None]:
    """A failed write ends the recording. Say what is safe, and how to get it."""
    try:
        yield
    except IncompleteError as error:
        if not intake.added:
            raise
        hint = f"what was recorded is kept ({intake.added:,} so far); make room, then run: tapedeck seal {intake.tape}"
        raise IncompleteError(f"the recording stopped: {error.message}", hint) from None
