"""An entry read from another tool's capture file: an exchange, or the reason why it was skipped."""

from msgspec import Struct

from tapedeck.model.exchange import Exchange


class SkippedEntry(Struct, frozen=True):
    reason: str
    """In tapedeck's own words. It never quotes the file, which has not been sanitized."""


type ImportEntry = Exchange | SkippedEntry

NO_RESPONSE = SkippedEntry("no response")
NOT_HTTP = SkippedEntry("not an HTTP request")
CUT_SHORT = SkippedEntry("cut short by the end of the file")
