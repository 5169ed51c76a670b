"""Read one version of a file several times, although another command may replace it meanwhile."""

import io
import os
import resource
import weakref
from collections.abc import Callable
from typing import Any

_BUFFER_BYTES = 2**15
_SPARE_DESCRIPTORS = 256  # for the sockets and other files that a command opens besides the held ones


class HeldFile:
    """Keeps a file open for as long as the object lives. It can be passed to a worker process."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    def reader(self) -> io.BufferedReader:
        """A reader at the start of the file. Each has a position of its own."""
        return io.BufferedReader(_Reader(self), _BUFFER_BYTES)

    def __reduce__(self) -> tuple[Callable[[Any], "HeldFile"], tuple[Any]]:
        from multiprocessing.reduction import DupFd  # slow to import, and only a worker needs it

        return _receive, (DupFd(self.descriptor),)


def make_room_to_hold(count: int) -> None:
    """Raise the limit on open files if it is too low, as it can be for the parts of a long recording."""
    limit, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = count + _SPARE_DESCRIPTORS
    if ceiling != resource.RLIM_INFINITY:
        needed = min(needed, ceiling)
    if limit != resource.RLIM_INFINITY and limit < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, ceiling))


def _receive(duplicate: Any) -> HeldFile:
    return HeldFile(duplicate.detach())


class _Reader(io.RawIOBase):
    def __init__(self, file: HeldFile) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_CUR:
            offset += self._position
        elif whence == os.SEEK_END:
            offset += os.fstat(self._file.descriptor).st_size
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._file.descriptor, [buffer], self._position)
        self._position += count
        return count
