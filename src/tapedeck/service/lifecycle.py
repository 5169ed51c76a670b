"""A service with fresh state for the length of one run: `start`, `ready` and `reset`."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tapedeck.errors import ConfigError, IncompleteError, UsageError
from tapedeck.model.settings import ServiceControl, Target
from tapedeck.service.readiness import accepts, why_not_ready, why_unreachable
from tapedeck.service.shell_process import ShellProcess, wait_for

type Scrub = Callable[[str], str]

START_HINT = "start the service, or have tapedeck start it with --start"

_SHOWN_LINES = 20
_RELEASE_SECONDS = 5.0


class Service:
    """The service of one run. One that tapedeck did not start has no output, and is never seen to exit."""

    def __init__(self, shell: ShellProcess | None = None) -> None:
        self._shell = shell

    @property
    def exit_code(self) -> int | None:
        return self._shell.code if self._shell else None

    @property
    def exited(self) -> bool:
        return self.exit_code is not None

    def output(self) -> str:
        """The end of its output, raw: scrub it before it is shown."""
        return self._shell.output() if self._shell else ""


@contextmanager
def fresh_service(target: Target, control: ServiceControl, scrub: Scrub) -> Iterator[Service]:
    """Start the service, or else reset it, and wait until it is ready. Given both, the reset follows the start."""
    if not target.url:
        raise UsageError("there is no target", "pass --target URL, or set target in tapedeck.toml")
    if control.ready and not control.ready.startswith("/"):
        raise ConfigError("--ready takes a path on the target", "start it with a slash, like /health")
    if not control.start:
        _reset(control, scrub)
        if control.ready and not control.reset and (why := why_unreachable(target.url, target.timeout)):
            raise IncompleteError(f"{target.url} cannot be reached: {why}", START_HINT)
        if control.ready:
            _await_ready(Service(), target, control, scrub)
        yield Service()
        return
    with _started(target.url, control.start) as service:
        _await_ready(service, target, control, scrub)
        _reset(control, scrub)
        yield service


def with_output(message: str, output: str, scrub: Scrub) -> str:
    """A message followed by the last lines of some output, scrubbed before they are cut."""
    lines = [line[:500] for line in scrub(output).rstrip().splitlines()[-_SHOWN_LINES:]]
    return f"{message}; its output ended with:\n" + textwrap.indent("\n".join(lines), "    ") if lines else message


@contextmanager
def _started(url: str, command: str) -> Iterator[Service]:
    def released() -> bool:
        return not accepts(url)

    if not released():
        raise UsageError(
            f"the port of {url} is already in use, so --start would judge the wrong build",
            "stop what listens there, or leave out --start to use it",
        )
    shell = ShellProcess(command)
    try:
        yield Service(shell)
    finally:
        shell.stop(released)
        wait_for(released, _RELEASE_SECONDS)


def _await_ready(service: Service, target: Target, control: ServiceControl, scrub: Scrub) -> None:
    obstacle = ""

    def settled() -> bool:
        nonlocal obstacle
        obstacle = why_not_ready(target, control.ready, min(target.timeout, control.start_timeout or 1))
        return not obstacle or service.exited

    wait_for(settled, control.start_timeout)
    if service.exited:
        message = f"the --start command exited with code {service.exit_code} before the run began"
        raise IncompleteError(
            with_output(message, service.output(), scrub), "it must run the service in the foreground"
        )
    if obstacle:
        message = f"{target.url} was not ready after {control.start_timeout:g} s: {scrub(obstacle)}"
        hint = "check the port in --target and the path in --ready, or raise start_timeout"
        raise IncompleteError(with_output(message, service.output(), scrub), hint)


def _reset(control: ServiceControl, scrub: Scrub) -> None:
    """Run the reset command to its end. What it leaves running is left alone, since it may be the service."""
    if not control.reset:
        return
    shell = ShellProcess(control.reset)
    try:
        ended = wait_for(lambda: shell.code is not None, control.start_timeout)
    finally:
        if shell.code is None:
            shell.stop()
    if not ended or shell.code:
        how = f"exited with code {shell.code}" if ended else f"did not end in {control.start_timeout:g} s"
        message = with_output(f"the --reset command {how}", shell.output(), scrub)
        raise IncompleteError(message, "it must give the service fresh state, and then exit 0")
