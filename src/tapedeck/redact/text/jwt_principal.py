"""Read the principal of a JWT. The token's surrogate has the same one, except that its subject may be a surrogate."""

import hmac
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tapedeck.content import jwt

CLIENT_CLAIMS = ("client_id", "cid", "appid")
_SCOPE_CLAIMS = ("scope", "scp", "scopes", "permissions")
_ROLE_CLAIM = re.compile(r"(?:^|[:/_.])(?:roles?|groups|authorities|permissions)$")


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
    if (claims := jwt.claims(token)) is None:
        return None
    return Principal(
        issuer=str(claims.get("iss", "")),
        subject=subject_of(claims),
        holder=str(claims.get(jwt.SURROGATE_CLAIM, "")),
        scopes=tuple(sorted({word for name in _SCOPE_CLAIMS for word in _as_strings(claims.get(name))})),
        roles=tuple(sorted(set(_roles(claims)))),
        audience=tuple(sorted(_as_strings(claims.get("aud")))),
        use=str(claims.get("token_use") or claims.get("token_type") or claims.get("typ") or ""),
    )


def subject_of(claims: dict[str, Any]) -> str:
    names = ("sub", "user_id", "userId", "uid", "id", "username", "email", *CLIENT_CLAIMS)
    return next((str(claims[name]) for name in names if name in claims), "")


def subject_digest(key: bytes, subject: str) -> str:
    return hmac.digest(key, f"subject {subject}".encode(errors="replace"), "sha256")[:6].hex()


def token_expiry(token: str) -> float | None:
    """When a JWT expires, in seconds since the epoch."""
    moment = (jwt.claims(token) or {}).get("exp")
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
    items = content.split() if isinstance(content, str) else content if isinstance(content, list) else []
    return [item for item in items if isinstance(item, str)]
