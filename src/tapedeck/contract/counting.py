"""Count exchanges into routes: for a contract, and for the newer traffic that is checked against one."""

from msgspec.structs import replace

from tapedeck.content.formats.sse import event_ends
from tapedeck.contract.model import Answer, Route
from tapedeck.contract.profile import blank, observe, profiled_headers, settle
from tapedeck.model.exchange import Response, Sanitized
from tapedeck.model.rules import HeaderChoice


def answer_key(response: Response) -> str:
    media_type = "".join(response.header("content-type").partition(";")[0].lower().split())
    return f"{response.status} {media_type}".rstrip()


def has_answer(exchange: Sanitized) -> bool:
    """The marker of a withheld exchange has none."""
    return 100 <= exchange.response.status < 1000


def count_in(route: Route, exchange: Sanitized, choice: HeaderChoice) -> Answer:
    request, response = exchange.request, exchange.response
    hidden = {mark.text for mark in exchange.surrogates}
    route.calls += 1
    observe(route.sends, replace(request, headers=profiled_headers(request.headers, choice)), hidden)
    answer = route.gets.setdefault(answer_key(response), Answer(0))
    answer.samples += 1
    body = _whole_part(response)
    answer.unread += bool(response.flaw and not body)
    observe(answer.fields, replace(response, headers=profiled_headers(response.headers, choice), body=body), hidden)
    return answer


def settle_route(route: Route) -> None:
    settle(route.sends, route.calls)
    for answer in route.gets.values():
        settle(answer.fields, answer.samples - answer.unread)


def blank_route(route: Route) -> Route:
    gets = {key: Answer(0, fields=blank(answer.fields)) for key, answer in route.gets.items()}
    return Route(0, sends=blank(route.sends), gets=gets)


def _whole_part(response: Response) -> bytes:
    """Of a body that was cut short, only the whole events of a stream have a shape."""
    if not response.flaw:
        return response.body
    ends = event_ends(response.body) if "event-stream" in response.header("content-type") else []
    return response.body[: max(ends, default=0)]
