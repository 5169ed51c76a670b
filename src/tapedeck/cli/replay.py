"""`tapedeck replay`"""

from typing import Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import ReportFiles, reporting, show_run

_SELECTION = "Selection"


@reporting
def replay(
    path: options.SuitePath,
    target: options.Target = None,
    start: options.Start = None,
    ready: options.Ready = None,
    reset: options.Reset = None,
    allow_writes: options.AllowWrites = None,
    timeout: options.Timeout = None,
    concurrency: options.Concurrency = None,
    strict: Annotated[bool | None, typer.Option("--strict", help="Allow no noise that is only assumed.")] = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Judge only this case.", rich_help_panel=_SELECTION)
    ] = None,
    route: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Judge only these routes.", rich_help_panel=_SELECTION)
    ] = None,
    *,
    reports: ReportFiles,
) -> None:
    """Send a suite to the new build, and compare its answers with the golden ones."""
    from tapedeck.config.settings import load_settings
    from tapedeck.replay.run import replay
    from tapedeck.replay.selection import Selection
    from tapedeck.report.source import command
    from tapedeck.suite.folder import read_suite

    settings = load_settings(
        target=target,
        start=start,
        ready=ready,
        reset=reset,
        allow_writes=allow_writes,
        timeout=timeout,
        concurrency=concurrency,
        strict=strict,
    )
    run = console.watch(replay(read_suite(path), settings, Selection(case or (), route or ())))
    show_run(run, path, settings, reports)
    if any(not result.case.calibrated and result.live for result in run.results):
        console.suggest_next(command("calibrate", path, settings))
    elif run.findings:
        console.suggest_next(["explain", str(path), run.findings[0].results[0].case.id])
    raise typer.Exit(run.exit_code)
