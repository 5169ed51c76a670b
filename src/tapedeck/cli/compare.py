"""`tapedeck compare`"""

from pathlib import Path
from typing import Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.calibrate import calibrate_into
from tapedeck.cli.verdict import ReportFiles, reporting, show_run

_OLD, _NEW = "The old build", "The new build"
_START, _RESET = "Runs it in the foreground, with fresh state.", "Gives it fresh state while it runs."


@reporting
@options.connecting
def compare(
    traffic: Annotated[Path, typer.Argument(help="A tape, or any file that `import` reads.")],
    baseline: Annotated[str, typer.Option(metavar="URL", help="Where it listens.", rich_help_panel=_OLD)],
    candidate: Annotated[str, typer.Option(metavar="URL", help="Where it listens.", rich_help_panel=_NEW)],
    baseline_start: Annotated[str, typer.Option(metavar="COMMAND", help=_START, rich_help_panel=_OLD)] = "",
    baseline_reset: Annotated[str, typer.Option(metavar="COMMAND", help=_RESET, rich_help_panel=_OLD)] = "",
    candidate_start: Annotated[str, typer.Option(metavar="COMMAND", help=_START, rich_help_panel=_NEW)] = "",
    candidate_reset: Annotated[str, typer.Option(metavar="COMMAND", help=_RESET, rich_help_panel=_NEW)] = "",
    ready: options.Ready = None,
    allow_writes: options.AllowWrites = None,
    timeout: options.Timeout = None,
    concurrency: options.Concurrency = None,
    keep_all: options.KeepAll = False,
    host: Annotated[
        list[str] | None, typer.Option("--host", metavar="HOST", help="Take this host from the file.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="SUITE", help="Keep the suite here.")] = None,
    *,
    connection: options.Connection,
    reports: ReportFiles,
) -> None:
    """Go from traffic to a verdict on two builds: reduce, calibrate on the old one, replay on the new.

    Example: tapedeck compare shop.tape --baseline http://127.0.0.1:8000 --candidate http://127.0.0.1:8001
    """
    from tapedeck.config.keys import private_folder
    from tapedeck.config.settings import load_settings
    from tapedeck.gate.two_builds import suite_from
    from tapedeck.replay.run import replay
    from tapedeck.suite.folder import check_destination

    shared = {"ready": ready, "allow_writes": allow_writes, "timeout": timeout, "concurrency": concurrency}
    old = load_settings(target=baseline, start=baseline_start, reset=baseline_reset, **shared, **connection)
    new = load_settings(target=candidate, start=candidate_start, reset=candidate_reset, **shared, **connection)
    path = output or private_folder() / "compared"
    check_destination(path, force=not output)
    suite = console.watch(suite_from(traffic, old, host or (), keep_all=keep_all))
    run = console.watch(replay(calibrate_into(path, suite, old, 3, unsound=3), new))
    show_run(run, path, new, reports)
    if run.findings:
        console.suggest_next(["explain", str(path), run.findings[0].results[0].case.id])
    raise typer.Exit(run.exit_code)
