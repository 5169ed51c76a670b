"""The shell that lets `mitmdump -s` run the tap."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from mitmproxy import addonmanager, ctx

from tapedeck.errors import TapedeckError
from tapedeck.mitm.tap import Tap
from tapedeck.model.traffic import Heard, Missed

type Sink = Callable[[Heard | Missed], None]

logger = logging.getLogger(__name__)


class Script:
    """`recording` is given the tape, `force` and `append`. It gives a sink, and seals the tape when it is left."""

    def __init__(self, recording: Callable[[Path, bool, bool], AbstractContextManager[Sink]]) -> None:
        self._recording = recording
        self._stack = ExitStack()
        self._sink: Sink | None = None
        self._tap = Tap(self._take)
        self.addons = [self._tap]

    def load(self, loader: addonmanager.Loader) -> None:
        loader.add_option("tape", str, "traffic.tape", "The tape to write.")
        loader.add_option("tape_force", bool, False, "Replace the tape if it exists.")
        loader.add_option("tape_append", bool, False, "Add to the tape if it exists.")

    def running(self) -> None:
        ctx.options.update(**Tap.OPTIONS)  # type: ignore[no-untyped-call]
        try:
            recording = self._recording(Path(ctx.options.tape), ctx.options.tape_force, ctx.options.tape_append)
            self._sink = self._stack.enter_context(recording)
        except TapedeckError as error:
            self._fail(error)

    def done(self) -> None:
        self._tap.done()
        self._sink = None
        try:
            self._stack.close()
        except TapedeckError as error:
            self._fail(error)

    def _take(self, event: Heard | Missed) -> None:
        try:
            if self._sink:
                self._sink(event)
        except TapedeckError as error:
            self._fail(error)

    def _fail(self, error: TapedeckError) -> None:
        """mitmproxy would log the exception and carry on, recording nothing."""
        self._sink = None
        logger.error("%s%s", error.message, error.hint and f"\nhint: {error.hint}")
        ctx.master.shutdown()  # type: ignore[no-untyped-call]
