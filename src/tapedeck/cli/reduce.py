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
) -> None:
    """Turn tapes into a suite of golden cases.

    Example: tapedeck reduce monday.tape tuesday.tape -o tapes/shop
    """
    from tapedeck.config.openapi import load_openapi, path_templates
    from tapedeck.config.settings import load_settings
    from tapedeck.reduce.build import reduce_tapes
    from tapedeck.report.reduction import lines
    from tapedeck.suite.folder import check_destination, write_suite
    from tapedeck.tape.reader import Tape

    check_destination(output, force=force)
    templates = path_templates(load_openapi(openapi)) if openapi else []
    reducing = reduce_tapes([Tape(path) for path in tapes], load_settings(), keep_all=keep_all, templates=templates)
    reduction = console.watch(reducing)
    write_suite(reduction.suite, output, force=force)
    show(lines(reduction, output))
    console.suggest_next(["calibrate", str(output), "--target", "URL", "--start", "COMMAND"])
