"""Export contracts as one OpenAPI 3.1 document. A field is required if never absent, and nullable if ever null."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from http.client import responses
from typing import Any

from tapedeck.checks.contract.model import (
    LIST_ITEMS,
    MAP_VALUES,
    Contract,
    FieldCounts,
    Profile,
    RouteProfile,
    step_name,
)
from tapedeck.checks.contract.route_profile import count_route_absences, merge_routes
from tapedeck.checks.contract.routes import media_type_of, path_parameter_names, status_of

type Json = dict[str, Any]

OPENAPI_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_OPENAPI_FORMATS = frozenset({"uuid", "date", "date-time", "email"})
_PARAMETER = re.compile(r"\{[^{}/]*\}")


def build_openapi(contracts: Sequence[Contract], title: str) -> tuple[Json, list[str]]:
    """Return the document, and the routes that OpenAPI has no place for."""
    merged: defaultdict[tuple[str, str], RouteProfile] = defaultdict(RouteProfile)
    callers: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for contract in contracts:
        for name, route in contract.routes.items():
            method, template = name.split(" ")[:2]
            merge_routes(merged[template, method], route)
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


def _path(template: str) -> str:
    pairs = zip(template.split("/"), path_parameter_names(template), strict=True)
    return "/".join(_PARAMETER.sub(f"{{{name}}}", segment) for segment, name in pairs)


def _operation(template: str, route: RouteProfile) -> Json:
    count_route_absences(route)
    operation: Json = {"parameters": list(_parameters(template, route)), "responses": {}}
    if media_types := _sent_media_types(route):
        content = {media_type: _content(route.request_fields, media_type) for media_type in media_types}
        required = not route.request_fields["header"].children[".content-type"].absent
        operation["requestBody"] = {"required": required, "content": content}
    for key, profile in sorted(route.responses.items()):
        status = status_of(key)
        description = {"description": responses.get(status, "Seen")}
        response = operation["responses"].setdefault(str(status) if status < 600 else "default", description)
        is_only_media_type = sum(status_of(other) == status for other in route.responses) == 1
        for name, field in _named_children(profile.fields.get("header")):
            required = is_only_media_type and not field.absent
            response.setdefault("headers", {})[name] = {"required": required, "schema": _schema(field)}
        if media_type := media_type_of(key):
            response.setdefault("content", {})[media_type] = _content(profile.fields, media_type)
    return operation


def _parameters(template: str, route: RouteProfile) -> Iterator[Json]:
    for name in filter(None, path_parameter_names(template)):
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
    for name, field in _named_children(route.request_fields.get("query")):
        repeated = "array" in field.types
        schema = {"type": "array", "items": {"type": "string"}} if repeated else {"type": "string"}
        yield {"name": name, "in": "query", "required": not field.absent, "schema": schema}


def _sent_media_types(route: RouteProfile) -> list[str]:
    if ".content-type" not in route.request_fields.get("header", FieldCounts()).children:
        return []
    examples = (each.example for each in route.responses.values() if each.example and each.example.body)
    return sorted({each.headers.get("content-type", "").partition(";")[0].strip().lower() for each in examples} - {""})


def _content(profile: Profile, media_type: str) -> Json:
    """The Media Type Object of a body. It has a schema for JSON and forms, and is empty for others."""
    described = media_type.endswith(("/json", "+json", "form-urlencoded"))
    return {"schema": _schema(profile["$"])} if described and "$" in profile else {}


def _named_children(parent: FieldCounts | None) -> list[tuple[str, FieldCounts]]:
    fields = parent.children.items() if parent else ()
    return sorted(
        (step_name(step), field) for step, field in fields if step[0] in ".[" and step not in (LIST_ITEMS, MAP_VALUES)
    )


def _schema(field: FieldCounts) -> Json:
    """Build a JSON Schema. An always-null field gets no type. Enum values are examples, since there may be more."""
    types = [name for name in sorted(field.types) if name != "integer" or "number" not in field.types]
    listed = [*types, "null"] if field.null else types
    schema: Json = {"type": listed[0] if len(listed) == 1 else listed} if types else {}
    if len(field.formats) == 1 and field.formats.keys() <= _OPENAPI_FORMATS:
        schema["format"] = next(iter(field.formats))
    if field.values:
        schema["examples"] = sorted(field.values)
    if named := _named_children(field):
        schema["properties"] = {name: _schema(child) for name, child in named}
        schema["required"] = [name for name, child in named if not child.absent]
    for step, keyword in ((LIST_ITEMS, "items"), (MAP_VALUES, "additionalProperties")):
        if step in field.children:
            schema[keyword] = _schema(field.children[step])
    return schema
