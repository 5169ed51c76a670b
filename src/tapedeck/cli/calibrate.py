"""`tapedeck calibrate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import show, show_run

if TYPE_CHECKING:
    from tapedeck.model.rules import Settings
    from tapedeck.model.suite import Suite


@options.connecting
def calibrate(
    path: options.SuitePath,
    target: options.Target = None,
    start: options.Start = None,
    ready: options.Ready = None,
    reset: options.Reset = None,
    allow_writes: options.AllowWrites = None,
    timeout: options.Timeout = None,
    runs: Annotated[int, typer.Option(metavar="N", min=3, max=50, help="How often to run the baseline.")] = 3,
    *,
    connection: options.Connection,
) -> None:
    """Take the golden answers from the old build, and learn what varies between its runs."""
    from tapedeck.config.settings import load_settings
    from tapedeck.replay.run import replay
    from tapedeck.report.source import command
    from tapedeck.suite.folder import read_suite

    settings = load_settings(
        target=target, start=start, ready=ready, reset=reset, allow_writes=allow_writes, timeout=timeout, **connection
    )
    suite = read_suite(path)
    if any(case.calibrated for case in suite.cases):
        run = console.watch(replay(suite, settings))
        show_run(run, path, settings, None)
        console.out().print("the suite was calibrated already, so it is unchanged")
        raise typer.Exit(run.exit_code)
    calibrate_into(path, suite, settings, runs)
    console.suggest_next(command("replay", path, settings))


def calibrate_into(path: Path, suite: "Suite", settings: "Settings", runs: int, unsound: int = 1) -> "Suite":
    """Calibrate and store a suite, or exit with the code `unsound` if the baseline does not reproduce it."""
    from tapedeck.calibrate.run import calibrate
    from tapedeck.report.calibration import learned, lost, not_reproducible
    from tapedeck.suite.folder import write_suite

    calibration = console.watch(calibrate(suite, settings, runs))
    if calibration.departures:
        show(not_reproducible(calibration.departures))
        raise typer.Exit(unsound)
    write_suite(calibration.suite, path, force=True)
    show(learned(calibration.suite, calibration.runs, calibration.changed))
    show(lost(calibration.lost))
    return calibration.suite
