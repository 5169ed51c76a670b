"""Start and stop child processes: a service's shell command, and a client command."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tapedeck.errors import UsageError
from tapedeck.storage.config.keys import environment_without_key

_TAIL_BYTES = 64 * 1024
_GRACE_SECONDS = 5

_NAME_SESSION = 'echo "-$$" >&0; exec </dev/null; '
"""The shell itself tells the watchdog its session, so there is no moment at which the command runs unwatched."""
_WATCH = f"""
read -r target || exit
read -r nothing
send() {{
    kill -s "$1" -- "$target"
    result=$?
    for file in /proc/[0-9]*/stat; do
        read -r line <"$file" || continue
        set -- "$1" ${{line##*) }}  # then come the state, the parent, the group and the session
        [ "-$5" = "$target" ] && [ "-$4" != "$target" ] && kill -s "$1" "${{line%% *}}" && result=0
    done
    return $result
}}
send TERM
seconds=0
while send 0; do
    [ "$seconds" -lt {_GRACE_SECONDS} ] || {{ send KILL; exit; }}
    sleep 1
    seconds=$((seconds + 1))
done
"""


class _Watchdog:
    """A small process that ends a child when this process dies, even by SIGKILL, which allows no clean-up.

    It reads from its pipe the id of a process, or the negated id of a session. Then it waits for the pipe to close.
    """

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdin
        self.pipe = self._process.stdin

    def dismiss(self) -> None:
        self._process.kill()
        self._process.wait()
        self.pipe.close()


class ShellProcess:
    """A shell command in a session of its own, with the end of its output kept in memory.

    The session is ended if this process dies before it calls `stop` or `release`.
    """

    def __init__(self, command: str, variables: Mapping[str, str] | None = None, folder: Path | None = None) -> None:
        self._watchdog = _Watchdog()
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _NAME_SESSION + command],
            cwd=folder,
            stdin=self._watchdog.pipe,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={
                "PYTHONUNBUFFERED": "1",  # or Python buffers its last lines
                **environment_without_key(),
                **(variables or {}),
            },
            start_new_session=True,
        )
        self._tail = b""
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def output(self) -> str:
        """Return the end of the output, without a line cut at its start: scrubbing would miss half a secret."""
        if self.exit_code is not None:
            self._reader.join(0.2)
        tail = self._tail
        return (tail.partition(b"\n")[2] if len(tail) == _TAIL_BYTES else tail).decode(errors="replace")

    def stop(self, port_is_free: Callable[[], bool] = lambda: True) -> None:
        """Send SIGTERM to the session. Once it has ended or the grace period is over, kill whatever remains."""
        try:
            self._signal(signal.SIGTERM)
            wait_for(
                lambda: self.exit_code is not None and not self._reader.is_alive() and port_is_free(), _GRACE_SECONDS
            )
        finally:
            self._signal(signal.SIGKILL)
            self._process.wait()
            self.release()

    def release(self) -> None:
        """Let what still runs in the session outlive this process."""
        self._watchdog.dismiss()

    def _signal(self, number: int) -> None:
        for group in _groups_in_session(self._process.pid):
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses to signal a group of zombies
                os.killpg(group, number)

    def _read_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while piece := os.read(pipe.fileno(), _TAIL_BYTES):
                self._tail = (self._tail + piece)[-_TAIL_BYTES:]


def _groups_in_session(session: int) -> set[int]:
    """The shell's process group and, on Linux, those that programs such as `timeout` have made for themselves."""
    groups = {session}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(folder.name)) == session:
                groups.add(os.getpgid(int(folder.name)))
    return groups


def run_to_end(command: str, variables: Mapping[str, str], folder: Path, seconds: float) -> tuple[str, str]:
    """Return how the command failed, or "", and the end of its output. What it leaves running is left alone."""
    shell = ShellProcess(command, variables, folder)
    try:
        has_ended = wait_for(lambda: shell.exit_code is not None, seconds)
    finally:
        if shell.exit_code is None:
            shell.stop()
        shell.release()
    if not has_ended:
        return f"did not end in {seconds:g} s", shell.output()
    return (f"exited with code {shell.exit_code}", shell.output()) if shell.exit_code else ("", "")


def wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    """Poll until the condition is true or the time is up, and return whether it came true."""
    began = time.monotonic()
    while not condition():
        waited = time.monotonic() - began
        if waited >= seconds:
            return False
        time.sleep(min(0.01 + waited / 20, 0.25))
    return True


@contextmanager
def run_client(command: Sequence[str], variables: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """Run the command that follows `--` in `record` and `serve`, and stop it when the block ends."""
    try:
        child = subprocess.Popen(command, env=os.environ | variables)
    except OSError as error:
        hint = "after -- come a program and its arguments; for a shell line, use: -- sh -c 'LINE'"
        raise UsageError(f"cannot run {command[0]}: {error.strerror}", hint) from None
    watchdog = _Watchdog()
    try:
        watchdog.pipe.write(b"%d\n" % child.pid)
        yield child
    finally:
        child.terminate()
        try:
            child.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
        watchdog.dismiss()
