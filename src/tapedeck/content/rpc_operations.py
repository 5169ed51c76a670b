"""Name the operations of a GraphQL, JSON-RPC or SOAP request, to tell apart requests that share one path."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tapedeck.content.formats import graphql
from tapedeck.content.value_tree import Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Exchange, Request, Response

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PROPFIND", "REPORT"})

_GRAPHQL_REQUEST_KEYS = frozenset({"query", "operationName", "variables", "extensions"})
_GRAPHQL_RESPONSE_KEYS = frozenset({"data", "errors", "extensions"})
_NAME = re.compile(r"[\w./:-]{1,80}")
_LOGOUT = re.compile(r"[^?]*/(?:log|sign)[-_]?out\b", re.IGNORECASE)


class Operation(NamedTuple):
    name: str
    """Empty for a request that is identified by its method and path alone."""
    writes: bool


def operation_of(request: View[Request], response: Response | None = None) -> Operation:
    """Name the operation, and say whether it may write. The response, where there is one, is further evidence."""
    message = request.message
    found = list(_operations(request.tree)) if message.body or "?" in message.target else []
    names = "+".join(dict.fromkeys(name for name, _ in found if _NAME.fullmatch(name))) if found else ""
    if found and any(writes for _, writes in found):
        return Operation(names, writes=True)
    if message.method in SAFE_METHODS:
        return Operation(names, writes=_LOGOUT.match(message.target) is not None)
    is_read = bool(message.body) and _is_graphql_post(request) and (response is None or _is_graphql_response(response))
    return Operation(names, writes=not is_read)


def exchange_writes(exchange: Exchange) -> bool:
    """Whether the exchange may write. A failure of the server is no evidence of what was asked."""
    has_answer = 0 < exchange.response.status < 500
    return operation_of(View(exchange.request), exchange.response if has_answer else None).writes


def _is_graphql_post(request: View[Request]) -> bool:
    """Whether this is a POST whose body holds GraphQL calls and nothing else."""
    tree = request.tree
    calls = [{"query": "\n".join(tree["line"])}] if "line" in tree else _as_list(tree.get("$"))
    return request.message.method == "POST" and bool(calls) and all(map(_is_graphql_call, calls))


def _is_graphql_call(call: Value) -> bool:
    is_call = isinstance(call, dict) and call.keys() <= _GRAPHQL_REQUEST_KEYS
    return is_call and isinstance(call.get("query"), str) and graphql.is_well_formed(call["query"])


def _is_graphql_response(response: Response) -> bool:
    """Whether the response fits GraphQL. Any error status fits, since it may come from a gateway."""
    results = _as_list(View(response).tree.get("$"))
    has_results = all(isinstance(each, dict) and each.keys() <= _GRAPHQL_RESPONSE_KEYS and each for each in results)
    return response.status >= 400 or (response.status == 200 and has_results)


def _as_list(body: Value) -> list[Value]:
    return body if isinstance(body, list) else [body]


def _operations(tree: dict[str, Value]) -> Iterator[tuple[str, bool]]:
    """The name of each operation that a request runs, and whether it may write."""
    for call in [tree.get("query"), *_as_list(tree.get("$"))]:
        if isinstance(call, dict) and (operation := _operation_of_call(call)):
            yield operation
    if "line" in tree and graphql.is_document(document := "\n".join(tree["line"])):
        yield from filter(None, [_operation_of_call({"query": document})])
    for envelope in tree.get("/", {}).get("Envelope", ()):
        yield from ((name, True) for soap in envelope.get("Body", ()) for name in soap.order[:1])


def _operation_of_call(call: dict[str, Value]) -> tuple[str, bool] | None:
    document, name = call.get("query"), call.get("operationName")
    if isinstance(document, str) and graphql.is_document(document):
        kind, found = graphql.operation(document, name or "")
        return found, kind == "mutation"
    if isinstance(name, str) and "extensions" in call:  # a persisted query does not say whether it writes
        return name, not isinstance(call["extensions"], str)
    return (call["method"], True) if "jsonrpc" in call and isinstance(call.get("method"), str) else None
