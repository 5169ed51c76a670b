"""Notice that a service goes around tapedeck, before it makes more real charges or sends more real messages.

The sign is a write that lacks its call, while no write has come to that dependency. A token's fetch or a read that did
come proves nothing, since the service may send its writes with another client library.
"""

from collections.abc import Container

from tapedeck.effects.observer import PassOptions
from tapedeck.model.channels import CALL
from tapedeck.model.exchange import Response
from tapedeck.model.golden import Golden, sent_goldens
from tapedeck.model.settings import CompareRules
from tapedeck.model.suite import Case, Suite
from tapedeck.verdict.compare.accepted_changes import AcceptedChanges
from tapedeck.verdict.compare.user_rules import CompareRuleMatcher

_WEAK_SIGNS_TO_STOP = 2
"""It takes so many signs if each may have another cause: a tape that gave the call to the wrong one of two overlapping
exchanges, or a crash that came before the call."""


class BypassWatch:
    def __init__(self, suite: Suite, rules: CompareRules, unused: Container[str], options: PassOptions) -> None:
        """`unused` has the dependencies that need no call."""
        self._came: set[tuple[str, bool]] = set()
        """Each dependency that has had a counted call, with whether that was a write."""
        self._unused = unused
        self._rules = CompareRuleMatcher(rules)
        self._accepted = AcceptedChanges(suite.accepted)
        self._build_has_passed = options.learning and not options.finds_owners  # a later run of a calibration
        self._sends_copies = options.copied is not None
        self._signs = 0
        self.case_id = ""
        """The case after which nothing more may be sent."""
        self.dependencies: list[str] = []
        """The dependencies whose calls it lacks."""

    def note_call(self, dependency: str, *, writes: bool) -> None:
        """Note a call that is not one of those which all cases share."""
        self._came.add((dependency, writes))

    def check(self, case: Case, response: Response) -> None:
        """Look at a case whose calls have been waited for."""
        has_crashed = response.status >= 500 and 0 < case.response.status < 400
        if self._build_has_passed or (response.status >= 400 and not has_crashed):
            return
        if silent := self._silent_dependencies(case):
            self._signs += 1
            is_strong = (case.calibrated or self._sends_copies) and response.status < 400
            if is_strong or self._signs >= _WEAK_SIGNS_TO_STOP:
                self.case_id = case.id
                self.dependencies = silent

    def _silent_dependencies(self, case: Case) -> list[str]:
        """A call that a rule ignores, or whose removal has been accepted, is not missed."""
        silent = set()
        for golden in sent_goldens(Golden(case)):
            call = golden.effect
            if call is None or call.channel != CALL:
                continue
            has_come = (call.name, True) in self._came or (call.name, call.writes) in self._came
            if has_come or call.name in self._unused or not (case.writes or call.writes):
                continue
            if self._accepted.has_removal_of(golden):
                continue
            if not self._rules.ignores_effect(golden.owner, golden.address):
                silent.add(call.name)
        return sorted(silent)
