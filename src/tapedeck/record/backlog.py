"""The queue between the proxy's thread and the sanitizer, so that traffic goes on while a body is sanitized."""

import threading

from tapedeck.model.limits import BODY_BYTES
from tapedeck.model.traffic import Heard, Missed

_MOST_EVENTS = 128
_MOST_BYTES = 2 * BODY_BYTES


class Backlog:
    """When it is full the proxy waits, which keeps memory flat and the spool close behind the traffic."""

    def __init__(self) -> None:
        self._events: list[Heard | Missed] = []
        self._bytes = 0
        self._bounded = True
        self._changed = threading.Condition()

    def put(self, event: Heard | Missed) -> None:
        with self._changed:
            self._events.append(event)
            self._bytes += _size(event)
            while self._bounded and self._is_full():
                self._changed.notify()
                self._changed.wait()

    def take(self, patience: float) -> list[Heard | Missed]:
        """All that is there once it is full, or `patience` seconds have passed. Batches cost less CPU than singles."""
        with self._changed:
            self._changed.wait_for(self._is_full, patience)
            events, self._events, self._bytes = self._events, [], 0
            self._changed.notify()
            return events

    def lift_bound(self) -> None:
        """For the time in which the proxy stops, when nobody takes."""
        with self._changed:
            self._bounded = False
            self._changed.notify()

    def _is_full(self) -> bool:
        return len(self._events) >= _MOST_EVENTS or self._bytes >= _MOST_BYTES


def _size(event: Heard | Missed) -> int:
    return len(event.exchange.request.body) + len(event.exchange.response.body) if isinstance(event, Heard) else 0
