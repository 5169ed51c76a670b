"""Show the end of what a command printed, without its secrets."""

import textwrap
from collections.abc import Callable

type Scrub = Callable[[str], str]

START_HINT = "start the service, or have tapedeck start it with --start"

_SHOWN_LINES = 20
_SHOWN_CHARACTERS = 500
"""With `_SHOWN_LINES`, enough for the end of a traceback, and little enough for an error message."""


def with_output(message: str, output: str, scrub: Scrub) -> str:
    """Append the last lines of the output to a message. Scrubbing comes first, since a cut could split a secret."""
    lines = scrub(output).rstrip().splitlines()[-_SHOWN_LINES:]
    if not lines:
        return message
    shown = "\n".join(line[:_SHOWN_CHARACTERS] for line in lines)
    return f"{message}; its output ended with:\n" + textwrap.indent(shown, "    ")
