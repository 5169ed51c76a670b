"""Replay a suite: send it, judge each answer, and sum up."""

import time
from collections.abc import Container, Sequence
from functools import partial

from tapedeck.compare.group_findings import group_findings
from tapedeck.compare.judge import Judge
from tapedeck.compare.latency import apply_latency_bounds, measure_latencies
from tapedeck.credentials.run_secrets import RunSecrets
from tapedeck.effects.calls.responder import AnswerOptions
from tapedeck.model.exchange import Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import Rule
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Result, Run
from tapedeck.replay.adapt_suite import adapt_suite, secrets_for
from tapedeck.replay.calls import check_dependency_names
from tapedeck.replay.probes import require_probe_goldens
from tapedeck.replay.selection import CaseSelection, cases_to_send
from tapedeck.replay.sender import WENT_AROUND, Sender, Unanswered
from tapedeck.replay.service_clock import ClockDiffersError, ClockWatchingSender
from tapedeck.replay.single_pass import (
    FAILED_FAST,
    INTERRUPTED,
    FailFastCheck,
    PassInterrupted,
    PassResult,
    check_before_sending,
    send_pass,
)
from tapedeck.values.explanations.jwt_claims import claim_hider
from tapedeck.values.moving_dates import has_moving_dates


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C, with the verdicts on the answers that had come by then."""

    def __init__(self, run: Run) -> None:
        super().__init__()  # otherwise its text would be every answer
        self.run = run


def replay(
    suite: Suite,
    settings: ReplaySettings,
    selection: CaseSelection | None = None,
    secrets: RunSecrets | None = None,
    answer_options: AnswerOptions | None = None,
) -> Work[Run]:
    """Send the selected cases and judge them. With moving dates, start again if the service's clock is not ours."""
    require_probe_goldens(suite, settings.probes)
    run_at = partial(_replay_at, suite, settings, selection or CaseSelection(), secrets, answer_options)
    sender = ClockWatchingSender if has_moving_dates(suite.cases, settings.adaptations.shift) else Sender
    try:
        return (yield from run_at(time.time(), sender))
    except ClockDiffersError as clock:
        service_time = time.time() + clock.seconds
    return (yield from run_at(service_time, Sender))


def _replay_at(
    suite: Suite,
    settings: ReplaySettings,
    selection: CaseSelection,
    secrets: RunSecrets | None,
    answer_options: AnswerOptions | None,
    now: float,
    sender: type[Sender],
) -> Work[Run]:
    began = time.monotonic()
    suite = adapt_suite(suite, settings.adaptations, now)
    secrets = secrets or secrets_for(suite, settings)
    judge = _new_judge(suite, settings, secrets)
    judged, shard = selection.judged_in_shard(suite)
    cases = cases_to_send(suite, judged, settings.schedule)
    check_dependency_names(suite, settings.dependencies)
    check_before_sending(cases, settings, secrets)
    ids = {case.id for case in judged}
    sent, interrupted = yield from _send(suite, cases, ids, settings, secrets, answer_options, sender)
    if sent.stopped_after:
        ids.add(sent.stopped_after)  # it may only have been sent for the sake of a selected case
    results = yield from judge_all(judge, cases, sent.answers, ids)
    measured = measure_latencies(results, settings.latency)
    results = apply_latency_bounds(results, measured)
    run = Run(
        target=settings.target.url,
        results=tuple(results),
        findings=group_findings(results),
        tally=judge.tally,
        bands=judge.rule_matcher.band_uses(),
        unused_rules=_unused_rules(judge, settings.route_rules, cases) if _reached_every_case(suite, results) else (),
        latency=measured,
        seconds=time.monotonic() - began,
        trouble=sent.trouble or _false_stop_message(results),
        shard=shard,
        interrupted=interrupted,
        answers={case.id: a for case, a in zip(cases, sent.answers, strict=True) if isinstance(a, Sanitized)},
        keyed=secrets.keyed,
        shifted_to=now,
        closed=selection.closed(suite),
        notes=(*sent.notes, *_silence_notes(sent)),
        went_around=sent.silence.message if sent.stopped_after and sent.silence else "",
    )
    if interrupted:
        raise RunInterrupted(run)
    return run


def judge_all(
    judge: Judge, cases: Sequence[Case], answers: Sequence[Sanitized | Unanswered], judged: Container[str]
) -> Work[list[Result]]:
    """The results of the judged cases, and all errors. The judge reads every answer, to follow ids and times."""
    results = []
    for number, (case, answer) in enumerate(zip(cases, answers, strict=True)):
        if isinstance(answer, Unanswered):
            result = Result(case, answer.verdict, reason=answer.reason)
        else:
            result = judge.judge(case, answer, counted=case.id in judged)
        if case.id in judged or result.verdict == "error":
            results.append(result)
        if number % 256 == 255:
            yield Progress("comparing", number, len(cases))
    return results


def _send(
    suite: Suite,
    cases: Sequence[Case],
    judged: Container[str],
    settings: ReplaySettings,
    secrets: RunSecrets,
    answer_options: AnswerOptions | None,
    sender: type[Sender],
) -> Work[tuple[PassResult, bool]]:
    """The answers, and whether an interrupt cut them short."""
    check = FailFastCheck(_new_judge(suite, settings, secrets), cases, judged, secrets) if settings.fail_fast else None
    trust = not settings.secrets.redaction.redact  # a rule may be newer than the goldens
    try:
        sent = yield from send_pass(
            suite,
            cases,
            settings,
            secrets,
            "replaying",
            trust_goldens=trust,
            fail_fast=check,
            answer_options=answer_options,
            make_sender=sender,
        )
    except PassInterrupted as interrupt:
        return interrupt.partial_result, True
    return sent, False


def _new_judge(suite: Suite, settings: ReplaySettings, secrets: RunSecrets) -> Judge:
    return Judge(
        suite, settings.comparison, keyed=secrets.keyed, target=settings.target.url, hide=claim_hider(secrets.key)
    )


def _unused_rules(judge: Judge, route_rules: Sequence[Rule], cases: Sequence[Case]) -> tuple[Rule, ...]:
    routes = {case.route for case in cases}
    return (*judge.rule_matcher.unused(), *(rule for rule in route_rules if not any(map(rule.covers, routes))))


def _silence_notes(sent: PassResult) -> list[str]:
    notes = [str(sent.silence)] if sent.silence else []
    if sent.stopped_after:
        remedy = "if its call is meant to be gone, accept that, and replay again to reach the other cases"
        notes.append(f"the run stopped after {sent.stopped_after}; {remedy}")
    return notes


def _reached_every_case(suite: Suite, results: Sequence[Result]) -> bool:
    reached = sum(result.reason not in (FAILED_FAST, INTERRUPTED, WENT_AROUND) for result in results)
    return reached >= sum(not case.retired for case in suite.cases)


def _false_stop_message(results: Sequence[Result]) -> str:
    """A message if --fail-fast stopped at a case that passes, as it may while some secrets are still unknown."""
    stopped = any(result.reason == FAILED_FAST for result in results)
    passed = all(result.verdict in ("pass", "skipped") for result in results)
    return "--fail-fast stopped at a case that then passed; replay without it" if stopped and passed else ""
