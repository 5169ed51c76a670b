"""For `--fail-fast`: a first opinion on each answer as it arrives. It stops the sending, and gives no verdict."""

from collections import deque
from collections.abc import Container, Mapping, Sequence

from tapedeck.compare.judge import Judge
from tapedeck.model.exchange import Exchange
from tapedeck.model.suite import Case
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.replay.access import Access
from tapedeck.replay.cleaning import first_pass
from tapedeck.replay.sender import Unanswered


class Lookout:
    def __init__(self, judge: Judge, cases: Sequence[Case], judged: Container[str], access: Access) -> None:
        self._judge, self._judged, self._access = judge, judged, access
        self._awaited = deque(cases)

    def sees_a_failure(self, sanitizer: Sanitizer, answers: Mapping[str, Exchange | Unanswered]) -> bool:
        """Among the answers that have come since the last call. The judge takes them in order, so some must wait."""
        while self._awaited and self._awaited[0].id in answers:
            case = self._awaited.popleft()
            answer = answers[case.id]
            if isinstance(answer, Unanswered):
                verdict = answer.verdict
            else:
                live = self._access.as_recorded(case, first_pass(case, answer, sanitizer))
                verdict = self._judge.judge(case, live).verdict
            if verdict == "error" or (verdict in ("fail", "blocked") and case.id in self._judged):
                return True
        return False
