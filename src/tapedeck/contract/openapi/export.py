"""Contracts as one OpenAPI 3.1 document. A field is required if it was never absent, and nullable if ever null."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from http.client import responses
from typing import Any

from tapedeck.contract.model import (
    LIST_ITEMS,
    MAP_VALUES,
    Contract,
    FieldCounts,
    Profile,
    ResponseProfile,
    RouteProfile,
    media_type_of,
    step_name,
)
from tapedeck.contract.openapi.spec import OPENAPI_METHODS
from tapedeck.contract.profile import count_route_absences, merge_profiles
from tapedeck.contract.routes import path_parameter_names

type Json = dict[str, Any]

_FORMATS = {"uuid": "uuid", "date": "date", "date-time": "date-time", "email": "email"}
_PARAMETER = re.compile(r"\{[^{}/]*\}")


def build_openapi(contracts: Sequence[Contract], title: str) -> tuple[Json, list[str]]:
    """The document, and the routes that OpenAPI has no place for."""
    merged: defaultdict[tuple[str, str], RouteProfile] = defaultdict(RouteProfile)
    callers: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for contract in contracts:
        for name, route in contract.routes.items():
            method, template = name.split(" ")[:2]
            _merge(merged[template, method], route)
            callers[template, method].add(contract.consumer)
    paths: Json = {}
    left_out = []
    for (template, method), route in sorted(merged.items()):
        if method.lower() in OPENAPI_METHODS and template.startswith("/"):
            operation = _operation(template, route) | {"x-consumers": sorted(callers[template, method])}
            paths.setdefault(_path(template), {})[method.lower()] = operation
        else:
            left_out.append(f"{method} {template}")
    info = {"title": title, "version": "0", "description": "Derived from recorded traffic by tapedeck."}
    return {"openapi": "3.1.0", "info": info, "paths": paths}, left_out


def _merge(into: RouteProfile, route: RouteProfile) -> None:
    into.calls += route.calls
    merge_profiles(into.request_fields, route.request_fields)
    for key, answer in route.responses.items():
        total = into.responses.setdefault(key, ResponseProfile())
        total.samples += answer.samples
        total.incomplete += answer.incomplete
        total.example = total.example or answer.example
        merge_profiles(total.fields, answer.fields)


def _path(template: str) -> str:
    pairs = zip(template.split("/"), path_parameter_names(template), strict=True)
    return "/".join(_PARAMETER.sub(f"{{{name}}}", segment) for segment, name in pairs)


def _operation(template: str, route: RouteProfile) -> Json:
    count_route_absences(route)
    operation: Json = {"parameters": list(_parameters(template, route)), "responses": {}}
    if media_types := _sent_media_types(route):
        content = {media_type: _content(route.request_fields, media_type) for media_type in media_types}
        operation["requestBody"] = {
            "required": not route.request_fields["header"].children[".content-type"].absent,
            "content": content,
        }
    for key, answer in sorted(route.responses.items()):
        status = key[:3] if int(key[:3]) < 600 else "default"
        response = operation["responses"].setdefault(status, {"description": responses.get(int(key[:3]), "Seen")})
        alone = sum(other[:3] == key[:3] for other in route.responses) == 1
        for name, field in _named(answer.fields.get("header")):
            response.setdefault("headers", {})[name] = {
                "required": alone and not field.absent,
                "schema": _schema(field),
            }
        if media_type := media_type_of(key):
            response.setdefault("content", {})[media_type] = _content(answer.fields, media_type)
    return operation


def _parameters(template: str, route: RouteProfile) -> Iterator[Json]:
    for name in filter(None, path_parameter_names(template)):
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
    for name, field in _named(route.request_fields.get("query")):
        repeated = "array" in field.types
        schema = {"type": "array", "items": {"type": "string"}} if repeated else {"type": "string"}
        yield {"name": name, "in": "query", "required": not field.absent, "schema": schema}


def _sent_media_types(route: RouteProfile) -> list[str]:
    examples = (answer.example for answer in route.responses.values() if answer.example and answer.example.body)
    labelled = ".content-type" in route.request_fields.get("header", FieldCounts()).children
    found = {each.headers.get("content-type", "").partition(";")[0].strip().lower() for each in examples if labelled}
    return sorted(found - {""})


def _content(profile: Profile, media_type: str) -> Json:
    """A schema describes JSON and forms. Other bodies get their media type alone."""
    described = media_type.endswith(("/json", "+json", "form-urlencoded"))
    return {"schema": _schema(profile["$"])} if described and "$" in profile else {}


def _named(parent: FieldCounts | None) -> list[tuple[str, FieldCounts]]:
    fields = parent.children.items() if parent else ()
    return sorted(
        (step_name(step), field) for step, field in fields if step[0] in ".[" and step not in (LIST_ITEMS, MAP_VALUES)
    )


def _schema(field: FieldCounts) -> Json:
    """What was only ever null has no known type. Enum values are examples, since there may be more."""
    types = [name for name in sorted(field.types) if name != "integer" or "number" not in field.types]
    listed = [*types, *["null"] * bool(field.null)]
    schema: Json = {"type": listed[0] if len(listed) == 1 else listed} if types else {}
    if len(field.formats) == 1 and (format := _FORMATS.get(next(iter(field.formats)))):
        schema["format"] = format
    if field.values:
        schema["examples"] = sorted(field.values)
    if named := _named(field):
        schema["properties"] = {name: _schema(child) for name, child in named}
        schema["required"] = [name for name, child in named if not child.absent]
    for step, keyword in ((LIST_ITEMS, "items"), (MAP_VALUES, "additionalProperties")):
        if step in field.children:
            schema[keyword] = _schema(field.children[step])
    return schema
