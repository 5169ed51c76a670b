"""What long work yields while it runs. The engine never prints."""

from collections.abc import Generator

from msgspec import Struct


class Progress(Struct, frozen=True):
    doing: str
    done: int = 0
    total: int | None = None


type Work[T] = Generator[Progress, None, T]
"""Yields progress, and returns its outcome."""


def finish[T](work: Work[T]) -> T:
    """Run the work to its end, with nobody watching."""
    while True:
        try:
            next(work)
        except StopIteration as stop:
            outcome: T = stop.value
            return outcome
