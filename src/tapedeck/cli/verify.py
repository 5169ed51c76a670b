"""`tapedeck verify`"""

from typing import Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import show


def verify(
    path: options.SuitePath,
    log: Annotated[bool, typer.Option("--log", help="Show who changed what, when and why.")] = False,
) -> None:
    """Check that the ledger accounts for every golden. It needs no service.

    Example: tapedeck verify tapes/shop
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.gate.ledger import unrecorded
    from tapedeck.report.review import history, unrecorded_lines
    from tapedeck.report.source import command
    from tapedeck.report.wording import counted
    from tapedeck.suite.folder import read_suite
    from tapedeck.suite.ledger import read_ledger

    suite = read_suite(path)
    if log:
        show(history(read_ledger(path)))
    if edits := unrecorded(path, suite):
        show(unrecorded_lines(edits, path))
        console.suggest_next(["accept", str(path), "--edits", "--reason", "TEXT"])
        raise typer.Exit(1)
    console.out().print(f"the ledger accounts for {counted(len(suite.cases), 'case')}", style="bold green")
    console.suggest_next(command("replay", path, load_settings()))
