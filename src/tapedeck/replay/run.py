"""Replay a suite: send it, judge each answer, and sum up."""

import time
from collections.abc import Container, Sequence
from functools import partial

from msgspec.structs import replace

from tapedeck.effects.observer import PassOptions
from tapedeck.effects.probes.rules import require_probe_goldens
from tapedeck.model.exchange import Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import Rule
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Result, Run
from tapedeck.replay.adapt_suite import adapt_suite, secrets_for, with_patience_spent
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.replay.selection import CaseSelection, asking_only, cases_of, cases_to_send
from tapedeck.replay.sender import WENT_AROUND, Sender, Unanswered
from tapedeck.replay.service_clock import ClockDiffersError, ClockWatchingSender
from tapedeck.replay.single_pass import (
    FAILED_FAST,
    INTERRUPTED,
    FailFastCheck,
    PassInterrupted,
    PassResult,
    check_before_sending,
    results_of,
    send_pass,
)
from tapedeck.verdict.compare.group_findings import group_findings
from tapedeck.verdict.compare.judge import Judge
from tapedeck.verdict.compare.latency import apply_latency_bounds, measure_latencies
from tapedeck.verdict.values.noise.explanations.jwt_claims import claim_hider
from tapedeck.verdict.values.requests.moving_dates import has_moving_dates

_CASES_PER_PROGRESS = 256
"""Often enough for a progress bar to move, and too seldom to cost time."""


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
    options: PassOptions | None = None,
) -> Work[Run]:
    """Send the selected cases and judge them.

    No case fails for want of a pause that the client made. A run that can be repeated leaves out those that
    calibration dropped, and is repeated with them if a later case fails. Any other run makes them all.
    """
    require_probe_goldens(suite, settings.probes)
    selection = selection or CaseSelection()
    run_once = partial(_replay_once, settings=settings, selection=selection, secrets=secrets, options=options)
    if not settings.service.starts_fresh:
        return (yield from run_once(_with_pauses(suite)))
    run = yield from run_once(suite)
    failed = [result.case.id for result in run.results if _has_failed(result)]
    if not failed or run.trouble or run.went_around:
        return run
    patient = _with_pauses(suite, until="" if settings.fail_fast else failed[-1])
    if patient.cases == suite.cases:
        return run
    again = yield from run_once(patient)
    note = "cases failed after a pause of the client that calibration dropped, so the run was repeated with the pauses"
    return replace(again.with_note(note), seconds=run.seconds + again.seconds)


def _has_failed(result: Result) -> bool:
    """A derived case has no golden to fail until it is calibrated."""
    has_golden = result.case.calibrated or not result.case.derived_from
    return has_golden and bool(result.verdict == "fail" or result.blocked_by)


def _with_pauses(suite: Suite, until: str = "") -> Suite:
    return replace(suite, cases=tuple(with_patience_spent(suite.cases, until)))


def _replay_once(
    suite: Suite,
    settings: ReplaySettings,
    selection: CaseSelection,
    secrets: RunSecrets | None,
    options: PassOptions | None,
) -> Work[Run]:
    """With moving dates, start again if the service's clock is not ours."""
    run_at = partial(_replay_at, suite, settings, selection, secrets, options or PassOptions())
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
    options: PassOptions,
    now: float,
    sender: type[Sender],
) -> Work[Run]:
    began = time.monotonic()
    suite = adapt_suite(suite, settings.adaptations, now)
    secrets = secrets or secrets_for(suite, settings)
    judge = _new_judge(suite, settings, secrets)
    judged, shard = selection.results_in_shard(suite)
    ids = {golden.id for golden in judged}
    cases = [asking_only(case, ids) for case in cases_to_send(suite, cases_of(judged), settings.schedule)]
    check_before_sending(cases, settings, secrets)
    fail_fast = FailFastCheck(_new_judge(suite, settings, secrets), cases, ids) if settings.fail_fast else None
    interrupted = False
    try:
        sent = yield from send_pass(
            suite,
            cases,
            settings,
            secrets,
            "replaying",
            options,
            fail_fast=fail_fast,
            make_sender=sender,
        )
    except PassInterrupted as interrupt:
        sent = interrupt.partial_result
        interrupted = True
    if sent.stopped_after:
        ids.add(sent.stopped_after)  # it may only have been sent for the sake of a selected case
    results = yield from judge_all(judge, cases, sent.answers, ids)
    measured = measure_latencies(results, settings.latency)
    results = apply_latency_bounds(results, measured)
    is_whole = _judged_everything(suite, results, sent)
    run = Run(
        target=settings.target.url,
        results=tuple(results),
        findings=group_findings(results),
        tally=judge.tally,
        bands=judge.rule_matcher.band_uses(),
        unused_rules=_unused_rules(judge, settings.route_rules, cases) if is_whole else (),
        latency=measured,
        seconds=time.monotonic() - began,
        trouble=sent.trouble or _false_stop_message(results, sent),
        shard=shard,
        interrupted=interrupted,
        answers=_answers_by_id(cases, sent),
        keyed=secrets.keyed,
        unkeyed=judge.messages.values.unkeyed,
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
    """The results with the judged ids, and all errors. The judge reads every answer, to follow ids and times."""
    results = []
    for number, (case, answer) in enumerate(zip(cases, answers, strict=True), 1):
        results += results_of(judge, case, answer, judged)
        if number % _CASES_PER_PROGRESS == 0:
            yield Progress("comparing", number, len(cases))
    return results


def _new_judge(suite: Suite, settings: ReplaySettings, secrets: RunSecrets) -> Judge:
    hide = claim_hider(secrets.key)
    return Judge(suite, settings.comparison, keyed=secrets.keyed, target=settings.target.url, hide=hide)


def _answers_by_id(cases: Sequence[Case], sent: PassResult) -> dict[str, Sanitized]:
    return {case.id: answer for case, answer in zip(cases, sent.answers, strict=True) if isinstance(answer, Sanitized)}


def _unused_rules(judge: Judge, route_rules: Sequence[Rule], cases: Sequence[Case]) -> tuple[Rule, ...]:
    routes = set()
    for case in cases:
        routes.add(case.route)
        routes.update(effect.route for effect in case.asked_effects)
    unused = [rule for rule in route_rules if not any(map(rule.covers, routes))]
    return (*judge.rule_matcher.unused(), *unused)


def _silence_notes(sent: PassResult) -> list[str]:
    notes = [str(sent.silence)] if sent.silence else []
    if sent.stopped_after:
        remedy = "if its call is meant to be gone, accept that, and replay again to reach the other cases"
        notes.append(f"the run stopped after {sent.stopped_after}; {remedy}")
    return notes


def _judged_everything(suite: Suite, results: Sequence[Result], sent: PassResult) -> bool:
    for answer in sent.answers:
        if answer is FAILED_FAST or answer is INTERRUPTED or answer is WENT_AROUND:
            return False
    return len(results) >= sum(1 + len(case.asked_effects) for case in suite.cases if not case.retired)


def _false_stop_message(results: Sequence[Result], sent: PassResult) -> str:
    """A message if --fail-fast stopped at a case that passes, as it may while some secrets are still unknown."""
    stopped = any(answer is FAILED_FAST for answer in sent.answers)
    passed = all(result.verdict in ("pass", "skipped") for result in results)
    return "--fail-fast stopped at a case that then passed; replay without it" if stopped and passed else ""
