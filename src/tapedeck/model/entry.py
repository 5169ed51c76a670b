"""What a reader of another tool's file yields."""

from msgspec import Struct

from tapedeck.model.exchange import Exchange


class Skipped(Struct, frozen=True):
    """An entry that gives no exchange."""

    reason: str
    """In tapedeck's own words. It never quotes the file, which has not been sanitized."""


type Entry = Exchange | Skipped

UNANSWERED = Skipped("no response")
NOT_HTTP = Skipped("not an HTTP request")
CUT_SHORT = Skipped("cut short by the end of the file")
