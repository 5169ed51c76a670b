"""`tapedeck budget`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import show, show_run
from tapedeck.errors import UsageError

if TYPE_CHECKING:
    from tapedeck.gate.budget import Timing
    from tapedeck.model.rules import Settings
    from tapedeck.model.suite import Suite


@options.serving
def budget(
    path: options.SuitePath,
    most: Annotated[float | None, typer.Option("--max", min=0, metavar="SECONDS", help="The budget.")] = None,
    warn: Annotated[bool, typer.Option("--warn", help="Exit 0 although the suite is over its budget.")] = False,
    core: Annotated[str, typer.Option(metavar="TAG", help="Tag the cases that cover most within the budget.")] = "",
    tag: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="Time only cases with this tag.")
    ] = None,
    concurrency: options.Concurrency = None,
    *,
    service: options.Connection,
) -> None:
    """Replay three times, and hold the median to a budget.

    Example: tapedeck budget tapes/shop --target http://127.0.0.1:8000 --start "./serve" --max 10
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.gate.budget import time_suite
    from tapedeck.gate.curate import checked_tag
    from tapedeck.replay.selection import Selection
    from tapedeck.report.source import command
    from tapedeck.report.timing import timing_lines
    from tapedeck.suite.folder import read_suite

    settings, suite = load_settings(budget=most, concurrency=concurrency, **service), read_suite(path)
    if not settings.budget:
        raise UsageError("there is no budget", "pass --max SECONDS, above 0, or set budget in tapedeck.toml")
    core = core and checked_tag(core)
    timing = console.watch(time_suite(suite, settings, Selection(tags=tag or ())))
    if code := timing.runs[-1].exit_code:
        show_run(timing.runs[-1], path, settings, None)
        console.out().print("the time of a suite counts only when it is green")
        console.suggest_next(command("replay", path, settings))
        raise typer.Exit(code)
    show(timing_lines(timing, suite, settings.budget))
    over = timing.median > settings.budget
    if core:
        _tag_core(path, suite, settings, timing, core)
    if over and not core:
        console.suggest_next([*command("budget", path, settings), "--max", f"{settings.budget:g}", "--core", "fast"])
    else:
        console.suggest_next([*command("replay", path, settings), *["--tag", core] * bool(core)])
    raise typer.Exit(int(over and not warn))


def _tag_core(path: Path, suite: "Suite", settings: "Settings", timing: "Timing", tag: str) -> None:
    from tapedeck.gate.budget import fast_core, tagged
    from tapedeck.report.timing import core_line
    from tapedeck.suite.folder import write_suite

    core = fast_core(suite, settings, timing)
    if not core.cases:
        hint = f"starting, stopping and comparing take {timing.overhead:.2f} s; raise --max, or use --reset"
        raise UsageError(f"no case fits in {settings.budget:g} s, so the tags are as they were", hint)
    write_suite(tagged(suite, core.cases, tag), path, force=True)
    show([core_line(core, tag)])
