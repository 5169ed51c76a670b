"""What long work yields while it runs. The engine never prints."""

from collections.abc import Callable, Generator
from contextlib import closing

from msgspec import Struct


class Progress(Struct, frozen=True):
    doing: str
    done: int = 0
    total: int | None = None


type Work[T] = Generator[Progress, None, T]
"""Yields progress, and returns its outcome."""

type OnProgress = Callable[[Progress], None]


def finish[T](work: Work[T], on_progress: OnProgress | None = None) -> T:
    """Run the work to its end, and return its outcome."""
    with closing(work):
        while True:
            try:
                progress = next(work)
            except StopIteration as stop:
                outcome: T = stop.value
                return outcome
            if on_progress:
                on_progress(progress)
