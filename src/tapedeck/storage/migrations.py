"""One-step migrations, which bring a file of an older format up to the current one.

A reader has a table such as `Migrations(2, {1: step})`. A step gets the data before it is decoded, and returns it as
the next format would have stored it. A released field never changes its name or meaning.
"""

from collections.abc import Callable
from typing import NamedTuple

from tapedeck.errors import FileError


class Migrations[T](NamedTuple):
    current: int
    """The version that this release writes."""
    steps: dict[int, Callable[[T], T]]
    """For each older version, the function that converts it to the next."""

    def can_read(self, version: int) -> bool:
        return version == self.current or version in self.steps

    def check(self, version: int, subject: str) -> None:
        """Raise FileError for a version that cannot be read. `subject` is like `PATH: the suite`."""
        if not self.can_read(version):
            raise _version_error(version, self.current, subject)

    def upgrade(self, stored: T, version: int) -> T:
        for older in range(version, self.current):
            stored = self.steps[older](stored)
        return stored


def check_version(version: int, current: int, subject: str) -> None:
    """Raise FileError unless a release up to this one wrote this version."""
    if not 1 <= version <= current:
        raise _version_error(version, current, subject)


def _version_error(version: int, current: int, subject: str) -> FileError:
    hint = "upgrade tapedeck" if version > current else "restore the file from version control"
    return FileError(f"{subject} has format {version}, and this tapedeck reads format {current}", hint)
