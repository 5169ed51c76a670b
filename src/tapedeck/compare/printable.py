"""Differences as any report can print them: no raw bytes, and no broken characters."""

import hashlib
import re

from msgspec.structs import replace

from tapedeck.content.tree import Blob, Value
from tapedeck.model.verdict import Difference


def shown(difference: Difference) -> Difference:
    """The difference with values that any report can print."""
    return replace(difference, expected=_printable(difference.expected), actual=_printable(difference.actual))


def _printable(value: Value) -> Value:
    if isinstance(value, Blob):
        return f"<{len(value):,} bytes, sha256 {hashlib.sha256(value.encode('latin-1')).hexdigest()[:12]}>"
    if isinstance(value, str):
        return re.sub("[\ud800-\udfff]", lambda char: f"\\x{ord(char[0]) & 0xFF:02x}", value)
    if isinstance(value, dict):
        return {_printable(key): _printable(child) for key, child in value.items()}
    return [_printable(child) for child in value] if isinstance(value, list) else value
