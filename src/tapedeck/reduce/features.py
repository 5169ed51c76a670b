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

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache

from tapedeck.content.address import PathStep, ValuePath, format_address
from tapedeck.content.format_detection import read_body
from tapedeck.content.formats.url import read_target
from tapedeck.content.headers import select_headers
from tapedeck.content.names_and_ids import is_id_name, looks_generated
from tapedeck.content.times import read_time
from tapedeck.content.value_tree import Blob, Element, Value
from tapedeck.content.view import header_values
from tapedeck.model.exchange import Message, Request
from tapedeck.model.rules import HeaderChoice
from tapedeck.values.links import Step

_STALE_SIGNATURE_SECONDS = 60
_ANY_KEY = "{key}"
_MAX_DEPTH = 24
_MAX_GROWTHS = 40  # an object that has gained new keys this often is a map
_MAX_KEYS = 60  # and so is one with more keys than this, if all its values are of one type
_MAX_VALUES = 100  # distinct values, past which a field is not an enum
_MAX_ENUM_WORDS = 24
_MAX_ENUM_OTHERS = 8
_MAX_KEYWORDS = 5
_RARITY = 20  # times rarer than the field's average value
_MAX_HOLDERS = 64  # exchanges remembered for one least or greatest value

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,17})(?:\.\d{1,18})?")
_WORD = re.compile(r"[a-z][a-z_-]*|[A-Z][A-Z_]*")
type FeatureNames = dict[int, str]
"""The features of one route, by their bits."""
_NEGOTIATION_HEADERS = ("accept", "accept-language", "content-type", "prefer", "api-version", "x-api-version")
_CONDITIONS = ("range", "if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "origin", "cookie")
_MAX_ROLES = 32  # further roles are assumed to be per user, as groups often are


class _BitAllocator:
    """Allocates the feature bits of one route, and knows the exchange that is being described."""

    def __init__(self, masks: list[int]) -> None:
        self.masks = masks
        """The mask of each exchange so far, on any route. The last is that of the current exchange."""
        self.surrogates: Container[str] = ()
        self._count = 0

    def new_bit(self, *holders: int) -> int:
        """Allocate a bit, and set it in the masks of these earlier exchanges."""
        bit, self._count = 1 << self._count, self._count + 1
        for holder in holders:
            self.masks[holder] |= bit
        return bit

    @property
    def current(self) -> int:
        return len(self.masks) - 1


class _Extreme:
    """The least number so far, and the first few exchanges that show it."""

    __slots__ = ("holders", "value")

    def __init__(self) -> None:
        self.value: int | Decimal = Decimal("inf")
        self.holders: list[int] = []

    def update(self, value: int | Decimal, holder: int) -> None:
        if value < self.value:
            self.value, self.holders = value, []
        if len(self.holders) < _MAX_HOLDERS:
            self.holders.append(holder)


class _FieldStates:
    """The states that one field has shown, such as null, empty or an enum value, each with its bit."""

    def __init__(self, allocator: _BitAllocator, label: str = "") -> None:
        self._allocator, self._label = allocator, label
        self._is_id = is_id_name(label)
        self._states: dict[str, int] = {}
        self._children: dict[PathStep, _FieldStates] = {}
        self._keys: set[str] = set()
        self._values: dict[Value, int] | None = None if self._is_id else {}
        """The bit of each value, for as long as the field may be an enum."""
        self._counts: Counter[Value] = Counter()
        self._least, self._greatest = _Extreme(), _Extreme()
        self._growths = 0
        self._first_object = -1
        self._is_map = False

    def observe(self, value: Value, depth: int = 0) -> int:
        """Record a value, and return the bits of its states and those of everything inside it."""
        kind = type(value)
        if kind is str:
            return self._text_bits(value)
        if kind is int or kind is Decimal:
            return self._number_bits(value)
        if isinstance(value, dict):
            return self._object_bits(value, depth + 1) if depth < _MAX_DEPTH else 0
        if kind is list:
            return self._list_bits(value, depth + 1) if depth < _MAX_DEPTH else 0
        return self.state("bytes" if kind is Blob else "null" if value is None else str(value).lower())

    def state(self, name: str) -> int:
        return self._states.get(name) or self._states.setdefault(name, self._allocator.new_bit())

    def features(self, path: ValuePath, extremes: bool) -> Iterator[tuple[int, str]]:
        """Each bit that is a feature, with its name."""
        address = format_address(path, general=True).replace(f'["{_ANY_KEY}"]', ".*")
        states = [*((bit, name) for name, bit in self._states.items()), *self._enum_features()]
        if extremes and self._least.holders and self._least.value != -self._greatest.value:
            states += [(self._allocator.new_bit(*self._least.holders), "at its least")]
            states += [(self._allocator.new_bit(*self._greatest.holders), "at its greatest")]
        yield from ((bit, f"{address} is {name}") for bit, name in states)
        for step, child in self._children.items():
            yield from child.features((*path, step), extremes)

    def _text_bits(self, text: str) -> int:
        if not text:
            return self.state("empty")
        if text in self._allocator.surrogates:
            return self.state("a string")
        if text[-1].isdigit() and _NUMBER.fullmatch(text):  # queries, XML and CSV write numbers as text
            return self.state("a string") | self._number_bits(Decimal(text) if "." in text else int(text))
        return self.state("a string" if text.isascii() else "a string beyond ASCII") | self._value_bit(text)

    def _number_bits(self, number: int | Decimal) -> int:
        bits = self.state("zero" if not number else "negative" if number < 0 else "a number")
        if self._is_id or (not -(10**9) <= number <= 10**9 and _is_time_or_huge(number)):
            return bits  # the extremes of an id or a time are not features
        if number <= self._least.value:
            self._least.update(number, self._allocator.current)
        if -number <= self._greatest.value:
            self._greatest.update(-number, self._allocator.current)
        return bits | (self._value_bit(number) if type(number) is int else self.state("a decimal"))

    def _value_bit(self, value: Value) -> int:
        if self._values is None:
            return 0
        if (bit := self._values.get(value)) is None:
            if len(self._counts) >= _MAX_VALUES:
                self._values = None
                return 0
            bit = self._values[value] = self._allocator.new_bit() if _may_be_a_constant(value) else 0
        self._counts[value] += 1
        return bit

    def _enum_features(self) -> Iterator[tuple[int, str]]:
        """The values that are features: all of them if they are few and repeat, and otherwise the rare ones."""
        total, distinct = self._counts.total(), len(self._counts)
        for value, bit in (self._values or {}).items():
            few = distinct <= (_MAX_ENUM_WORDS if isinstance(value, str) and " " not in value else _MAX_ENUM_OTHERS)
            keyword = isinstance(value, str) and distinct <= _MAX_KEYWORDS and _WORD.fullmatch(value)
            repeats = few and total >= 2 * distinct and distinct > 1
            if bit and (keyword or repeats or self._counts[value] * _RARITY * distinct <= total):
                yield bit, f'"{value}"' if isinstance(value, str) else str(value)

    def _list_bits(self, items: list[Value], depth: int) -> int:
        bits = self.state("a list of many" if len(items) > 1 else "a list of one" if items else "a list of none")
        for item in items:
            bits |= (self._children.get(0) or self._child(0)).observe(item, depth)
        return bits

    def _object_bits(self, members: dict[str, Value], depth: int) -> int:
        bits = self.state("an object" if members else "an empty object")
        if members.keys() != self._keys:
            self._learn_keys(members)
            for key in sorted(self._keys - members.keys()):
                bits |= self._children[key].state("absent")
        if self._first_object < 0:
            self._first_object = self._allocator.current
        for key, value in members.items():
            bits |= (self._children[key] if key in self._keys else self._child(_ANY_KEY)).observe(value, depth)
        return bits

    def _learn_keys(self, members: dict[str, Value]) -> None:
        unknown = () if self._is_map else members
        new = [k for k in unknown if k not in self._keys and k not in self._allocator.surrogates and not is_id_key(k)]
        if new:
            self._growths += 1
        if self._growths > _MAX_GROWTHS or (len(new) > _MAX_KEYS and len({type(members[k]) for k in new}) == 1):
            self._convert_to_map()
            return
        self._keys.update(new)
        for child in map(self._child, new):
            if self._first_object >= 0:
                child._states["absent"] = self._allocator.new_bit(self._first_object)

    def _convert_to_map(self) -> None:
        """Merge the optional keys into one wildcard field. Keys that every object has had stay separate."""
        self._is_map, self._growths = True, 0
        for key in [key for key, child in self._children.items() if key in self._keys and "absent" in child._states]:
            self._keys.remove(str(key))
            del self._children[key]._states["absent"]
            self._child(_ANY_KEY)._merge(self._children.pop(key))

    def _merge(self, other: "_FieldStates") -> None:
        """Merge another field into this one. If both have a bit for a state, either is enough to keep an example."""
        self._states = other._states | self._states
        self._counts += other._counts
        self._values = None if self._values is None or other._values is None else other._values | self._values
        self._keys |= other._keys
        for ours, theirs in ((self._least, other._least), (self._greatest, other._greatest)):
            if theirs.value < ours.value:
                ours.value, ours.holders = theirs.value, theirs.holders
        for step, child in other._children.items():
            self._child(step)._merge(child)

    def _child(self, step: PathStep) -> "_FieldStates":
        if step not in self._children:
            inherits = step in (0, "text()")
            self._children[step] = _FieldStates(self._allocator, self._label if inherits else str(step))
        return self._children[step]


def _is_time_or_huge(number: int | Decimal) -> bool:
    return 10**9 < number < 3 * 10**9 or 10**12 < number < 3 * 10**12 or not -(10**30) < number < 10**30


def _may_be_a_constant(value: Value) -> bool:
    if not isinstance(value, str):
        return True
    return len(value) <= 80 and value.isprintable() and not looks_generated(value) and not read_time(value)


@lru_cache(maxsize=4096)
def is_id_key(key: str) -> bool:
    digits = sum(map(str.isdigit, key))
    return "@" in key[1:] or (digits > 0 and not any(map(str.isalpha, key))) or (digits > 3 and looks_generated(key))


class _Route:
    def __init__(self, masks: list[int]) -> None:
        self.allocator = _BitAllocator(masks)
        self._facts: dict[str, int] = {}
        self._fields: dict[tuple[str, ValuePath], _FieldStates] = {}

    def facts(self, names: Iterable[str]) -> int:
        bits = 0
        for name in names:
            bits |= self._facts.get(name) or self._facts.setdefault(name, self.allocator.new_bit())
        return bits

    def field(self, side: str, *path: str) -> _FieldStates:
        return self._fields.get((side, path)) or self._fields.setdefault((side, path), _FieldStates(self.allocator))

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
        self._routes: dict[str, _Route] = {}

    def add(self, step: Step, role: str = "", follows: str = "", calls: Iterable[str] = ()) -> None:
        route = self._routes.get(step.route) or self._routes.setdefault(step.route, _Route(self.masks))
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
        self.masks[-1] = _shared_copy(self.masks[-1] | bits)

    def add_fact(self, number: int, fact: str) -> None:
        """Give an earlier step a feature that only later ones could show."""
        self.masks[number] |= self._routes[self.routes[number]].facts([fact])

    def names(self, *, extremes: bool = True) -> dict[str, FeatureNames]:
        """The names of each route's features. Call this after the last step."""
        return {name: route.names(extremes) for name, route in self._routes.items()}

    def _header_facts(self, step: Step) -> Iterator[str]:
        for each in step.exchange.signatures:
            is_stale = each.timestamp and abs(each.timestamp.age) > _STALE_SIGNATURE_SECONDS
            yield f"with a {'wrong' if not each.valid else 'stale' if is_stale else 'valid'} signature"
        response = select_headers(step.exchange.response, step.exchange.request.method, self._headers)
        yield from (f"header.{name.lower()}" for name, _ in response.headers)
        if media_type := response.header("content-type").partition(";")[0].strip().lower():
            yield media_type


@lru_cache(maxsize=16384)
def _shared_copy(mask: int) -> int:
    """Most exchanges have the mask of an earlier one, and a long tape has no room for a copy of each."""
    return mask


def iter_bits(mask: int) -> Iterator[int]:
    while mask:
        yield (bit := mask & -mask)
        mask ^= bit


def _request_bits(route: _Route, request: Request) -> int:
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
