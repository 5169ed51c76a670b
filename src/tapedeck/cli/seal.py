"""`tapedeck seal`: finish a recording that was cut short."""

from pathlib import Path
from typing import Annotated

import typer

from tapedeck.cli import console
from tapedeck.cli.sealed import show_sealed, suggest_reduce, warn


def seal(
    tape: Annotated[Path, typer.Argument(help="The name that the recording was given with -o.", metavar="TAPE")],
    force: Annotated[bool, typer.Option("--force", help="Replace a tape that was written since.")] = False,
) -> None:
    """Write the tape of a recording that was killed, or that ran out of disk.

    Example: tapedeck seal shop.tape
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.ingest.seal import seal_leftovers

    sealed = console.watch(seal_leftovers(tape, load_settings(), force=force))
    show_sealed(sealed)
    if sealed.torn_bytes:
        warn(f"the last {sealed.torn_bytes:,} bytes of the recording were not written whole, and are left out")
    suggest_reduce(sealed.tapes)
