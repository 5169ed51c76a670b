"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

_SERVICE = "The service"

SuitePath = Annotated[Path, typer.Argument(metavar="SUITE", help="The suite's folder.")]
Target = Annotated[str | None, typer.Option(metavar="URL", help="Where the service listens.", rich_help_panel=_SERVICE)]
Start = Annotated[
    str | None,
    typer.Option(
        metavar="COMMAND", help="Runs the service in the foreground, with fresh state.", rich_help_panel=_SERVICE
    ),
]
Ready = Annotated[
    str | None, typer.Option(metavar="PATH", help="Answers below 500 once the service is up.", rich_help_panel=_SERVICE)
]
Reset = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Gives a running service fresh state.", rich_help_panel=_SERVICE)
]
AllowWrites = Annotated[
    bool | None,
    typer.Option("--allow-writes", help="Send writes to a target on another machine.", rich_help_panel=_SERVICE),
]
Timeout = Annotated[float | None, typer.Option(metavar="SECONDS", help="The time that one exchange may take.")]
Concurrency = Annotated[int | None, typer.Option(metavar="N", help="How many reads may be under way at once.")]
KeepAll = Annotated[bool, typer.Option("--keep-all", help="Make a case of every exchange.")]
