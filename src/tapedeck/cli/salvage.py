"""`tapedeck salvage`: copy what is intact out of a damaged tape."""

from pathlib import Path
from typing import Annotated

import typer

from tapedeck.cli import console
from tapedeck.cli.sealed import counted, suggest_reduce, warn


def salvage(
    tape: Annotated[Path, typer.Argument(help="The damaged tape.", metavar="TAPE")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new tape.", metavar="TAPE")],
    force: Annotated[bool, typer.Option("--force", help="Replace the new tape if it exists.")] = False,
) -> None:
    """Copy the intact exchanges of a damaged tape to a new one.

    Example: tapedeck salvage damaged.tape -o shop.tape
    """
    from tapedeck.tape.salvage import salvage

    outcome = console.watch(salvage(tape, output, force=force))
    lost = (
        "the end of the tape is gone, so the number lost is unknown"
        if outcome.lost is None
        else f"{outcome.lost:,} lost"
    )
    console.out().print(f"{output}: {counted(outcome.kept, 'exchange')} kept; {lost}")
    if outcome.header_lost:
        warn("the header was damaged: the new tape names no key, and no place where a late secret was found")
    suggest_reduce([output])
