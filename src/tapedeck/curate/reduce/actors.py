"""Identify who sent a request from its credentials, and recognize logins."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from tapedeck.content.address import parse_address
from tapedeck.content.names_and_ids import split_words
from tapedeck.content.view import View
from tapedeck.model.exchange import Sanitized, Surrogate
from tapedeck.redact.text.jwt_principal import principal_of
from tapedeck.verdict.values.requests.password_logins import SIGNUP_WORDS
from tapedeck.verdict.values.requests.tape_step import TapeStep

_LOGIN_WORDS = frozenset({"login", "signin", "session", "sessions", "token", "auth", "authenticate", "oauth", "in"})

_SCHEME = parse_address("header.authorization(auth).scheme")


class Actor(NamedTuple):
    """The sender of a request: its client, and the credential that it used."""

    client: str
    identity: Hashable
    """The credential's surrogate, or a JWT's principal, so that all JWTs of one principal are one actor."""
    role: str
    """A description such as "as admin". It holds no secret and takes few values."""

    @property
    def sender(self) -> tuple[str, Hashable]:
        """The client and the identity, which tell one sender from another."""
        return self.client, self.identity


def sent_credentials(exchange: Sanitized) -> list[Surrogate]:
    """The surrogates of the credentials in the request."""
    credentials = []
    for surrogate in exchange.surrogates:
        if surrogate.side == "request" and surrogate.kind == "credential":
            credentials.append(surrogate)
    return credentials


def actor_of(exchange: Sanitized) -> Actor:
    for credential in sent_credentials(exchange):
        if not credential.address.startswith(("header", "query")):
            continue
        if actor := _actor_of_jwt(exchange.client, credential.text):
            return actor
        return Actor(exchange.client, credential.text, _role_of(credential, exchange))
    return Actor(exchange.client, "", "without a credential")


def _role_of(credential: Surrogate, exchange: Sanitized) -> str:
    """Describe a credential by its name, or else by where and under which scheme it was sent."""
    if credential.name:
        return f"as {credential.name}"
    location, _, _ = credential.address.partition("(")
    if location.startswith("header.authorization"):
        scheme = View(exchange.request).get(_SCHEME)
        if scheme:
            return f"with {location} {scheme}"
    return f"with {location}"


@lru_cache(maxsize=1024)
def _actor_of_jwt(client: str, token: str) -> Actor | None:
    principal = principal_of(token)
    if not principal:
        return None
    roles = ", ".join(principal.roles or principal.scopes)
    return Actor(client, principal, f"as {roles or 'a JWT'}")


def is_login(step: TapeStep) -> bool:
    """Whether the step returns a credential for an existing account, as opposed to creating an account."""
    if step.exchange.request.method != "POST":
        return False
    _, _, after_last_id = step.route.rpartition("}")
    words = set(split_words(after_last_id))
    if not words.isdisjoint(SIGNUP_WORDS) or words.isdisjoint(_LOGIN_WORDS):
        return False
    returned_kinds = {surrogate.kind for surrogate in step.exchange.surrogates if surrogate.side == "response"}
    return "credential" in returned_kinds
