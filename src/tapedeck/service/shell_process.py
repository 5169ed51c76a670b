"""A shell command in a process group of its own, with the end of its output kept in memory."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tapedeck.config.keys import KEY_VARIABLE

_TAIL_BYTES = 64 * 1024
_GRACE_SECONDS = 5.0


class ShellProcess:
    def __init__(self, command: str) -> None:
        inherited = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
        self._process = subprocess.Popen(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"PYTHONUNBUFFERED": "1"} | inherited,  # or a service in Python holds its last lines back
            start_new_session=True,
        )
        self._tail = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def code(self) -> int | None:
        """Its exit code, once it has one."""
        return self._process.poll()

    def output(self) -> str:
        """The last whole lines. A line cut at its start could hold half a secret, which no scrubber would know."""
        if self.code is not None:
            self._reader.join(0.2)
        tail = self._tail
        return (tail.partition(b"\n")[2] if len(tail) == _TAIL_BYTES else tail).decode(errors="replace")

    def stop(self, released: Callable[[], bool] = lambda: True) -> None:
        """Ask the whole group to end, and kill what is left of it once it has ended or had its time."""
        try:
            self._signal(signal.SIGTERM)
            wait_for(lambda: self.code is not None and not self._reader.is_alive() and released(), _GRACE_SECONDS)
        finally:
            self._signal(signal.SIGKILL)
            self._process.wait()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses to signal a group of zombies
            os.killpg(self._process.pid, number)

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while piece := os.read(pipe.fileno(), _TAIL_BYTES):
                self._tail = (self._tail + piece)[-_TAIL_BYTES:]


def wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    """Whether the condition came true in time. It is not asked again once it has."""
    began = time.monotonic()
    while not condition():
        waited = time.monotonic() - began
        if waited >= seconds:
            return False
        time.sleep(min(0.01 + waited / 20, 0.25))
    return True
