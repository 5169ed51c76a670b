"""Stand in for a service, answering from the goldens of a suite."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tapedeck.api.options import AnyPath
from tapedeck.builds.child_processes import run_client
from tapedeck.checks.stub.responder import Stub
from tapedeck.results.stub import StubLog, UnmatchedRequest
from tapedeck.storage.config.settings import load_settings
from tapedeck.storage.suite.folder import read_suite
from tapedeck.transport.server import serve_http

_URL_VARIABLE = "STUB_URL"
_POLL_SECONDS = 0.02  # the end of the command is noticed at most this late


@contextmanager
def serving(
    suite: AnyPath,
    *,
    port: int = 0,
    listen: str = "127.0.0.1",
    on_miss: Callable[[UnmatchedRequest], None] = lambda _: None,
) -> Iterator[StubLog]:
    """Serve a suite for the length of the block, as `tapedeck serve` does. The yielded log has the URL."""
    settings = load_settings()
    stub = Stub(read_suite(Path(suite)), on_miss, settings.for_secrets(), settings.ignore)
    with serve_http(stub.respond, port, listen) as url:
        stub.log.url = url
        yield stub.log


def run_consumer(stub: StubLog, command: Sequence[str], stop: threading.Event) -> int:
    """Run a command with the stub's URL in STUB_URL, until it ends or `stop` is set. Return its exit status."""
    with run_client(command, {_URL_VARIABLE: stub.url}) as child:
        while child.poll() is None:
            if stop.wait(_POLL_SECONDS):
                break
    return child.returncode
