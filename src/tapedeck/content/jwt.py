"""JSON Web Tokens, read without checking their signatures."""

import json
import re
from typing import Any

from tapedeck.content.formats import base64

PATTERN = re.compile(r"eyJ[\w-]{4,}+\.[\w-]{4,}+\.[\w-]*+", re.ASCII)

DESCRIPTIVE_CLAIMS = frozenset({"iss", "aud", "azp", "scope", "scp", "scopes", "role", "roles", "typ", "token_use"})
"""Claims that say what a token is good for, and nothing of who holds it."""

SURROGATE_CLAIM = "surrogate"
"""The claim that marks a token as a stand-in."""


def claims(token: str) -> dict[str, Any] | None:
    """The payload, if the text is a JWT."""
    return _part(token, 1)


def algorithm(token: str) -> object:
    return (_part(token, 0) or {}).get("alg")


def _part(token: str, number: int) -> dict[str, Any] | None:
    payload = base64.decode(token.split(".")[number]) if PATTERN.fullmatch(token) else None
    try:
        found = json.loads(payload or "")
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None
