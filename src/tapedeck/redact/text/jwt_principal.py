"""Read the principal of a JWT. The token's surrogate has the same one, except that its subject may be a surrogate."""

import hmac
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tapedeck.content import jwt

CLIENT_CLAIMS = ("client_id", "cid", "appid")
_SUBJECT_CLAIMS = ("sub", "user_id", "userId", "uid", "id", "username", "email", *CLIENT_CLAIMS)
_USE_CLAIMS = ("token_use", "token_type", "typ")
_SCOPE_CLAIMS = ("scope", "scp", "scopes", "permissions")
_ROLE_CLAIM = re.compile(r"(?:^|[:/_.])(?:roles?|groups|authorities|permissions)$")
_DIGEST_BYTES = 6
"""Stored surrogates hold a digest of this length, so it must not change."""


class Principal(NamedTuple):
    """Who a JWT was issued to, by whom and for what."""

    issuer: str = ""
    subject: str = ""
    holder: str = ""
    """A keyed digest of the real subject. Two short subjects may share a surrogate, but never a digest."""
    scopes: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    audience: tuple[str, ...] = ()
    use: str = ""


def principal_of(token: str) -> Principal | None:
    claims = jwt.claims(token)
    if claims is None:
        return None
    scopes: set[str] = set()
    for name in _SCOPE_CLAIMS:
        scopes.update(_as_strings(claims.get(name)))
    return Principal(
        issuer=str(claims.get("iss", "")),
        subject=subject_of(claims),
        holder=str(claims.get(jwt.SURROGATE_CLAIM, "")),
        scopes=tuple(sorted(scopes)),
        roles=tuple(sorted(set(_roles(claims)))),
        audience=tuple(sorted(_as_strings(claims.get("aud")))),
        use=_use_of(claims),
    )


def subject_of(claims: dict[str, Any]) -> str:
    for name in _SUBJECT_CLAIMS:
        if name in claims:
            return str(claims[name])
    return ""


def _use_of(claims: dict[str, Any]) -> str:
    for name in _USE_CLAIMS:
        if claims.get(name):
            return str(claims[name])
    return ""


def subject_digest(key: bytes, subject: str) -> str:
    digest = hmac.digest(key, f"subject {subject}".encode(errors="replace"), "sha256")
    return digest[:_DIGEST_BYTES].hex()


def token_expiry(token: str) -> float | None:
    """When a JWT expires, in seconds since the epoch."""
    claims = jwt.claims(token) or {}
    moment = claims.get("exp")
    return moment if isinstance(moment, int | float) else None


def is_role_claim(name: str) -> bool:
    return _ROLE_CLAIM.search(name) is not None


def _roles(claims: dict[str, Any]) -> Iterator[str]:
    for name, content in claims.items():
        if isinstance(content, dict):
            yield from _roles(content)
        elif is_role_claim(name) and name not in _SCOPE_CLAIMS:
            yield from _as_strings(content)


def _as_strings(content: Any) -> list[str]:
    if isinstance(content, str):
        return content.split()
    if isinstance(content, list):
        return [item for item in content if isinstance(item, str)]
    return []
