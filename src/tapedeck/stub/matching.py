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
_IGNORED_HEADERS = ("host", "content-length", "connection", "accept-encoding", "content-encoding", "user-agent")
_ANY_RESOURCE = "*"


class IncomingRequest(NamedTuple):
    """A request as it arrived and as sanitized. A value matches if it equals the golden one in either form."""

    raw: RequestValues
    sanitized: RequestValues


class RequestDistance(NamedTuple):
    differences: list[Difference]
    """The differences that rule the case out. Each holds the sanitized value."""
    soft_differences: int
    """How many headers and unrecognizable secrets differ. These only rank the cases that match."""


class CaseSequencer:
    """Chooses among cases with the same request, by what has been served so far."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.served: set[str] = set()
        self._recorded_writes: defaultdict[str, list[int]] = defaultdict(list)
        self._served_writes: defaultdict[str, list[int]] = defaultdict(list)
        for case in filter(_changes_state, cases):
            for scope in _scopes(case):
                self._recorded_writes[scope].append(case.seq)

    def choose(self, candidates: Sequence[Case]) -> Case:
        """Pick the next case. A write gets its responses in turn, and a read those that followed the writes so far."""
        case = min(candidates, key=lambda case: (self._state_distance(case), self._turn_order(case)))
        if _changes_state(case) and case.id not in self.served:
            for scope in _scopes(case):
                insort(self._served_writes[scope], case.seq)
        self.served.add(case.id)
        return case

    def _turn_order(self, case: Case) -> tuple[bool, int]:
        """Sort unserved cases first, in recorded order. When all are served, the last one repeats."""
        return (True, -case.seq) if case.id in self.served else (False, case.seq)

    def _state_distance(self, case: Case) -> list[int]:
        """Count the writes between a read's recorded state and the present: on its resource, then on all."""
        return [] if case.writes else [self._writes_between(case, scope) for scope in _scopes(case)]

    def _writes_between(self, case: Case, scope: str) -> int:
        served_before = bisect_left(self._served_writes[scope], case.seq)
        missing = bisect_left(self._recorded_writes[scope], case.seq) - served_before
        return missing + len(self._served_writes[scope]) - served_before


def request_values(request: Request, origins: Origins) -> RequestValues:
    """Flatten a request to its values. Basic auth is decoded, since the surrogate is inside it."""
    view = View(request)
    values = {path: value for path, value in flatten(view.tree) if value != {} or path[0] not in ("query", "header")}
    leaves = (leaf for leaf in view.leaves if leaf.path[:2] == _AUTHORIZATION and not leaf.holds_document)
    if login := {leaf.path: leaf.value for leaf in leaves}:
        del values[_AUTHORIZATION]
        values |= login
    masked = {path: origins.mask(value) if type(value) is str else value for path, value in values.items()}
    return {("method",): request.method} | masked


def measure_distance(golden: RequestValues, incoming: IncomingRequest, secrets: dict[str, bool]) -> RequestDistance:
    """Compare a request with a golden one. `secrets` says whether the stub can recognize each surrogate's value."""
    differences, soft_differences = [], 0
    for path in golden | incoming.sanitized:
        expected, actual = golden.get(path, UNSET), incoming.sanitized.get(path, UNSET)
        matches_raw = expected is not UNSET and _same_value(expected, incoming.raw.get(path, UNSET))
        if matches_raw or _same_value(expected, actual):
            continue
        recognizable = secrets.get(expected) if isinstance(expected, str) else None
        if path[0] == "header" and path[:2] != _AUTHORIZATION and recognizable is None:
            if path[1] not in _IGNORED_HEADERS:
                soft_differences += 1
        elif recognizable is False and actual is not UNSET:
            soft_differences += 1
        else:
            differences.append(Difference(_address(path), _difference_kind(expected, actual), expected, actual))
    return RequestDistance(list({each.path: each for each in differences}.values()), soft_differences)


def _same_value(expected: Value, actual: Value) -> bool:
    return bool(expected == actual) and type_name(expected) == type_name(actual)


def _address(path: ValuePath) -> str:
    return format_address(path[:2] if len(path) > 2 and isinstance(path[2], Layer) else path)


def _difference_kind(expected: Value, actual: Value) -> DifferenceKind:
    if UNSET in (expected, actual):
        return "added" if expected is UNSET else "removed"
    return "value" if type_name(expected) == type_name(actual) else "type"


def _changes_state(case: Case) -> bool:
    return case.writes and case.response.status < 400


def _scopes(case: Case) -> tuple[str, str]:
    return resource_of_route(case.route), _ANY_RESOURCE
