"""Run a generator in a worker process, so that a long job uses a second core. The items and their order stay the same.

A new process imports the program's main module again, which not every script is written for. So there are no workers
unless the program allows them, as the command line does.
"""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tapedeck.errors import IncompleteError

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

_BATCH_SECONDS = 0.03
"""A batch is what the worker makes in this time. That bounds its size, and the wait after Ctrl-C."""
_BATCHES_AHEAD = 8
"""The worker runs ahead so that it seldom waits, but only this far, which bounds the memory."""

_least_input_bytes: int | None = None
_items: Iterator[Any]
"""In a worker, the generator that it runs."""


def allow_workers(least_input_bytes: int | None = 2**22) -> None:
    """Use a worker for an input of at least this size, or never if it is None. A small job does not repay one."""
    global _least_input_bytes
    _least_input_bytes = least_input_bytes


def batches_from_worker[T](generate: Callable[[], Iterable[T]], input_bytes: int) -> Generator[list[T]]:
    """Yield the items of `generate` in batches, and raise what it raises. Both must be picklable. Close the result.

    Batches pay even without a worker: each stage of a job runs quicker when its code stays in the processor's cache.
    """
    pool = _new_pool(generate) if _repays_worker(input_bytes) else None
    if pool is None:
        items = iter(generate())
        while batch := _take_batch(items):
            yield batch
        return
    from concurrent.futures import BrokenExecutor

    try:
        with _ctrl_c_blocked():
            batches = deque(pool.submit(_next_batch) for _ in range(_BATCHES_AHEAD))
        while batch := batches.popleft().result():
            batches.append(pool.submit(_next_batch))
            yield batch
    except BrokenExecutor:
        raise IncompleteError("a worker process was ended", "see that there is enough memory, and try again") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _repays_worker(input_bytes: int) -> bool:
    if _least_input_bytes is None or input_bytes < _least_input_bytes:
        return False
    cores = os.cpu_count() or 1
    return cores > 1


def _new_pool(generate: Callable[[], Iterable[Any]]) -> "ProcessPoolExecutor | None":
    """None in a sandbox that has no semaphores. The modules are slow to import, and most commands need none."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    try:
        return ProcessPoolExecutor(
            max_workers=1,
            mp_context=get_context("spawn"),
            initializer=_start_worker,
            initargs=(generate, gc.get_threshold()),
        )
    except (OSError, NotImplementedError):
        return None


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """A worker that starts in this block never sees Ctrl-C. Its parent does, and ends it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(generate: Callable[[], Iterable[Any]], gc_threshold: tuple[int, int, int]) -> None:
    global _items
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.set_threshold(*gc_threshold)
    _items = iter(generate())


def _exit_with_parent() -> None:
    """A worker whose parent was killed would wait for its next task for ever."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _next_batch() -> list[Any]:
    return _take_batch(_items)


def _take_batch[T](items: Iterator[T]) -> list[T]:
    batch = []
    deadline = time.monotonic() + _BATCH_SECONDS
    for item in items:
        batch.append(item)
        if time.monotonic() > deadline:
            break
    return batch
