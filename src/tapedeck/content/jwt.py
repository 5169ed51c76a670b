"""JSON Web Tokens, read without checking their signatures."""

import json
import re
from typing import Any

from tapedeck.content.formats import base64

PATTERN = re.compile(r"eyJ[\w-]{4,}+\.[\w-]{4,}+\.[\w-]*+", re.ASCII)

DESCRIPTIVE_CLAIMS = frozenset({"iss", "aud", "azp", "scope", "scp", "scopes", "role", "roles", "typ", "token_use"})
"""Claims that describe what a token allows and do not identify its holder."""

SURROGATE_CLAIM = "surrogate"
"""The claim that marks a token as a surrogate."""

_HEADER_PART = 0
_PAYLOAD_PART = 1


def claims(token: str) -> dict[str, Any] | None:
    """The token's payload, or None if the text is not a JWT."""
    return _decode_part(token, _PAYLOAD_PART)


def algorithm(token: str) -> object:
    header = _decode_part(token, _HEADER_PART) or {}
    return header.get("alg")


def _decode_part(token: str, index: int) -> dict[str, Any] | None:
    if not PATTERN.fullmatch(token):
        return None
    text = base64.decode(token.split(".")[index])
    if not text:
        return None
    try:
        part = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return part if isinstance(part, dict) else None
