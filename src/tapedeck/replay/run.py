"""Replay a suite: send it, judge each answer, and sum up."""

import time
from collections.abc import Container, Sequence

from tapedeck.compare.findings import findings
from tapedeck.compare.judge import Judge
from tapedeck.compare.latency import gated, latencies
from tapedeck.model.events import Progress, Work
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import Settings
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import Result, Run
from tapedeck.replay.access import Access
from tapedeck.replay.play import check_allowed, play
from tapedeck.replay.selection import Selection, to_send
from tapedeck.replay.sender import Unanswered


def replay(
    suite: Suite, settings: Settings, selection: Selection | None = None, access: Access | None = None
) -> Work[Run]:
    began = time.monotonic()
    access = access or Access(suite)
    judge = Judge(suite, settings, keyed=access.keyed)
    judged = (selection or Selection()).judged(suite)
    cases = to_send(suite, judged, settings)
    check_allowed(cases, settings, access)
    played = yield from play(suite, cases, settings, access, "replaying")
    results = yield from judge_all(judge, cases, played.answers, {case.id for case in judged})
    measured = latencies(results, settings.latency)
    results = gated(results, measured)
    return Run(
        target=settings.target,
        results=tuple(results),
        findings=findings(results),
        tally=judge.tally,
        bands=judge.rulebook.band_uses(),
        unused_rules=judge.rulebook.unused(case.route for case in cases) if len(judged) == len(suite.cases) else (),
        latency=measured,
        seconds=time.monotonic() - began,
        trouble=played.trouble,
    )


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
