"""Notice that a service goes around tapedeck, before it makes more real charges or sends more real messages.

The sign is a write that succeeds without its call, while no call at all has come to that dependency.
"""

from collections.abc import Container

from tapedeck.compare.accepted_changes import AcceptedChanges
from tapedeck.compare.calls import line_up_calls, whole_call_differences
from tapedeck.compare.user_rules import CompareRuleMatcher
from tapedeck.model.exchange import Response
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Suite

_SIGNS_BEFORE_CALIBRATION = 2
"""A tape may give a call to the wrong one of two overlapping exchanges, so one missing call is not yet a sign."""


class BypassWatch:
    def __init__(self, suite: Suite, rules: CompareRules, called: Container[str], unused: Container[str]) -> None:
        """`called` has the dependencies that have had a call so far, and `unused` those that need none."""
        self._called, self._unused = called, unused
        self._rules = CompareRuleMatcher(rules)
        self._accepted = AcceptedChanges(suite.accepted)
        self._signs = 0
        self.case_id = ""
        """The case after which nothing more may be sent."""
        self.dependencies: list[str] = []
        """The dependencies whose calls it lacks."""

    def check(self, case: Case, response: Response) -> None:
        """Look at a case whose calls have been waited for."""
        if response.status >= 400:
            return
        if silent := self._silent_dependencies(case):
            self._signs += 1
            if case.calibrated or self._signs >= _SIGNS_BEFORE_CALIBRATION:
                self.case_id, self.dependencies = case.id, silent

    def _silent_dependencies(self, case: Case) -> list[str]:
        """A call that a rule ignores, or whose removal has been accepted, is not missed."""
        silent = set()
        for pair in line_up_calls(case, (), (), lambda _: None):
            call = pair.golden
            assert call
            if call.dependency in self._called or call.dependency in self._unused or not (case.writes or call.writes):
                continue
            (missing,) = whole_call_differences(pair, ())
            if self._rules.ignores_call(case, pair.address) or self._accepted.has_removal_of_call(case, missing):
                continue
            silent.add(call.dependency)
        return sorted(silent)
