"""`tapedeck reduce`"""

from pathlib import Path
from typing import Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import show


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
    from tapedeck.config.openapi import load_openapi, path_templates
    from tapedeck.config.settings import load_settings
    from tapedeck.gate.store import reduce_into
    from tapedeck.report.recalibration import stored_lines
    from tapedeck.report.reduction import lines
    from tapedeck.report.source import command

    settings, templates = load_settings(), path_templates(load_openapi(openapi)) if openapi else []
    reduction, stored = console.watch(
        reduce_into(output, tapes, settings, templates, keep_all=keep_all, holdout=holdout, force=force, append=append)
    )
    show([*lines(reduction, output), *stored_lines(stored)])
    console.suggest_next(
        [*command("calibrate", output, settings), *["--start", "COMMAND"] * (not settings.starts_fresh)]
    )
