"""Replay a suite: send it, judge each answer, and sum up."""

import time
from collections.abc import Container, Sequence

from tapedeck.compare.findings import group_findings
from tapedeck.compare.judge import Judge
from tapedeck.compare.latency import apply_latency_bounds, measure_latencies
from tapedeck.credentials.run_secrets import RunSecrets
from tapedeck.model.exchange import Sanitized
from tapedeck.model.progress import Progress, Work
from tapedeck.model.rules import Rule
from tapedeck.model.settings import ReplaySettings
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Result, Run
from tapedeck.replay.adapt_suite import adapt_suite
from tapedeck.replay.probes import demand_goldens
from tapedeck.replay.selection import CaseSelection, cases_to_send
from tapedeck.replay.sender import Unanswered
from tapedeck.replay.single_pass import (
    FAILED_FAST,
    INTERRUPTED,
    FailFastCheck,
    PassInterrupted,
    PassResult,
    check_before_sending,
    send_pass,
)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the verdicts on the answers that had come by then."""

    def __init__(self, run: Run) -> None:
        super().__init__()  # or its text would be every answer
        self.run = run


def replay(
    suite: Suite, settings: ReplaySettings, selection: CaseSelection | None = None, access: RunSecrets | None = None
) -> Work[Run]:
    began = time.monotonic()
    demand_goldens(suite, settings.probes)
    suite = adapt_suite(suite, settings.adaptations, now := time.time())
    access, selection = access or RunSecrets(suite, settings=settings.secrets), selection or CaseSelection()
    judge = _new_judge(suite, settings, access)
    judged, shard = selection.share(suite)
    cases = cases_to_send(suite, judged, settings.schedule)
    check_before_sending(cases, settings, access)
    ids = {case.id for case in judged}
    played, interrupted = yield from _play(suite, cases, ids, settings, access)
    results = yield from judge_all(judge, cases, played.answers, ids)
    measured = measure_latencies(results, settings.latency)
    results = apply_latency_bounds(results, measured)
    run = Run(
        target=settings.target.url,
        results=tuple(results),
        findings=group_findings(results),
        tally=judge.tally,
        bands=judge.rule_matcher.band_uses(),
        unused_rules=_unused_rules(judge, settings.route_rules, cases) if _is_whole(suite, results) else (),
        latency=measured,
        seconds=time.monotonic() - began,
        trouble=played.trouble or _stopped_in_vain(results),
        shard=shard,
        interrupted=interrupted,
        answers={case.id: a for case, a in zip(cases, played.answers, strict=True) if isinstance(a, Sanitized)},
        keyed=access.keyed,
        shifted_to=now,
        closed=selection.closed(suite),
    )
    if interrupted:
        raise Interrupted(run)
    return run


def _play(
    suite: Suite, cases: Sequence[Case], judged: Container[str], settings: ReplaySettings, access: RunSecrets
) -> Work[tuple[PassResult, bool]]:
    """The answers, and whether an interrupt cut them short."""
    lookout = FailFastCheck(_new_judge(suite, settings, access), cases, judged, access) if settings.fail_fast else None
    trusted = not settings.secrets.redaction.redact  # a rule may be younger than the goldens
    try:
        played = yield from send_pass(
            suite, cases, settings, access, "replaying", trust_goldens=trusted, lookout=lookout
        )
    except PassInterrupted as interrupt:
        return interrupt.played, True
    return played, False


def _new_judge(suite: Suite, settings: ReplaySettings, access: RunSecrets) -> Judge:
    return Judge(suite, settings.comparison, keyed=access.keyed, target=settings.target.url)


def _unused_rules(judge: Judge, route_rules: Sequence[Rule], cases: Sequence[Case]) -> tuple[Rule, ...]:
    routes = {case.route for case in cases}
    return (*judge.rule_matcher.unused(), *(rule for rule in route_rules if not any(map(rule.covers, routes))))


def _is_whole(suite: Suite, results: Sequence[Result]) -> bool:
    reached = sum(result.reason not in (FAILED_FAST, INTERRUPTED) for result in results)
    return reached >= sum(not case.retired for case in suite.cases)


def _stopped_in_vain(results: Sequence[Result]) -> str:
    """The lookout knows only the secrets seen so far, so the final verdict may be milder than its own."""
    stopped = any(result.reason == FAILED_FAST for result in results)
    in_vain = stopped and all(result.verdict in ("pass", "skipped") for result in results)
    return "--fail-fast stopped at a case that then passed; replay without it" * in_vain


def judge_all(
    judge: Judge, cases: Sequence[Case], answers: Sequence[Sanitized | Unanswered], judged: Container[str]
) -> Work[list[Result]]:
    """The judge sees the unjudged answers too, since they tell how ids and times have moved."""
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
