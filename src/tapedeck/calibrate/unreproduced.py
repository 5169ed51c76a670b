"""Why a case does not go on the baseline as it went on the tape, and what can be done about it."""

from collections.abc import Mapping, Sequence

from tapedeck.model.exchange import Sanitized
from tapedeck.model.suite import SECRET_PREFIX, Case
from tapedeck.reduce.resource_creators import find_preexisting_ids
from tapedeck.replay.sender import Unanswered
from tapedeck.results.suites import PreexistingId, UnreproducedCase

type _Why = tuple[str, str]
"""A cause and its remedy."""

_SEED = "add it to the baseline's data, or map it with [[seed]] to an id that is there"
_FRESH = "give the baseline fresh state for each run, with --start or --reset"
_FLAKY = "its status differs from run to run", f"{_FRESH}; if the service is not steady, exclude the case"


def find_unreproduced(
    cases: Sequence[Case], answers: Sequence[Sanitized | Unanswered], again: bool
) -> list[UnreproducedCase]:
    """The cases whose status is not the golden one. With `again`, the goldens are the baseline's own first run."""
    found: dict[str, UnreproducedCase] = {}
    expected = None
    for case, answer in zip(cases, answers, strict=True):
        if isinstance(answer, Unanswered):
            found[case.id] = UnreproducedCase(case, answer.verdict, *_why_blocked(case, answer, found))
        elif (status := answer.response.status) != case.response.status and (again or not case.probe):
            expected = find_preexisting_ids(cases) if expected is None else expected
            why = _FLAKY if again else _why(case, status, expected.get(case.id, []), found)
            found[case.id] = UnreproducedCase(case, f"{case.response.status} → {status}", *why)
    return list(found.values())


def _why_blocked(case: Case, answer: Unanswered, earlier: Mapping[str, UnreproducedCase]) -> _Why:
    for link in case.links:
        if producer := earlier.get(link.producer):
            waits = producer.what == "blocked"
            return producer.cause if waits else f"it needs a value from {link.producer}, which went differently", ""
    return f"it {answer.reason}, which the baseline's answer lacks", _SEED + _as_recorded(case, answer)


def _as_recorded(case: Case, answer: Unanswered) -> str:
    texts = (link.text for link in case.links if link.address in answer.reason and link.producer in answer.reason)
    return "".join(f" (recorded as {text})" for text in dict.fromkeys(texts))


def _why(case: Case, status: int, ids: list[PreexistingId], earlier: Mapping[str, UnreproducedCase]) -> _Why:
    taped = case.response.status
    if status in (401, 407) or (status == 403 and not ids) or (case.secrets and taped < 300 <= status < 400):
        variables = ", ".join(SECRET_PREFIX + name for name in case.secrets)
        return "its credential is refused", f"check {variables or 'the case that logs in'}, and the account's rights"
    if taped < 400 <= status < 500 and ids:
        return f"no case creates {', '.join(dict.fromkeys(f'{e.resource} {e.text}'.strip() for e in ids))}", _SEED
    if write := next((each.case for each in earlier.values() if _may_explain(each.case, case)), None):
        return f"it comes after {write.id}, a write that went differently", ""
    if taped == 401:
        return "the recording refused a credential that works here: it may have expired then", "exclude the case"
    if taped in (429, 502, 503, 504) or (taped >= 500 > status):
        return "the service was failing or overloaded in the recording", "exclude the case"
    if status in (404, 410) and case.request.body:
        return f"the baseline lacks {case.request.target.partition('?')[0]}, or something that the body names", _SEED
    if status in (404, 410):
        return f"the baseline's data has no {case.request.target.partition('?')[0]}", _SEED
    if status == 409:
        return "what it creates exists already", _FRESH
    if taped < 400 and status in (400, 422):
        return "its request is no longer valid", "if a date in it has gone stale, move it on with [[shift]]"
    return "the baseline's data or settings are not those of the recording", "bring them into line, or exclude the case"


def _may_explain(write: Case, case: Case) -> bool:
    """It wrote to something that this case's path names too, or that a shared producer made."""
    ours, theirs = (each.request.target.partition("?")[0] for each in (write, case))
    linked = {link.text for link in write.links if not link.at.startswith("header")}
    return write.writes and (theirs.startswith(ours) or any(link.text in linked for link in case.links))
