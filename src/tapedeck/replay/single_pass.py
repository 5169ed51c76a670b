"""Send the cases once to a fresh service, and return only sanitized answers."""

from collections import deque
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from tapedeck.compare.judge import Judge
from tapedeck.credentials.run_secrets import RunSecrets
from tapedeck.effects.calls.responder import AnswerOptions
from tapedeck.effects.calls.silence import Advice
from tapedeck.errors import IncompleteError
from tapedeck.model.exchange import Exchange, Request, Response, Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.model.settings import ReplaySettings, Target
from tapedeck.model.suite import Case, Suite
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.replay.calls import ServedDependencies
from tapedeck.replay.probes import check_probe_commands
from tapedeck.replay.sanitize_answers import sanitize_answer, sanitize_answers
from tapedeck.replay.sender import Sender, Unanswered
from tapedeck.replay.write_guard import check_may_write, is_write
from tapedeck.service.lifecycle import START_HINT, fresh_service, with_output
from tapedeck.transport.connection_options import added_headers, check_connection_options
from tapedeck.values.polls import PollState

INTERRUPTED = "the run was interrupted before its answer"
FAILED_FAST = "not sent, for --fail-fast"
_TLS_HINT = "--ca names the CA of the target, and --client-cert the certificate to show it"


class FailFastCheck:
    """Judges answers as they arrive, so that `--fail-fast` can stop at the first failure."""

    def __init__(self, judge: Judge, cases: Sequence[Case], judged: Container[str], secrets: RunSecrets) -> None:
        self._judge, self._judged, self._secrets = judge, judged, secrets
        self._unjudged = deque(cases)

    def has_failure(
        self, sanitizer: Sanitizer, served: ServedDependencies | None, answers: Mapping[str, Exchange | Unanswered]
    ) -> bool:
        """Whether an answer that is new since the last call fails. Each is judged only after all earlier cases."""
        while self._unjudged and self._unjudged[0].id in answers:
            case = self._unjudged.popleft()
            answer = answers[case.id]
            if isinstance(answer, Unanswered):
                verdict = answer.verdict
            else:
                live = sanitize_answer(case, served.with_stored_urls(answer) if served else answer, sanitizer)
                live = self._secrets.as_recorded(case, live)
                if served:
                    live = served.attach(live, served.sanitized_calls(case.id).get(case.id, ()))
                verdict = self._judge.judge(case, live).verdict
            if verdict == "error" or (verdict in ("fail", "blocked") and case.id in self._judged):
                return True
        return False


class PassResult(NamedTuple):
    answers: list[Sanitized | Unanswered]
    """One for each case."""
    trouble: str
    poll_states: Sequence[tuple[str, set[PollState]]] = ()
    """The route of each poll, with the states that it went through."""
    notes: Sequence[str] = ()
    silence: Advice | None = None
    """Why calls that were expected did not come."""
    stopped_after: str = ""
    """The id of the case whose missing call ended the pass."""


class PassInterrupted(KeyboardInterrupt):
    """Ctrl-C, with the answers that had come by then."""

    def __init__(self, partial_result: PassResult) -> None:
        super().__init__()  # otherwise its text would be every answer
        self.partial_result = partial_result


def check_before_sending(cases: Sequence[Case], settings: ReplaySettings, secrets: RunSecrets) -> None:
    """Run the checks that can fail before anything is sent: secrets, connection options, probes and writes."""
    secrets.require_supplied(cases)
    check_connection_options(settings.target)
    check_probe_commands(cases, settings.probes)
    if count := sum(is_write(case, settings.schedule) for case in cases):
        check_may_write(settings.target, f"{count} of the cases write")


def send_pass(
    suite: Suite,
    cases: Sequence[Case],
    settings: ReplaySettings,
    secrets: RunSecrets,
    doing: str,
    *,
    learning: bool = False,
    trust_goldens: bool = False,
    fail_fast: FailFastCheck | None = None,
    answer_options: AnswerOptions | None = None,
    make_sender: Callable[..., Sender] = Sender,
) -> Work[PassResult]:
    """Send the cases once, and return their sanitized answers.

    With `learning`, a poll also waits through states that it has not been seen to pass.
    With `trust_goldens`, what an answer shares with its golden is not searched for secrets again.
    """
    sanitizer = secrets.begin_pass()
    _learn_added_headers(suite, settings.target, sanitizer)
    served = None
    if suite.dependencies:
        how = answer_options or AnswerOptions()
        served = ServedDependencies(suite, cases, settings, sanitizer, how, learning=learning)
    stop = partial(fail_fast.has_failure, sanitizer, served) if fail_fast else None
    sender = make_sender(suite, settings, secrets, learning, stop, served)
    yield Progress(doing)
    with (
        served.listen() if served else nullcontext(dict[str, str]()) as variables,
        fresh_service(settings.target, settings.service, sanitizer.scrub_text, variables) as service,
    ):
        yield from sender.send(cases, doing)
        output, exit_code = service.output(), service.exit_code
    unsent = Unanswered("skipped", INTERRUPTED if sender.interrupted else FAILED_FAST)
    raw = [sender.answers.get(case.id, unsent) for case in cases]
    answers = yield from _sanitize(cases, raw, served, secrets, sanitizer, trust_goldens=trust_goldens)
    if sender.interrupted:
        raise PassInterrupted(PassResult(answers, "the run was interrupted"))
    trouble = ""
    if exit_code is not None and any(isinstance(each, Unanswered) and each.verdict == "error" for each in answers):
        message = f"the --start command exited with code {exit_code} during the run"
        trouble = with_output(message, output, sanitizer.scrub_text)
    elif sender.unreachable:
        message = f"{settings.target.url} cannot be reached: {sanitizer.scrub_text(sender.unreachable)}"
        trouble = with_output(message, output, sanitizer.scrub_text)
        if not any(isinstance(answer, Sanitized) for answer in answers):
            untrusted = "certificate" in sender.unreachable.lower()
            raise IncompleteError(trouble, _TLS_HINT if untrusted else START_HINT)
    statuses = ((case, a.response.status) for case, a in zip(cases, answers, strict=True) if isinstance(a, Sanitized))
    secrets.check_accepted(statuses)
    if not served:
        return PassResult(answers, trouble, sender.poll_states)
    answered = [case for case, answer in zip(cases, answers, strict=True) if isinstance(answer, Sanitized)]
    silence = served.explain_silence(answered)
    return PassResult(answers, trouble, sender.poll_states, served.notes(), silence, served.stopped_after)


def _sanitize(
    cases: Sequence[Case],
    raw: list[Exchange | Unanswered],
    served: ServedDependencies | None,
    secrets: RunSecrets,
    sanitizer: Sanitizer,
    *,
    trust_goldens: bool,
) -> Work[list[Sanitized | Unanswered]]:
    """Sanitize the answers and attach their calls. Calls go first and last, as either may reveal the other's secret."""
    calls = served.sanitized_calls() if served else {}
    if served:
        raw = [served.with_stored_urls(each) if isinstance(each, Exchange) else each for each in raw]
    answers = yield from sanitize_answers(cases, raw, sanitizer, trust_goldens=trust_goldens)
    for number, (case, answer) in enumerate(zip(cases, answers, strict=True)):
        if isinstance(answer, Sanitized):
            answer = secrets.as_recorded(case, answer)
            answers[number] = served.attach(answer, calls.get(case.id, ())) if served else answer
    return answers


def _learn_added_headers(suite: Suite, target: Target, sanitizer: Sanitizer) -> None:
    """Tell the sanitizer of the user's headers, which the service may echo. A value in a golden is not secret."""
    unseen = (h for h in added_headers(target) if not any(h[1].encode() in c.response.body for c in suite.cases))
    if headers := tuple(unseen):
        request, response = Request(method="GET", target="/", headers=headers), Response(status=200, headers=headers)
        sanitizer.learn(Exchange(origin="", request=request, response=response, started=0, ended=0), distrust=True)
