"""The recorder as an addon for `mitmdump -s`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.capture.record.calls import CallCapture
from tapedeck.capture.record.recorder import Recorder
from tapedeck.model.record_options import ProxyOptions, RecordFilter
from tapedeck.storage.config.settings import load_settings
from tapedeck.transport.mitm.capture import CaptureSink, MitmdumpScript

logger = logging.getLogger(__name__)


def make_addon() -> MitmdumpScript:
    return MitmdumpScript(_recording)


@contextmanager
def _recording(tape: Path, force: bool, append: bool) -> Iterator[CaptureSink]:
    with TapeBuilder(tape, load_settings().for_redaction(), force=force, append=append, durable=True) as builder:
        logger.info("recording to %s", tape)
        yield Recorder(builder, ProxyOptions(), RecordFilter(), CallCapture((), 0), logger.warning).record
        logger.info("sealed %s with %d new exchanges", tape, builder.seal().exchanges)
