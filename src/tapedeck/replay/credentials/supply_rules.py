"""Get the value of a secret from its own variable, or from the first `[[supply]]` rule that matches it."""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from tapedeck.content.value_tree import NUMBER
from tapedeck.errors import MissingSecretError
from tapedeck.model.rules import Supply
from tapedeck.model.suite import SECRET_PREFIX, Secret
from tapedeck.redact.text.jwt_principal import Principal, principal_of, subject_digest, token_expiry
from tapedeck.replay.credentials.commands import run_secret_command

_MARGIN_SECONDS = 30.0  # a token is renewed this early, so that it does not expire while a request is under way
_BEARER = "bearer "


class SuppliedToken(NamedTuple):
    value: str
    renew_at: float = float("inf")


def supply_for(secret: Secret, supplies: Sequence[Supply], named: Mapping[str, str], key: bytes) -> Supply | None:
    """Find the source of a secret. A rule whose variable is unset is skipped, so that a later one can apply."""
    for name in secret.names:
        if name in named:
            return Supply(variable=SECRET_PREFIX + name)
    for rule in supplies:
        has_source = rule.command or os.environ.get(rule.variable)
        if has_source and rule_serves(rule, secret, key):
            return rule
    return None


def rule_serves(rule: Supply, secret: Secret, key: bytes) -> bool:
    """Whether a `[[supply]]` rule matches the secret by name, role and subject. No name means any principal."""
    if rule.name:
        if not any(fnmatchcase(name, rule.name.upper()) for name in secret.names):
            return False
    elif not secret.principal:
        return False
    principal = principal_of(secret.surrogate) or Principal()
    if rule.role and rule.role not in (*principal.roles, *principal.scopes):
        return False
    if not rule.subject:
        return True
    return rule.subject == principal.subject or subject_digest(key, rule.subject) == principal.holder


def fetch_token(rule: Supply, secret: Secret, timeout: float, scrub: Callable[[str], str]) -> SuppliedToken:
    """Run a rule's command, and return the token that it prints and when to renew it. Its stdout is never shown."""
    began = time.time()
    variables = _principal_variables(secret)
    output = run_secret_command(
        rule.command, variables, subject=secret.name, table="[[supply]]", timeout=timeout, scrub=scrub
    )
    value, lifetime = _parse_output(output)
    if not value or not value.isprintable():
        if value:
            printed = "more than one line"
        elif output.strip():
            printed = "no token"
        else:
            printed = "nothing"
        raise MissingSecretError(
            f"the command for {secret.name} printed {printed}",
            "it must print the value alone, or JSON with an access_token",
        )
    lifetimes = [rule.lifetime, lifetime]
    if expires := token_expiry(value):
        lifetimes.append(expires - began)
    return SuppliedToken(value, renew_at=_renewal_time(began, lifetimes))


def _renewal_time(began: float, lifetimes: list[float | None]) -> float:
    """A little before the shortest of the known lifetimes ends, but not before half of it has passed."""
    shortest = float("inf")
    for lifetime in lifetimes:
        if lifetime is not None and lifetime > 0:
            shortest = min(shortest, lifetime)
    margin = min(_MARGIN_SECONDS, shortest / 2)
    return began + shortest - margin


def strip_bearer(value: str) -> str:
    """Clean up a pasted token: remove white space, a byte order mark and a leading "Bearer"."""
    value = value.strip().lstrip("\ufeff")
    if value.lower().startswith(_BEARER):
        return value[len(_BEARER) :].lstrip()
    return value


def _principal_variables(secret: Secret) -> dict[str, str]:
    principal = principal_of(secret.surrogate) or Principal()
    about = {
        "NAME": secret.name,
        "ISSUER": principal.issuer,
        "SUBJECT": principal.subject,
        "SCOPES": " ".join(principal.scopes),
        "ROLES": " ".join(principal.roles),
        "AUDIENCE": " ".join(principal.audience),
        "CLIENT": secret.client,
    }
    return {f"TAPEDECK_PRINCIPAL_{name}": value for name, value in about.items()}


def _parse_output(output: str) -> tuple[str, float | None]:
    """The value, and its lifetime if the output is a token response (RFC 6749, 5.1). An error response has no value."""
    try:
        answer = json.loads(output)
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or answer.keys().isdisjoint({"access_token", "error"}):
        return strip_bearer(output), None
    token = str(answer.get("access_token") or "")
    lifetime = str(answer.get("expires_in"))
    if NUMBER.fullmatch(lifetime):
        return token, float(lifetime)
    return token, None
