import errno
import os
from pathlib import Path

import pytest

from tapedeck.errors import FileError, IncompleteError
from tapedeck.files import atomic_write


def write(path, data=b"new"):
    with atomic_write(Path(path)) as file:
        file.write(data)


def test_missing_folders_are_made():
    write("a/b/c")
    assert Path("a/b/c").read_bytes() == b"new"


@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), IncompleteError)]
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(fault, raised):
    write("a", b"old")
    with pytest.raises(raised), atomic_write(Path("a")) as file:
        file.write(b"half")
        raise fault
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("a", b"old")]


def test_a_link_and_a_mode_are_kept():
    Path("real").touch(0o600)
    Path("link").symlink_to("real")
    write("link")
    assert Path("link").is_symlink()
    assert (Path("real").read_bytes(), Path("real").stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write("pipe")
        assert reader.read() == b"new"


@pytest.mark.parametrize("path", [".", "file/below"])
def test_the_error_names_a_path_that_cannot_be_written(path):
    Path("file").touch()
    with pytest.raises(FileError, match=f"^{path}: "):
        write(path)
