"""Turn recorded calls into the golden calls of a suite, and tell which of them belong to no case."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from tapedeck.content.call_messages import as_request, compared_part
from tapedeck.content.headers import without_headers
from tapedeck.content.rpc_operations import operation_of
from tapedeck.content.service_origins import Origins
from tapedeck.content.view import View
from tapedeck.model.exchange import Exchange, Sanitized, join_dependencies
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Call, Case, Secret, Suite
from tapedeck.reduce.route_templates import RouteTemplates
from tapedeck.values.assumed_noise import AssumedNoiseFinder
from tapedeck.values.call_steps import call_to_answer, with_any_credentials
from tapedeck.values.tape_step import TapeStep

_MOST_SHARED_OF_A_ROUTE = 16
_UNSERVED_HEADERS = ("connection", "keep-alive", "transfer-encoding", "content-encoding", "alt-svc")


class CallRoutes:
    """Learns the routes of each dependency. Call `observe` for every call, then `infer_templates`, and then `route`."""

    def __init__(self) -> None:
        self._templates: defaultdict[str, RouteTemplates] = defaultdict(RouteTemplates)

    def observe(self, call: Exchange) -> None:
        self._templates[call.dependency].observe(call)

    def infer_templates(self) -> None:
        for templates in self._templates.values():
            templates.infer_templates()

    def route(self, dependency: str, method: str, target: str, operation: str) -> str:
        return f"{method} {self._templates[dependency].template(target.partition('?')[0])} {operation}".rstrip()


class CallMaker:
    """Makes golden calls, with the noise that one run suggests. Give it the calls in order."""

    def __init__(self, suite: Suite, headers: HeaderChoice) -> None:
        self._headers = headers
        self._sent = {secret.surrogate for secret in suite.secrets}
        self._noise_finder = AssumedNoiseFinder(Origins(suite.origins), self._sent, lambda _: False)
        self.served_surrogates: dict[str, Secret] = {}
        """The surrogates in the calls' answers. A replay gives them to the service, and must not hide them again."""

    def make(self, live: Sanitized, route: str, response_time: float | None) -> Call:
        """Make a golden call. `response_time` is when its case was answered, or None for a shared call."""
        answer = call_to_answer(live, self._headers)
        noise = self._noise_finder.noise(TapeStep(0, route, True, answer), answer.response)
        for mark in (mark for mark in live.surrogates if mark.side == "response" and mark.text not in self._sent):
            self.served_surrogates[mark.text] = Secret(mark.text, mark.kind)
        return Call(
            dependency=live.dependency,
            route=route,
            request=as_request(live.request.method, compared_part(live.request, self._headers)),
            response=without_headers(live.response, _UNSERVED_HEADERS),
            started=round(live.started, 3),
            writes=operation_of(View(live.request), live.response).writes,
            delay=0.0 if response_time is None else round(max(live.ended - response_time, 0), 3),
            shared=response_time is None,
            noise=with_any_credentials(noise, answer, even_varying=True),
            signatures=live.signatures,
        )


def issued_tokens(call: Sanitized) -> set[str]:
    """The credentials in a call's answer. If a later call logs in with one, this call is the fetch of a token."""
    sent = {mark.text for mark in call.surrogates if mark.side == "request"}
    return {mark.text for mark in call.surrogates if mark.kind == "credential" and mark.text not in sent}


def tokens_used(call: Sanitized) -> set[str]:
    in_request = (mark for mark in call.surrogates if mark.side == "request" and mark.kind == "credential")
    return {mark.text for mark in in_request if mark.address.startswith(("header", "query"))}


def limit_shared_calls(calls: Iterable[Call]) -> Iterator[Call]:
    """The first shared call to each target, and only a few for each route."""
    seen, counts = set[tuple[str, str, str]](), Counter[tuple[str, str]]()
    for call in calls:
        key = call.dependency, call.route, call.request.target
        if key not in seen and counts[key[:2]] < _MOST_SHARED_OF_A_ROUTE:
            seen.add(key)
            counts[key[:2]] += 1
            yield call


def with_shared_calls(cases: Sequence[Case], shared: Iterable[Call]) -> list[Case]:
    """The cases with these shared calls in place of those that they had. The first case that is sent holds them."""
    first = next((case for case in cases if not case.skip), None)
    held = tuple(limit_shared_calls(shared))
    return [replace(case, calls=(*case.own_calls, *(held if case is first else ()))) for case in cases]


def with_dependencies_of(suite: Suite, other: Suite, shared: Iterable[Call]) -> Suite:
    """The suite with the other's dependencies too, and with those of the `shared` calls whose route it lacks."""
    known = {(call.dependency, call.route) for call in suite.shared_calls}
    new = (call for call in shared if (call.dependency, call.route) not in known)
    cases = with_shared_calls(suite.cases, [*suite.shared_calls, *new])
    return replace(suite, cases=tuple(cases), dependencies=join_dependencies(suite.dependencies, other.dependencies))
