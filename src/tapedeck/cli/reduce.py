"""The `reduce` command."""

from pathlib import Path
from typing import Annotated

import typer

import tapedeck
from tapedeck.cli import console, options


def reduce(
    tapes: Annotated[list[Path], typer.Argument(metavar="TAPE...", help="Tapes, in the order of their recording.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="SUITE", help="The folder to write.")],
    keep_all: options.KeepAll = False,
    openapi: Annotated[Path | None, typer.Option(metavar="FILE", help="Take routes from this OpenAPI file.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing suite.")] = False,
    append: Annotated[bool, typer.Option("--append", help="Merge what is new into an existing suite.")] = False,
    holdout: Annotated[bool, typer.Option("--holdout", help="Hold out every third case until the end.")] = False,
) -> None:
    """Turn tapes into a suite of golden cases.

    Example: tapedeck reduce monday.tape tuesday.tape -o tapes/shop
    """
    from tapedeck.report.commands.reduction import reduction_lines

    with console.progress() as show:
        result = tapedeck.reduce_tapes(
            tapes,
            output,
            keep_all=keep_all,
            holdout=holdout,
            force=force,
            append=append,
            openapi=openapi,
            on_progress=show,
        )
    console.show_lines(reduction_lines(result, output))
    if result.missing_accounts:
        console.suggest_next(["init", str(output)])
        return
    console.suggest_on_fresh_service("calibrate", output)
