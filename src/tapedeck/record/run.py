"""A recording from start to seal. The proxy has a thread of its own; sanitizing and spooling happen on the caller's."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec import Struct

from tapedeck.config.keys import private_folder
from tapedeck.errors import IncompleteError
from tapedeck.ingest.intake import Intake
from tapedeck.ingest.seal import Sealed
from tapedeck.mitm.server import AUTHORITY_FILE, serving
from tapedeck.mitm.tap import Tap
from tapedeck.model.events import Progress, Work
from tapedeck.model.rules import Settings
from tapedeck.model.traffic import Proxy, Rotation, Selection
from tapedeck.record.backlog import Backlog
from tapedeck.record.checks import check_target_is_up, checked
from tapedeck.record.command import client_variables, running
from tapedeck.record.recorder import Recorder
from tapedeck.record.rotator import Rotator

LISTENING = Progress("recording")
"""Yielded once the proxy listens and the client command runs."""
SEALING = Progress("sealing")
"""Yielded once both have ended."""

_TICK_SECONDS = 0.1


class Plan(Struct, frozen=True, kw_only=True):
    tape: Path
    proxy: Proxy
    selection: Selection = Selection()
    rotation: Rotation = Rotation()
    command: Sequence[str] = ()
    """A client to run. The recording ends when it does."""
    force: bool = False
    append: bool = False


class Listening(Struct, frozen=True):
    url: str
    authority: Path | None
    """The certificate that clients must trust, if the recorder signs its own."""


class Recorded(Struct, frozen=True):
    sealed: Sealed
    skipped: dict[str, int]
    """What was not recorded, by the reason."""
    client_status: int = 0
    """How the client command ended, unless the recording was stopped first."""


def record(
    plan: Plan,
    settings: Settings,
    stop: threading.Event,
    *,
    on_listening: Callable[[Listening], None] = lambda _: None,
    on_warning: Callable[[str], None] = lambda _: None,
) -> Work[Recorded]:
    """Record until `stop` is set or the client command ends, then seal the tape."""
    proxy, parts = checked(plan.proxy), plan.rotation != Rotation()
    with Intake(plan.tape, settings, force=plan.force, append=plan.append, durable=True, parts=parts) as intake:
        recorder, rotator = Recorder(intake, proxy, plan.selection, on_warning), Rotator(intake, plan.rotation)
        backlog, status = Backlog(), None
        if proxy.target:
            check_target_is_up(proxy.target)
        with _keeping_the_spool(intake):
            with _listening(proxy, backlog) as listening, ExitStack() as stack:
                on_listening(listening)
                variables = client_variables(proxy, listening.url, listening.authority)
                child = stack.enter_context(running(plan.command, variables)) if plan.command else None
                yield LISTENING
                while not stop.is_set() and (child is None or (status := child.poll()) is None):
                    if _spool(backlog, recorder, rotator):
                        yield Progress("recording", intake.added)
            stopped = stop.is_set()  # Ctrl-C reaches the client too, and how that ends is then no failure
            yield SEALING
            for event in backlog.take(0):
                recorder.take(event)
                rotator.rotate_if_due()
            yield from rotator.finish()
            return Recorded((yield from intake.sealing()), recorder.skipped, 0 if stopped else status or 0)


def _spool(backlog: Backlog, recorder: Recorder, rotator: Rotator) -> int:
    """Take one batch, and return its size. A seal takes two steps an exchange, so at four it outruns the traffic."""
    events = backlog.take(0 if rotator.seal_some(steps=32) else _TICK_SECONDS)
    for event in events:
        recorder.take(event)
        rotator.rotate_if_due()
        rotator.seal_some(steps=4)
    rotator.rotate_if_due()
    return len(events)


@contextmanager
def _listening(proxy: Proxy, backlog: Backlog) -> Iterator[Listening]:
    folder = private_folder() / "authority"
    with serving(proxy, Tap(backlog.put), folder) as port:
        host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(proxy.listen, proxy.listen)
        url = f"{'https' if proxy.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        signs = proxy.hosts or (proxy.tls and not proxy.cert)
        try:
            yield Listening(url, folder / AUTHORITY_FILE if signs else None)
        finally:
            backlog.lift_bound()


@contextmanager
def _keeping_the_spool(intake: Intake) -> Iterator[None]:
    """A failed write ends the recording. Say what is safe, and how to get it."""
    try:
        yield
    except IncompleteError as error:
        if not intake.added:
            raise
        hint = f"what was recorded is kept ({intake.added:,} so far); make room, then run: tapedeck seal {intake.tape}"
        raise IncompleteError(f"the recording stopped: {error.message}", hint) from None
