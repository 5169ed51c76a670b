"""What the recorder's proxy and the readers of capture files give: an exchange, or the reason why there is none."""

from typing import Literal

from msgspec import Struct

from tapedeck.model.exchange import Exchange

type NotCapturedReason = Literal["unanswered", "WebSocket", "gRPC", "cleartext HTTP/2"]


class SkippedEntry(Struct, frozen=True):
    reason: str
    """In tapedeck's own words. It never quotes the file, which has not been sanitized."""


type ImportEntry = Exchange | SkippedEntry

NO_RESPONSE = SkippedEntry("no response")
NOT_HTTP = SkippedEntry("not an HTTP request")
CUT_SHORT = SkippedEntry("cut short by the end of the file")


class Captured(Struct, frozen=True):
    """An exchange as it came off the wire: not decoded, not sanitized."""

    exchange: Exchange
    address: str
    """The client's IP address."""
    rank: int
    """Its position among the exchanges, ordered by when each response began."""


class NotCaptured(Struct, frozen=True):
    """Traffic that gives no exchange, because it failed or was passed through unread."""

    why: NotCapturedReason
    detail: str = ""
    origin: str = ""
