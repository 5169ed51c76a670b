"""Turn the signals that end `record` and `serve` into a stop event."""

import itertools
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """An event that the first signal sets. Later ones do nothing, so that they cannot cut the seal short."""
    stop = threading.Event()
    received = itertools.count()

    def handle(*_: object) -> None:
        is_first = next(received) == 0
        if is_first:
            stop.set()

    before = {}
    for number in _stop_signals():
        before[number] = signal.signal(number, handle)
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stop_signals() -> list[int]:
    if threading.current_thread() is not threading.main_thread():
        return []
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    if under_nohup:
        return [signal.SIGINT, signal.SIGTERM]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
