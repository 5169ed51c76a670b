"""Run the user's command for a secret or a signature."""

import subprocess
from collections.abc import Callable, Mapping

from tapedeck.errors import MissingSecretError
from tapedeck.storage.config.keys import environment_without_key

_STDERR_LINES_SHOWN = 5  # the last lines usually name the cause


def run_secret_command(
    command: str,
    variables: Mapping[str, str],
    stdin: bytes = b"",
    *,
    subject: str,
    table: str,
    timeout: float,
    scrub: Callable[[str], str],
) -> str:
    """Return the command's stdout. An error names its `subject` and its `table`, and shows only scrubbed stderr."""
    environment = environment_without_key()
    for name, value in variables.items():
        environment[name] = value.replace("\0", "")
    try:
        done = subprocess.run(command, shell=True, env=environment, input=stdin, capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        message = f"the command for {subject} took more than {timeout:g} s"
        raise MissingSecretError(message, "it cannot ask for input; a slow one needs a longer --timeout") from None
    except OSError as error:
        raise MissingSecretError(f"the command for {subject} could not be started: {error.strerror}") from None
    if done.returncode:
        stderr = scrub(done.stderr.decode(errors="replace"))
        last_lines = stderr.strip().splitlines()[-_STDERR_LINES_SHOWN:]
        tail = "".join(f"\n  {line}" for line in last_lines)
        message = f"the command for {subject} exited with {done.returncode}{tail}"
        raise MissingSecretError(message, f"mend the command in its {table}")
    return done.stdout.decode(errors="replace")
