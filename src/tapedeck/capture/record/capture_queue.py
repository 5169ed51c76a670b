"""The queue between the proxy's thread and the sanitizer, so that traffic goes on while a body is sanitized."""

import threading

from tapedeck.model.capture_events import Captured, NotCaptured

_BATCH_SIZE = 16
"""Events are handed over this many at a time, since each handover costs a switch of threads."""
_HANDOVER_SECONDS = 0.02
"""The longest that the proxy pauses while a batch is processed. Python runs one thread at a time, so running both at
once gains nothing, and costs a thread switch at each system call."""
_MAX_EVENTS = 128
"""This bounds how far the spool lags behind the traffic."""
_MAX_BYTES = 16 * 2**20
"""This bounds the memory that the queued bodies take."""


class CaptureQueue:
    """A bounded queue of events. When it is full the proxy waits, which bounds memory and the spool's lag."""

    def __init__(self) -> None:
        self._events: list[Captured | NotCaptured] = []
        self._bytes = 0
        self._bounded = True
        self._taker_waiting = False
        self._changed = threading.Condition()

    def put(self, event: Captured | NotCaptured) -> None:
        with self._changed:
            self._events.append(event)
            if isinstance(event, Captured):
                self._bytes += len(event.exchange.request.body) + len(event.exchange.response.body)
            if self._taker_waiting and self._has_batch():
                self._changed.notify()
                self._changed.wait_for(self._is_taker_idle, _HANDOVER_SECONDS)
            while self._bounded and self._is_full():
                self._changed.notify()
                self._changed.wait()

    def take(self, timeout: float) -> list[Captured | NotCaptured]:
        """Return all queued events, once they make a batch or `timeout` seconds have passed."""
        with self._changed:
            self._taker_waiting = True
            self._changed.notify()
            self._changed.wait_for(self._has_batch, timeout)
            events = self._events
            self._events = []
            self._bytes = 0
            self._taker_waiting = False
            self._changed.notify()
            return events

    def remove_limit(self) -> None:
        """Let `put` return when the queue is full. Nothing takes events while the proxy shuts down."""
        with self._changed:
            self._bounded = False
            self._changed.notify()

    def _is_taker_idle(self) -> bool:
        return self._taker_waiting and not self._events

    def _has_batch(self) -> bool:
        return len(self._events) >= _BATCH_SIZE or self._is_full()

    def _is_full(self) -> bool:
        return len(self._events) >= _MAX_EVENTS or self._bytes >= _MAX_BYTES
