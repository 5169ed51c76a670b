"""Check the responses on tapes against the operations and schemas of an OpenAPI file."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from tapedeck.config.openapi_file import base_paths
from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.compression import has_no_body
from tapedeck.content.value_tree import type_name
from tapedeck.content.view import View, header_values
from tapedeck.contract.openapi.export import OPENAPI_METHODS
from tapedeck.contract.openapi.spec import OpenApiSpec, SpecNode
from tapedeck.contract.profile import has_response
from tapedeck.contract.routes import media_type_of, request_path, response_key
from tapedeck.model.exchange import Response, Sanitized
from tapedeck.model.phrases import count_of
from tapedeck.model.progress import Progress, Work
from tapedeck.model.verdict import Difference, DifferenceKind
from tapedeck.reduce.route_templates import RouteTemplates
from tapedeck.results.report import CaseReport
from tapedeck.tape.file import Tape

_DOCUMENT_URI = "urn:tapedeck:openapi"
_BRANCHES = ("allOf", "anyOf", "oneOf")
_NO_SUCH_OPERATION = (404, 405)


def check_responses(spec: OpenApiSpec, tapes: Sequence[Tape]) -> Work[tuple[list[CaseReport], list[str]]]:
    """Return a case for each operation that is documented or was called, and notes on the run."""
    schemas, operations = _SchemaValidator(spec), dict(_list_operations(spec))
    names = {base + path: path for base in base_paths(spec.document) for path in spec.document["paths"]}
    routes = RouteTemplates(names)
    calls: Counter[str] = Counter()
    found: defaultdict[str, Counter[Difference]] = defaultdict(Counter)
    for number, exchange in enumerate(filter(has_response, chain.from_iterable(tapes)), 1):
        template = routes.template(request_path(exchange.request))
        route = f"{exchange.request.method} {names.get(template, template)}"
        if template in names and route in operations:
            calls[route] += 1
            found[route].update(list(dict.fromkeys(_response_differences(spec, schemas, operations[route], exchange))))
        elif exchange.response.status not in _NO_SUCH_OPERATION:
            route = f"{exchange.request.method} {template}"
            calls[route] += 1
            found[route][Difference("route", "added", words="undocumented operation")] += 1
        yield Progress("checking", number)
    cases = [_case(seq, route, calls[route], found[route]) for seq, route in enumerate({**operations, **calls}, 1)]
    uncalled = [route for route in operations if not calls[route]]
    note = f"{count_of(len(uncalled), 'operation')} with no traffic: {', '.join(uncalled)}"
    return cases, [note] if len(uncalled) > 3 else []


class _SchemaValidator:
    """Checks JSON values against the schemas in one OpenAPI file."""

    def __init__(self, spec: OpenApiSpec) -> None:
        from openapi_schema_validator import OAS30ReadValidator, OAS31Validator
        from referencing import Registry
        from referencing.jsonschema import DRAFT4, DRAFT202012

        self._spec = spec
        self._validator = OAS30ReadValidator if spec.version == "3.0" else OAS31Validator
        draft = DRAFT4 if spec.version == "3.0" else DRAFT202012
        # This registry has no function to retrieve with, so it fetches nothing.
        self._registry = Registry().with_resource(_DOCUMENT_URI, draft.create_resource(spec.document))

    def violations(self, schema: SpecNode, value: Any) -> Iterator[Difference]:
        from referencing.exceptions import Unresolvable

        reference = {"$ref": _DOCUMENT_URI + schema.pointer}
        validator = self._validator(reference, registry=self._registry, format_checker=self._validator.FORMAT_CHECKER)
        try:
            errors = list(validator.iter_errors(value))
        except Unresolvable as error:
            raise self._spec.external_reference_error(schema, error.ref) from None
        except RecursionError:
            raise self._spec.error(schema, "the schema is made of itself", "look for a $ref in its own allOf") from None
        return (difference for error in errors for difference in _schema_differences(error))

    def undocumented(self, schemas: Iterable[SpecNode], value: Any, path: ValuePath = ("$",)) -> Iterator[Difference]:
        """Find the fields that no schema describes. An object whose schema names no property may hold anything."""
        parts = self._expand(schemas)
        if isinstance(value, list):
            items = [part.child("items") for part in parts]
            for item in value:
                yield from self.undocumented(items, item, (*path, 0))
        elif isinstance(value, dict):
            closed = any(
                part.value.get("properties") or part.value.get("additionalProperties") is False for part in parts
            )
            for key, child in value.items():
                if described := [each for part in parts for each in _schemas_for_key(part, key)]:
                    yield from self.undocumented(described, child, (*path, key))
                elif closed:
                    yield Difference(format_address((*path, key), general=True), "added", words="undocumented field")

    def _expand(self, schemas: Iterable[SpecNode]) -> list[SpecNode]:
        """List the schemas, and all that they refer to or combine."""
        parts: dict[str, SpecNode] = {}
        pending = list(schemas)
        while pending:
            node = pending.pop()
            if isinstance(node.value, dict) and node.pointer not in parts:
                parts[node.pointer] = node
                if target := self._spec.follow_ref(node):
                    pending.append(target)
                pending += (branch for name in _BRANCHES for _, branch in node.child(name).children())
                pending += (node.child(name) for name in ("then", "else") if name in node.value)
        return list(parts.values())


def _schemas_for_key(schema: SpecNode, key: str) -> list[SpecNode]:
    named = [schema.child("properties").child(key)] if key in schema.value.get("properties", ()) else []
    patterned = [each for pattern, each in schema.child("patternProperties").children() if re.search(pattern, key)]
    others = schema.child("additionalProperties")
    if named or patterned or others.value in (None, False):
        return named + patterned
    return [others]


def _schema_differences(error: Any) -> Iterator[Difference]:
    """Describe a validation error by the rule that it breaks, since the library's own message quotes whole values."""
    path: ValuePath = ("$", *error.absolute_path)
    address, rule = format_address(path, general=True), error.validator
    if rule == "required":
        missing = (name for name in error.validator_value if error.message.startswith(repr(name)))
        for name in missing:
            yield Difference(format_address((*path, name), general=True), "removed", words="required, but absent")
    elif rule in ("anyOf", "oneOf") and (inner := _errors_of_matching_branch(error)):
        yield from chain.from_iterable(map(_schema_differences, inner))
    elif error.instance is None:
        yield Difference(address, "null", actual=None, words="null, but not nullable")
    elif rule == "type":
        wanted = error.validator_value
        wanted = wanted if isinstance(wanted, str) else " or ".join(wanted)
        found = "number" if isinstance(error.instance, float) else type_name(error.instance)
        yield Difference(address, "type", words=f"{wanted} → {found}")
    elif rule != "additionalProperties":
        detail = f" {error.validator_value}" if isinstance(error.validator_value, str | int | float) else ""
        kind: DifferenceKind = "format" if rule in ("format", "pattern") else "value"
        yield Difference(address, kind, words=f"breaks {rule}{detail}")


def _errors_of_matching_branch(error: Any) -> list[Any]:
    """If exactly one branch of an `anyOf` or `oneOf` has the value's type, return that branch's errors."""
    wrong_type = {each.schema_path[0] for each in error.context if each.validator == "type" and not each.path}
    errors = [each for each in error.context if each.schema_path[0] not in wrong_type]
    return errors if len({each.schema_path[0] for each in errors}) == 1 else []


def _list_operations(spec: OpenApiSpec) -> Iterator[tuple[str, SpecNode]]:
    for path, item in spec.root.child("paths").children():
        if path.startswith("/"):
            entries = spec.resolve(item).children()
            yield from ((f"{method.upper()} {path}", node) for method, node in entries if method in OPENAPI_METHODS)


def _case(seq: int, route: str, calls: int, found: Counter[Difference]) -> CaseReport:
    differences = tuple(
        replace(each, note=f"in {count:,} of {count_of(calls, 'response')}") for each, count in found.items()
    )
    return CaseReport(
        id=route,
        seq=seq,
        route=route,
        verdict="fail" if found else "pass" if calls else "skipped",
        differences=differences,
        reason="" if calls else "no traffic",
    )


def _response_differences(
    spec: OpenApiSpec, schemas: _SchemaValidator, operation: SpecNode, exchange: Sanitized
) -> Iterator[Difference]:
    response, status = exchange.response, exchange.response.status
    documented = _lookup(operation.child("responses"), str(status), f"{status // 100}xx", "default")
    if not documented:
        yield Difference("status", "value", actual=status, words=f"undocumented status {status}")
        return
    documented = spec.resolve(documented)
    for name, header in documented.child("headers").children():
        if spec.resolve(header).value.get("required") and name.lower() not in header_values(response.headers):
            yield Difference(f"header.{name.lower()}", "removed", words="required, but absent")
    if response.body and not response.flaw and not has_no_body(exchange.request.method, response):
        yield from _body_differences(schemas, documented.child("content"), response)


def _body_differences(schemas: _SchemaValidator, content: SpecNode, response: Response) -> Iterator[Difference]:
    media_type = media_type_of(response_key(response))
    documented = _lookup(content, media_type, f"{media_type.partition('/')[0]}/*", "*/*")
    if not documented:
        yield Difference("header.content-type", "added", words=f"undocumented body of {media_type or 'no media type'}")
    elif (schema := documented.child("schema")).value is not None and media_type.endswith(("/json", "+json")):
        body = View(response).body
        if body and body.format.name == "json":
            value = json.loads(body.text.removeprefix("\ufeff"))  # the library wants floats
            yield from chain(schemas.violations(schema, value), schemas.undocumented([schema], value))
        else:
            yield Difference("$", "type", words="the body is not JSON")


def _lookup(table: SpecNode, *keys: str) -> SpecNode | None:
    """Return the entry for the first key that is there. Letter case and media type parameters are ignored."""
    entries = {key.partition(";")[0].strip().lower(): node for key, node in table.children()}
    return next((entries[key] for key in keys if key in entries), None)
