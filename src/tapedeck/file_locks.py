"""Keep tapedeck's processes and threads out of each other's way. The system frees a lock when its holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tapedeck.errors import FileError
from tapedeck.files import writing
from tapedeck.model.limits import LOCK_SECONDS

_RETRY_SECONDS = 0.005


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Wait for a turn at the folder. The lock is on the folder itself, so it needs no file and no write access."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise FileError(f"{folder}: {error.strerror}") from None
    try:
        deadline = time.monotonic() + LOCK_SECONDS
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                message = f"{folder}: another tapedeck has held this folder for {LOCK_SECONDS:g} s"
                raise FileError(message, "it may be suspended; let it finish, or end it")
            time.sleep(_RETRY_SECONDS)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def claim_file(path: Path) -> Iterator[None]:
    """Be the only writer of a file for the length of the block, or fail at once.

    The file itself is replaced when it is written, so the lock is on a hidden file beside it.
    """
    real = path.resolve()
    lock = real.with_name(f".{real.name}.lock")
    with writing(path):
        real.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        if not _try_lock(descriptor) or not _is_still_at(lock, descriptor):
            raise FileError(f"{path}: another tapedeck is writing this file", "wait for it to end, or stop it")
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_still_at(path: Path, descriptor: int) -> bool:
    """False if the last holder deleted the file just after it was opened. A lock on it would then keep nobody out."""
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
