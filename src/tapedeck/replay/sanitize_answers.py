"""From the raw answers of a pass to ones that may be shown. Everything is learned before anything is let out."""

from collections.abc import Sequence

from tapedeck.content.address import parse_address
from tapedeck.content.view import View
from tapedeck.model.exchange import Exchange, Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.model.suite import Case
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.redact.unchanged_body import UnchangedBodySanitizer
from tapedeck.replay.sender import Unanswered


def sanitize_answers(
    cases: Sequence[Case], raw: Sequence[Exchange | Unanswered], sanitizer: Sanitizer, *, trust_goldens: bool
) -> Work[list[Sanitized | Unanswered]]:
    """Some secrets show late, so what came before the last new one goes through a second time."""
    shortcut = UnchangedBodySanitizer(sanitizer)
    answers: list[Sanitized | Unanswered] = []
    known: set[str] = set()
    stale = 0
    for number, (case, answer) in enumerate(zip(cases, raw, strict=True)):
        if isinstance(answer, Unanswered):
            answers.append(answer)
            continue
        clean = (trust_goldens and shortcut.sanitize(case, answer)) or first_pass(case, answer, sanitizer)
        answers.append(clean)
        if not known.issuperset(texts := {each.text for each in clean.surrogates}):
            known |= texts
            stale = number
        if number % 256 == 255:
            yield Progress("sanitizing", number, len(cases))
    pairs = enumerate(zip(cases, answers, strict=True))
    return [_second_pass(case, answer, sanitizer, shortcut, number < stale) for number, (case, answer) in pairs]


def first_pass(case: Case, answer: Exchange, sanitizer: Sanitizer) -> Sanitized:
    if _lost_a_token(case, answer):
        sanitizer.learn(answer, distrust=True)
    return sanitizer.sanitize(answer)


def _second_pass(
    case: Case, answer: Sanitized | Unanswered, sanitizer: Sanitizer, shortcut: UnchangedBodySanitizer, stale: bool
) -> Sanitized | Unanswered:
    if isinstance(answer, Unanswered):
        return answer._replace(reason=sanitizer.scrub_text(answer.reason)) if answer.verdict == "error" else answer
    if case.id in shortcut.residues:
        stale = not shortcut.is_clean(case, answer, stale)
    answer = sanitizer.sanitize(answer) if stale else answer
    if answer.response.flaw == "withheld":
        return Unanswered("error", "the answer could not be sanitized, so it was withheld")
    return answer


def _lost_a_token(case: Case, answer: Exchange) -> bool:
    """A token that is no longer at its address may have moved to one that gives no hint of it."""
    addresses = [address for address, noise in case.noise.items() if noise[0].kind == "secret" and not noise[0].text]
    view = View(answer.response)
    values = (view.get(parse_address(address)) for address in addresses)
    return answer.response.status < 400 and not all(value and isinstance(value, str | int) for value in values)
