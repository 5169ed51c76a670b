"""From traffic to a verdict on two builds, with nothing to keep in between."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tapedeck.config.keys import private_folder
from tapedeck.importers.run import import_files
from tapedeck.model.events import Work
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Suite
from tapedeck.reduce.build_suite import reduce_tapes
from tapedeck.tape.reader import Tape, is_tape


def suite_from(traffic: Path, settings: Settings, hosts: Sequence[str], *, keep_all: bool) -> Work[Suite]:
    """The suite of a tape, or of any file that can be imported."""
    with TemporaryDirectory(dir=private_folder()) as scratch:
        tape = traffic
        if not is_tape(traffic):
            tape = Path(scratch, "imported.tape")
            yield from import_files([traffic], tape, settings, hosts=hosts)
        reduction = yield from reduce_tapes([Tape(tape)], settings, keep_all=keep_all)
    return reduction.suite
