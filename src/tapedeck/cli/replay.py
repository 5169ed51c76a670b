"""`tapedeck replay`"""

from pathlib import Path
from typing import Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import ReportFiles, reporting, show_run

_SELECTION = options.SELECTION


@reporting
@options.connecting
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
    tag: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="TAG", help="Judge only cases with this tag.", rich_help_panel=_SELECTION),
    ] = None,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Judge one of N even shares of the cases.", rich_help_panel=_SELECTION)
    ] = "",
    split: options.Split = "canary",
    times: Annotated[
        int, typer.Option("--repeat", metavar="N", min=1, max=100, help="Run N times, and tell flaky from changed.")
    ] = 1,
    fail_fast: Annotated[bool | None, typer.Option("--fail-fast", help="Stop at the first case that fails.")] = None,
    contracts: Annotated[
        str | None, typer.Option(metavar="DIR", help="Name the consumers that each finding touches.")
    ] = None,
    *,
    connection: options.Connection,
    reports: ReportFiles,
) -> None:
    """Send a suite to the new build, and compare its answers with the golden ones.

    Example: tapedeck replay tapes/shop --target http://127.0.0.1:8000 --start "./serve"
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.gate.proposals import propose
    from tapedeck.gate.repeat import repeat
    from tapedeck.replay.run import Interrupted
    from tapedeck.replay.selection import Selection
    from tapedeck.report.source import command
    from tapedeck.report.timing import with_repeat_notes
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
        fail_fast=fail_fast,
        contracts=contracts,
        **connection,
    )
    if settings.contracts:
        from tapedeck.contract.check import read_valid_contracts

        read_valid_contracts(Path(settings.contracts))  # refuse bad ones before anything is sent
    selection = Selection(cases=case or (), routes=route or (), tags=tag or (), shard=shard, split=split)
    suite = read_suite(path)
    try:
        run = with_repeat_notes(console.watch(repeat(suite, settings, selection, times)))
    except Interrupted as interrupt:
        show_run(interrupt.run, path, settings, reports)
        raise
    show_run(run, path, settings, reports)
    proposed = propose(path, suite, run, command("replay", path, settings))
    if any(not result.case.calibrated and result.live for result in run.results):
        console.suggest_next(command("calibrate", path, settings))
    elif proposed:
        console.suggest_next(["review", str(path)])
    elif run.findings:
        console.suggest_next(["explain", str(path), run.findings[0].results[0].case.id])
    elif not run.exit_code:
        console.suggest_next(["audit", str(path)])
    raise typer.Exit(run.exit_code)
