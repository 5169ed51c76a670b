"""The route of a request: its method and path template, and for GraphQL and RPC its operation."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from tapedeck.content.formats import graphql
from tapedeck.content.tree import Value
from tapedeck.content.view import View
from tapedeck.content.words import looks_generated
from tapedeck.model.exchange import Request

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PROPFIND", "REPORT"})

_SEGMENT = re.compile(r"(.*?)(\.[a-z]{2,5})?", re.DOTALL)
_NAME = re.compile(r"[\w./:-]{1,80}")


class Routed(NamedTuple):
    route: str
    writes: bool


def route_of(request: Request) -> Routed:
    template = "/".join(map(_template, request.target.partition("?")[0].split("/")))
    operations = list(_operations(View(request).tree))
    names = "+".join(dict.fromkeys(name for name, _ in operations if _NAME.fullmatch(name)))
    writes = any(writes for _, writes in operations) if operations else request.method not in SAFE_METHODS
    return Routed(f"{request.method} {template} {names}".rstrip(), writes)


def _template(segment: str) -> str:
    parts = _SEGMENT.fullmatch(segment)
    assert parts
    stem = unquote(parts[1])
    if "@" in unquote(segment):
        return "{id}"
    varies = re.fullmatch(r"[\d.:_-]*\d[\d.:_-]*", stem) or (looks_generated(stem) and not re.match(r"v\d+[a-z]", stem))
    return "{id}" + (parts[2] or "") if varies else segment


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
