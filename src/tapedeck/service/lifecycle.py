"""Give each run a service with fresh state, using the `start`, `ready` and `reset` settings."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from tapedeck.errors import ConfigError, IncompleteError, UsageError
from tapedeck.model.settings import ServiceControl, Target
from tapedeck.service.child_processes import ShellProcess, wait_for
from tapedeck.service.readiness import accepts_connections, why_not_ready, why_unreachable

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
        return self._shell.exit_code if self._shell else None

    @property
    def exited(self) -> bool:
        return self.exit_code is not None

    def output(self) -> str:
        """Return the end of its output. It may hold secrets, so scrub it before showing it."""
        return self._shell.output() if self._shell else ""


@contextmanager
def fresh_service(
    target: Target, control: ServiceControl, scrub: Scrub, variables: Mapping[str, str] | None = None
) -> Iterator[Service]:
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
            _wait_until_ready(Service(), target, control, scrub)
        yield Service()
        return
    with _start_service(target.url, control.start, variables or {}) as service:
        _wait_until_ready(service, target, control, scrub)
        _reset(control, scrub)
        yield service


def with_output(message: str, output: str, scrub: Scrub) -> str:
    """Append the last lines of the output to a message. Scrubbing comes first, since a cut could split a secret."""
    lines = [line[:500] for line in scrub(output).rstrip().splitlines()[-_SHOWN_LINES:]]
    return f"{message}; its output ended with:\n" + textwrap.indent("\n".join(lines), "    ") if lines else message


@contextmanager
def _start_service(url: str, command: str, variables: Mapping[str, str]) -> Iterator[Service]:
    def port_is_free() -> bool:
        return not accepts_connections(url)

    if not port_is_free():
        message = f"the port of {url} is already in use, so --start would judge the wrong build"
        raise UsageError(message, "stop what listens there, or leave out --start to use it")
    shell = ShellProcess(command, variables)
    try:
        yield Service(shell)
    finally:
        shell.stop(port_is_free)
        wait_for(port_is_free, _RELEASE_SECONDS)


def _wait_until_ready(service: Service, target: Target, control: ServiceControl, scrub: Scrub) -> None:
    problem = ""

    def ready_or_exited() -> bool:
        nonlocal problem
        problem = why_not_ready(target, control.ready, min(target.timeout, control.start_timeout or 1))
        return not problem or service.exited

    wait_for(ready_or_exited, control.start_timeout)
    if service.exited:
        message = f"the --start command exited with code {service.exit_code} before the run began"
        hint = "it must run the service in the foreground"
        raise IncompleteError(with_output(message, service.output(), scrub), hint)
    if problem:
        message = f"{target.url} was not ready after {control.start_timeout:g} s: {scrub(problem)}"
        hint = "check the port in --target and the path in --ready, or raise start_timeout"
        raise IncompleteError(with_output(message, service.output(), scrub), hint)


def _reset(control: ServiceControl, scrub: Scrub) -> None:
    """Run the reset command to its end. What it leaves running is left alone, since it may be the service."""
    if not control.reset:
        return
    shell = ShellProcess(control.reset)
    try:
        ended = wait_for(lambda: shell.exit_code is not None, control.start_timeout)
    finally:
        if shell.exit_code is None:
            shell.stop()
        shell.release()
    if not ended or shell.exit_code:
        how = f"exited with code {shell.exit_code}" if ended else f"did not end in {control.start_timeout:g} s"
        message = with_output(f"the --reset command {how}", shell.output(), scrub)
        raise IncompleteError(message, "it must give the service fresh state, and then exit 0")
