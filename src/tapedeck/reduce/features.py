"""Describe each exchange by a bit mask of its features, so that reduction can keep a case for every one.

Each state gets a bit when it is first seen, so an exchange is described by one integer. What counts as a feature is
known only at the end: a field may turn out not to be an enum, or an object to be a map. Their bits get no name.

- Of a request: the states of its parameters and fields, its negotiation and conditional headers, its role or kind of
  credential, and whether its signature is valid, wrong or stale.
- Of a response: its status, and for each status the media type, the names of the headers and the states of the fields.
- Of a read: which write its sender last made to the same resource.
- A field's states are absent, null, empty, its type, true or false, zero, negative, its least and greatest, text beyond
  ASCII, a list of none, one or many, and enum values. An enum has up to 24 words, or 8 phrases or whole numbers. With
  up to 100 values, only the rare ones count.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from tapedeck.content.address import ValuePath
from tapedeck.content.format_detection import read_body
from tapedeck.content.formats.url import read_target
from tapedeck.content.headers import select_headers
from tapedeck.content.value_tree import Element, Value
from tapedeck.content.view import header_values
from tapedeck.model.exchange import Message, Request
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.suite import Case
from tapedeck.reduce.field_states import BitAllocator, FieldStates
from tapedeck.values.tape_step import TapeStep, case_to_step

_STALE_SIGNATURE_SECONDS = 60

type FeatureNames = dict[int, str]
"""The features of one route, by their bits."""
_NEGOTIATION_HEADERS = ("accept", "accept-language", "content-type", "prefer", "api-version", "x-api-version")
_CONDITIONS = ("range", "if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "origin", "cookie")
_MAX_ROLES = 32  # further roles are assumed to be per user, as groups often are
type FeatureSet = set[tuple[str, int]]


class _RouteFeatures:
    def __init__(self, masks: list[int]) -> None:
        self.allocator = BitAllocator(masks)
        self._facts: dict[str, int] = {}
        self._fields: dict[tuple[str, ValuePath], FieldStates] = {}

    def facts(self, names: Iterable[str]) -> int:
        bits = 0
        for name in names:
            bits |= self._facts.get(name) or self._facts.setdefault(name, self.allocator.new_bit())
        return bits

    def field(self, side: str, *path: str) -> FieldStates:
        return self._fields.get((side, path)) or self._fields.setdefault((side, path), FieldStates(self.allocator))

    def body(self, side: str, message: Message) -> int:
        """The bits of a body. HTML is described by its tags alone, since its text and nesting come from users."""
        if not message.body:
            return self.facts([f"{side} a body that is {message.flaw}" if message.flaw else f"{side} no body"])
        body, _ = read_body(message.body, message.header("content-type"))
        if body.format.name == "html":
            return self.facts(f"{side} <{tag}>" for tag in sorted(_tags(body.parsed.tree)))
        return self.field(side, body.format.root).observe(body.parsed.tree)

    def names(self, extremes: bool) -> FeatureNames:
        names = {bit: name for name, bit in self._facts.items()}
        for (side, path), field in self._fields.items():
            names |= {bit: f"{side} {name}" for bit, name in field.features(path, extremes)}
        return names


class FeatureIndex:
    """Collects features. Call `add` for each step, and then `names`. A bit has a meaning only within its route."""

    def __init__(self, headers: HeaderChoice) -> None:
        self.masks: list[int] = []
        self.routes: list[str] = []
        """`masks` and `routes` have an entry for each step."""
        self._headers = headers
        self._roles: set[str] = set()
        self._routes: dict[str, _RouteFeatures] = {}

    def add(self, step: TapeStep, role: str = "", follows: str = "", calls: Iterable[str] = ()) -> None:
        route = self._routes.get(step.route) or self._routes.setdefault(step.route, _RouteFeatures(self.masks))
        route.allocator.surrogates = step.surrogates
        self.masks.append(0)
        self.routes.append(step.route)
        if len(self._roles) < _MAX_ROLES:
            self._roles.add(role)
        role = role if role in self._roles else "in another role"
        status = str(step.exchange.response.status)
        bits = route.facts([f"status {status}", *[f"{status} {each}" for each in (role, follows) if each]])
        bits |= _request_bits(route, step.exchange.request) | route.body(status, step.exchange.response)
        bits |= route.facts([f"{status} {fact}" for fact in (*self._header_facts(step), *calls)])
        self.masks[-1] = _intern_mask(self.masks[-1] | bits)

    def add_fact(self, number: int, fact: str) -> None:
        """Give an earlier step a feature that only later ones could show."""
        self.masks[number] |= self._routes[self.routes[number]].facts([fact])

    def names(self, *, extremes: bool = True) -> dict[str, FeatureNames]:
        """The names of each route's features. Call this after the last step."""
        return {name: route.names(extremes) for name, route in self._routes.items()}

    def _header_facts(self, step: TapeStep) -> Iterator[str]:
        for each in step.exchange.signatures:
            is_stale = each.timestamp and abs(each.timestamp.age) > _STALE_SIGNATURE_SECONDS
            yield f"with a {'wrong' if not each.valid else 'stale' if is_stale else 'valid'} signature"
        response = select_headers(step.exchange.response, step.exchange.request.method, self._headers)
        yield from (f"header.{name.lower()}" for name, _ in response.headers)
        if media_type := response.header("content-type").partition(";")[0].strip().lower():
            yield media_type


@lru_cache(maxsize=16384)
def _intern_mask(mask: int) -> int:
    """Return one shared object for equal masks. Most masks repeat, and a long tape has no room for copies."""
    return mask


def iter_bits(mask: int) -> Iterator[int]:
    while mask:
        yield (bit := mask & -mask)
        mask ^= bit


def _request_bits(route: _RouteFeatures, request: Request) -> int:
    headers = header_values(request.headers)
    bits = route.facts([f"sends header.{name}" for name in (*_NEGOTIATION_HEADERS, *_CONDITIONS) if name in headers])
    for name in _NEGOTIATION_HEADERS:
        if name in headers:
            bits |= route.field("sends", "header", name).observe(headers[name].partition(";")[0])
    return (
        bits
        | route.field("sends", "query").observe(read_target(request.target).get("query", {}))
        | route.body("sends", request)
    )


def _tags(page: Value) -> set[str]:
    found: set[str] = set()
    level = [page]
    while level:
        parents = [each for each in level if isinstance(each, Element)]
        found.update(name for each in parents for name in each.order if name.isalnum())
        level = [child for each in parents for listed in each.values() if isinstance(listed, list) for child in listed]
    return found


def features_of(cases: Sequence[Case], headers: HeaderChoice, *, extremes: bool = True) -> list[FeatureSet]:
    """The features of each case. Their numbers can be compared only with those from the same call."""
    index = FeatureIndex(headers)
    for case in cases:
        calls = call_features((call.name, call.route, call.response.status) for call in case.own_calls)
        index.add(case_to_step(case), calls=calls if case.own_calls else ())
    named = {route: sum(names) for route, names in index.names(extremes=extremes).items()}
    masks = zip(index.routes, index.masks, strict=True)
    return [{(route, bit) for bit in iter_bits(mask & named[route])} for route, mask in masks]


def call_features(calls: Iterable[tuple[str, str, int]]) -> list[str]:
    """The features of one exchange, given the dependency, the route and the status of each of its calls."""
    features = [
        f"calls {name} {route}{' several times' if count > 1 else ''} and gets {status}"
        for (name, route, status), count in Counter(calls).items()
    ]
    return features or ["makes no call"]
