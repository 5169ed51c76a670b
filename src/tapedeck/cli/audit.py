"""`tapedeck audit`"""

from pathlib import Path
from typing import Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import show

_SCOPE = "A planned change"


def audit(
    suite_path: options.SuitePath,
    route: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Audit only these routes.", rich_help_panel=_SCOPE)
    ] = None,
    path: Annotated[
        list[str] | None,
        typer.Option(
            "--path", metavar="PATH", help="Audit only these values, named as in a rule.", rich_help_panel=_SCOPE
        ),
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
    from tapedeck.audit.run import audit_tapes, find_suite_tapes, run_audit
    from tapedeck.config.settings import load_settings
    from tapedeck.report.audit import beside_tape, lines, percent
    from tapedeck.report.source import command
    from tapedeck.suite.folder import read_suite

    suite, settings, scope = read_suite(suite_path), load_settings(), (route or (), path or ())
    found = console.watch(run_audit(suite, settings, *scope))
    show(lines(found, scoped=any(scope), whole=whole))
    if tapes := tape or find_suite_tapes(suite_path):
        show(beside_tape(found, console.watch(audit_tapes(tapes, settings, *scope))))
    if not found.score >= (least := min_score / 100 if min_score > 1 else min_score):
        console.show_error(f"the score is below {percent(least)}", "narrow the rules above, or calibrate the suite")
        raise typer.Exit(1)
    console.suggest_next(command("replay", suite_path, settings))
