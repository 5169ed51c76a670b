"""Find the findings and blocked cases that follow from an earlier case, which no longer succeeds or no longer fails."""

from collections.abc import Sequence

from tapedeck.model.suite import Case
from tapedeck.model.verdict import Finding, Result

_MOST_WRITES = 50  # past this many broken writes, the build is broken as a whole


class Consequences:
    """Tells which earlier finding a blocked case or a later finding follows from."""

    def __init__(self, results: Sequence[Result], findings: Sequence[Finding]) -> None:
        self._causes: dict[str, str] = {}
        """By case id, the finding that it follows from."""
        self._own = {result.case.id: finding.id for finding in reversed(findings) for result in finding.results}
        """By case id, its most serious finding."""
        broken: dict[str, str] = {}
        writes: list[Case] = []
        for result in results:
            case, is_blocked = result.case, result.verdict == "blocked"
            producers = (self._cause_in(link.producer, result, broken) for link in case.links)
            affecting = (broken[write.id] for write in writes if result.differences and may_affect(write, case))
            if cause := next(filter(None, producers), "") or next(affecting, ""):
                self._causes[case.id] = cause
            if (is_blocked and cause) or any(each.changes_status_class for each in result.differences[:1]):
                broken[case.id] = cause or self._own[case.id]
                writes += [case] if case.writes and len(writes) < _MOST_WRITES else []

    def of_case(self, result: Result) -> str:
        return self._causes.get(result.case.id, "") if result.verdict == "blocked" else ""

    def of_finding(self, finding: Finding) -> str:
        """The id of the finding that this one follows from, or "".

        Every one of its cases must follow from another finding, and changed state must be able to cause the difference.
        """
        causes = [self._causes.get(result.case.id, "") for result in finding.results]
        example = finding.example
        is_of_state = example.kind in ("value", "null", "band") or example.is_whole_call or example.path.endswith("]")
        return causes[0] if is_of_state and all(causes) and finding.id not in causes else ""

    def _cause_in(self, producer: str, result: Result, broken: dict[str, str]) -> str:
        """The finding by which a producer affects this result: it broke, or it lost the value that the case needs."""
        is_named = result.verdict == "blocked" and result.reason.endswith(f" {producer}")
        return broken.get(producer) or (self._own.get(producer, "") if is_named else "")


def may_affect(write: Case, case: Case) -> bool:
    """Whether the write changed something under the case's path, or something that both take from a producer."""
    linked = {link.text for link in write.links if not link.is_in_header}
    is_below = case.request.path.startswith(write.request.path)
    return write.writes and (is_below or any(link.text in linked for link in case.links))
