"""Calibrate and replay."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack, get_args

from tapedeck.api.options import AnyPath, Options, settings_of, several
from tapedeck.calibrate.run import RUNS, calibrate
from tapedeck.contract.check import add_affected_consumers, read_valid_contracts
from tapedeck.errors import IncompleteError, UsageError
from tapedeck.gate.ledger import save_anew
from tapedeck.gate.proposals import discard, propose
from tapedeck.gate.repeat import repeat as repeated
from tapedeck.model.events import finish
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Splits
from tapedeck.replay.apps import InProcess
from tapedeck.replay.probes import with_probes
from tapedeck.replay.selection import Selection
from tapedeck.report.build import report_of
from tapedeck.report.calibration import not_reproducible
from tapedeck.report.source import command, source_of
from tapedeck.report.timing import with_repeat_notes
from tapedeck.report.value import Report
from tapedeck.suite.folder import read_suite


def replay_suite(
    suite: AnyPath,
    *,
    cases: Sequence[str] = (),
    routes: Sequence[str] = (),
    tags: Sequence[str] = (),
    split: Splits = "canary",
    shard: str = "",
    repeat: int = 1,
    **options: Unpack[Options],
) -> Report:
    """Replay a suite, as `tapedeck replay` does. Differences are in the report, and raise nothing."""
    if split not in get_args(Splits.__value__):
        raise UsageError(f'"{split}" is no split', "give canary, holdout or all")
    if repeat < 1:
        raise UsageError(f"a suite cannot be run {repeat} times", "give repeat=1 or more")
    selection = Selection(cases=several(cases), routes=several(routes), tags=several(tags), split=split, shard=shard)
    return replay_selection(Path(suite), settings_of(options), selection, repeat)


def replay_selection(path: Path, settings: Settings, selection: Selection, times: int = 1) -> Report:
    if settings.contracts:
        read_valid_contracts(Path(settings.contracts))  # refuse bad ones before anything is sent
    suite = read_suite(path)
    run = with_repeat_notes(finish(repeated(suite, settings, selection, times)))
    report = report_of(run, source_of(run, path, settings))
    if settings.contracts:
        add_affected_consumers(report, run, Path(settings.contracts))
    in_process = isinstance(settings, InProcess)  # no command line reaches the app
    propose(path, suite, run, () if in_process else command("replay", path, settings))
    for case in report.cases if in_process else ():
        case.rerun = ""
    return report


def calibrate_suite(suite: AnyPath, *, runs: int = RUNS, **options: Unpack[Options]) -> None:
    """Take a new suite's golden answers from the old build and store them, as `tapedeck calibrate` does."""
    path = Path(suite)
    taped = read_suite(path)
    if runs < RUNS:
        raise UsageError(f"calibration needs {RUNS} runs or more", "with fewer, too much comes out alike by chance")
    if any(case.calibrated for case in taped.cases):
        raise UsageError(f"{path}: the suite is calibrated already", "tapedeck calibrate proposes changes for review")
    settings = settings_of(options)
    calibration = finish(calibrate(with_probes(taped, settings), settings, runs))
    if calibration.departures:
        raise IncompleteError("\n".join(line.plain for line in not_reproducible(calibration.departures)))
    save_anew(path, calibration.suite, "calibrate", "the first calibration")
    discard(path)
