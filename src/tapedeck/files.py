"""Write files atomically, and report write failures."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tapedeck.errors import FileError, IncompleteError


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block succeeds. Missing folders are created."""
    if path.is_dir():
        raise FileError(f"{path}: this is a folder", "give the name of a file")
    real = path.resolve()  # replace the target of a symbolic link, and keep the link
    draft = real.with_name(f".{secrets.token_hex(6)}.tmp")
    with writing(path):
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            with path.open("wb") as stream:
                yield stream
            return
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(real, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)


def is_draft(path: Path) -> bool:
    """Whether this is the temporary file of an `atomic_write`."""
    return path.match(".*.tmp")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into an error that names the path: exit code 2 for a bad path, otherwise 3."""
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise FileError(f"{path}: cannot write here: {error.strerror}", "choose another place") from None
    except OSError as error:
        raise IncompleteError(f"{path}: the write failed: {error.strerror}", "check the disk and try again") from None
