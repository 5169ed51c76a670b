"""Count the fields, types and formats of exchanges into the profile of a route."""

import re
from collections.abc import Container, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

from msgspec.structs import replace

from tapedeck.content.address import format_address, format_steps
from tapedeck.content.formats.json import JSON
from tapedeck.content.formats.sse import event_ends
from tapedeck.content.headers import select_headers
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.value_tree import Element, Value, type_name
from tapedeck.content.view import View
from tapedeck.contract.model import (
    EMBEDDED_JSON,
    LIST_ITEMS,
    MAP_VALUES,
    FieldCounts,
    Profile,
    ResponseProfile,
    RouteProfile,
    TypeName,
    walk_fields,
)
from tapedeck.contract.routes import response_key
from tapedeck.contract.value_formats import TEXT, format_of_number, format_of_text
from tapedeck.model.exchange import Headers, Message, Request, Response, Sanitized
from tapedeck.model.limits import DEPTH
from tapedeck.model.rules import HeaderChoice
from tapedeck.reduce.field_states import is_id_key

type _Children = Iterable[tuple[str, list[Value]]]

_NOT_PROFILED = ("host", "content-encoding")
_LONGEST_VALUE, _VALUES_KEPT, _LARGEST_ENUM = 40, 32, 12
_SMALLEST_MAP = 8
_ENUM_WORD = re.compile(r"[A-Za-z][\w./+-]*")


def has_response(exchange: Sanitized) -> bool:
    """Whether it is a real exchange, and not the marker of one that the sanitizer withheld."""
    return 100 <= exchange.response.status < 1000


def profiled_headers(headers: Headers, choice: HeaderChoice) -> Headers:
    """Select the headers that replay compares, except those that HTTP libraries handle by themselves."""
    chosen = select_headers(Response(status=0, headers=headers), "", choice).headers
    return tuple(pair for pair in chosen if pair[0].lower() not in _NOT_PROFILED)


def count_exchange(route: RouteProfile, exchange: Sanitized, choice: HeaderChoice) -> ResponseProfile:
    """Add an exchange to a route's counts, and return the profile of its response key."""
    request, response = exchange.request, exchange.response
    surrogates = {mark.text for mark in exchange.surrogates}
    route.calls += 1
    request = replace(request, headers=profiled_headers(request.headers, choice))
    _count_message(route.request_fields, request, surrogates)
    profile = route.responses.setdefault(response_key(response), ResponseProfile())
    profile.samples += 1
    headers, body = profiled_headers(response.headers, choice), _complete_body(response)
    if response.flaw and not body:
        profile.incomplete += 1
    _count_message(profile.fields, replace(response, headers=headers, body=body), surrogates)
    return profile


def count_route_absences(route: RouteProfile) -> None:
    _count_absences(route.request_fields, route.calls)
    for response in route.responses.values():
        _count_absences(response.fields, response.samples - response.incomplete)


def empty_route_like(route: RouteProfile) -> RouteProfile:
    responses = {key: ResponseProfile(fields=_empty_profile_like(old.fields)) for key, old in route.responses.items()}
    return RouteProfile(request_fields=_empty_profile_like(route.request_fields), responses=responses)


def finalize_route(route: RouteProfile) -> None:
    """Infer the maps, enums and absences of a route once all its exchanges are counted."""
    for profile in (route.request_fields, *(response.fields for response in route.responses.values())):
        _collapse_maps(profile)
        _keep_only_enums(profile)
    count_route_absences(route)
    route.responses = dict(sorted(route.responses.items()))


def merge_routes(into: RouteProfile, route: RouteProfile) -> None:
    """Add the counts of one route to another. Absences must be counted again afterwards."""
    into.calls += route.calls
    _merge_profiles(into.request_fields, route.request_fields)
    for key, profile in route.responses.items():
        total = into.responses.setdefault(key, ResponseProfile())
        total.samples += profile.samples
        total.incomplete += profile.incomplete
        total.example = total.example or profile.example
        _merge_profiles(total.fields, profile.fields)


def _merge_profiles(into: Profile, other: Profile) -> None:
    for step, field in other.items():
        total = into.setdefault(step, FieldCounts())
        total.present += field.present
        total.null += field.null
        _add_counts(total.types, field.types)
        _add_counts(total.formats, field.formats)
        _add_counts(total.values, field.values)
        _merge_profiles(total.children, field.children)


def _collapse_maps(profile: Profile) -> None:
    """Treat an object as a map if it had many keys, all with values of one type, and none of them in most samples."""
    for address, field in walk_fields(profile):
        members = list(field.children.values())
        if len(members) >= _SMALLEST_MAP and address.startswith("$"):
            scattered = all(2 * member.present <= field.types.get("object", 0) for member in members)
            if scattered and len({name for member in members for name in member.types}) == 1:
                field.children = {}
                for member in members:
                    _merge_profiles(field.children, {MAP_VALUES: member})


def _keep_only_enums(profile: Profile) -> None:
    """Forget the values of every field but those that repeat a few plain words."""
    for _, field in walk_fields(profile):
        strings = field.types.get("string", 0)
        few = sum(field.values.values()) == strings and len(field.values) <= min(_LARGEST_ENUM, strings // 2)
        words = all(_ENUM_WORD.fullmatch(value) and not looks_generated(value) for value in field.values)
        field.values = dict(sorted(field.values.items())) if few and words and set(field.formats) == {TEXT} else {}


def _count_message(profile: Profile, message: Message, surrogates: Container[str]) -> None:
    """Add a message to a profile. Surrogates are never counted as enum values."""
    for step, values in _root_values(message):
        _count_field(profile, step, values, surrogates)


def _count_absences(profile: Profile, parents: int) -> None:
    """Work out how often each field was absent, from how many objects could have held it."""
    for step, field in profile.items():
        field.absent = 0 if step in (LIST_ITEMS, MAP_VALUES, EMBEDDED_JSON) else max(parents - field.present, 0)
        _count_absences(field.children, field.types.get("object", 0))


def _empty_profile_like(profile: Profile) -> Profile:
    """Copy the fields without their counts, so that newer traffic is counted into the same maps."""
    return {step: FieldCounts(children=_empty_profile_like(field.children)) for step, field in profile.items()}


def _root_values(message: Message) -> _Children:
    """Yield the headers, query and body. HTML is for people, and plain text and bytes have no fields."""
    view = View(message)
    headers = {name: text if isinstance(text, str) else "; ".join(text) for name, text in view.tree["header"].items()}
    if isinstance(message, Response):
        headers.pop("content-type", None)  # it is part of the response key
    yield "header", [headers]
    if isinstance(message, Request):
        yield "query", [view.tree.get("query", {})]
    if "$" in view.tree:
        yield "$", [view.tree["$"]]
    elif view.body and view.body.format.name == "xml":
        yield from _children(view.tree["/"], {})


def _count_field(profile: Profile, step: str, values: list[Value], surrogates: Container[str], depth: int = 0) -> None:
    """Count a field as present once. It has several values if it is a repeated XML element."""
    field = profile.get(step) or profile.setdefault(step, FieldCounts())
    field.present += 1
    if depth >= DEPTH:
        return
    for value in values:
        for child_step, child_values in _count_value(field, value, surrogates):
            _count_field(field.children, child_step, child_values, surrogates, depth + 1)


def _count_value(field: FieldCounts, value: Value, surrogates: Container[str]) -> _Children:
    """Count the type and format of a value, and return its children."""
    if value is None:
        field.null += 1
        return ()
    _add_counts(field.types, {_type_of(value): 1})
    if isinstance(value, str):
        return _count_text(field, value, surrogates)
    if isinstance(value, int | Decimal) and (unit := format_of_number(value)):
        _add_counts(field.formats, {unit: 1})
    return _children(value, field.children)


def _count_text(field: FieldCounts, text: str, surrogates: Container[str]) -> _Children:
    embedded = []
    if text[:1] in ("{", "["):
        with suppress(ValueError):
            embedded = [(EMBEDDED_JSON, [JSON.read(text).tree])]
    _add_counts(field.formats, {JSON.name if embedded else format_of_text(text): 1})
    has_room = text in field.values or len(field.values) < _VALUES_KEPT
    if has_room and len(text) <= _LONGEST_VALUE and text not in surrogates:
        _add_counts(field.values, {text: 1})
    return embedded


def _children(value: Value, known: Profile) -> _Children:
    if isinstance(value, Element):
        named = ((name, child) for name, child in value.items() if name != "comment()")
        yield from ((_xml_step(name), child if isinstance(child, list) else [child]) for name, child in named)
    elif isinstance(value, dict):
        for key, child in value.items():
            step = _key_step(key)
            is_map_entry = step not in known and (is_id_key(key) or (len(known) == 1 and MAP_VALUES in known))
            yield (MAP_VALUES if is_map_entry else step), [child]
    elif isinstance(value, list):
        yield from ((LIST_ITEMS, [item]) for item in value)


@lru_cache(maxsize=4096)
def _key_step(key: str) -> str:
    return format_steps((key,))


@lru_cache(maxsize=4096)
def _xml_step(name: str) -> str:
    return format_address(("/", name), general=True)


def _type_of(value: Value) -> TypeName:
    return "integer" if type(value) is int else type_name(value)  # type: ignore[return-value]


def _add_counts[K](counts: dict[K, int], more: dict[K, int]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count


def _complete_body(response: Response) -> bytes:
    """Return the body if it is whole. Of one that was cut short, keep only the whole events of a stream."""
    if not response.flaw:
        return response.body
    ends = event_ends(response.body) if "event-stream" in response.header("content-type") else []
    return response.body[: max(ends, default=0)]
