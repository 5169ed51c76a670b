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
            hint = "upgrade tapedeck" if version > self.current else "restore the file from version control"
            raise FileError(f"{subject} has format {version}, and this tapedeck reads format {self.current}", hint)

    def upgrade(self, stored: T, version: int) -> T:
        for older in range(version, self.current):
            stored = self.steps[older](stored)
        return stored
