"""The commands on secrets: `secrets` and `scan`."""

from pathlib import Path
from typing import Annotated

import typer

import tapedeck
from tapedeck.cli import console, options


def secrets(path: options.SuitePath) -> None:
    """List the secrets that replay needs or can be given, and where each comes from now. No value is ever printed.

    Example: tapedeck secrets tapes/shop
    """
    from tapedeck.report.commands.secrets import secret_lines

    console.show_lines(secret_lines(tapedeck.list_secrets(path)))


def scan(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Tapes, suites, their files, or folders.")],
) -> None:
    """Look for secrets in tapes and suites, and exit 1 if there is one. No value is ever printed.

    Example: tapedeck scan tapes/
    """
    from tapedeck.report.commands.secrets import scan_lines

    with console.progress() as show:
        result = tapedeck.scan_files(paths, on_progress=show)
    console.show_lines(scan_lines(result))
    if result.leaks:
        raise typer.Exit(1)
