"""Why a case does not go on the baseline as it went on the tape."""

from collections.abc import Sequence

from tapedeck.bind.values import candidates, is_distinct
from tapedeck.content.address import spell
from tapedeck.content.resources import is_identifier
from tapedeck.content.view import View
from tapedeck.model.exchange import Sanitized
from tapedeck.model.suite import SECRET_PREFIX, Case
from tapedeck.model.verdict import Departure
from tapedeck.replay.sender import Unanswered


def departures(cases: Sequence[Case], answers: Sequence[Sanitized | Unanswered], again: bool) -> list[Departure]:
    """The cases whose status is not the golden one. With `again`, the goldens are the baseline's own first run."""
    found: list[Departure] = []
    for case, answer in zip(cases, answers, strict=True):
        if isinstance(answer, Unanswered):
            found.append(Departure(case, answer.verdict, answer.reason))
        elif (status := answer.response.status) != case.response.status:
            cause = _FLAKY if again else _cause(case, status, found)
            found.append(Departure(case, f"{case.response.status} → {status}", cause))
    return found


_FLAKY = "its status differs from run to run: the state is not fresh each time, or the service is not steady"


def _cause(case: Case, status: int, earlier: list[Departure]) -> str:
    if status in (401, 403, 407) or (case.secrets and 300 <= status < 400):
        variables = ", ".join(SECRET_PREFIX + name for name in case.secrets)
        return f"a credential is refused: check {variables}" if variables else "its credential is refused"
    if case.response.status < 400 <= status < 500 and (ids := _expected_ids(case)):
        return f"no case creates {ids}, so the baseline's data must have it"
    if status in (409, 422) and case.writes:
        return "what it creates may exist already: the baseline's state may not be fresh"
    if write := next((each.case for each in earlier if each.case.writes), None):
        return f"it comes after {write.id}, a write that went differently"
    return "the baseline's data or settings may not be those of the recording"


def _expected_ids(case: Case) -> str:
    linked = {link.at for link in case.links}
    uses = (use for use in candidates(View(case.request), case.route) if use.leaf.path[0] != "header")
    ids = (
        use for use in uses if is_identifier(use.leaf.path, use.leaf.label) and (use.resource or is_distinct(use.text))
    )
    return ", ".join(f"{use.text} ({spell(use.leaf.path)})" for use in ids if spell(use.leaf.path) not in linked)
