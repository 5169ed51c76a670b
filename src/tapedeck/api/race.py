"""Look for races in the routes of a suite that write."""

from pathlib import Path
from typing import Unpack

from tapedeck.api.options import AnyPath, Options, settings_of
from tapedeck.gate.ledger import read_complete_suite
from tapedeck.model.progress import OnProgress, finish
from tapedeck.race.run import race
from tapedeck.replay.selection import CaseSelection
from tapedeck.report.build import ReportContext, build_report
from tapedeck.report.rerun_commands import command_line
from tapedeck.results.report import Report
from tapedeck.suite.folder import locate_cases
from tapedeck.suite.golden_line_numbers import GoldenLocator


def find_races(
    suite: AnyPath,
    selection: CaseSelection | None = None,
    *,
    on_progress: OnProgress | None = None,
    **options: Unpack[Options],
) -> Report:
    """Send copies of each write in turn and at once, as `tapedeck race` does. The report has a case for each route."""
    path, settings = Path(suite), settings_of(options)
    run = finish(race(read_complete_suite(path), settings, selection or CaseSelection()), on_progress)
    command = [] if settings.target.app else command_line("race", path, settings)
    return build_report(run, ReportContext(command, GoldenLocator(locate_cases(path)), str(path)))
