"""One pass over a fresh service. No raw exchange comes out of it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tapedeck.errors import IncompleteError
from tapedeck.model.events import Progress, Work
from tapedeck.model.exchange import Exchange, Request, Response, Sanitized
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Suite
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.replay.access import Access
from tapedeck.replay.cleaning import cleaned
from tapedeck.replay.lookout import Lookout
from tapedeck.replay.probes import check_commands
from tapedeck.replay.sender import Sender, Unanswered, writes
from tapedeck.replay.wire import added_headers, check_may_write, check_wire
from tapedeck.service.process import START_HINT, fresh_service, with_output

INTERRUPTED = "the run was interrupted before its answer"
FAILED_FAST = "not sent, for --fail-fast"
_TLS_HINT = "--ca names the CA of the target, and --client-cert the certificate to show it"


class Played(NamedTuple):
    answers: list[Sanitized | Unanswered]
    """One for each case."""
    trouble: str


class PlayInterrupted(KeyboardInterrupt):
    """Ctrl-C, with the answers that had come by then."""

    def __init__(self, played: Played) -> None:
        super().__init__()  # or its text would be every answer
        self.played = played


def check_allowed(cases: Sequence[Case], settings: Settings, access: Access) -> None:
    """All that can be refused before anything is sent."""
    access.demand(cases)
    check_wire(settings)
    check_commands(cases, settings)
    count = sum(writes(case, settings) for case in cases)
    if count:
        check_may_write(settings, f"{count} of the cases write")


def play(
    suite: Suite,
    cases: Sequence[Case],
    settings: Settings,
    access: Access,
    doing: str,
    *,
    keep_pauses: bool = False,
    trust_goldens: bool = False,
    lookout: Lookout | None = None,
) -> Work[Played]:
    """With `keep_pauses`, even those are kept that calibration has not yet shown to matter.

    With `trust_goldens`, what an answer shares with its golden is not searched for secrets again.
    """
    sanitizer = access.sanitizer()
    _learn_headers(suite, settings, sanitizer)
    stop = partial(lookout.sees_a_failure, sanitizer) if lookout else None
    sender = Sender(suite, settings, access, keep_pauses, stop)
    yield Progress(doing)
    with fresh_service(settings, sanitizer.scrub_text) as service:
        yield from sender.send(cases, doing)
        output, exit_code = service.output(), service.exit_code
    unsent = Unanswered("skipped", INTERRUPTED if sender.interrupted else FAILED_FAST)
    raw = [sender.answers.get(case.id, unsent) for case in cases]
    clean = zip(cases, (yield from cleaned(cases, raw, sanitizer, trust_goldens=trust_goldens)), strict=True)
    answers = [access.as_recorded(case, each) if isinstance(each, Sanitized) else each for case, each in clean]
    if sender.interrupted:
        raise PlayInterrupted(Played(answers, "the run was interrupted"))
    trouble = ""
    if exit_code is not None and any(isinstance(each, Unanswered) and each.verdict == "error" for each in answers):
        message = f"the --start command exited with code {exit_code} during the run"
        trouble = with_output(message, output, sanitizer.scrub_text)
    elif sender.unreachable:
        message = f"{settings.target} cannot be reached: {sanitizer.scrub_text(sender.unreachable)}"
        trouble = with_output(message, output, sanitizer.scrub_text)
        if not any(isinstance(answer, Sanitized) for answer in answers):
            untrusted = "certificate" in sender.unreachable.lower()
            raise IncompleteError(trouble, _TLS_HINT if untrusted else START_HINT)
    statuses = ((case, a.response.status) for case, a in zip(cases, answers, strict=True) if isinstance(a, Sanitized))
    access.check_accepted(statuses)
    return Played(answers, trouble)


def _learn_headers(suite: Suite, settings: Settings, sanitizer: Sanitizer) -> None:
    """The user's headers are in no exchange, but the service may echo them. What a golden shows is no secret."""
    unseen = (h for h in added_headers(settings) if not any(h[1].encode() in c.response.body for c in suite.cases))
    if headers := tuple(unseen):
        request, response = Request(method="GET", target="/", headers=headers), Response(status=200, headers=headers)
        sanitizer.learn(Exchange(origin="", request=request, response=response, started=0, ended=0), distrust=True)
