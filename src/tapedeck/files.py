"""Writing a file whole or not at all."""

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
    """A file that takes the place of `path` when the block ends well. Missing folders are made."""
    if path.is_dir():
        raise FileError(f"{path}: this is a folder", "give the name of a file")
    real = path.resolve()  # a link stays a link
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


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into an error that names the path and says whose fault it is."""
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise FileError(f"{path}: cannot write here: {error.strerror}", "choose another place") from None
    except OSError as error:
        raise IncompleteError(f"{path}: the write failed: {error.strerror}", "check the disk and try again") from None
