"""Calibrate calls: take them from a run of the baseline, and learn from the other runs what about them holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from tapedeck.compare.calls import line_up_calls
from tapedeck.content.call_messages import as_request
from tapedeck.effects.calls.responder import HOLD_SECONDS
from tapedeck.model.exchange import CallRequest, Sanitized
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Call, Case, Noise, Suite
from tapedeck.model.verdict import CallPair
from tapedeck.reduce.golden_calls import CallMaker, CallRoutes, issued_tokens, tokens_used, with_shared_calls
from tapedeck.values.call_echoes import ids_in
from tapedeck.values.call_matching import LiveCall
from tapedeck.values.call_steps import call_steps_of, call_to_answer, call_to_step, with_any_credentials
from tapedeck.values.infer_noise import Inference

type Runs = Sequence[Sequence[Sanitized]]
type Infer = Callable[[Sequence[Case], Runs], Inference]

_MOST_SAMPLES = 8


def take_calls(suite: Suite, cases: Sequence[Case], answers: Sequence[Sanitized], headers: HeaderChoice) -> Suite:
    """The suite with these cases, each with the calls that it made in this run and the answers that they got."""
    made = [call for answer in answers for call in answer.calls]
    route_of, maker = _route_finder([*cases, *suite.cases], made), CallMaker(suite, headers)
    known, used = _shared_in(cases) or suite.shared_calls, {token for call in made for token in tokens_used(call)}
    taken, shared = [], []
    for case, answer in zip(cases, answers, strict=True):
        own = []
        for live in answer.calls:
            parsed = LiveCall(live.dependency, live.request)
            is_token = issued_tokens(live) & used and not ids_in(live.request) & ids_in(answer.request)
            was_shared = parsed.nearest_on_route(known) and not parsed.nearest_on_route(case.own_calls)
            if live.started < answers[0].started or is_token or was_shared:
                shared.append(maker.make(live, route_of(parsed), None))
            else:
                own.append(maker.make(live, route_of(parsed), answer.ended))
        taken.append(replace(case, calls=tuple(_last_call_per_target(own) if case.pending else own)))
    cases = with_shared_calls(taken, [*shared, *known])
    return replace(suite, cases=tuple(cases), secrets=(*suite.secrets, *maker.served_surrogates.values()))


def share_unsteady_routes(
    suite: Suite, cases: Sequence[Case], runs: Runs, headers: HeaderChoice
) -> tuple[list[Case], list[str]]:
    """Make shared calls of those whose number or case differs between runs. Also return their routes."""
    lined_up = [pair for pairs in _line_up(cases, runs) for each_run in pairs for pair in each_run]
    extra = [pair.live for pair in lined_up if pair.live and not pair.golden]
    route_of, maker = _route_finder(cases, extra), CallMaker(suite, headers)
    unsteady = [
        *(replace(p.golden, shared=True, delay=0.0) for p in lined_up if p.golden and not p.live),
        *(maker.make(live, route_of(LiveCall(live.dependency, live.request)), None) for live in extra),
    ]
    routes = {(call.dependency, call.route) for call in unsteady}
    own = (call for case in cases for call in case.own_calls)
    moved = (replace(call, shared=True, delay=0.0) for call in own if (call.dependency, call.route) in routes)
    kept = [replace(c, calls=tuple(x for x in c.own_calls if (x.dependency, x.route) not in routes)) for c in cases]
    return with_shared_calls(kept, [*_shared_in(cases), *moved, *unsteady]), sorted(map(" ".join, routes))


def infer_with_calls(
    cases: Sequence[Case], runs: Runs, headers: HeaderChoice, infer: Infer
) -> tuple[list[Case], Inference]:
    """The cases with the noise of their responses and their calls. Each own call must have come in every run."""
    lined_up = list(_line_up(cases, runs))
    steps: list[Case] = []
    columns: list[list[Sanitized]] = [[] for _ in runs]
    for number, (case, pairs) in enumerate(zip(cases, lined_up, strict=True)):
        count = len(case.own_calls)
        steps += [case, *call_steps_of(case, headers)[:count]]
        for column, run, paired in zip(columns, runs, pairs, strict=True):
            column += [run[number], *(call_to_answer(pair.live, headers) for pair in paired[:count] if pair.live)]
    learned = infer(steps, columns)
    noise = iter(zip(learned.noise, columns[0], strict=True))
    noisy = []
    for case, pairs in zip(cases, lined_up, strict=True):
        own_noise, _ = next(noise)
        calls = (replace(call, noise=with_any_credentials(*next(noise))) for call in case.own_calls)
        noisy.append(replace(case, noise=own_noise, calls=tuple(_with_order(list(calls), pairs))))
    return with_shared_calls(noisy, _calibrated_shared(cases, lined_up, headers, infer)), learned


def with_call_noise(cases: Sequence[Case], found: Iterable[tuple[Call, str, Noise]]) -> list[Case]:
    """Add noise at addresses in these golden calls."""
    added: defaultdict[int, list[tuple[str, Noise]]] = defaultdict(list)
    for call, address, each in found:
        added[id(call)].append((address, each))

    def noisier(call: Call) -> Call:
        noise = dict(call.noise)
        for address, each in added.get(id(call), ()):
            noise[address] = tuple(dict.fromkeys((*noise.get(address, ()), each)))
        return replace(call, noise=noise)

    return [replace(case, calls=tuple(map(noisier, case.calls))) if case.calls else case for case in cases]


def _shared_in(cases: Iterable[Case]) -> list[Call]:
    return [call for case in cases for call in case.calls if call.shared]


def _last_call_per_target(calls: list[Call]) -> Iterable[Call]:
    """The last call to each target. A poll repeats its calls each time that it is sent."""
    return {(call.dependency, call.request.method, call.request.target): call for call in calls}.values()


def _route_finder(cases: Iterable[Case], made: Iterable[Sanitized]) -> Callable[[LiveCall], str]:
    """A function that gives a call's route. It prefers the suite's, since a tape shows more parameters than a run."""
    known = list({(call.dependency, call.route): call for case in cases for call in case.calls}.values())
    routes = CallRoutes()
    for call in made:
        routes.observe(call)
    routes.infer_templates()

    def route_of(live: LiveCall) -> str:
        if golden := live.nearest_on_route(known):
            return golden.route
        return routes.route(live.dependency, live.request.method, live.request.target, live.operation.name)

    return route_of


def _line_up(cases: Sequence[Case], runs: Runs) -> Iterator[list[list[CallPair]]]:
    """For each case and each run, the golden calls paired with the live ones."""
    shared = _shared_in(cases)
    for case, answers in zip(cases, zip(*runs, strict=True), strict=True):
        yield [line_up_calls(case, answer.calls, shared, lambda _: None, loosely=True) for answer in answers]


def _with_order(calls: list[Call], runs: Sequence[Sequence[CallPair]]) -> Iterator[Call]:
    """Set each writing call's `after` to the last earlier write that it waited for in every run.

    One run must have delayed that write's answer, to rule out chance. A call that uses the answer of another needs no
    `after`, since it cannot have that value any sooner.
    """
    for j, call in enumerate(calls):
        writes = (i for i in reversed(range(j)) if call.writes and calls[i].writes)
        yield replace(call, after=next((i for i in islice(writes, _MOST_SAMPLES) if _waits(runs, i, j)), None))


def _waits(runs: Sequence[Sequence[CallPair]], first: int, second: int) -> bool:
    both = [(a, b) for run in runs if (a := run[first].live) and (b := run[second].live)]
    was_held = any(a.ended - a.started >= HOLD_SECONDS for a, _ in both)
    return was_held and all(a.ended <= b.started for a, b in both)


def _calibrated_shared(
    cases: Sequence[Case], lined_up: Sequence[Sequence[Sequence[CallPair]]], headers: HeaderChoice, infer: Infer
) -> Iterator[Call]:
    """Yield the shared calls, with noise learned from all the times that each came.

    One that came less than twice keeps its assumed noise. One that never came is dropped if another on its route has
    learned noise.
    """
    samples: defaultdict[int, list[Sanitized]] = defaultdict(list)
    for pair in (pair for pairs in lined_up for each_run in pairs for pair in each_run):
        if pair.golden and pair.live and pair.golden.shared:
            samples[id(pair.golden)].append(call_to_answer(pair.live, headers))
    shared = _shared_in(cases)
    sampled = {(call.dependency, call.route) for call in shared if len(samples[id(call)]) > 1}
    for call in shared:
        if len(found := samples[id(call)][:_MOST_SAMPLES]) > 1:
            call = _with_request(call, found[0])
            noise = infer([call_to_step(cases[0], call, "", headers)], [[each] for each in found]).noise[0]
            yield replace(call, noise=with_any_credentials(noise, found[0]))
        elif (call.dependency, call.route) not in sampled or found:
            yield call


def _with_request(call: Call, answer: Sanitized) -> Call:
    assert isinstance(answer.response, CallRequest)
    return replace(call, request=as_request(call.request.method, answer.response), started=round(answer.started, 3))
