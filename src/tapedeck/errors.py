"""The exception tree, split by exit code. Each error has a message that names its place, and may have a hint."""

from typing import ClassVar

INTERRUPTED_EXIT_CODE = 130
"""What a shell gives for a command that Ctrl-C ended."""


class TapedeckError(Exception):
    """What a command would show as an error, and end with."""

    exit_code: ClassVar[int] = 2

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageError(TapedeckError):
    """The command cannot run as it was asked to."""


class ConfigError(TapedeckError):
    """A setting is wrong."""


class FileError(TapedeckError):
    """A file is missing, damaged, too new, or in the way."""


class MissingSecretError(TapedeckError):
    """Replay needs a value that only the user has."""


class IncompleteError(TapedeckError):
    """The work began but could not be finished: a dead target, a failed write."""

    exit_code = 3
