"""`tapedeck init`"""

from pathlib import Path
from typing import Annotated

import typer

from tapedeck.cli import console, options


def init(
    target: options.Target = None,
    start: options.Start = None,
    ready: options.Ready = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing tapedeck.toml.")] = False,
) -> None:
    """Write a commented tapedeck.toml here, and have git ignore .tapedeck/.

    Example: tapedeck init --target http://127.0.0.1:8000 --start "./serve"
    """
    from tapedeck.config.starter import ignore_private_folder, write_settings

    write_settings(Path("tapedeck.toml"), force=force, target=target, start=start, ready=ready)
    console.out().print("wrote tapedeck.toml")
    if ignore_private_folder(Path(".gitignore")):
        console.out().print("added .tapedeck/ to .gitignore")
    console.suggest_next(["record", *([] if target else ["--target", "URL"]), "-o", "traffic.tape"])
