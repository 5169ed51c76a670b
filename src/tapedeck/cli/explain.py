"""`tapedeck explain`"""

from typing import Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import show


def explain(path: options.SuitePath, case: Annotated[str, typer.Argument(help="The case's id, or its seq.")]) -> None:
    """Show what a case protects, what it needs, and why each value is not compared exactly.

    Example: tapedeck explain tapes/shop post-orders-3f9a
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.replay.selection import find_case
    from tapedeck.report import explanation
    from tapedeck.report.source import command, only
    from tapedeck.suite.folder import read_suite

    suite, settings = read_suite(path), load_settings()
    found = find_case(suite, case)
    show(explanation.explain(suite, found, settings))
    if found.retired:
        console.suggest_next(["case", "restore", str(path), found.id, "--reason", "TEXT"])
    else:
        console.suggest_next(only(found, command("replay", path, settings)))
