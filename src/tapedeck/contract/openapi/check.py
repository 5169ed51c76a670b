"""Check the responses on tapes against an OpenAPI file: one case for each operation."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from tapedeck.config.openapi import base_paths
from tapedeck.content.coding import has_no_body
from tapedeck.content.view import View, header_values
from tapedeck.contract.counting import answer_key, has_answer
from tapedeck.contract.model import media_type_of
from tapedeck.contract.openapi.schemas import Schemas
from tapedeck.contract.openapi.spec import METHODS, Node, Spec
from tapedeck.contract.report import plain_report
from tapedeck.contract.routes import path_of
from tapedeck.model.events import Progress, Work
from tapedeck.model.exchange import Response, Sanitized
from tapedeck.model.verdict import Difference
from tapedeck.reduce.routes import Routes
from tapedeck.report.value import CaseReport, Report
from tapedeck.report.wording import counted
from tapedeck.tape.reader import Tape

_NO_SUCH_OPERATION = (404, 405)


def check_openapi(spec: Spec, tapes: Sequence[Tape]) -> Work[Report]:
    began, schemas, operations = time.monotonic(), Schemas(spec), dict(_operations(spec))
    names = {base + path: path for base in base_paths(spec.document) for path in spec.document["paths"]}
    routes = Routes(names)
    calls: Counter[str] = Counter()
    found: defaultdict[str, Counter[Difference]] = defaultdict(Counter)
    for number, exchange in enumerate(filter(has_answer, chain.from_iterable(tapes)), 1):
        template = routes.template(path_of(exchange.request))
        route = f"{exchange.request.method} {names.get(template, template)}"
        if template in names and route in operations:
            calls[route] += 1
            found[route].update(list(dict.fromkeys(_differences(spec, schemas, operations[route], exchange))))
        elif exchange.response.status not in _NO_SUCH_OPERATION:
            route = f"{exchange.request.method} {template}"
            calls[route] += 1
            found[route][Difference("route", "added", words="undocumented operation")] += 1
        yield Progress("checking", number)
    cases = [_case(seq, route, calls[route], found[route]) for seq, route in enumerate({**operations, **calls}, 1)]
    idle = [route for route in operations if not calls[route]]
    notes = [f"{counted(len(idle), 'operation')} with no traffic: {', '.join(idle)}"] * (len(idle) > 3)
    return plain_report(str(spec.path), "", time.monotonic() - began, cases, notes)


def _operations(spec: Spec) -> Iterator[tuple[str, Node]]:
    for path, item in spec.root.child("paths").children():
        parts = spec.resolved(item).children() if path.startswith("/") else ()
        yield from ((f"{method.upper()} {path}", node) for method, node in parts if method in METHODS)


def _case(seq: int, route: str, calls: int, found: Counter[Difference]) -> CaseReport:
    differences = tuple(
        replace(each, note=f"in {count:,} of {counted(calls, 'response')}") for each, count in found.items()
    )
    return CaseReport(
        id=route,
        seq=seq,
        route=route,
        verdict="fail" if found else "pass" if calls else "skipped",
        differences=differences,
        reason="" if calls else "no traffic",
    )


def _differences(spec: Spec, schemas: Schemas, operation: Node, exchange: Sanitized) -> Iterator[Difference]:
    response, status = exchange.response, exchange.response.status
    documented = _first(operation.child("responses"), str(status), f"{status // 100}xx", "default")
    if not documented:
        yield Difference("status", "value", actual=status, words=f"undocumented status {status}")
        return
    documented = spec.resolved(documented)
    for name, header in documented.child("headers").children():
        if spec.resolved(header).value.get("required") and name.lower() not in header_values(response.headers):
            yield Difference(f"header.{name.lower()}", "removed", words="required, but absent")
    if response.body and not response.flaw and not has_no_body(exchange.request.method, response):
        yield from _body_differences(schemas, documented.child("content"), response)


def _body_differences(schemas: Schemas, content: Node, response: Response) -> Iterator[Difference]:
    media_type = media_type_of(answer_key(response))
    documented = _first(content, media_type, f"{media_type.partition('/')[0]}/*", "*/*")
    if not documented:
        yield Difference("header.content-type", "added", words=f"undocumented body of {media_type or 'no media type'}")
    elif (schema := documented.child("schema")).value is not None and media_type.endswith(("/json", "+json")):
        body = View(response).body
        if body and body.format.name == "json":
            value = json.loads(body.text.removeprefix("\ufeff"))  # the library wants floats
            yield from chain(schemas.violations(schema, value), schemas.undocumented([schema], value))
        else:
            yield Difference("$", "type", words="the body is not JSON")


def _first(table: Node, *keys: str) -> Node | None:
    """The entry for the first of these keys. Letter case and the parameters of a media type do not count."""
    entries = {key.partition(";")[0].strip().lower(): node for key, node in table.children()}
    return next((entries[key] for key in keys if key in entries), None)
