"""`tapedeck export`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from tapedeck.cli import console
from tapedeck.cli.sealed import counted, warn


def export(
    tape: Annotated[Path, typer.Argument(metavar="TAPE", help="The tape to read.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The HAR file to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
) -> None:
    """Write a tape as HAR, for mitmproxy or a browser's network panel.

    Example: tapedeck export shop.tape -o shop.har
    """
    from tapedeck.importers.har_export import export_har
    from tapedeck.tape.reader import Tape

    report = console.watch(export_har(Tape(tape), output, force=force))
    console.out().print(f"{output}: {counted(report.exported, 'exchange')}")
    if report.withheld:
        warn(f"left out {counted(report.withheld, 'marker')} where the sanitizer had failed")
    console.err().print(Text.assemble(("next:", "bold cyan"), " ", shlex.join(["mitmweb", "-n", "-r", str(output)])))
