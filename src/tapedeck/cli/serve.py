"""`tapedeck serve`: run a stub that answers from a suite."""

from typing import Annotated

import typer

import tapedeck
from tapedeck.cli import console, options
from tapedeck.cli.console import show_lines
from tapedeck.cli.signals import stop_on_signals
from tapedeck.errors import IncompleteError


def serve(
    path: options.SuitePath,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="A consumer to run. It gets STUB_URL.")
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The default is any free port.")] = 0,
    listen: Annotated[str, typer.Option(metavar="ADDRESS", help="The address for consumers.")] = "127.0.0.1",
) -> None:
    """Stand in for the service, answering from a suite's goldens, until Ctrl-C or the end of a command.

    Example: tapedeck serve tapes/shop --port 8000 -- npm test
    """
    from tapedeck.report.commands.stub import miss_lines, stub_summary

    status = 0
    serving = tapedeck.serving(path, port=port, listen=listen, on_miss=lambda miss: show_lines(miss_lines(miss)))
    with stop_on_signals() as stop, serving as stub:
        if command:
            console.err().print(f"serving {path} at {stub.url}")
            status = tapedeck.run_consumer(stub, command, stop)
        else:
            console.err().print(f"serving {path} at {stub.url} (Ctrl-C ends it)")
            stop.wait()
    show_lines([stub_summary(stub)])
    if stub.misses:
        console.suggest_next(["record", "--target", "URL", "--port", "N", "-o", "TAPE"])
        raise typer.Exit(1)
    if status:
        raise IncompleteError(f"the command exited with {status}", "the stub answered all that it asked")
