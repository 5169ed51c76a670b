"""Make a dependency's recorded answer fit this run: it echoes the live ids, and its times are those of now."""

import time
from collections.abc import Sequence

from tapedeck.content.compared_messages import compared_request
from tapedeck.content.times import skew_of
from tapedeck.effects.observer import PassOptions
from tapedeck.model.exchange import Exchange, Response
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Case, Effect
from tapedeck.verdict.values.effects.call_echoes import CallEchoes, EchoedChanges, made_by_dependency, new_ids
from tapedeck.verdict.values.effects.matching import SentRequest

_START_UP_SECONDS = 2
"""A time this long before the first call still belongs to the recording, as the service was starting then."""


class RecordedAnswers:
    """The answers of one pass. The caller holds a lock around it."""

    def __init__(self, known_calls: Sequence[Effect], options: PassOptions) -> None:
        self._options = options
        self._examples = _one_for_each_route(known_calls)
        first_call = min((call.started for call in known_calls), default=0)
        self._echoes = CallEchoes(first_call - _START_UP_SECONDS)
        self._borrowed_echoes: dict[str, CallEchoes] = {}
        """By the id of the borrowing case. What one case borrows must not change the answers of the others."""
        self._skew = 0.0
        self.live_form = self._echoes.live_form

    def learn_from_case(self, case: Case, exchange: Exchange) -> None:
        """Note the service's clock, and the ids that the case's answer has this time."""
        self._skew = skew_of(exchange)
        if case.noise:
            self._echoes.learn(case.response, exchange.response, case.noise)

    def knows_route_of(self, live: SentRequest) -> bool:
        return any(live.has_route_of(example) for example in self._examples)

    def answer_of(self, golden: Effect, case: Case, live: SentRequest) -> Response:
        """The golden call's own answer."""
        noise_is_known = case.calibrated and not self._options.learning
        _learn(self._echoes, golden, live, "noise" if noise_is_known else "ids")
        return self._echoes.bind(golden.response, self._seconds_since(golden, case))

    def borrowed_answer(self, case: Case, live: SentRequest) -> Response | None:
        """The answer of another call on the route, with new ids. The calls of a copied case are tried first."""
        golden = None
        if self._options.copied:
            successes_first = sorted(self._options.copied.own_calls, key=_succeeds, reverse=True)
            golden = live.nearest_on_route(successes_first)
        golden = golden or live.nearest_on_route(self._examples)
        if not golden:
            return None

        if case.id not in self._borrowed_echoes:
            self._borrowed_echoes[case.id] = self._echoes.branch()
        echoes = self._borrowed_echoes[case.id]
        _learn(echoes, golden, live, "all")
        renewed = {}
        if golden.writes:
            renewed = new_ids(made_by_dependency(golden.response, [golden.request]))
        return echoes.bind(golden.response, self._seconds_since(golden, case), renewed)

    def _seconds_since(self, golden: Effect, case: Case) -> float:
        """How far the service's clock has moved since the golden call."""
        return time.time() + self._skew - golden.started - case.skew


def _one_for_each_route(calls: Sequence[Effect]) -> list[Effect]:
    """The last call of each route, and one that succeeds if there is one."""
    by_route = {}
    for call in sorted(calls, key=_succeeds):
        by_route[call.key] = call
    return list(by_route.values())


def _learn(echoes: CallEchoes, golden: Effect, live: SentRequest, changes: EchoedChanges) -> None:
    golden_request = compared_request(golden.request, HeaderChoice())
    live_request = compared_request(live.request, HeaderChoice())
    echoes.learn(golden_request, live_request, golden.noise, changes)


def _succeeds(call: Effect) -> bool:
    return 0 < call.response.status < 400
