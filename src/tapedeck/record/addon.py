"""The recorder as an addon for `mitmdump -s`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tapedeck.config.settings import load_settings
from tapedeck.ingest.intake import Intake
from tapedeck.mitm.script import Script, Sink
from tapedeck.model.traffic import Proxy, Selection
from tapedeck.record.recorder import Recorder

logger = logging.getLogger(__name__)


def make_addon() -> Script:
    return Script(_recording)


@contextmanager
def _recording(tape: Path, force: bool, append: bool) -> Iterator[Sink]:
    with Intake(tape, load_settings(), force=force, append=append, durable=True) as intake:
        logger.info("recording to %s", tape)
        yield Recorder(intake, Proxy(), Selection(), logger.warning).take
        logger.info("sealed %s with %d new exchanges", tape, intake.seal().exchanges)
