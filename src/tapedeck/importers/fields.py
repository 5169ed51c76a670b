"""What HAR and cassettes share: loosely typed fields that hold as text what was sent as bytes."""

import re
from typing import Any

import msgspec

from tapedeck.content.coding import decoded
from tapedeck.model.entry import Skipped
from tapedeck.model.exchange import Message

_CODED_START = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd")  # gzip and zstd; deflate and brotli have no mark
TEXT_TYPE = re.compile(r"text/|json|xml|urlencoded", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")


def typed[T](item: Any, shape: type[T]) -> T | Skipped:
    """The item in this shape. msgspec names types and fields in its errors, and no values."""
    try:
        return msgspec.convert(item, shape, strict=False)
    except msgspec.ValidationError as error:
        return Skipped("malformed: " + re.sub(r"\[\d+\]", "[*]", str(error)))


def split_url(url: str) -> tuple[str, str]:
    """The origin, with any userinfo, and the target exactly as it is spelled. A fragment is never sent."""
    origin, target = re.findall(r"\A((?:[^/?#]*//)?[^/?#]*)([^#]*)", url.strip())[0]
    return origin, target if target.startswith("/") else "/" + target


def perhaps_coded[M: Message](message: M) -> M:
    """Decode bytes that one tool stores with their content coding and the next without, under the same headers."""
    result = decoded(message)
    if result.body or result.flaw == "over-limit" or message.body.startswith(_CODED_START):
        return result
    unreadable = TEXT_TYPE.search(message.header("content-type")) and _CONTROL.search(message.body)
    return result if unreadable else message
