"""Serve a suite until a signal comes, or for the length of the consumer's command."""

import threading
from collections.abc import Callable, Sequence

from tapedeck.stub.answers import Stub
from tapedeck.stub.server import listening

URL_VARIABLE = "STUB_URL"


def serve(
    stub: Stub, address: str, port: int, command: Sequence[str], stop: threading.Event, announce: Callable[[str], None]
) -> int:
    """Returns the exit status of the command, or 0 if there is none."""
    with listening(stub.respond, port, address) as url:
        announce(url)
        if not command:
            stop.wait()
            return 0
        from tapedeck.record.command import running  # it loads mitmproxy, which is slow

        with running(command, {URL_VARIABLE: url}) as child:
            while child.poll() is None and not stop.wait(0.02):
                pass
        return child.returncode
