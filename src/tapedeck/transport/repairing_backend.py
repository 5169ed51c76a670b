"""An httpcore network backend whose streams repair sloppy HTTP/1 responses, as the recorder does."""

from typing import Any

import httpcore

from tapedeck.content.response_repair import ResponseRepairer
from tapedeck.transport.interface import Release


class RepairingBackend(httpcore.AsyncNetworkBackend):
    """Serves one connection at a time. Set a new `repairer` before each request."""

    repairer: ResponseRepairer
    release: Release | None = None
    """If it is set, the request's last byte is held back until this has been awaited."""

    async def connect_tcp(self, *args: Any, **options: Any) -> httpcore.AsyncNetworkStream:
        return _RepairingStream(await httpcore.AnyIOBackend().connect_tcp(*args, **options), self)


class _RepairingStream(httpcore.AsyncNetworkStream):
    def __init__(self, stream: httpcore.AsyncNetworkStream, backend: RepairingBackend) -> None:
        self._stream, self._backend = stream, backend
        self._held = b""

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._held and self._backend.release:  # the first read comes when the whole request is written
            await self._backend.release()
            await self._stream.write(self._held, timeout)
            self._held = b""
        while data := await self._stream.read(max_bytes, timeout):
            if repaired := self._backend.repairer.feed(data):
                return repaired
        return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if self._backend.release and buffer:
            buffer, self._held = self._held + buffer[:-1], buffer[-1:]
        await self._stream.write(buffer, timeout)

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def start_tls(self, *args: Any, **options: Any) -> httpcore.AsyncNetworkStream:
        return _RepairingStream(await self._stream.start_tls(*args, **options), self._backend)

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
