"""An httpcore network backend whose streams repair sloppy HTTP/1 responses, as the recorder does."""

from typing import Any

import httpcore

from tapedeck.content.response_repair import ResponseRepairer


class RepairingBackend(httpcore.AsyncNetworkBackend):
    """Serves one connection at a time. Set a new `repairer` before each request."""

    repairer: ResponseRepairer

    async def connect_tcp(self, *args: Any, **options: Any) -> httpcore.AsyncNetworkStream:
        return _RepairingStream(await httpcore.AnyIOBackend().connect_tcp(*args, **options), self)


class _RepairingStream(httpcore.AsyncNetworkStream):
    def __init__(self, stream: httpcore.AsyncNetworkStream, backend: RepairingBackend) -> None:
        self._stream, self._backend = stream, backend

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        while data := await self._stream.read(max_bytes, timeout):
            if repaired := self._backend.repairer.feed(data):
                return repaired
        return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        await self._stream.write(buffer, timeout)

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def start_tls(self, *args: Any, **options: Any) -> httpcore.AsyncNetworkStream:
        return _RepairingStream(await self._stream.start_tls(*args, **options), self._backend)

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
