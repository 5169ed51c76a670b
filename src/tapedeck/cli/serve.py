"""`tapedeck serve`"""

from typing import Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import show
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
    from tapedeck.config.settings import load_settings
    from tapedeck.report.stub import miss_lines, summary
    from tapedeck.service.signals import stop_on_signals
    from tapedeck.stub.responder import Stub
    from tapedeck.stub.server import run_stub
    from tapedeck.suite.folder import read_suite

    def announce(url: str) -> None:
        console.err().print(f"serving {path} at {url}" + " (Ctrl-C ends it)" * (not command))

    stub = Stub(read_suite(path), on_miss=lambda miss: show(miss_lines(miss)), settings=load_settings())
    with stop_on_signals() as stop:
        status = run_stub(stub, listen, port, command or (), stop, announce)
    show([summary(stub)])
    if stub.misses:
        console.suggest_next(["record", "--target", "URL", "--port", "N", "-o", "TAPE"])
        raise typer.Exit(1)
    if status:
        raise IncompleteError(f"the command exited with {status}", "the stub answered all that it asked")
