"""Put a reduced suite in its folder: as a new one, in place of an old one, or merged into it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.errors import FileError, UsageError
from tapedeck.gate import proposals
from tapedeck.gate.coverage import templates_of
from tapedeck.gate.holdout import has_holdout, with_holdout
from tapedeck.gate.ledger import save_anew, save_change
from tapedeck.gate.merge import keeping_pins, merge
from tapedeck.model.events import Work
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Suite
from tapedeck.reduce.build_suite import Reduction, reduce_tapes
from tapedeck.suite.folder import check_destination, read_suite
from tapedeck.tape.reader import Tape


class Stored(NamedTuple):
    suite: Suite
    added: list[Case] | None = None
    """The cases that a merge brought."""


def reduce_into(
    path: Path,
    tapes: Sequence[Path],
    settings: Settings,
    templates: Sequence[str] = (),
    *,
    keep_all: bool,
    holdout: bool,
    force: bool,
    append: bool,
) -> Work[tuple[Reduction, Stored]]:
    old = _suite_before(path, force=force, append=append)
    known = [*templates, *(templates_of(old.cases) if old and append else ())]
    reduction = yield from reduce_tapes([Tape(tape) for tape in tapes], settings, keep_all=keep_all, templates=known)
    if old and append:
        return reduction, _store_merged(path, reduction.suite, old, settings, holdout=holdout, keep_all=keep_all)
    return reduction, _store_new(path, reduction.suite, old, settings, holdout=holdout)


def _suite_before(path: Path, *, force: bool, append: bool) -> Suite | None:
    """The suite that is there. A place that will not do is refused before any work."""
    if force and append:
        raise UsageError("--force replaces a suite and --append adds to it", "pass one of them")
    check_destination(path, force=force or append)
    if append:
        return read_suite(path)
    with suppress(FileError):  # there is none, or it is so damaged that it has no pins to keep
        return read_suite(path)
    return None


def _store_new(path: Path, suite: Suite, old: Suite | None, settings: Settings, *, holdout: bool) -> Stored:
    if old and any(case.pinned for case in old.cases):
        suite = keeping_pins(suite, old, settings)
    if holdout:
        splits = {case.id: case.split for case in old.cases} if old and has_holdout(old) else {}
        suite = replace(suite, cases=tuple(replace(c, split=splits.get(c.id, c.split)) for c in suite.cases))
        suite = with_holdout(suite, seen={case.id for case in suite.cases if case.pinned or case.id in splits})
    save_anew(path, suite, "reduce", "reduced anew")
    proposals.discard(path)
    return Stored(suite)


def _store_merged(path: Path, other: Suite, old: Suite, settings: Settings, *, holdout: bool, keep_all: bool) -> Stored:
    suite, seen = merge(old, other, settings, keep_all=keep_all), {case.id for case in old.cases}
    if holdout or has_holdout(old):
        with suppress(*() if holdout else (UsageError,)):  # retirements may have left too few to hold out more
            suite = with_holdout(suite, seen)
    save_change(path, old, suite, "merge", "merged a new recording")
    return Stored(suite, [case for case in suite.cases if case.id not in seen])
