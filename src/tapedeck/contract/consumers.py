"""Identify the consumer that sent a request.

The first that applies gives the name: the value of `--consumer-header`, the label from the recording, the principal if
the tapes have 2 to 20, and the product in `User-Agent`. A principal is a JWT's client id or subject, the user of a
Basic login, the name of a named secret, or `key-` and a digest of an API key's surrogate, which depends on
`TAPEDECK_KEY`. More than 20 principals are taken for end users. Cookies, and tokens that the service issued, name
nobody.
"""

import hashlib
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from tapedeck.content import jwt
from tapedeck.content.view import View
from tapedeck.errors import UsageError
from tapedeck.model.exchange import (
    Request,
    Sanitized,
    Surrogate,
    dependency_name,
    describe_dependencies,
    is_consumer_name,
)
from tapedeck.redact.jwt_principal import CLIENT_CLAIMS, subject_of
from tapedeck.tape.file import Tape

UNKNOWN_CONSUMER = "unknown"

_MOST_PRINCIPALS = 20
"""If there are more principals than this, they are end users and not consumers."""

_REFUSED_STATUSES = (401, 403)
_BASIC_USER = ("basic", "user")
_SESSION_HEADER = re.compile(r"cookie|[cx]srf")
_RECORDED_SERVICE = "service"


def declared_consumer(request: Request, header: str, label: str = "") -> str:
    """The name that the consumer gave itself: in this header, or else in the label that the recorder stored."""
    if header and (name := request.header(header.lower()).strip()):
        return name
    return label if is_consumer_name(label) else ""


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
    """Find the principals that name consumers. Tokens issued on the tape do not, as the next tape has others."""
    issued: set[str] = set()
    found: set[str] = set()
    for exchange in exchanges:
        if exchange.response.status not in _REFUSED_STATUSES and len(found) <= _MOST_PRINCIPALS:
            found.add(_principal(exchange, issued))
        sent = {each.text for each in exchange.surrogates if each.side == "request"}
        issued.update(each.text for each in exchange.surrogates if each.text not in sent)
    found.discard("")
    return found if 2 <= len(found) <= _MOST_PRINCIPALS else set()


def _principal(exchange: Sanitized, issued: Container[str] = ()) -> str:
    """Name the sender by a JWT's client id or subject, a Basic login's user, or a key's name or digest."""
    for each in _credential_headers(exchange):
        if (claims := jwt.claims(each.text)) is not None:
            return next((str(claims[name]) for name in ("azp", *CLIENT_CLAIMS) if name in claims), subject_of(claims))
        if each.address.endswith("(login).password"):
            return next(str(leaf.value) for leaf in View(exchange.request).leaves if leaf.labels[-2:] == _BASIC_USER)
        if each.name or each.text not in issued:
            return each.name.lower() or f"key-{hashlib.sha256(each.text.encode(errors='replace')).hexdigest()[:6]}"
    return ""


def _credential_headers(exchange: Sanitized) -> Iterator[Surrogate]:
    for each in exchange.surrogates:
        is_credential = each.side == "request" and each.kind == "credential"
        if is_credential and each.address.startswith("header") and not _SESSION_HEADER.search(each.address):
            yield each


class DependencyCalls(Tape):
    """A service's calls to one dependency, as traffic in which the service is the consumer."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path)
        self._name, known = dependency_name(name), self.header.dependencies
        if all(each.name != self._name for each in known):
            raise UsageError(f"{path}: the tape has no dependency {self._name}", describe_dependencies(known))

    def __iter__(self) -> Iterator[Sanitized]:
        return (replace(call, client=_RECORDED_SERVICE) for call in self.calls() if call.dependency == self._name)
