"""Run the client command that follows `--` in `record` and `serve`, and stop it afterwards."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tapedeck.errors import UsageError

_SHUTDOWN_SECONDS = 5


@contextmanager
def run_client(command: Sequence[str], variables: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    try:
        child = subprocess.Popen(command, env=os.environ | variables)
    except OSError as error:
        hint = "after -- come a program and its arguments; for a shell line, use: -- sh -c 'LINE'"
        raise UsageError(f"cannot run {command[0]}: {error.strerror}", hint) from None
    try:
        yield child
    finally:
        child.terminate()
        try:
            child.wait(_SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
