"""Which of several cases for the same request fits the state that the consumer has brought about."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Sequence

from tapedeck.content.words import resource_of
from tapedeck.model.suite import Case

_ANY = "*"


class Order:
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
    return resource_of(case.route), _ANY
