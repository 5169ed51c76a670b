"""Who sent a request, as far as its credentials tell."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from tapedeck.bind.links import Step
from tapedeck.content.address import parse_address
from tapedeck.content.names_and_ids import split_words
from tapedeck.redact.jwt_principal import principal_of

_LOGIN_WORDS = frozenset({"login", "signin", "session", "sessions", "token", "auth", "authenticate", "oauth", "in"})
_SIGNUP_WORDS = frozenset({"register", "signup", "up", "password"})

_SCHEME = parse_address("header.authorization(auth).scheme")

_principal = lru_cache(maxsize=1024)(principal_of)


class Actor(NamedTuple):
    client: str
    identity: Hashable
    """The same for all the JWTs of one principal."""
    role: str
    """In words that hold no secret and take few values."""


def actor_of(step: Step) -> Actor:
    client = step.exchange.client
    for each in step.exchange.surrogates:
        if each.side == "request" and each.kind == "credential" and each.address.startswith(("header", "query")):
            if principal := _principal(each.text):
                return Actor(client, principal, "as " + (", ".join(principal.roles or principal.scopes) or "a JWT"))
            scheme = step.request.get(_SCHEME) if each.address.startswith("header.authorization") else ""
            way = f"{each.address.partition('(')[0]} {scheme or ''}".rstrip()
            return Actor(client, each.text, f"as {each.name}" if each.name else f"with {way}")
    return Actor(client, "", "without a credential")


def is_login(step: Step) -> bool:
    """Whether a write hands out a credential for an account, and does not make the account."""
    said = set(split_words(step.route.rpartition("}")[2]))
    if step.exchange.request.method != "POST" or not said.isdisjoint(_SIGNUP_WORDS):
        return False
    handed = any(each.side == "response" and each.kind == "credential" for each in step.exchange.surrogates)
    return handed and not said.isdisjoint(_LOGIN_WORDS)
