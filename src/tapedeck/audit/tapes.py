"""The audit of a whole tape, to set beside that of the suite that it was reduced to."""

from collections.abc import Sequence
from pathlib import Path

from tapedeck.audit.run import Audit, audit
from tapedeck.model.events import Work
from tapedeck.model.rules import Settings
from tapedeck.reduce.build import reduce_tapes
from tapedeck.tape.reader import Tape


def tapes_of(suite: Path) -> list[Path]:
    """The tape that lies beside a suite, under its name."""
    beside = Path(f"{suite}.tape")
    return [beside] if beside.is_file() else []


def audit_tapes(tapes: Sequence[Path], settings: Settings, routes: Sequence[str], paths: Sequence[str]) -> Work[Audit]:
    unreduced = yield from reduce_tapes([Tape(path) for path in tapes], settings, keep_all=True)
    return (yield from audit(unreduced.suite, settings, routes, paths))
