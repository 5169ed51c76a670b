"""Count the fields, types and formats of exchanges into the profile of a route."""

import re
from collections.abc import Container, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

from msgspec.structs import replace

from tapedeck.compare.header_selection import select_headers
from tapedeck.content.address import format_address, format_steps
from tapedeck.content.formats.json import JSON
from tapedeck.content.formats.sse import event_ends
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.value_tree import Element, Value, type_name
from tapedeck.content.view import View
from tapedeck.contract.formats import TEXT, format_of_number, format_of_text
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
from tapedeck.model.exchange import Headers, Message, Response, Sanitized
from tapedeck.model.limits import DEPTH
from tapedeck.model.rules import HeaderChoice
from tapedeck.reduce.features import is_id_key

type _Children = Iterable[tuple[str, list[Value]]]

_NOT_PROFILED = ("host", "content-encoding")
_LONGEST_VALUE, _VALUES_KEPT, _LARGEST_ENUM = 40, 32, 12
_SMALLEST_MAP = 8
_ENUM_WORD = re.compile(r"[A-Za-z][\w./+-]*")


def profiled_headers(headers: Headers, choice: HeaderChoice) -> Headers:
    """Those that replay compares, without the ones that HTTP libraries handle by themselves."""
    chosen = select_headers(Response(status=0, headers=headers), "", choice).headers
    return tuple(pair for pair in chosen if pair[0].lower() not in _NOT_PROFILED)


def count_message(profile: Profile, message: Message, hidden: Container[str]) -> None:
    """Count a message in. `hidden` has the surrogates, which are never taken for enum values."""
    for step, values in _roots(message):
        _count(profile, step, values, hidden)


def count_absences(profile: Profile, holders: int) -> None:
    """Work out how often each field was absent, from how many objects could have held it."""
    for step, field in profile.items():
        field.absent = 0 if step in (LIST_ITEMS, MAP_VALUES, EMBEDDED_JSON) else max(holders - field.present, 0)
        count_absences(field.children, field.types.get("object", 0))


def collapse_maps(profile: Profile) -> None:
    """Take an object for a map if it had many keys, all with values of one type, and none of them in most samples."""
    for address, field in walk_fields(profile):
        members = list(field.children.values())
        if len(members) >= _SMALLEST_MAP and address.startswith("$"):
            scattered = all(2 * member.present <= field.types.get("object", 0) for member in members)
            if scattered and len({name for member in members for name in member.types}) == 1:
                field.children = {MAP_VALUES: FieldCounts()}
                for member in members:
                    merge_field_counts(field.children[MAP_VALUES], member)


def keep_only_enums(profile: Profile) -> None:
    """Forget the values of every field but those that repeat a few plain words."""
    for _, field in walk_fields(profile):
        strings = field.types.get("string", 0)
        few = sum(field.values.values()) == strings and len(field.values) <= min(_LARGEST_ENUM, strings // 2)
        words = all(_ENUM_WORD.fullmatch(value) and not looks_generated(value) for value in field.values)
        field.values = dict(sorted(field.values.items())) if few and words and set(field.formats) == {TEXT} else {}


def empty_profile_like(profile: Profile) -> Profile:
    """The same fields with nothing counted, so that newer traffic falls into the same maps."""
    return {step: FieldCounts(children=empty_profile_like(field.children)) for step, field in profile.items()}


def merge_field_counts(into: FieldCounts, other: FieldCounts) -> None:
    """Add the counts of one field to another's. They need settling afterwards."""
    into.present += other.present
    into.null += other.null
    _add(into.types, other.types)
    _add(into.formats, other.formats)
    _add(into.values, other.values)
    merge_profiles(into.children, other.children)


def merge_profiles(into: Profile, other: Profile) -> None:
    for step, field in other.items():
        merge_field_counts(into.setdefault(step, FieldCounts()), field)


def _roots(message: Message) -> _Children:
    """A page of HTML is for people, and plain text and bytes have no fields."""
    view = View(message)
    headers = {name: text if isinstance(text, str) else "; ".join(text) for name, text in view.tree["header"].items()}
    if isinstance(message, Response):
        headers.pop("content-type", None)  # it is in the key of the answer
    yield "header", [headers]
    if not isinstance(message, Response):
        yield "query", [view.tree.get("query", {})]
    if "$" in view.tree:
        yield "$", [view.tree["$"]]
    elif view.body and view.body.format.name == "xml":
        yield from _children(view.tree["/"], {})


def _count(profile: Profile, step: str, values: list[Value], hidden: Container[str], depth: int = 0) -> None:
    """One presence. An XML element may come with several values."""
    field = profile.get(step) or profile.setdefault(step, FieldCounts())
    field.present += 1
    for value in values:
        for inner, held in _count_value(field, value, hidden) if depth < DEPTH else ():
            _count(field.children, inner, held, hidden, depth + 1)


def _count_value(field: FieldCounts, value: Value, hidden: Container[str]) -> _Children:
    """Returns what the value holds."""
    if value is None:
        field.null += 1
        return ()
    _add(field.types, {_type_of(value): 1})
    if isinstance(value, str):
        return _count_text(field, value, hidden)
    if isinstance(value, int | Decimal) and (unit := format_of_number(value)):
        _add(field.formats, {unit: 1})
    return _children(value, field.children)


def _count_text(field: FieldCounts, text: str, hidden: Container[str]) -> _Children:
    inside = []
    if text[:1] in ("{", "["):
        with suppress(ValueError):
            inside = [(EMBEDDED_JSON, [JSON.read(text).tree])]
    _add(field.formats, {JSON.name if inside else format_of_text(text): 1})
    has_room = text in field.values or len(field.values) < _VALUES_KEPT
    if has_room and len(text) <= _LONGEST_VALUE and text not in hidden:
        _add(field.values, {text: 1})
    return inside


def _children(value: Value, known: Profile) -> _Children:
    if isinstance(value, Element):
        named = ((name, child) for name, child in value.items() if name != "comment()")
        yield from ((_xml_step(name), child if isinstance(child, list) else [child]) for name, child in named)
    elif isinstance(value, dict):
        for key, child in value.items():
            step = _key_step(key)
            in_a_map = step not in known and (is_id_key(key) or (len(known) == 1 and MAP_VALUES in known))
            yield (MAP_VALUES if in_a_map else step), [child]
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


def _add[K](counts: dict[K, int], more: dict[K, int]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count


def response_key(response: Response) -> str:
    media_type = "".join(response.header("content-type").partition(";")[0].lower().split())
    return f"{response.status} {media_type}".rstrip()


def has_response(exchange: Sanitized) -> bool:
    """The marker of a withheld exchange has none."""
    return 100 <= exchange.response.status < 1000


def count_exchange(route: RouteProfile, exchange: Sanitized, choice: HeaderChoice) -> ResponseProfile:
    request, response = exchange.request, exchange.response
    hidden = {mark.text for mark in exchange.surrogates}
    route.calls += 1
    count_message(route.request_fields, replace(request, headers=profiled_headers(request.headers, choice)), hidden)
    answer = route.responses.setdefault(response_key(response), ResponseProfile())
    answer.samples += 1
    body = _whole_part(response)
    answer.incomplete += bool(response.flaw and not body)
    count_message(
        answer.fields, replace(response, headers=profiled_headers(response.headers, choice), body=body), hidden
    )
    return answer


def count_route_absences(route: RouteProfile) -> None:
    count_absences(route.request_fields, route.calls)
    for answer in route.responses.values():
        count_absences(answer.fields, answer.samples - answer.incomplete)


def empty_route_like(route: RouteProfile) -> RouteProfile:
    responses = {
        key: ResponseProfile(fields=empty_profile_like(answer.fields)) for key, answer in route.responses.items()
    }
    return RouteProfile(request_fields=empty_profile_like(route.request_fields), responses=responses)


def _whole_part(response: Response) -> bytes:
    """Of a body that was cut short, only the whole events of a stream have a shape."""
    if not response.flaw:
        return response.body
    ends = event_ends(response.body) if "event-stream" in response.header("content-type") else []
    return response.body[: max(ends, default=0)]
