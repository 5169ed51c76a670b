"""Calibrate a suite. The baseline's first run gives the golden answers, and what differs in the others is noise."""

import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from tapedeck.content.address import format_address, parse_address, split_effect_address
from tapedeck.content.headers import select_headers
from tapedeck.content.service_origins import Origins
from tapedeck.content.times import skew_of
from tapedeck.curate.calibrate.client_pauses import needed_pauses
from tapedeck.curate.calibrate.effects import (
    check_asked_effects_came,
    infer_with_effects,
    share_unsteady_routes,
    take_effects,
    with_added_noise,
)
from tapedeck.curate.calibrate.lost_features import lost_features
from tapedeck.curate.calibrate.map_given_ids import IdMapper, MappingPass
from tapedeck.curate.calibrate.orphaned_surrogates import with_orphaned_surrogates
from tapedeck.curate.calibrate.sandboxes import check_calls_are_known, check_sandboxes_were_called, with_sandboxes
from tapedeck.curate.calibrate.unreproduced import UnreproducedFinder
from tapedeck.curate.reduce.golden_effects import without_shared
from tapedeck.effects.calls.observer import check_dependency_names
from tapedeck.effects.observer import PassOptions
from tapedeck.errors import IncompleteError, UsageError
from tapedeck.model.exchange import NOT_CAPTURED, Sanitized
from tapedeck.model.golden import Golden, Shown, goldens_with_results
from tapedeck.model.phrases import count_of, list_some
from tapedeck.model.progress import Work
from tapedeck.model.rules import DependencySetting, HeaderChoice
from tapedeck.model.settings import Adaptations, CompareRules, ReplaySettings
from tapedeck.model.suite import Case, Effect, Noise, NoiseKind, Suite
from tapedeck.model.verdict import Result
from tapedeck.redact.known.surrogates import fingerprint_key
from tapedeck.replay.adapt_suite import adapt_suite, secrets_for
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.replay.run import judge_all
from tapedeck.replay.selection import CaseSelection
from tapedeck.replay.sender import Unanswered
from tapedeck.replay.single_pass import check_before_sending, send_pass
from tapedeck.replay.write_guard import require_fresh_state
from tapedeck.results.suites import Calibration, UnreproducedCase
from tapedeck.storage.config.keys import ensure_key
from tapedeck.verdict.compare.judge import Judge
from tapedeck.verdict.values.noise.explanations.jwt_claims import claim_hider
from tapedeck.verdict.values.noise.infer_noise import ACCEPTED_DOUBT, Inference, infer
from tapedeck.verdict.values.parts.timeline import utc_offset
from tapedeck.verdict.values.requests.binder import Binder
from tapedeck.verdict.values.requests.find_moved_value import ValueLocator
from tapedeck.verdict.values.requests.ids_used_and_shown import REFUSALS
from tapedeck.verdict.values.requests.polls import with_pending_states
from tapedeck.verdict.values.requests.tentative_links import settle_links

RUNS = 3
_MOST_RUNS = 8
_MOST_MAPPING_PASSES = 8
_MOST_SKIPPING_ROUNDS = 6
_MORE_RUNS_SECONDS = 90  # after this long, no run is added for a doubt
_NOISE_OF_DIFFERENCE: dict[str, NoiseKind] = {"order": "unordered", "added": "optional", "removed": "optional"}
_SLOW_RUN_SECONDS = 1.05, 0.05, 6.0
"""The pauses of the slow run: enough for any clock that shows seconds to move, more for each case, and the most."""
_PLAIN_PASS = PassOptions()


class _UnreproducedError(Exception):
    def __init__(self, found: list[UnreproducedCase]) -> None:
        self.unreproduced = found


def calibrate(
    suite: Suite,
    settings: ReplaySettings,
    runs: int = RUNS,
    sandboxes: Sequence[DependencySetting] = (),
    *,
    skip_unmatched: bool = False,
) -> Work[Calibration]:
    """Run the suite on the baseline at least `runs` times, and return it with new goldens and learned noise.

    If some cases are not reproduced, it is returned unchanged, unless `skip_unmatched` can skip them. Calls to
    `sandboxes` are forwarded in one run before the others, which get the answers of that run.
    """
    left, skipped = suite, list[UnreproducedCase]()
    for _ in range(_MOST_SKIPPING_ROUNDS):
        try:
            return (yield from _Calibrator(left, settings, sandboxes).calibrate(runs))._replace(skipped=skipped)
        except _UnreproducedError as error:
            found = error.unreproduced
        skipped += (causes := [each for each in found if each.remedy] or found) if skip_unmatched else found
        if not skip_unmatched or not (fewer := _with_skipped(left, causes, settings.adaptations)):
            break
        left = fewer
    return Calibration(suite, unreproduced=skipped)


def _with_skipped(suite: Suite, unmatched: Sequence[UnreproducedCase], rules: Adaptations) -> Suite | None:
    """The suite with these cases skipped, or None if one of them is calibrated or if no case would be left."""
    reasons = {each.case.id: f"not reproduced on the baseline ({each.what}): {each.cause}" for each in unmatched}
    fewer = replace(suite, cases=tuple(replace(case, skip=reasons.get(case.id, case.skip)) for case in suite.cases))
    is_empty = all(case.skip for case in adapt_suite(fewer, rules).cases)
    return None if is_empty or any(case.calibrated and case.id in reasons for case in suite.cases) else fewer


class _Calibrator:
    def __init__(self, suite: Suite, settings: ReplaySettings, sandboxes: Sequence[DependencySetting]) -> None:
        self._sandboxes = sandboxes
        suite = with_sandboxes(suite, sandboxes, settings.target)
        check_dependency_names(suite, settings.dependencies)
        check_calls_are_known(suite, settings.dependencies, self._sandboxes)
        self._unsteady: list[str] = []
        self._notes: dict[str, None] = {}
        adapted = adapt_suite(suite, settings.adaptations)
        CaseSelection().judged(adapted)  # fails if there is no case to judge
        self._taped, self._settings = suite, settings
        self._secrets = secrets_for(adapted, settings, ensure_key())
        self._finder = UnreproducedFinder(adapted, settings.adaptations.account)
        self._new = {case.id for case in suite.cases if not case.calibrated}
        self._cases = [replace(case, calibrated=False) for case in adapted.cases if not case.skip]
        self._runs: list[list[Sanitized]] = []
        self._poll_states = [(case.route, set(case.pending)) for case in self._cases]
        check_before_sending(self._cases, settings, self._secrets)
        message = "the suite writes, so each run needs fresh state, or counts would be taken for noise"
        require_fresh_state(self._cases, settings, message)
        self._suite = replace(
            suite,
            origins=tuple(dict.fromkeys((*suite.origins, settings.target.url))),
            key_fingerprint=fingerprint_key(self._secrets.key),
            utc_offset=utc_offset(time.time()),
            secrets=tuple(replace(s, required=s.required or s.name in self._secrets.supplied) for s in adapted.secrets),
        )

    def calibrate(self, runs: int) -> Work[Calibration]:
        first = yield from self._map_ids(runs)
        began = time.monotonic()
        cases = self._take_goldens(first.cases, first.answers, self._sandboxes)
        if self._sandboxes:
            self._runs.clear()
            answers = yield from self._send(cases, f"run 1 of {runs}", PassOptions(finds_owners=True))
            cases = self._take_goldens(cases, answers, ())
        while len(self._runs) < runs - 1:
            yield from self._add_run(cases, runs)
        with suppress(_UnreproducedError):  # the pauses changed a status, as when a token expires
            yield from self._add_run(_at_a_slower_pace(cases), runs, PassOptions(holds_writes=True))
        while True:
            if len(self._runs) >= runs:
                cases = self._without_unsteady_effects(cases)
                noisy, learned = infer_with_effects(cases, self._runs, self._settings.comparison.headers, self._infer)
                is_last = len(self._runs) >= _MOST_RUNS or time.monotonic() - began > _MORE_RUNS_SECONDS
                if learned.doubt <= ACCEPTED_DOUBT or is_last:
                    break
            yield from self._add_run(cases, runs)
        pending = zip(noisy, with_pending_states(cases, self._poll_states), strict=True)
        cases = settle_links([replace(c, pending=poll.pending, calibrated=True) for c, poll in pending])
        self._suite = replace(self._suite, service_offset=learned.service_offset)
        for later in self._runs[1:]:
            cases = _with_differences_as_noise(cases, (yield from self._judge_without_rules(cases, later)))
        cases = yield from needed_pauses(cases, self._failing_positions, self._new)
        by_id = {case.id: case for case in cases}
        suite = replace(self._suite, cases=tuple(_to_store(case, by_id.get(case.id)) for case in self._taped.cases))
        suite = with_orphaned_surrogates(suite, self._taped.cases)
        changed = yield from self._differences_from_tape(cases)
        recorded = [case for case in self._taped.cases if case.id in by_id and case.response.status]
        lost = lost_features(recorded, cases, self._settings.comparison.headers)
        return Calibration(
            suite,
            len(self._runs),
            changed=changed,
            lost=lost,
            uncounted=self._unsteady,
            extra_runs=len(self._runs) - runs,
            notes=list(self._notes),
            pointless=first.pointless,
        )

    def _map_ids(self, runs: int) -> Work[MappingPass]:
        """Make the first run, and repeat it while other ids may reproduce more cases. Return the best pass."""
        rules = self._settings.adaptations
        settled = {*(str(rule.seeded) for rule in rules.seed), *(account.login for account in rules.account)}
        mapper, passes = IdMapper(self._suite, self._cases, self._new, settled), list[MappingPass]()
        while not passes or (mapper.has_changed and len(passes) < _MOST_MAPPING_PASSES):
            doing = f"run 1 of {runs}" + (" again, with ids of the baseline's data" if passes else "")
            answers = yield from self._send(
                mapper.cases, doing, PassOptions(finds_owners=True, sandboxes=self._sandboxes)
            )
            pairs = list(zip(mapper.cases, answers, strict=True))
            passes.append(
                mapper.review(
                    answers, {c.id for c, a in pairs if self._finder.differs(c, a) or _is_unrecorded_and_refused(c, a)}
                )
            )
        return min(passes, key=lambda each: each.sort_key)

    def _take_goldens(
        self, cases: list[Case], answers: list[Sanitized | Unanswered], sandboxes: Sequence[DependencySetting]
    ) -> list[Case]:
        """Record the answers as the first run, and return the cases with its responses and effects as goldens."""
        check_sandboxes_were_called(answers, sandboxes)
        self._check_and_add(cases, answers)
        if refused := [c.id for c, a in zip(cases, answers, strict=True) if _is_unrecorded_and_refused(c, a, REFUSALS)]:
            note = "have no recorded answer, and the baseline refuses them, so they may test little"
            self._notes[f"{count_of(len(refused), 'case')} {note}: {list_some(refused)}"] = None
        headers = self._settings.comparison.headers
        cases = _with_new_goldens(cases, self._runs[0], headers)
        if not any(answer.effects for answer in self._runs[0]) and not any(case.effects for case in cases):
            return cases
        taken = take_effects(self._suite, cases, self._runs[0], headers)
        self._suite = replace(self._suite, secrets=taken.secrets)
        self._secrets = RunSecrets(self._suite, self._secrets.key, settings=self._settings.secrets)
        return list(taken.cases)

    def _without_unsteady_effects(self, cases: list[Case]) -> list[Case]:
        cases, routes = share_unsteady_routes(self._suite, cases, self._runs, self._settings.comparison.headers)
        self._unsteady += routes
        return cases

    def _infer(self, goldens: Sequence[Golden], runs: Sequence[Sequence[Shown]]) -> Inference:
        origins, hide = Origins(self._suite.origins), claim_hider(self._secrets.key)
        return infer(goldens, runs, origins, self._settings.comparison, hide)

    def _add_run(self, cases: list[Case], runs: int, options: PassOptions = _PLAIN_PASS) -> Work[None]:
        number = len(self._runs) + 1
        doing = f"run {number} of {runs}" if number <= runs else f"run {number}, to rule out chance"
        self._check_and_add(cases, (yield from self._send(cases, doing, options)))

    def _check_and_add(self, cases: list[Case], answers: list[Sanitized | Unanswered]) -> None:
        if found := self._finder.find(cases, answers, is_later_run=bool(self._runs)):
            raise _UnreproducedError(found)
        self._runs.append([answer for answer in answers if isinstance(answer, Sanitized)])
        check_asked_effects_came(cases, self._runs[-1])

    def _send(
        self, cases: list[Case], doing: str, options: PassOptions = _PLAIN_PASS
    ) -> Work[list[Sanitized | Unanswered]]:
        sent = yield from send_pass(
            self._suite, cases, self._settings, self._secrets, doing, options._replace(learning=True)
        )
        self._notes |= dict.fromkeys(sent.notes)
        self._poll_states += sent.poll_states
        answers = zip(cases, sent.answers, strict=True)
        errors = (
            f"{case.id} failed on the baseline: {answer.reason}"
            for case, answer in answers
            if isinstance(answer, Unanswered) and answer.verdict == "error"
        )
        if message := sent.trouble or next(errors, ""):
            raise IncompleteError(message, "the suite is as it was; a slow answer needs a longer --timeout")
        if sent.silence and not self._runs:
            raise UsageError(*sent.silence)
        return sent.answers

    def _judge_without_rules(self, cases: list[Case], answers: Sequence[Sanitized | Unanswered]) -> Work[list[Result]]:
        """Judge without the user's rules, which may change while the suite does not."""
        plain = CompareRules(headers=self._settings.comparison.headers)
        judge = Judge(replace(self._suite, cases=tuple(cases)), plain, keyed=True, target=self._settings.target.url)
        ids = {golden.id for case in cases for golden in goldens_with_results(case)}
        return judge_all(judge, cases, answers, ids)

    def _failing_positions(self, cases: list[Case]) -> Work[list[int]]:
        results = yield from self._judge_without_rules(
            cases, (yield from self._send(cases, "checking which pauses are needed"))
        )
        failing = {result.case.id for result in results if result.verdict != "pass"}
        return [number for number, case in enumerate(cases) if case.id in failing]

    def _differences_from_tape(self, cases: list[Case]) -> Work[list[Result]]:
        """The cases whose new goldens differ from the tape, beyond the learned noise and the tape's assumed noise."""
        taped = [_with_learned_noise(old, new) for old, new in zip(self._cases, cases, strict=True)]
        judge = Judge(
            self._taped, self._settings.comparison, keyed=self._secrets.keyed, target=self._settings.target.url
        )
        answers = [replace(answer, effects=()) for answer in self._runs[0]]  # a tape may have a call in another case
        results = yield from judge_all(judge, taped, answers, {case.id for case in taped})
        return [result for result in results if result.verdict == "fail" and result.case.response.status]


def _is_unrecorded_and_refused(case: Case, answer: Sanitized | Unanswered, statuses: Sequence[int] = (404,)) -> bool:
    """Whether a request that was captured without its answer gets one of these statuses."""
    return case.response == NOT_CAPTURED and isinstance(answer, Sanitized) and answer.response.status in statuses


def _at_a_slower_pace(cases: list[Case]) -> list[Case]:
    """The cases with a pause before each, which shows the values that follow the time between exchanges."""
    least, each, most = _SLOW_RUN_SECONDS
    between = min(least + each * (len(cases) - 2), most) / max(len(cases) - 1, 1)
    return [replace(case, pause=case.pause + (between if n else least)) for n, case in enumerate(cases)]


def _with_new_goldens(cases: list[Case], answers: list[Sanitized], headers: HeaderChoice) -> list[Case]:
    """The cases with these answers as their goldens, and with their linked values taken from these answers."""
    binder, rebased = Binder(), []
    for case, answer in zip(cases, answers, strict=True):
        rebased.append(
            replace(
                binder.bind(case).case,
                response=select_headers(answer.response, case.request.method, headers),
                started=round(answer.started, 3),
                elapsed=round(answer.ended - answer.started, 4),
                skew=skew_of(answer),
            )
        )
        binder.answered(case, answer.response)
    return rebased


def _to_store(taped: Case, calibrated: Case | None) -> Case:
    """The calibrated case, if it was sent, with those of its probes that were retired or excluded, and so not run."""
    if calibrated is None:
        return without_shared(taped)
    asked = {effect.name for effect in calibrated.asked_effects}
    unasked = [effect for effect in taped.effects if effect.asked_under and effect.asked_under not in asked]
    return calibrated.with_effects([*calibrated.effects, *unasked])


def _with_differences_as_noise(cases: Sequence[Case], results: Sequence[Result]) -> list[Case]:
    """Mark as noise each position where the baseline fails its own golden, and that no explanation covers."""
    found: list[tuple[Case | Effect, str, Noise]] = []
    for result in results:
        sent = {pair.address: pair.golden for pair in result.effects}
        for difference in result.differences:
            if not difference.is_whole_effect:
                effect, address = split_effect_address(difference.path)
                added = Noise(_NOISE_OF_DIFFERENCE.get(difference.kind, "varies"))
                found.append((sent.get(effect) or result.source, address, added))
    return with_added_noise(cases, found)


def _with_learned_noise(taped: Case, calibrated: Case) -> Case:
    """The taped case with the learned noise at its own addresses. A text that varies in part may vary as a whole."""
    locator, learned = ValueLocator(calibrated, taped.response), {}
    for address, noise in calibrated.noise.items():
        on_tape = format_address(locator.live_path(parse_address(address)))
        learned[on_tape] = (Noise("varies"),) if any(each.text for each in noise) else noise
    return replace(taped, noise=learned | taped.noise, effects=())
