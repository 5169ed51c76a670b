"""Sanitize the answers of a replay. All their secrets are learned before any answer is returned."""

from collections.abc import Sequence

from tapedeck.content.address import ValuePath, parse_address
from tapedeck.content.view import View
from tapedeck.model.exchange import Exchange, Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.model.suite import Case
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.redact.unchanged_body import replace_known_secrets, sanitize_if_unchanged
from tapedeck.replay.sender import Unanswered


def sanitize_answers(
    cases: Sequence[Case], raw: Sequence[Exchange | Unanswered], sanitizer: Sanitizer, *, trust_goldens: bool
) -> Work[list[Sanitized | Unanswered]]:
    """Sanitize each answer, and again those that came before the last new secret, which they may hold.

    With `trust_goldens`, an answer whose body has its golden's bytes takes the fast path of `unchanged_body`.
    """
    answers: list[Sanitized | Unanswered] = []
    unchanged: set[int] = set()
    known: set[str] = set()
    last_new_secret = 0
    for number, (case, answer) in enumerate(zip(cases, raw, strict=True)):
        if isinstance(answer, Unanswered):
            answers.append(answer)
            continue
        if trust_goldens and (clean := sanitize_if_unchanged(case, answer, sanitizer)):
            unchanged.add(number)
        else:
            clean = sanitize_answer(case, answer, sanitizer)
        answers.append(clean)
        if not known.issuperset(texts := {each.text for each in clean.surrogates}):
            known |= texts
            last_new_secret = number
        if number % 256 == 255:
            yield Progress("sanitizing", number, len(cases))
    return [
        _second_pass(answer, sanitizer, unchanged=number in unchanged, stale=number < last_new_secret)
        for number, answer in enumerate(answers)
    ]


def sanitize_answer(case: Case, answer: Exchange, sanitizer: Sanitizer) -> Sanitized:
    if lost := _lost_tokens(case, answer):
        sanitizer.learn_moved_tokens(answer, case, lost)
    return sanitizer.sanitize_answer(answer, case)


def _second_pass(
    answer: Sanitized | Unanswered, sanitizer: Sanitizer, *, unchanged: bool, stale: bool
) -> Sanitized | Unanswered:
    if isinstance(answer, Unanswered):
        return answer._replace(reason=sanitizer.scrub_text(answer.reason)) if answer.verdict == "error" else answer
    if unchanged:
        answer = replace_known_secrets(answer, sanitizer)
    elif stale:
        answer = sanitizer.sanitize(answer)
    if answer.response.flaw == "withheld":
        return Unanswered("error", "the answer could not be sanitized, so it was withheld")
    return answer


def _lost_tokens(case: Case, answer: Exchange) -> list[ValuePath]:
    """The addresses from which a token is gone. It may have moved to one whose name gives no hint of it."""
    addresses = [address for address, noise in case.noise.items() if noise[0].kind == "secret" and not noise[0].text]
    view = View(answer.response)
    values = {path: view.get(path) for path in map(parse_address, addresses)} if answer.response.status < 400 else {}
    return [path for path, value in values.items() if not (value and isinstance(value, str | int))]
