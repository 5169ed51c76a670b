"""Whose request an exchange is."""

import hashlib
import re
from collections.abc import Container, Iterable, Iterator

from tapedeck.content import jwt
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Sanitized, Surrogate
from tapedeck.record.recorder import is_consumer_name
from tapedeck.redact.jwt_principal import CLIENT_CLAIMS, subject_of

UNKNOWN_CONSUMER = "unknown"

_MOST_PRINCIPALS = 20
"""More principals than this are the users of a consumer, and not consumers."""

_REFUSALS = (401, 403)
_NO_PRINCIPAL = re.compile(r"cookie|[cx]srf")


def declared_consumer(request: Request, header: str, label: str = "") -> str:
    """The name that the consumer gave itself: in the header, or in the one that the recorder was told of."""
    return (request.header(header.lower()).strip() if header else "") or (label if is_consumer_name(label) else "")


def identify_consumer(exchange: Sanitized, header: str, principals: Container[str]) -> str:
    request = exchange.request
    if name := declared_consumer(request, header, exchange.client):
        return name
    principal = _principal(exchange)
    return principal if principal and principal in principals else user_agent_product(request)


def user_agent_product(request: Request) -> str:
    """The product in User-Agent, without its version. Every browser is one consumer."""
    product = re.match(r"[^\s/(]*", request.header("user-agent").strip())
    assert product
    return "browser" if product[0] == "Mozilla" else product[0] or UNKNOWN_CONSUMER


def find_consumer_principals(exchanges: Iterable[Sanitized]) -> set[str]:
    """The principals that tell consumers apart. A session's token would not be there in the next recording."""
    issued: set[str] = set()
    found: set[str] = set()
    for exchange in exchanges:
        if exchange.response.status not in _REFUSALS and len(found) <= _MOST_PRINCIPALS:
            found.add(_principal(exchange, issued))
        sent = {mark.text for mark in exchange.surrogates if mark.side == "request"}
        issued.update(mark.text for mark in exchange.surrogates if mark.text not in sent)
    found.discard("")
    return found if 2 <= len(found) <= _MOST_PRINCIPALS else set()


def _principal(exchange: Sanitized, issued: Container[str] = ()) -> str:
    """The application or else the subject of a JWT, the user of a login, or the name or digest of a key."""
    for mark in _credentials(exchange):
        if (claims := jwt.claims(mark.text)) is not None:
            return next((str(claims[name]) for name in ("azp", *CLIENT_CLAIMS) if name in claims), subject_of(claims))
        if mark.address.endswith("(login).password"):
            return next(str(leaf.value) for leaf in View(exchange.request).leaves if _is_login_user(leaf.labels))
        if mark.name or mark.text not in issued:
            return mark.name.lower() or f"key-{hashlib.sha256(mark.text.encode(errors='replace')).hexdigest()[:6]}"
    return ""


def _credentials(exchange: Sanitized) -> Iterator[Surrogate]:
    marks = (mark for mark in exchange.surrogates if (mark.side, mark.kind) == ("request", "credential"))
    return (mark for mark in marks if mark.address.startswith("header") and not _NO_PRINCIPAL.search(mark.address))


def _is_login_user(labels: tuple[str, ...]) -> bool:
    return labels[-2:] == ("basic", "user")
