"""Count the fields, types and formats of exchanges into the profile of a route."""

import re
from collections.abc import Container
from functools import lru_cache

from msgspec.structs import replace

from tapedeck.checks.contract.model import (
    EMBEDDED_JSON,
    LIST_ITEMS,
    MAP_VALUES,
    FieldCounts,
    Profile,
    ResponseProfile,
    RouteProfile,
    walk_fields,
)
from tapedeck.checks.contract.routes import response_key
from tapedeck.checks.contract.value_formats import TEXT, format_of_number, format_of_text
from tapedeck.content.address import Layer, ValuePath, format_address, format_steps
from tapedeck.content.field_profile import FieldProfiler, is_id_key
from tapedeck.content.formats.json import JSON
from tapedeck.content.formats.sse import event_ends
from tapedeck.content.headers import select_headers
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.value_tree import Element, Value, is_number
from tapedeck.content.view import View
from tapedeck.model.exchange import Headers, Message, Request, Response, Sanitized
from tapedeck.model.limits import DEPTH
from tapedeck.model.rules import HeaderChoice

_NOT_PROFILED = ("host", "content-encoding")
_LARGEST_ENUM = 12
"""A field with more distinct words is taken to hold data."""
_MIN_MEAN_REPEATS = 2
"""The words of an enum came this often on average. Words that do not repeat may be data."""
_LONGEST_VALUE = 40
"""A longer string is not taken for a word of an enum."""
_VALUES_KEPT = 32
"""The distinct strings that are counted of a field. It is more than an enum has, so that drift can name new ones."""
_SMALLEST_MAP = 8
"""An object with fewer keys is taken to have optional fields."""
_ENUM_WORD = re.compile(r"[A-Za-z][\w./+-]*")


def has_response(exchange: Sanitized) -> bool:
    """Whether it is a real exchange, and not the marker of one that the sanitizer withheld."""
    return 100 <= exchange.response.status < 1000


def profiled_headers(headers: Headers, choice: HeaderChoice) -> Headers:
    """Select the headers that replay compares, except those that HTTP libraries handle by themselves."""
    chosen = select_headers(Response(status=0, headers=headers), "", choice).headers
    return tuple((name, value) for name, value in chosen if name.lower() not in _NOT_PROFILED)


def count_exchange(route: RouteProfile, exchange: Sanitized, choice: HeaderChoice) -> ResponseProfile:
    """Add an exchange to a route's counts, and return the profile of its response key."""
    profiler = _MessageProfiler({surrogate.text for surrogate in exchange.surrogates})
    route.calls += 1
    request = replace(exchange.request, headers=profiled_headers(exchange.request.headers, choice))
    profiler.add_message(route.request_fields, request)

    response = exchange.response
    profile = route.responses.setdefault(response_key(response), ResponseProfile())
    profile.samples += 1
    body = _complete_body(response)
    if response.flaw and not body:
        profile.incomplete += 1
    headers = profiled_headers(response.headers, choice)
    profiler.add_message(profile.fields, replace(response, headers=headers, body=body))
    return profile


def count_route_absences(route: RouteProfile) -> None:
    _count_absences(route.request_fields, route.calls)
    for response in route.responses.values():
        _count_absences(response.fields, response.samples - response.incomplete)


def empty_route_like(route: RouteProfile) -> RouteProfile:
    empty = RouteProfile(request_fields=_empty_profile_like(route.request_fields))
    for key, response in route.responses.items():
        empty.responses[key] = ResponseProfile(fields=_empty_profile_like(response.fields))
    return empty


def finalize_route(route: RouteProfile) -> None:
    """Infer the maps, enums and absences of a route once all its exchanges are counted."""
    response_profiles = [response.fields for response in route.responses.values()]
    for profile in (route.request_fields, *response_profiles):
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


class _MessageProfiler(FieldProfiler[FieldCounts]):
    """Counts messages with the formats of their values. It also reads the JSON that a string holds."""

    def __init__(self, surrogates: Container[str]) -> None:
        self._surrogates = surrogates
        """They are never counted as enum values."""

    def add_message(self, profile: Profile, message: Message) -> None:
        """Count the headers, query and body. HTML is for people, and plain text and bytes have no fields."""
        view = View(message)
        root = FieldCounts(children=profile)
        self.add(root.child("header"), _joined_headers(view), ("header",))
        if isinstance(message, Request):
            self.add(root.child("query"), view.tree.get("query", {}), ("query",))
        if "$" in view.tree:
            self.add(root.child("$"), view.tree["$"], ("$",))
        elif view.body and view.body.format.name == "xml":
            self.visit_object(root, view.tree["/"], ())

    def member_field(self, parent: FieldCounts, key: str, path: ValuePath) -> FieldCounts:
        step = _key_step(key)
        if step in parent.children:
            return parent.children[step]
        is_map = len(parent.children) == 1 and MAP_VALUES in parent.children
        if is_map or is_id_key(key):
            return parent.child(MAP_VALUES)
        return parent.child(step)

    def item_field(self, parent: FieldCounts, index: int, path: ValuePath) -> FieldCounts:
        return parent.child(LIST_ITEMS)

    def add(self, field: FieldCounts, value: Value, path: ValuePath) -> None:
        """Past the limit on depth, count a field only as present. JSON in strings can nest that deep."""
        if len(path) > DEPTH:
            field.present += 1
        else:
            super().add(field, value, path)

    def visit_object(self, field: FieldCounts, members: dict[str, Value], path: ValuePath) -> None:
        if isinstance(members, Element):
            self._visit_element(field, members, path)
        else:
            super().visit_object(field, members, path)

    def visit_scalar(self, field: FieldCounts, value: Value, path: ValuePath) -> None:
        if isinstance(value, str):
            self._visit_text(field, value, path)
        elif is_number(value) and (unit := format_of_number(value)):
            field.count_format(unit)

    def _visit_element(self, field: FieldCounts, element: Element, path: ValuePath) -> None:
        """Count each name in an XML element as present once, however often it is repeated there."""
        for name, content in element.items():
            if name == "comment()":
                continue
            child = field.child(_xml_step(name))
            present_before = child.present
            repeats = content if isinstance(content, list) else [content]
            for value in repeats:
                self.add(child, value, (*path, name))
            child.present = present_before + 1

    def _visit_text(self, field: FieldCounts, text: str, path: ValuePath) -> None:
        if len(text) <= _LONGEST_VALUE and text not in self._surrogates:
            field.count_value(text, _VALUES_KEPT)
        document = _embedded_json(text)
        if document is None:
            field.count_format(format_of_text(text))
        else:
            field.count_format(JSON.name)
            self.add(field.child(EMBEDDED_JSON), document, (*path, Layer(JSON.name)))


def _joined_headers(view: View[Message]) -> dict[str, str]:
    """The headers by name, with the values of a repeated one joined."""
    headers = {}
    for name, value in view.tree["header"].items():
        headers[name] = value if isinstance(value, str) else "; ".join(value)
    if isinstance(view.message, Response):
        headers.pop("content-type", None)  # it is part of the response key
    return headers


def _embedded_json(text: str) -> Value:
    """The object or list that a string holds as JSON, or None."""
    if not text.startswith(("{", "[")):
        return None
    try:
        return JSON.read(text).tree
    except ValueError:
        return None


def _merge_profiles(into: Profile, other: Profile) -> None:
    for step, field in other.items():
        into.setdefault(step, FieldCounts()).merge(field)


def _collapse_maps(profile: Profile) -> None:
    for address, field in walk_fields(profile):
        if address.startswith("$") and _is_map(field):
            field.fold_into_map(list(field.children), MAP_VALUES)


def _is_map(field: FieldCounts) -> bool:
    """Whether an object had many keys, all with values of one type, and none of them in most samples."""
    if len(field.children) < _SMALLEST_MAP:
        return False
    types: set[str] = set()
    for member in field.children.values():
        if member.present > field.objects / 2:
            return False
        types.update(member.types)
    return len(types) == 1


def _keep_only_enums(profile: Profile) -> None:
    for _, field in walk_fields(profile):
        if _is_enum(field):
            field.values = dict(sorted(field.values.items()))
        else:
            field.values = {}


def _is_enum(field: FieldCounts) -> bool:
    """Whether all the strings of a field repeat a few plain words."""
    strings = field.types.get("string", 0)
    all_were_counted = sum(field.values.values()) == strings
    if not all_were_counted or set(field.formats) != {TEXT}:
        return False
    if len(field.values) > min(_LARGEST_ENUM, strings // _MIN_MEAN_REPEATS):
        return False
    return all(_ENUM_WORD.fullmatch(value) and not looks_generated(value) for value in field.values)


def _count_absences(profile: Profile, parents: int) -> None:
    """Work out how often each field was absent, from how many objects could have held it."""
    for step, field in profile.items():
        if step in (LIST_ITEMS, MAP_VALUES, EMBEDDED_JSON):
            field.absent = 0
        else:
            field.absent = max(parents - field.present, 0)
        _count_absences(field.children, field.objects)


def _empty_profile_like(profile: Profile) -> Profile:
    """Copy the fields without their counts, so that newer traffic is counted into the same maps."""
    return {step: FieldCounts(children=_empty_profile_like(field.children)) for step, field in profile.items()}


@lru_cache(maxsize=4096)
def _key_step(key: str) -> str:
    return format_steps((key,))


@lru_cache(maxsize=4096)
def _xml_step(name: str) -> str:
    return format_address(("/", name), general=True)


def _complete_body(response: Response) -> bytes:
    """Return the body if it is whole. Of one that was cut short, keep only the whole events of a stream."""
    if not response.flaw:
        return response.body
    if "event-stream" not in response.header("content-type"):
        return b""
    last_end = max(event_ends(response.body), default=0)
    return response.body[:last_end]
