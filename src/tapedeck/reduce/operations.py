"""The operations that a GraphQL, JSON-RPC or SOAP request runs. They tell apart what shares one path."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tapedeck.content.formats import graphql
from tapedeck.content.tree import Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Request

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PROPFIND", "REPORT"})

_NAME = re.compile(r"[\w./:-]{1,80}")
_LOGOUT = re.compile(r"[^?]*/(?:log|sign)[-_]?out\b", re.IGNORECASE)


class Operation(NamedTuple):
    name: str
    """Empty where the method and the path say it all."""
    writes: bool


def operation_of(request: View[Request]) -> Operation:
    found = list(_operations(request.tree))
    names = "+".join(dict.fromkeys(name for name, _ in found if _NAME.fullmatch(name)))
    unsafe = request.message.method not in SAFE_METHODS or _LOGOUT.match(request.message.target) is not None
    return Operation(names, any(writes for _, writes in found) if found else unsafe)


def _operations(tree: dict[str, Value]) -> Iterator[tuple[str, bool]]:
    """The name of each operation that a request runs, and whether it may write."""
    body = tree.get("$")
    for call in [tree.get("query"), *(body if isinstance(body, list) else [body])]:
        if isinstance(call, dict) and (operation := _called(call)):
            yield operation
    if "line" in tree and graphql.is_document(document := "\n".join(tree["line"])):
        yield from filter(None, [_called({"query": document})])
    for envelope in tree.get("/", {}).get("Envelope", ()):
        yield from ((name, True) for soap in envelope.get("Body", ()) for name in soap.order[:1])


def _called(call: dict[str, Value]) -> tuple[str, bool] | None:
    document, name = call.get("query"), call.get("operationName")
    if isinstance(document, str) and graphql.is_document(document):
        kind, found = graphql.operation(document, name or "")
        return found, kind == "mutation"
    if isinstance(name, str) and "extensions" in call:  # a persisted query does not say what it is
        return name, not isinstance(call["extensions"], str)
    return (call["method"], True) if "jsonrpc" in call and isinstance(call.get("method"), str) else None
