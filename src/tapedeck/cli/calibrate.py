"""`tapedeck calibrate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import show, show_run

if TYPE_CHECKING:
    from tapedeck.gate.recalibrate import Recalibration
    from tapedeck.model.rules import Settings
    from tapedeck.model.suite import Suite


@options.serving
def calibrate(
    path: options.SuitePath,
    runs: Annotated[int, typer.Option(metavar="N", min=3, max=50, help="How often to run the baseline.")] = 3,
    reason: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Let a calibrated suite's noise and holdout change, for this reason."),
    ] = None,
    *,
    service: options.Connection,
) -> None:
    """Take the golden answers from the old build, and learn what varies between its runs.

    Example: tapedeck calibrate tapes/shop --target http://127.0.0.1:8000 --start "./serve"
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.gate.ledger import require_reason
    from tapedeck.report.source import command
    from tapedeck.suite.folder import read_suite

    why = "" if reason is None else require_reason(reason)
    settings, suite = load_settings(**service), read_suite(path)
    if any(case.calibrated for case in suite.cases):
        _calibrate_again(path, suite, settings, runs, why)
    else:
        calibrate_into(path, suite, settings, runs, why=why)
    console.suggest_next(command("replay", path, settings))


def calibrate_into(
    path: Path, suite: "Suite", settings: "Settings", runs: int, unsound: int = 1, why: str = ""
) -> "Suite":
    """Calibrate and store a suite, or exit with the code `unsound` if the baseline does not reproduce it."""
    from tapedeck.calibrate.run import calibrate
    from tapedeck.gate.ledger import save_anew
    from tapedeck.gate.proposals import discard
    from tapedeck.replay.probes import with_probes
    from tapedeck.report.calibration import learned, lost, not_reproducible

    calibration = console.watch(calibrate(with_probes(suite, settings), settings, runs))
    if calibration.departures:
        show(not_reproducible(calibration.departures))
        raise typer.Exit(unsound)
    save_anew(path, calibration.suite, "calibrate", why or "the first calibration")
    discard(path)
    show(learned(calibration.suite, calibration.runs, [r for r in calibration.changed if r.case.split == "canary"]))
    show(lost(calibration.lost))
    return calibration.suite


def confirmed_baseline(
    path: Path, suite: "Suite", settings: "Settings", runs: int = 3, advice: str = ""
) -> tuple["Recalibration", "Suite"]:
    """Calibrate afresh, or exit 1 if the build does not pass the canary. `advice` stands in for a review."""
    from tapedeck.gate.proposals import propose
    from tapedeck.gate.recalibrate import recalibrate
    from tapedeck.report.calibration import not_reproducible
    from tapedeck.report.source import command

    outcome = console.watch(recalibrate(suite, settings, runs))
    if outcome.departures:
        show(not_reproducible(outcome.departures))
    elif outcome.canary.exit_code == 1 or not outcome.fresh:
        show_run(outcome.canary, path, settings, None)
        console.out().print(
            f"this build does not pass the canary, so the suite is unchanged{'; ' * bool(advice)}{advice}"
        )
        if not advice and propose(path, suite, outcome.canary, command("replay", path, settings)):
            console.suggest_next(["review", str(path)])
    else:
        return outcome, outcome.fresh
    raise typer.Exit(1)


def _calibrate_again(path: Path, suite: "Suite", settings: "Settings", runs: int, why: str) -> None:
    from tapedeck.gate.holdout import has_holdout
    from tapedeck.gate.ledger import save_change
    from tapedeck.gate.proposals import discard
    from tapedeck.gate.recalibrate import retaken
    from tapedeck.replay.probes import with_probes
    from tapedeck.report.recalibration import outcome_lines
    from tapedeck.report.source import command

    probed = with_probes(suite, settings)
    outcome, fresh = confirmed_baseline(path, probed, settings, runs)
    if names := [*outcome.new, *((*outcome.noisier, *outcome.holdout) if why else ())]:
        notes = {case: [f"noise at {address}" for address in found] for case, found in outcome.noisier.items()}
        save_change(path, suite, retaken(probed, fresh, names, settings), "calibrate", why or "new cases", notes)
        discard(path)
    show(outcome_lines(outcome, has_holdout=has_holdout(suite), applied=bool(why)))
    if outcome.noisier and not why:
        console.suggest_next([*command("calibrate", path, settings), "--reason", "TEXT"])
        raise typer.Exit(int(outcome.canary_varies))
