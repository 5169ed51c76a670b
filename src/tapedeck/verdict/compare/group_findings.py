"""Prepare differences for reports: make their values printable, and group equal ones into findings.

Differences are one finding if they are of one kind, in one field, and also share this:

- For words in a text or a header, the words that went and came, on any route. Numbers and generated values do not
  count.
- For a header in which no word changed, both values. For one that was added or removed, nothing more.
- For a status, both statuses, and the resource unless the new one is 500 or above.
- For anything else, the resource. That is the fixed part of a route, so `POST /orders` and `GET /orders/{id}` have one.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address, generalize_address, parse_address
from tapedeck.content.names_and_ids import looks_generated, singular
from tapedeck.content.value_tree import Blob, Element, Value, type_name
from tapedeck.content.view import View
from tapedeck.model.exchange import Response
from tapedeck.model.suite import Case, Effect
from tapedeck.model.verdict import Difference, Finding, Result

_IMPACTS = ("breaking", "changed", "additive")
_TOKEN = re.compile(r"[\w+/.%-]+")
_WORD = re.compile(r"\b[^\W\d]\w*")


def group_findings(results: Iterable[Result]) -> tuple[Finding, ...]:
    """Group the differences into findings, sorted by impact and then by the number of cases."""
    groups: defaultdict[tuple[str, ...], list[tuple[Result, Difference]]] = defaultdict(list)
    for result in results:
        for difference in reported_differences(result):
            groups[_group_key(result.source, difference)].append((result, difference))
    found = (Finding(_short_hash(key), _shortest_address(group), tuple(group)) for key, group in groups.items())
    return tuple(sorted(found, key=_sort_key))


def _sort_key(finding: Finding) -> tuple[int, ...]:
    return finding_sort_key(finding.example, len(finding.results))


def finding_sort_key(example: Difference, cases: int) -> tuple[int, ...]:
    """Sorts findings by impact, then statuses and whole effects first, then by the most cases."""
    return _IMPACTS.index(example.impact), example.path != "status", not example.is_whole_effect, -cases


def reported_differences(result: Result) -> tuple[Difference, ...]:
    """The differences to report. If the class of the status changed, that explains the rest of the response."""
    first = result.differences[0] if result.differences else None
    if first and first.changes_status_class:
        return (first, *(each for each in result.differences if each.is_in_effect))
    return result.differences


def _group_key(case: Case | Effect, difference: Difference) -> tuple[str, ...]:
    """What two differences share if they are the same change.

    The same words changing in one field are one change on any route. Where no word changes, only the resource ties
    two differences together. The key depends on one case alone, so a finding has the same id in any selection.
    """
    sides, resource = (difference.expected, difference.actual), _resource(case.route)
    if difference.path == "status":
        return "status", *map(str, sides), *(resource if difference.actual < 500 else ())
    if difference.is_whole_effect:
        return generalize_address(difference.path), difference.kind, *map(str, sides), *resource
    try:
        path = parse_address(difference.path)
    except ValueError:
        return difference.path, difference.kind, *resource
    types = map(type_name, sides) if difference.kind == "type" else ()
    field = _field_address(path, resource, case.response)
    is_absent = difference.kind in ("added", "removed")
    if path[0] == "header":  # middleware sets a header on every route, so the resource says nothing
        change = _changed_words(*sides) or (() if is_absent else tuple(map(str, sides)))
    elif difference.kind == "value" or (is_absent and isinstance(path[-1], int)):
        change = _changed_words(*sides) or resource
    else:
        change = resource
    return field, difference.kind, difference.impact, *types, *change


def field_of(result: Result, difference: Difference) -> str:
    """The address that changed, in a form that is the same on each route that shows the field."""
    try:
        return _field_address(parse_address(difference.path), _resource(result.route), result.source.response)
    except ValueError:
        return generalize_address(difference.path)


def _resource(route: str) -> tuple[str, ...]:
    """The fixed segments of a route, in the singular: `GET /orders/{id}` and `POST /orders` have the same."""
    return tuple(singular(word) for word in re.split("[/ ]", route)[1:] if word and not word.startswith("{"))


def _field_address(path: ValuePath, resource: tuple[str, ...], golden: Response) -> str:
    """The address within the route's own object: `$.orders[2].coupon` of `GET /orders` becomes `$.coupon`."""
    noun = resource[-1] if resource else ""
    match path:
        case ("$", int(), str(), *_):
            path = ("$", *path[2:])
        case ("$", str(name), int(), str(), *_) if singular(name) == noun:
            path = ("$", *path[3:])
        case ("$", *_) if noun in _listed_nouns(golden):
            path = ("page", *path[1:])  # the `total` of a page is not that of an order in it
    return format_address(path, general=True)


@lru_cache(maxsize=1)
def _listed_nouns(golden: Response) -> set[str]:
    body = View(golden).tree.get("$")
    return {singular(key) for key in body if isinstance(body[key], list)} if isinstance(body, dict) else set()


def _changed_words(expected: Value, actual: Value) -> tuple[str, ...]:
    """The words that went and the words that came. Numbers, generated values and letter case do not count."""
    before, after = _words(expected), _words(actual)
    return (*(f"-{word}" for word in sorted(before - after)), *(f"+{word}" for word in sorted(after - before)))


def _words(value: Value) -> set[str]:
    tokens = _TOKEN.findall(str(value)) if isinstance(value, str | bool) else ()
    return {word.lower() for token in tokens if not looks_generated(token) for word in _WORD.findall(token)}


def _shortest_address(group: Iterable[tuple[Result, Difference]]) -> str:
    """The shortest of the addresses at which a field changed."""
    return min(map(generalize_address, {difference.path for _, difference in group}), key=lambda at: (len(at), at))


def _short_hash(key: tuple[str, ...]) -> str:
    return hashlib.sha256("\n".join(key).encode(errors="replace")).hexdigest()[:6]


def make_printable(difference: Difference) -> Difference:
    """Replace binary values and undecodable bytes with text that any report can print."""
    return replace(difference, expected=_printable(difference.expected), actual=_printable(difference.actual))


def _printable(value: Value) -> Value:
    if isinstance(value, Blob):
        return f"<{len(value):,} bytes, sha256 {hashlib.sha256(value.encode('latin-1')).hexdigest()[:12]}>"
    if isinstance(value, str):
        return re.sub("[\ud800-\udfff]", lambda char: f"\\x{ord(char[0]) & 0xFF:02x}", value)
    if isinstance(value, Element):
        element = Element()
        element.update({_printable(key): _printable(child) for key, child in value.items()})
        element.order = list(map(_printable, value.order))
        return element
    if isinstance(value, dict):
        return {_printable(key): _printable(child) for key, child in value.items()}
    return [_printable(child) for child in value] if isinstance(value, list) else value
