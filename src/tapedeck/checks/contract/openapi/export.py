"""Export contracts as one OpenAPI 3.1 document. A field is required if never absent, and nullable if ever null."""

import re
from collections import Counter, defaultdict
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
_HIGHEST_STATUS = 599
"""OpenAPI has no key for a higher status, so such a response is the `default` one."""


def build_openapi(contracts: Sequence[Contract], title: str) -> tuple[Json, list[str]]:
    """Return the document, and the routes that OpenAPI has no place for."""
    merged: defaultdict[tuple[str, str], RouteProfile] = defaultdict(RouteProfile)
    callers: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for contract in contracts:
        for name, route in contract.routes.items():
            method, template, *_ = name.split(" ")
            merge_routes(merged[template, method], route)
            callers[template, method].add(contract.consumer)
    paths: Json = {}
    left_out = []
    for (template, method), route in sorted(merged.items()):
        if method.lower() in OPENAPI_METHODS and template.startswith("/"):
            operation = _operation(template, route)
            operation["x-consumers"] = sorted(callers[template, method])
            path_item = paths.setdefault(_path(template), {})
            path_item[method.lower()] = operation
        else:
            left_out.append(f"{method} {template}")
    info = {"title": title, "version": "0", "description": "Derived from recorded traffic by tapedeck."}
    return {"openapi": "3.1.0", "info": info, "paths": paths}, left_out


def _path(template: str) -> str:
    segments = []
    for segment, name in zip(template.split("/"), path_parameter_names(template), strict=True):
        segments.append(_PARAMETER.sub(f"{{{name}}}", segment))
    return "/".join(segments)


def _operation(template: str, route: RouteProfile) -> Json:
    count_route_absences(route)
    operation: Json = {"parameters": list(_parameters(template, route)), "responses": _responses(route)}
    if media_types := _sent_media_types(route):
        content = {media_type: _content(route.request_fields, media_type) for media_type in media_types}
        content_type = route.request_fields["header"].children[".content-type"]
        operation["requestBody"] = {"required": not content_type.absent, "content": content}
    return operation


def _responses(route: RouteProfile) -> Json:
    """The Responses Object. The responses that differ only in their media type share an entry."""
    keys_per_status = Counter(status_of(key) for key in route.responses)
    by_status: Json = {}
    for key, profile in sorted(route.responses.items()):
        status = status_of(key)
        status_key = str(status) if status <= _HIGHEST_STATUS else "default"
        response = by_status.setdefault(status_key, {"description": responses.get(status, "Seen")})
        is_only_media_type = keys_per_status[status] == 1
        for name, field in _named_children(profile.fields.get("header")):
            headers = response.setdefault("headers", {})
            headers[name] = {"required": is_only_media_type and not field.absent, "schema": _schema(field)}
        if media_type := media_type_of(key):
            content = response.setdefault("content", {})
            content[media_type] = _content(profile.fields, media_type)
    return by_status


def _parameters(template: str, route: RouteProfile) -> Iterator[Json]:
    for name in path_parameter_names(template):
        if name:
            yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
    for name, field in _named_children(route.request_fields.get("query")):
        schema: Json = {"type": "string"}
        if "array" in field.types:
            schema = {"type": "array", "items": schema}
        yield {"name": name, "in": "query", "required": not field.absent, "schema": schema}


def _sent_media_types(route: RouteProfile) -> list[str]:
    headers = route.request_fields.get("header", FieldCounts())
    if ".content-type" not in headers.children:
        return []
    media_types = set()
    for response in route.responses.values():
        example = response.example
        if example and example.body:
            media_type, _, _ = example.headers.get("content-type", "").partition(";")
            media_types.add(media_type.strip().lower())
    media_types.discard("")
    return sorted(media_types)


def _content(profile: Profile, media_type: str) -> Json:
    """The Media Type Object of a body. It has a schema for JSON and forms, and is empty for others."""
    if "$" in profile and media_type.endswith(("/json", "+json", "form-urlencoded")):
        return {"schema": _schema(profile["$"])}
    return {}


def _named_children(parent: FieldCounts | None) -> list[tuple[str, FieldCounts]]:
    if not parent:
        return []
    named = []
    for step, field in parent.children.items():
        if step.startswith((".", "[")) and step not in (LIST_ITEMS, MAP_VALUES):
            named.append((step_name(step), field))
    return sorted(named)


def _schema(field: FieldCounts) -> Json:
    """Build a JSON Schema. Enum values are examples, since there may be more."""
    schema: Json = {}
    if types := _schema_types(field):
        schema["type"] = types[0] if len(types) == 1 else types
    formats = list(field.formats)
    if len(formats) == 1 and formats[0] in _OPENAPI_FORMATS:
        schema["format"] = formats[0]
    if field.values:
        schema["examples"] = sorted(field.values)
    if named := _named_children(field):
        schema["properties"] = {name: _schema(child) for name, child in named}
        schema["required"] = [name for name, child in named if not child.absent]
    if LIST_ITEMS in field.children:
        schema["items"] = _schema(field.children[LIST_ITEMS])
    if MAP_VALUES in field.children:
        schema["additionalProperties"] = _schema(field.children[MAP_VALUES])
    return schema


def _schema_types(field: FieldCounts) -> list[str]:
    """The field's types in JSON Schema, where a number may be an integer. An always-null field has none."""
    types: list[str] = sorted(field.types)
    if "number" in types and "integer" in types:
        types.remove("integer")
    if types and field.null:
        types.append("null")
    return types
