"""Run a recording from the start of the proxy to the sealed tape, rotating the tape when it is due.

The proxy has a thread of its own. Sanitizing and spooling happen on the caller's thread.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from tapedeck.builds.build import Service, build_of
from tapedeck.builds.child_processes import run_client
from tapedeck.builds.service_output import Scrub, with_output
from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.capture.record.calls import CallCapture
from tapedeck.capture.record.capture_queue import CaptureQueue
from tapedeck.capture.record.proxy_setup import check_target_is_up, client_environment, validate_proxy_options
from tapedeck.capture.record.recorder import Recorder
from tapedeck.effects.calls.urls import read_dependency_flags, settings_by_name
from tapedeck.errors import IncompleteError, UsageError
from tapedeck.model.progress import Progress, Work
from tapedeck.model.record_options import ProxyOptions, RecordOptions, RotationLimits
from tapedeck.model.settings import RecordSettings, ServiceControl, Target
from tapedeck.results.tapes import ProxyEndpoint, RecordResult
from tapedeck.storage.config.keys import private_folder
from tapedeck.transport.mitm.capture import CaptureAddon
from tapedeck.transport.mitm.proxy_server import CA_CERT_FILE, run_proxy

RECORDING_STARTED = Progress("recording")
"""Yielded once the proxy listens and the client command runs."""
SEALING_STARTED = Progress("sealing")
"""Yielded once the proxy and the client command have ended."""
_GRACE_SECONDS = 30
"""A finished part is sealed this much later, since a later request may show one of its values to be a secret."""
_MAX_UNSEALED_PARTS = 64
"""Each unsealed part holds a file open."""
_TICK_SECONDS = 0.1


class TapeRotator:
    """Begins the next part of a tape when it is due, and seals finished parts while the recording goes on."""

    def __init__(self, builder: TapeBuilder, rotation: RotationLimits) -> None:
        self._builder, self._rotation = builder, rotation
        self._part_started = time.monotonic()
        self._seal_times: deque[float] = deque()
        self._sealing: Work[None] | None = None

    def rotate_if_due(self) -> None:
        now, size, limits = time.monotonic(), self._builder.part_bytes, self._rotation
        if not size:
            self._part_started = now
        elif 0 < limits.size <= size or 0 < limits.seconds <= now - self._part_started:
            self._builder.rotate()
            self._part_started = now
            self._seal_times.append(now + _GRACE_SECONDS)

    def seal_some(self, steps: int) -> bool:
        """Take a few steps in sealing the oldest part, if it is due. Returns whether there are more to take."""
        times = self._seal_times
        if not self._sealing and times and (times[0] <= time.monotonic() or len(times) > _MAX_UNSEALED_PARTS):
            times.popleft()
            self._sealing = self._builder.seal_oldest()
        if self._sealing and not all(next(self._sealing, None) for _ in range(steps)):
            self._sealing = None
        return self._sealing is not None

    def finish(self) -> Work[None]:
        """Complete the seal that is under way."""
        if self._sealing:
            yield from self._sealing


def record_tape(
    options: RecordOptions,
    settings: RecordSettings,
    stop: threading.Event,
    *,
    on_listening: Callable[[ProxyEndpoint], None] = lambda _: None,
    on_warning: Callable[[str], None] = lambda _: None,
) -> Work[RecordResult]:
    """Record until `stop` is set or the client command ends, then seal the tape."""
    proxy, in_parts = validate_proxy_options(options.proxy), options.rotation != RotationLimits()
    dependencies = settings_by_name(settings.dependencies) | read_dependency_flags(
        options.dependencies, settings.dependencies
    )
    calls = CallCapture(list(dependencies.values()), settings.timeout)
    builder = TapeBuilder(
        options.tape,
        settings.redaction,
        force=options.force,
        append=options.append,
        durable=True,
        parts=in_parts,
        dependencies=calls.dependencies,
    )
    with builder:
        recorder = Recorder(builder, proxy, options.selection, calls, on_warning)
        rotator = TapeRotator(builder, options.rotation)
        queue, status = CaptureQueue(), None
        with _explain_write_failure(builder):
            with (
                _run_service(replace(options, proxy=proxy), settings, calls, builder.sanitizer.scrub_text, on_warning),
                _start_proxy(proxy, queue) as endpoint,
                ExitStack() as stack,
            ):
                on_listening(endpoint)
                variables = client_environment(proxy, endpoint.url, endpoint.authority)
                child = stack.enter_context(run_client(options.command, variables)) if options.command else None
                yield RECORDING_STARTED
                while not stop.is_set() and (child is None or (status := child.poll()) is None):
                    if _record_batch(queue, recorder, rotator):
                        yield Progress("recording", builder.added)
            stopped = stop.is_set()  # Ctrl-C reaches the client too, so its exit code then does not count
            yield SEALING_STARTED
            recorder.record_calls()
            for event in queue.take(0):
                recorder.record(event)
                rotator.rotate_if_due()
            yield from rotator.finish()
            sealed = yield from builder.seal_in_steps()
            return RecordResult(sealed, recorder.skipped, 0 if stopped else status or 0)


def _record_batch(queue: CaptureQueue, recorder: Recorder, rotator: TapeRotator) -> int:
    """Record one batch and return its size. Sealing needs two steps per exchange, so four keep it ahead of traffic."""
    events = queue.take(0 if rotator.seal_some(steps=32) else _TICK_SECONDS)
    recorder.record_calls()
    for event in events:
        recorder.record(event)
        rotator.rotate_if_due()
        rotator.seal_some(steps=4)
    rotator.rotate_if_due()
    return len(events)


@contextmanager
def _run_service(
    options: RecordOptions, settings: RecordSettings, calls: CallCapture, scrub: Scrub, warn: Callable[[str], None]
) -> Iterator[None]:
    """Listen for calls to dependencies, start the service if that is asked for, and check that it is up."""
    url = options.proxy.target
    if (options.start or options.ready) and not url:
        raise UsageError("--start and --ready need --target", "give the URL at which the service listens")
    ready = options.ready or (settings.ready if options.start else "")
    control = ServiceControl(start=options.start, ready=ready, reset="", start_timeout=settings.start_timeout)
    client_cert = str(options.proxy.client_cert or "")
    target = Target(url=url, prefix=options.proxy.prefix, timeout=settings.timeout, client_cert=client_cert)
    build = build_of(target, control)
    with calls.listen(url, starts_service=build.takes_variables) as variables, ExitStack() as stack:
        service = Service(target)
        if options.start or ready:
            service = stack.enter_context(build.fresh_service(scrub, variables))
        elif url:
            check_target_is_up(url)
        yield
        calls.wait_for_late_calls()
        if service.exited:
            warn(with_output(f"the --start command exited with code {service.exit_code}", service.output(), scrub))
    for warning in calls.warnings():
        warn(scrub(warning))


@contextmanager
def _start_proxy(proxy: ProxyOptions, queue: CaptureQueue) -> Iterator[ProxyEndpoint]:
    folder = private_folder() / "authority"
    with run_proxy(proxy, CaptureAddon(queue.put), folder) as port:
        host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(proxy.listen, proxy.listen)
        url = f"{'https' if proxy.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        uses_own_ca = proxy.hosts or (proxy.tls and not proxy.cert)
        try:
            yield ProxyEndpoint(
                url + proxy.prefix, folder / CA_CERT_FILE if uses_own_ca else None, proxy.target + proxy.prefix
            )
        finally:
            queue.remove_limit()


@contextmanager
def _explain_write_failure(builder: TapeBuilder) -> Iterator[None]:
    """When a failed write ends the recording, add to the error how much is kept and how to seal it."""
    try:
        yield
    except IncompleteError as error:
        if not builder.added:
            raise
        kept = f"what was recorded is kept ({builder.added:,} so far)"
        hint = f"{kept}; make room, then run: tapedeck seal {builder.tape}"
        raise IncompleteError(f"the recording stopped: {error.message}", hint) from None
