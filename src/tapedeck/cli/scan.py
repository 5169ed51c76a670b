"""`tapedeck scan`"""

from pathlib import Path
from typing import Annotated

import typer

from tapedeck.cli import console


def scan(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Tapes, suites, their files, or folders.")],
) -> None:
    """Look for secrets in tapes and suites, and exit 1 if there is one. No value is ever printed.

    Example: tapedeck scan tapes/
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.ingest.leak_scan import scan_for_leaks
    from tapedeck.report.secrets import scan_lines

    found = console.watch(scan_for_leaks(paths, load_settings()))
    for line in scan_lines(found):
        console.out().print(line)
    if found.leaks:
        raise typer.Exit(1)
