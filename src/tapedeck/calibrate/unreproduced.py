"""What the baseline does not reproduce from the tape: cases with another status, and features that are lost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tapedeck.content.address import generalize_address
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import SECRET_PREFIX, Case
from tapedeck.reduce.features import FeatureIndex, iter_bits
from tapedeck.reduce.resource_creators import case_to_step, find_preexisting_ids
from tapedeck.replay.sender import Unanswered
from tapedeck.results.suites import PreexistingId, UnreproducedCase

type _CauseAndRemedy = tuple[str, str]

_SEED_REMEDY = "add it to the baseline's data, or map it with [[seed]] to an id that is there"
_FRESH_REMEDY = "give the baseline fresh state for each run, with --start or --reset"
_FLAKY = "its status differs from run to run", f"{_FRESH_REMEDY}; if the service is not steady, exclude the case"


def find_unreproduced(
    cases: Sequence[Case], answers: Sequence[Sanitized | Unanswered], again: bool
) -> list[UnreproducedCase]:
    """The cases whose status is not the golden one. With `again`, the goldens are the baseline's own first run."""
    found: dict[str, UnreproducedCase] = {}
    preexisting = None
    for case, answer in zip(cases, answers, strict=True):
        if isinstance(answer, Unanswered):
            found[case.id] = UnreproducedCase(case, answer.verdict, *_why_blocked(case, answer, found))
        elif (status := answer.response.status) != case.response.status and (again or not case.probe):
            preexisting = find_preexisting_ids(cases) if preexisting is None else preexisting
            why = _FLAKY if again else _why_other_status(case, status, preexisting.get(case.id, []), found)
            found[case.id] = UnreproducedCase(case, f"{case.response.status} → {status}", *why)
    return list(found.values())


def lost_features(taped: Sequence[Case], calibrated: Sequence[Case], headers: HeaderChoice) -> dict[str, list[str]]:
    """The features that the tape showed and the baseline does not, by route and outermost first.

    Other data has other values, so a particular value counts only if a case was kept for it.
    """
    index = FeatureIndex(headers)
    for case in (*calibrated, *taped):
        index.add(case_to_step(case))
    names, protected = index.names(extremes=False), {(c.route, name) for c in taped for name in c.protects}
    on_tape, on_baseline = defaultdict[str, int](int), defaultdict[str, int](int)
    for number, (route, mask) in enumerate(zip(index.routes, index.masks, strict=True)):
        (on_baseline if number < len(calibrated) else on_tape)[route] |= mask
    noisy = {(case.route, generalize_address(address)) for case in calibrated for address in case.noise}
    unpinned: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
    for case in calibrated:  # below an object whose keys are ids, each run gives a feature another name
        keyed = (at for at, noise in case.noise.items() if any(each.kind == "keys" for each in noise))
        unpinned[case.route] += tuple(generalize_address(at) + step for at in keyed for step in ".[")
    lost: defaultdict[str, list[str]] = defaultdict(list)
    for route, mask in on_tape.items():
        for name in filter(None, map(names[route].get, iter_bits(mask & ~on_baseline[route]))):
            address = name.partition(" ")[2].partition(" is ")[0]  # `$.id` in `201 $.id is a number`
            is_value = name.endswith('"') or name.rpartition(" is ")[2].lstrip("-").isdigit()
            is_url = "/" in name.partition(' is "')[2]
            counts = ((route, name) in protected and not is_url) or not (is_value or name.startswith("sends"))
            if counts and (route, address) not in noisy and not address.startswith(unpinned.get(route, ())):
                lost[route].append(name)
    return {route: sorted(each, key=lambda name: (name.count("."), name)) for route, each in lost.items()}


def _why_blocked(case: Case, answer: Unanswered, earlier: Mapping[str, UnreproducedCase]) -> _CauseAndRemedy:
    for link in case.links:
        if producer := earlier.get(link.producer):
            is_blocked_too = producer.what == "blocked"
            return (
                producer.cause if is_blocked_too else f"it needs a value from {link.producer}, which went differently",
                "",
            )
    return f"it {answer.reason}, which the baseline's answer lacks", _SEED_REMEDY + _recorded_values_note(case, answer)


def _recorded_values_note(case: Case, answer: Unanswered) -> str:
    texts = (link.text for link in case.links if link.address in answer.reason and link.producer in answer.reason)
    return "".join(f" (recorded as {text})" for text in dict.fromkeys(texts))


def _why_other_status(
    case: Case, status: int, ids: list[PreexistingId], earlier: Mapping[str, UnreproducedCase]
) -> _CauseAndRemedy:
    taped = case.response.status
    if status in (401, 407) or (status == 403 and not ids) or (case.secrets and taped < 300 <= status < 400):
        variables = ", ".join(SECRET_PREFIX + name for name in case.secrets)
        return "its credential is refused", f"check {variables or 'the case that logs in'}, and the account's rights"
    if taped < 400 <= status < 500 and ids:
        return (
            f"no case creates {', '.join(dict.fromkeys(f'{e.resource} {e.text}'.strip() for e in ids))}",
            _SEED_REMEDY,
        )
    if write := next((each.case for each in earlier.values() if _may_explain(each.case, case)), None):
        return f"it comes after {write.id}, a write that went differently", ""
    if taped == 401:
        return "the recording refused a credential that works here: it may have expired then", "exclude the case"
    if taped in (429, 502, 503, 504) or (taped >= 500 > status):
        return "the service was failing or overloaded in the recording", "exclude the case"
    if status in (404, 410) and case.request.body:
        return (
            f"the baseline lacks {case.request.target.partition('?')[0]}, or something that the body names",
            _SEED_REMEDY,
        )
    if status in (404, 410):
        return f"the baseline's data has no {case.request.target.partition('?')[0]}", _SEED_REMEDY
    if status == 409:
        return "what it creates exists already", _FRESH_REMEDY
    if taped < 400 and status in (400, 422):
        return "its request is no longer valid", "if a date in it has gone stale, move it on with [[shift]]"
    return "the baseline's data or settings are not those of the recording", "bring them into line, or exclude the case"


def _may_explain(write: Case, case: Case) -> bool:
    """Whether the write changed something under the case's path, or something that both take from a producer."""
    ours, theirs = (each.request.target.partition("?")[0] for each in (write, case))
    linked = {link.text for link in write.links if not link.at.startswith("header")}
    return write.writes and (theirs.startswith(ours) or any(link.text in linked for link in case.links))
