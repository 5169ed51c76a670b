"""Race each route that writes: copies of a write that arrive at once must do no more than they do in turn."""

import hashlib
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tapedeck.credentials.run_secrets import RunSecrets
from tapedeck.effects.calls.responder import AnswerOptions
from tapedeck.errors import IncompleteError, UsageError
from tapedeck.model.exchange import Sanitized
from tapedeck.model.progress import Work
from tapedeck.model.settings import ReplaySettings, Schedule
from tapedeck.model.suite import Case, Suite
from tapedeck.model.verdict import RACE, Difference, Finding, Result, Run, Shard, Tally
from tapedeck.race.copies import COPIES, CopySender, copies_of
from tapedeck.race.effects import Effects, effects_greater_at_once, effects_of_copies, effects_on_probe
from tapedeck.replay.adapt_suite import adapt_suite, secrets_for
from tapedeck.replay.calls import check_dependency_names
from tapedeck.replay.probes import require_probe_goldens
from tapedeck.replay.selection import CaseSelection, cases_to_send
from tapedeck.replay.sender import Unanswered
from tapedeck.replay.single_pass import check_before_sending, send_pass
from tapedeck.replay.write_guard import is_write, require_fresh_state


class _Answers(NamedTuple):
    copies: Sequence[Sanitized | Unanswered]
    probes: Sequence[tuple[Case, Sanitized | Unanswered]]
    trouble: str


def race(suite: Suite, settings: ReplaySettings, selection: CaseSelection) -> Work[Run]:
    """Send copies of one write for each route, in turn and then at once. A route fails if they do more at once."""
    began = time.monotonic()
    require_probe_goldens(suite, settings.probes)
    check_dependency_names(suite, settings.dependencies)
    suite = adapt_suite(suite, settings.adaptations, time.time())
    secrets = secrets_for(suite, settings)
    writes, shard = _choose_writes(suite, selection, settings.schedule)
    routes = [_RouteRace(suite, case, settings, secrets) for case in writes]
    check_before_sending(list({case.id: case for each in routes for case in each.needed}.values()), settings, secrets)
    require_fresh_state(writes, settings.schedule, settings.starts_fresh, "each round of copies needs fresh state")
    results = []
    for each in routes:
        results.append((yield from each.run()))
    return Run(
        target=settings.target.url,
        results=tuple(results),
        findings=tuple(_finding(result) for result in results if result.differences),
        tally=Tally(),
        seconds=time.monotonic() - began,
        shard=shard,
    )


class _RouteRace:
    def __init__(self, suite: Suite, case: Case, settings: ReplaySettings, secrets: RunSecrets) -> None:
        self._suite, self._case, self._settings, self._secrets = suite, case, settings, secrets
        probes = [each for each in suite.cases if each.probe and each.probed == case.id and not each.retired]
        self.needed = cases_to_send(suite, [case, *probes], settings.schedule)

    def run(self) -> Work[Result]:
        case = self._case
        known_races = (rule for rule in self._settings.adaptations.exclude if rule.race_only)
        if reason := next((rule.reason for rule in known_races if rule.covers(case.id, case.route)), ""):
            return Result(case, "skipped", reason=reason)
        in_turn = yield from self._send(at_once=False)
        first = in_turn.copies[0]
        if isinstance(first, Unanswered):
            return Result(case, "error" if first.verdict == "error" else "skipped", reason=first.reason)
        if (status := first.response.status) >= 400:
            return Result(case, "skipped", reason=f"not raced, because a single copy gets {status} from this build")
        at_once = yield from self._send(at_once=True)
        usual, together = self._effects(in_turn, status), self._effects(at_once, status)
        if effects_greater_at_once(
            usual, together
        ):  # an effect may vary by itself, or have come too late to be counted
            again = self._effects((yield from self._send(at_once=False)), status)
            usual |= {name: amount for name, amount in again.items() if amount > usual.get(name, 0)}
        if not (greater := effects_greater_at_once(usual, together)):
            return Result(case, "pass", live=first)
        sides = [{name: each.get(name, 0) for name in usual | together} for each in (usual, together)]
        words = "; ".join(f"{name}: {sides[0][name]} in turn, {sides[1][name]} at once" for name in greater[:2])
        note = at_once.trouble.partition("\n")[0]
        return Result(case, "fail", (Difference(RACE, "value", sides[0], sides[1], note, words),), live=first)

    def _send(self, *, at_once: bool) -> Work[_Answers]:
        case, first = self._case, self.needed.index(self._case)
        cases = [*self.needed[:first], *copies_of(case), *self.needed[first + 1 :]]
        sent = yield from send_pass(
            self._suite,
            cases,
            self._settings,
            self._secrets,
            f"{case.route}, {'at once' if at_once else 'in turn'}",
            answer_options=AnswerOptions(copied=case),
            make_sender=partial(CopySender, copied=case, at_once=at_once),
        )
        if sent.stopped_after and sent.silence:
            raise UsageError(f"{case.route}: {sent.silence.message}", sent.silence.hint)
        if sent.trouble and not at_once:
            raise IncompleteError(sent.trouble, f"it happened with copies of {case.id} that were sent in turn")
        after = zip(cases[first + COPIES :], sent.answers[first + COPIES :], strict=True)
        return _Answers(sent.answers[first : first + COPIES], [pair for pair in after if pair[0].probe], sent.trouble)

    def _effects(self, answers: _Answers, success: int) -> Effects:
        effects = effects_of_copies(self._case, answers.copies, success, self._suite.shared_calls)
        for probe, answer in answers.probes:
            if isinstance(answer, Sanitized) and answer.response.status == probe.response.status:
                effects |= effects_on_probe(probe, answer.response)
        return effects


def _finding(result: Result) -> Finding:
    name = hashlib.sha256(f"{RACE} {result.case.route}".encode()).hexdigest()[:6]
    return Finding(name, RACE, ((result, result.differences[0]),))


def _choose_writes(suite: Suite, selection: CaseSelection, schedule: Schedule) -> tuple[list[Case], Shard | None]:
    """The first successful write of each route, and the shard. Shards divide the routes, so none is raced twice."""
    first: dict[str, str] = {}
    for case in selection.judged(suite):
        if is_write(case, schedule) and 0 < case.response.status < 400 and not case.probe and not case.failing:
            first.setdefault(case.route, case.id)
    if not first:
        hint = "record a write that succeeds, or check the filters"
        raise UsageError("there is nothing to race: no selected case is a write that succeeded", hint)
    chosen = CaseSelection(list(first.values()), shard=selection.shard, split=selection.split, probes=False)
    return chosen.judged_in_shard(suite)
