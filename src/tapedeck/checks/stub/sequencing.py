"""Choose among the cases that match one request, by the writes that were made so far.

A repeated write gets its answers in recorded order. A read gets the answer that followed the writes made so far. The
last answer repeats.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Sequence

from tapedeck.content.names_and_ids import resource_of_route
from tapedeck.model.suite import Case

_ANY_RESOURCE = "*"


class CaseSequencer:
    """Chooses among cases with the same request, by what has been served so far."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.served: set[str] = set()
        self._recorded_writes: defaultdict[str, list[int]] = defaultdict(list)
        self._served_writes: defaultdict[str, list[int]] = defaultdict(list)
        for case in cases:
            if not _changes_state(case):
                continue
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
        if case.id in self.served:
            return True, -case.seq
        return False, case.seq

    def _state_distance(self, case: Case) -> list[int]:
        """Count the writes between a read's recorded state and the present: on its resource, then on all."""
        if case.writes:
            return []
        return [self._writes_between(case, scope) for scope in _scopes(case)]

    def _writes_between(self, case: Case, scope: str) -> int:
        """Count the writes that preceded the case and are not yet served, and those served that came after it."""
        served = self._served_writes[scope]
        recorded_before = bisect_left(self._recorded_writes[scope], case.seq)
        served_before = bisect_left(served, case.seq)
        not_yet_served = recorded_before - served_before
        served_after = len(served) - served_before
        return not_yet_served + served_after


def _changes_state(case: Case) -> bool:
    return case.writes and case.response.status < 400


def _scopes(case: Case) -> tuple[str, str]:
    return resource_of_route(case.route), _ANY_RESOURCE
