"""Choose the case for a request: by how closely the request matches, then by the writes made so far.

The method, path, query and body must be the same in meaning, and so must the credentials. Other headers only choose
among the cases that match. A secret that the stub was not given cannot be told from a wrong one, so any value fits it.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import UNSET

from tapedeck.content.address import Layer, ValuePath, format_address
from tapedeck.content.names_and_ids import resource_of_route
from tapedeck.content.service_origins import Origins
from tapedeck.content.value_tree import Value, type_name
from tapedeck.content.view import View, flatten
from tapedeck.model.exchange import Request
from tapedeck.model.suite import Case
from tapedeck.model.verdict import Difference, DifferenceKind

type RequestValues = dict[ValuePath, Value]

_AUTHORIZATION = ("header", "authorization")
_NOT_CHOOSING = ("host", "content-length", "connection", "accept-encoding", "content-encoding", "user-agent")
_ANY = "*"


class IncomingRequest(NamedTuple):
    """A request in two forms: a value may be the golden one as it came, or once it has its surrogate."""

    raw: RequestValues
    sanitized: RequestValues


class RequestDistance(NamedTuple):
    differences: list[Difference]
    """They rule the case out. Each holds the sanitized value."""
    doubts: int
    """How many headers and unknowable secrets differ."""


def request_values(request: Request, origins: Origins) -> RequestValues:
    """The leaves of a request. Basic auth is opened, since its surrogate stands inside."""
    view = View(request)
    values = {path: value for path, value in flatten(view.tree) if value != {} or path[0] not in ("query", "header")}
    if login := {
        leaf.path: leaf.value for leaf in view.leaves if leaf.path[:2] == _AUTHORIZATION and not leaf.holds_document
    }:
        del values[_AUTHORIZATION]
        values |= login
    masked = {path: origins.mask(value) if type(value) is str else value for path, value in values.items()}
    return {("method",): request.method} | masked


def measure_distance(golden: RequestValues, asked: IncomingRequest, secrets: dict[str, bool]) -> RequestDistance:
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
    return RequestDistance(list({each.path: each for each in differences}.values()), doubts)


def _same(expected: Value, actual: Value) -> bool:
    return bool(expected == actual) and type_name(expected) == type_name(actual)


def _address(path: ValuePath) -> str:
    return format_address(path[:2] if len(path) > 2 and isinstance(path[2], Layer) else path)


def _kind(expected: Value, actual: Value) -> DifferenceKind:
    if UNSET in (expected, actual):
        return "added" if expected is UNSET else "removed"
    return "value" if type_name(expected) == type_name(actual) else "type"


class CaseSequencer:
    def __init__(self, cases: Sequence[Case]) -> None:
        self.served: set[str] = set()
        self._recorded: defaultdict[str, list[int]] = defaultdict(list)
        self._made: defaultdict[str, list[int]] = defaultdict(list)
        for case in filter(_changes_state, cases):
            for scope in _scopes(case):
                self._recorded[scope].append(case.seq)

    def take(self, candidates: Sequence[Case]) -> Case:
        """A write gets its answers in turn. A read gets those that followed the writes made so far."""
        case = min(candidates, key=lambda case: (self._distance(case), self._turn(case)))
        if _changes_state(case) and case.id not in self.served:
            for scope in _scopes(case):
                insort(self._made[scope], case.seq)
        self.served.add(case.id)
        return case

    def _turn(self, case: Case) -> tuple[bool, int]:
        return (True, -case.seq) if case.id in self.served else (False, case.seq)

    def _distance(self, case: Case) -> list[int]:
        """By how many writes the state of a read is off: to its own resource, and then to any."""
        return [] if case.writes else [self._writes_between(case, scope) for scope in _scopes(case)]

    def _writes_between(self, case: Case, scope: str) -> int:
        made_before = bisect_left(self._made[scope], case.seq)
        missing = bisect_left(self._recorded[scope], case.seq) - made_before
        return missing + len(self._made[scope]) - made_before


def _changes_state(case: Case) -> bool:
    return case.writes and case.response.status < 400


def _scopes(case: Case) -> tuple[str, str]:
    return resource_of_route(case.route), _ANY
