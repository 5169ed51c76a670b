"""One pass over a fresh service. Raw exchanges go no further than this module."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec import UNSET

from tapedeck.content.address import parse
from tapedeck.content.origins import is_loopback
from tapedeck.content.view import View
from tapedeck.errors import IncompleteError, UsageError
from tapedeck.model.events import Progress, Work
from tapedeck.model.exchange import Exchange, Sanitized
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Suite
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.replay.access import Access
from tapedeck.replay.sender import Sender, Unanswered, writes
from tapedeck.service.process import fresh_service, with_output


class Played(NamedTuple):
    answers: list[Sanitized | Unanswered]
    """One for each case."""
    trouble: str


def check_allowed(cases: Sequence[Case], settings: Settings, access: Access) -> None:
    """All that can be refused before anything is sent."""
    access.demand(cases)
    count = sum(writes(case, settings) for case in cases)
    if (
        count
        and settings.target
        and not settings.allow_writes
        and not is_loopback(urlsplit(settings.target).hostname or "")
    ):
        raise UsageError(
            f"{count} of the cases write, and {settings.target} is not on this machine",
            "pass --allow-writes if its data may be changed",
        )


def play(
    suite: Suite, cases: Sequence[Case], settings: Settings, access: Access, doing: str, *, keep_pauses: bool = False
) -> Work[Played]:
    """With `keep_pauses`, even those are kept that calibration has not yet shown to matter."""
    sender, sanitizer = Sender(suite, settings, access, keep_pauses), access.sanitizer()
    yield Progress(doing)
    with fresh_service(settings, sanitizer.scrub_text) as service:
        yield from sender.send(cases, doing)
        output = service.output()
    raw = [sender.answers[case.id] for case in cases]
    answers = _sanitized(cases, raw, sanitizer)
    trouble = ""
    if sender.unreachable:
        message = f"{settings.target} cannot be reached: {sanitizer.scrub_text(sender.unreachable)}"
        trouble = with_output(message, output, sanitizer.scrub_text)
        if not any(isinstance(answer, Sanitized) for answer in answers):
            raise IncompleteError(trouble, "start the service, or have tapedeck start it with --start")
    statuses = ((case, a.response.status) for case, a in zip(cases, answers, strict=True) if isinstance(a, Sanitized))
    access.check_accepted(statuses)
    return Played(answers, trouble)


def _sanitized(
    cases: Sequence[Case], raw: list[Exchange | Unanswered], sanitizer: Sanitizer
) -> list[Sanitized | Unanswered]:
    """Some secrets show late, so what came before the last new one goes through a second time."""
    answers: list[Sanitized | Unanswered] = []
    known: set[str] = set()
    stale = 0
    for case, answer in zip(cases, raw, strict=True):
        if isinstance(answer, Unanswered):
            answers.append(answer)
            continue
        if _lost_a_token(case, answer):
            sanitizer.learn(answer, distrust=True)
        answers.append(clean := sanitizer.sanitize(answer))
        if not known.issuperset(texts := {each.text for each in clean.surrogates}):
            known |= texts
            stale = len(answers) - 1
    return [_again(answer, sanitizer, n < stale) for n, answer in enumerate(answers)]


def _again(answer: Sanitized | Unanswered, sanitizer: Sanitizer, stale: bool) -> Sanitized | Unanswered:
    if isinstance(answer, Unanswered):
        return answer._replace(reason=sanitizer.scrub_text(answer.reason)) if answer.verdict == "error" else answer
    if answer.response.flaw == "withheld":
        return Unanswered("error", "the answer could not be sanitized, so it was withheld")
    return sanitizer.sanitize(answer) if stale else answer


def _lost_a_token(case: Case, answer: Exchange) -> bool:
    """A token that is no longer at its address may have moved to one that gives no hint of it."""
    addresses = [address for address, noise in case.noise.items() if noise[0].kind == "secret" and not noise[0].text]
    view = View(answer.response)
    return answer.response.status < 400 and any(view.get(parse(address)) is UNSET for address in addresses)
