"""How far a request is from a case's.

The method, path, query and body must be the same in meaning, and so must the credentials. Other headers only choose
among the cases that match. A secret that the stub was not given cannot be told from a wrong one, so any value fits it.
"""

from typing import NamedTuple

from msgspec import UNSET

from tapedeck.content.address import Layer, Path, spell
from tapedeck.content.origins import Origins
from tapedeck.content.tree import Value, type_name
from tapedeck.content.view import View, flatten
from tapedeck.model.exchange import Request
from tapedeck.model.verdict import Difference, DifferenceKind

type Values = dict[Path, Value]

_AUTHORIZATION = ("header", "authorization")
_NOT_CHOOSING = ("host", "content-length", "connection", "accept-encoding", "content-encoding", "user-agent")


class Asked(NamedTuple):
    """A request in two forms: a value may be the golden one as it came, or once it has its surrogate."""

    raw: Values
    sanitized: Values


class Gap(NamedTuple):
    differences: list[Difference]
    """They rule the case out. Each holds the sanitized value."""
    doubts: int
    """How many headers and unknowable secrets differ."""


def values_of(request: Request, origins: Origins) -> Values:
    """The leaves of a request. Basic auth is opened, since its surrogate stands inside."""
    view = View(request)
    values = {path: value for path, value in flatten(view.tree) if value != {} or path[0] not in ("query", "header")}
    if login := {leaf.path: leaf.value for leaf in view.leaves if leaf.path[:2] == _AUTHORIZATION and not leaf.opens}:
        del values[_AUTHORIZATION]
        values |= login
    masked = {path: origins.mask(value) if type(value) is str else value for path, value in values.items()}
    return {("method",): request.method} | masked


def gap(golden: Values, asked: Asked, secrets: dict[str, bool]) -> Gap:
    """`secrets` tells of each surrogate whether the stub can recognize the value that it stands for."""
    differences, doubts = [], 0
    for path in golden | asked.sanitized:
        expected, actual = golden.get(path, UNSET), asked.sanitized.get(path, UNSET)
        if _same(expected, actual) or (expected is not UNSET and _same(expected, asked.raw.get(path, UNSET))):
            continue
        known = secrets.get(expected) if isinstance(expected, str) else None
        if path[0] == "header" and path[:2] != _AUTHORIZATION and known is None:
            doubts += path[1] not in _NOT_CHOOSING
        elif known is False and actual is not UNSET:
            doubts += 1
        else:
            differences.append(Difference(_address(path), _kind(expected, actual), expected, actual))
    return Gap(list({each.path: each for each in differences}.values()), doubts)


def _same(expected: Value, actual: Value) -> bool:
    return bool(expected == actual) and type_name(expected) == type_name(actual)


def _address(path: Path) -> str:
    return spell(path[:2] if len(path) > 2 and isinstance(path[2], Layer) else path)


def _kind(expected: Value, actual: Value) -> DifferenceKind:
    if UNSET in (expected, actual):
        return "added" if expected is UNSET else "removed"
    return "value" if type_name(expected) == type_name(actual) else "type"
