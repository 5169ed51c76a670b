"""The secrets that a suite needs, and the leaks that a scan found."""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tapedeck.model.suite import Secret


class Leak(NamedTuple):
    place: str
    what: str


class LeakScan(Struct):
    leaks: list[Leak] = []
    files: int = 0
    skipped: list[Path] = []
    """Files that were named, but are neither a tape nor part of a suite."""


class SecretStatus(NamedTuple):
    """A secret that the cases of a suite carry. It never holds the value."""

    secret: Secret
    routes: list[str]
    """The route of each case that carries it."""
    source: str
    """The variable or "a command" that supplies it now, or the empty string."""
    missing: str
    """The variable to set, if the secret is required and nothing supplies it."""
    tokens: int
    """How many recorded tokens share its name."""
    claims: dict[str, str] | None
    """The issuer, subject, roles, scopes and audience, if it is a JWT."""
