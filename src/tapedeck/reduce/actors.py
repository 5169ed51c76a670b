"""Identify who sent a request from its credentials, and recognize logins."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from tapedeck.content.address import parse_address
from tapedeck.content.names_and_ids import split_words
from tapedeck.content.view import View
from tapedeck.model.exchange import Sanitized
from tapedeck.redact.jwt_principal import principal_of
from tapedeck.values.password_logins import SIGNUP_WORDS
from tapedeck.values.tape_step import TapeStep

_LOGIN_WORDS = frozenset({"login", "signin", "session", "sessions", "token", "auth", "authenticate", "oauth", "in"})

_SCHEME = parse_address("header.authorization(auth).scheme")


class Actor(NamedTuple):
    """The sender of a request: its client, and the credential that it used."""

    client: str
    identity: Hashable
    """The credential's surrogate, or a JWT's principal, so that all JWTs of one principal are one actor."""
    role: str
    """A description such as "as admin". It holds no secret and takes few values."""


def actor_of(exchange: Sanitized) -> Actor:
    client = exchange.client
    for each in exchange.surrogates:
        if each.side == "request" and each.kind == "credential" and each.address.startswith(("header", "query")):
            if actor := _actor_of_jwt(client, each.text):
                return actor
            scheme = View(exchange.request).get(_SCHEME) if each.address.startswith("header.authorization") else ""
            location = f"{each.address.partition('(')[0]} {scheme or ''}".rstrip()
            return Actor(client, each.text, f"as {each.name}" if each.name else f"with {location}")
    return Actor(client, "", "without a credential")


@lru_cache(maxsize=1024)
def _actor_of_jwt(client: str, token: str) -> Actor | None:
    principal = principal_of(token)
    return principal and Actor(client, principal, "as " + (", ".join(principal.roles or principal.scopes) or "a JWT"))


def is_login(step: TapeStep) -> bool:
    """Whether the step returns a credential for an existing account, as opposed to creating an account."""
    words = set(split_words(step.route.rpartition("}")[2]))
    if step.exchange.request.method != "POST" or not words.isdisjoint(SIGNUP_WORDS):
        return False
    returns_credential = any(each.side == "response" and each.kind == "credential" for each in step.exchange.surrogates)
    return returns_credential and not words.isdisjoint(_LOGIN_WORDS)
