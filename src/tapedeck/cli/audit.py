"""The `audit` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import tapedeck
from tapedeck.cli import console, options

_scope_option = partial(typer.Option, rich_help_panel="A planned change")


def audit(
    suite_path: options.SuitePath,
    route: Annotated[list[str] | None, _scope_option(metavar="GLOB", help="Audit only these routes.")] = None,
    path: Annotated[
        list[str] | None, _scope_option("--path", metavar="PATH", help="Audit only these values, named as in a rule.")
    ] = None,
    tape: Annotated[
        list[Path] | None,
        typer.Option("--tape", metavar="TAPE", help="Score this tape too. The default is SUITE.tape, if it is there."),
    ] = None,
    min_score: Annotated[
        float,
        typer.Option(metavar="SCORE", min=0, max=100, help="Exit 1 below this: a percentage, or a share up to 1."),
    ] = 0,
    whole: Annotated[bool, typer.Option("--all", help="List everything.")] = False,
) -> None:
    """Seed faults into the golden answers, and show which of them a replay would miss. It needs no service.

    Example: tapedeck audit tapes/shop --route 'POST /orders' --path '$.total'
    """
    from tapedeck.report.commands.audit import audit_lines, percent, tape_score_lines, unasked_lines, unasked_reminder

    with console.progress() as show:
        result = tapedeck.audit_suite(
            suite_path, routes=route or (), paths=path or (), tapes=tape or (), on_progress=show
        )
    console.show_lines(unasked_lines(result.unasked, whole=whole))
    console.show_lines(audit_lines(result.suite, scoped=bool(route or path), whole=whole))
    if result.tapes:
        console.show_lines(tape_score_lines(result.suite, result.tapes))
    console.show_lines(unasked_reminder(result.unasked))
    is_percentage = min_score > 1
    least = min_score / 100 if is_percentage else min_score
    if not result.suite.score >= least:  # unlike `<`, this also fails for a bound of NaN
        console.show_error(f"the score is below {percent(least)}", "narrow the rules above, or calibrate the suite")
        raise typer.Exit(1)
    if result.unasked:
        console.suggest_on_fresh_service("extend", suite_path)
    else:
        console.suggest_on_service("replay", suite_path)
