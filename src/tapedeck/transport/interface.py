"""What all transports share: their interface, their errors, and the default port of each scheme."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from tapedeck.model.exchange import Request, Response

type StreamEnd = Callable[[Response], bool]
"""Given the response so far, returns whether to stop reading a stream that would stay open."""
type Release = Callable[[], Awaitable[None]]
"""Awaited before the last byte of a request is sent, so that several requests can end at one moment."""


class Transport(Protocol):
    async def send(self, request: Request, until: StreamEnd | None = None, release: Release | None = None) -> Response:
        """Return the response without its content coding, or raise TransportError."""


class TransportError(Exception):
    """This exchange failed. The text may quote the request, so it must be scrubbed."""


class UnreachableError(TransportError):
    """No connection could be made, so later exchanges would fail too."""

    def __init__(self, message: str, *, is_about_certificate: bool = False) -> None:
        super().__init__(message)
        self.is_about_certificate = is_about_certificate


def default_port(scheme: str) -> int:
    return 443 if scheme == "https" else 80
