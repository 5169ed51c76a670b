"""Calibrate and replay."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Unpack

from tapedeck.api.options import AnyPath, Options, settings_of, several
from tapedeck.calibrate.run import RUNS, calibrate
from tapedeck.errors import IncompleteError, UsageError
from tapedeck.gate.ledger import save_anew
from tapedeck.gate.proposals import discard
from tapedeck.model.events import finish
from tapedeck.replay.apps import InProcess
from tapedeck.replay.run import replay
from tapedeck.replay.selection import Selection
from tapedeck.report.build import report_of
from tapedeck.report.calibration import not_reproducible
from tapedeck.report.source import source_of
from tapedeck.report.value import Report
from tapedeck.suite.folder import read_suite


def replay_suite(
    suite: AnyPath,
    *,
    cases: Sequence[str] = (),
    routes: Sequence[str] = (),
    tags: Sequence[str] = (),
    split: Literal["canary", "holdout", "all"] = "canary",
    shard: str = "",
    **options: Unpack[Options],
) -> Report:
    """Replay a suite, as `tapedeck replay` does. Differences are in the report, and raise nothing."""
    path, settings = Path(suite), settings_of(options)
    selection = Selection(cases=several(cases), routes=several(routes), tags=several(tags), split=split, shard=shard)
    run = finish(replay(read_suite(path), settings, selection))
    report = report_of(run, source_of(run, path, settings))
    if isinstance(settings, InProcess):  # no command line reaches the app
        for case in report.cases:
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
    calibration = finish(calibrate(taped, settings_of(options), runs))
    if calibration.departures:
        raise IncompleteError("\n".join(line.plain for line in not_reproducible(calibration.departures)))
    save_anew(path, calibration.suite, "calibrate", "the first calibration")
    discard(path)
