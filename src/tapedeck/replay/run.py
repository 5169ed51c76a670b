"""Replay a suite: send it, judge each answer, and sum up."""

import time
from collections.abc import Container, Sequence

from tapedeck.compare.findings import group_findings
from tapedeck.compare.judge import Judge
from tapedeck.compare.latency import apply_latency_bounds, measure_latencies
from tapedeck.model.events import Progress, Work
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Result, Run
from tapedeck.replay.access import Access
from tapedeck.replay.adapt import adapted
from tapedeck.replay.lookout import Lookout
from tapedeck.replay.play import FAILED_FAST, INTERRUPTED, Played, PlayInterrupted, check_allowed, play
from tapedeck.replay.probes import demand_goldens
from tapedeck.replay.selection import Selection, to_send
from tapedeck.replay.sender import Unanswered


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the verdicts on the answers that had come by then."""

    def __init__(self, run: Run) -> None:
        super().__init__()  # or its text would be every answer
        self.run = run


def replay(
    suite: Suite, settings: Settings, selection: Selection | None = None, access: Access | None = None
) -> Work[Run]:
    began = time.monotonic()
    demand_goldens(suite, settings)
    suite = adapted(suite, settings, now := time.time())
    access, selection = access or Access(suite, settings=settings), selection or Selection()
    judge = Judge(suite, settings, keyed=access.keyed)
    judged, shard = selection.share(suite)
    cases = to_send(suite, judged, settings)
    check_allowed(cases, settings, access)
    ids = {case.id for case in judged}
    played, interrupted = yield from _play(suite, cases, ids, settings, access)
    results = yield from judge_all(judge, cases, played.answers, ids)
    measured = measure_latencies(results, settings.latency)
    results = apply_latency_bounds(results, measured)
    run = Run(
        target=settings.target,
        results=tuple(results),
        findings=group_findings(results),
        tally=judge.tally,
        bands=judge.rule_matcher.band_uses(),
        unused_rules=judge.rule_matcher.unused(case.route for case in cases) if _is_whole(suite, results) else (),
        latency=measured,
        seconds=time.monotonic() - began,
        trouble=played.trouble or _stopped_in_vain(results),
        shard=shard,
        interrupted=interrupted,
        heard={case.id: a for case, a in zip(cases, played.answers, strict=True) if isinstance(a, Sanitized)},
        keyed=access.keyed,
        shifted_to=now,
        closed=selection.closed(suite),
    )
    if interrupted:
        raise Interrupted(run)
    return run


def _play(
    suite: Suite, cases: Sequence[Case], judged: Container[str], settings: Settings, access: Access
) -> Work[tuple[Played, bool]]:
    """The answers, and whether an interrupt cut them short."""
    lookout = Lookout(Judge(suite, settings, keyed=access.keyed), cases, judged, access) if settings.fail_fast else None
    trusted = not settings.redact  # a rule may be younger than the goldens
    try:
        played = yield from play(suite, cases, settings, access, "replaying", trust_goldens=trusted, lookout=lookout)
    except PlayInterrupted as interrupt:
        return interrupt.played, True
    return played, False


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
