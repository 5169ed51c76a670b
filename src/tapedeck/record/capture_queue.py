"""The queue between the proxy's thread and the sanitizer, so that traffic goes on while a body is sanitized."""

import threading

from tapedeck.model.limits import BODY_BYTES
from tapedeck.model.recording import Captured, NotCaptured

_BATCH = 16
_TURN_SECONDS = 0.02
"""The longest that the proxy stands aside for a batch. Python runs one thread at a time, so two that work at once gain
nothing, and pay for handing over at each system call."""
_MOST_EVENTS = 128
_MOST_BYTES = 2 * BODY_BYTES


class CaptureQueue:
    """When it is full the proxy waits, which keeps memory flat and the spool close behind the traffic."""

    def __init__(self) -> None:
        self._events: list[Captured | NotCaptured] = []
        self._bytes = 0
        self._bounded, self._awaited = True, False
        self._changed = threading.Condition()

    def put(self, event: Captured | NotCaptured) -> None:
        with self._changed:
            self._events.append(event)
            self._bytes += _size(event)
            if self._awaited and self._is_ready():
                self._changed.notify()
                self._changed.wait_for(lambda: self._awaited and not self._events, _TURN_SECONDS)
            while self._bounded and self._is_full():
                self._changed.notify()
                self._changed.wait()

    def take(self, patience: float) -> list[Captured | NotCaptured]:
        """All that is there once it makes a batch, or `patience` seconds have passed."""
        with self._changed:
            self._awaited = True
            self._changed.notify()
            self._changed.wait_for(self._is_ready, patience)
            events, self._events, self._bytes, self._awaited = self._events, [], 0, False
            self._changed.notify()
            return events

    def lift_bound(self) -> None:
        """For the time in which the proxy stops, when nobody takes."""
        with self._changed:
            self._bounded = False
            self._changed.notify()

    def _is_ready(self) -> bool:
        return len(self._events) >= _BATCH or self._is_full()

    def _is_full(self) -> bool:
        return len(self._events) >= _MOST_EVENTS or self._bytes >= _MOST_BYTES


def _size(event: Captured | NotCaptured) -> int:
    return len(event.exchange.request.body) + len(event.exchange.response.body) if isinstance(event, Captured) else 0
