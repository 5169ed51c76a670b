"""The arguments and flags that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

_SERVICE = "The service"
SELECTION = "Selection"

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
Split = Annotated[
    Literal["canary", "holdout", "all"],
    typer.Option(help="Open the holdout, alone or with the canary.", rich_help_panel=SELECTION),
]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the suite's ledger.")]

type Connection = dict[str, Any]
"""Flags that the API takes as its options."""

_CONNECTION: dict[str, tuple[Any, list[str], str | None, str]] = {
    # setting: type, flags, metavar, help
    "request_headers": (list[str], ["--header", "-H"], "'NAME: VALUE'", "Send this header with every case."),
    "rate": (float, ["--rate"], "N", "Begin at most this many requests a second."),
    "http2": (bool, ["--http2"], None, "Speak HTTP/2, and nothing else."),
    "ca": (str, ["--ca"], "PEM", "Trust this CA for the service."),
    "client_cert": (str, ["--client-cert"], "PEM", "Show the service this certificate and key."),
    "insecure": (bool, ["--insecure"], None, "Trust whatever certificate the service shows."),
}


def connecting(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags for how to reach the service, in place of its `*, connection: Connection`."""
    return _gathering(command, "connection", {})


def serving(command: Callable[..., None]) -> Callable[..., None]:
    """As `connecting`, with the flags for which service it is as well, in place of `*, service: Connection`."""
    kinds = {"target": Target, "start": Start, "ready": Ready, "reset": Reset}
    return _gathering(command, "service", kinds | {"allow_writes": AllowWrites, "timeout": Timeout})


def _gathering(command: Callable[..., None], into: str, more: dict[str, Any]) -> Callable[..., None]:
    @wraps(command)
    def with_flags(**given: Any) -> None:
        gathered = {flag.name: given.pop(flag.name) for flag in flags}
        command(**given, **{into: gathered})

    own = [parameter for parameter in signature(command).parameters.values() if parameter.name != into]
    flags = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in more.items()]
    flags += [_flag(name, *how) for name, how in _CONNECTION.items()]
    vars(with_flags)["__signature__"] = signature(command).replace(parameters=[*own, *flags])
    return with_flags


def _flag(name: str, kind: Any, flags: list[str], metavar: str | None, help: str) -> Parameter:
    option = typer.Option(*flags, metavar=metavar, help=help, rich_help_panel="The connection")
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])
