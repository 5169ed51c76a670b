"""Describe each exchange by a bit mask of its features, so that reduction can keep a case for every one.

Each state gets a bit when it is first seen, so an exchange is described by one integer. What counts as a feature is
known only at the end: a field may turn out to be no enum, and an object to be a map. Such bits are then left unnamed.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache

from tapedeck.bind.links import Step
from tapedeck.compare.header_selection import select_headers
from tapedeck.content.address import BODY_ROOTS, PathStep, ValuePath, format_address
from tapedeck.content.names_and_ids import is_id_name, looks_generated
from tapedeck.content.times import read_time
from tapedeck.content.value_tree import Blob, Element, Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Response
from tapedeck.model.rules import HeaderChoice

_ANY_KEY = "{key}"
_DEEPEST = 24
_MOST_GROWTHS = 40  # an object that has brought new keys this often is a map
_WIDEST = 60  # and so is one with more keys than this, if all its values are of one type
_MOST_VALUES = 100
_MOST_WORDS = 24
_MOST_OTHERS = 8
_MOST_UNREPEATED = 5
_RARE = 20  # times rarer than the field's average value
_MOST_TIED = 64

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,17})(?:\.\d{1,18})?")
_WORD = re.compile(r"[a-z][a-z_-]*|[A-Z][A-Z_]*")
type FeatureNames = dict[int, str]
"""The features of one route, by their bits."""
_NEGOTIATION = ("accept", "accept-language", "content-type", "prefer", "api-version", "x-api-version")
_CONDITIONS = ("range", "if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "origin", "cookie")
_MOST_ROLES = 32  # past that they are each user's own, such as groups


class FeatureBits:
    """What the fields of one route share: its bits, and the exchange that is being described."""

    def __init__(self, masks: list[int]) -> None:
        self.masks = masks
        """The bits of each exchange so far, on any route. The last is the current one."""
        self.surrogates: Container[str] = ()
        self._count = 0

    def new_bit(self, *holders: int) -> int:
        """With the exchanges that turn out to have had it."""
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

    def reach(self, value: int | Decimal, holder: int) -> None:
        if value < self.value:
            self.value, self.holders = value, []
        if len(self.holders) < _MOST_TIED:
            self.holders.append(holder)


class FieldStates:
    def __init__(self, ledger: FeatureBits, label: str = "") -> None:
        self._ledger, self._label = ledger, label
        self._is_id = is_id_name(label)
        self._states: dict[str, int] = {}
        self._children: dict[PathStep, FieldStates] = {}
        self._keys: set[str] = set()
        self._values: dict[Value, int] | None = None if self._is_id else {}
        """The bit of each value, for as long as the field may be an enum."""
        self._counts: Counter[Value] = Counter()
        self._least, self._greatest = _Extreme(), _Extreme()
        self._growths = 0
        self._first_object = -1
        self._is_map = False

    def see(self, value: Value, depth: int = 0) -> int:
        """The bits of a value and of all within it."""
        kind = type(value)
        if kind is str:
            return self._text(value)
        if kind is int or kind is Decimal:
            return self._number(value)
        if isinstance(value, dict):
            return self._object(value, depth + 1) if depth < _DEEPEST else 0
        if kind is list:
            return self._list(value, depth + 1) if depth < _DEEPEST else 0
        return self.state("bytes" if kind is Blob else "null" if value is None else str(value).lower())

    def state(self, name: str) -> int:
        return self._states.get(name) or self._states.setdefault(name, self._ledger.new_bit())

    def features(self, path: ValuePath, extremes: bool) -> Iterator[tuple[int, str]]:
        """Each bit that is a feature, with its name."""
        address = format_address(path, general=True).replace(f'["{_ANY_KEY}"]', ".*")
        states = [*((bit, name) for name, bit in self._states.items()), *self._enum()]
        if extremes and self._least.holders and self._least.value != -self._greatest.value:
            states += [(self._ledger.new_bit(*self._least.holders), "at its least")]
            states += [(self._ledger.new_bit(*self._greatest.holders), "at its greatest")]
        yield from ((bit, f"{address} is {name}") for bit, name in states)
        for step, child in self._children.items():
            yield from child.features((*path, step), extremes)

    def _text(self, text: str) -> int:
        if not text:
            return self.state("empty")
        if text in self._ledger.surrogates:
            return self.state("a string")
        if text[-1].isdigit() and _NUMBER.fullmatch(text):  # all that a query, XML or CSV can say
            return self.state("a string") | self._number(Decimal(text) if "." in text else int(text))
        return self.state("a string" if text.isascii() else "a string beyond ASCII") | self._value(text)

    def _number(self, number: int | Decimal) -> int:
        bits = self.state("zero" if not number else "negative" if number < 0 else "a number")
        if self._is_id or 1e9 < number < 3e9 or 1e12 < number < 3e12 or not -1e30 < number < 1e30:
            return bits  # the least id or time tells nothing
        if number <= self._least.value:
            self._least.reach(number, self._ledger.current)
        if -number <= self._greatest.value:
            self._greatest.reach(-number, self._ledger.current)
        return bits | (self._value(number) if type(number) is int else self.state("a decimal"))

    def _value(self, value: Value) -> int:
        if self._values is None:
            return 0
        if value not in self._values:
            if len(self._counts) >= _MOST_VALUES:
                self._values = None
                return 0
            self._values[value] = self._ledger.new_bit() if _may_be_a_constant(value) else 0
        self._counts[value] += 1
        return self._values[value]

    def _enum(self) -> Iterator[tuple[int, str]]:
        """Every value, if there are few and they repeat. Among more, only the rare ones."""
        total, distinct = self._counts.total(), len(self._counts)
        for value, bit in (self._values or {}).items():
            few = distinct <= (_MOST_WORDS if isinstance(value, str) and " " not in value else _MOST_OTHERS)
            keyword = isinstance(value, str) and distinct <= _MOST_UNREPEATED and _WORD.fullmatch(value)
            repeats = few and total >= 2 * distinct and distinct > 1
            if bit and (keyword or repeats or self._counts[value] * _RARE * distinct <= total):
                yield bit, f'"{value}"' if isinstance(value, str) else str(value)

    def _list(self, items: list[Value], depth: int) -> int:
        bits = self.state(("a list of none", "a list of one", "a list of many")[min(len(items), 2)])
        for item in items:
            bits |= (self._children.get(0) or self._child(0)).see(item, depth)
        return bits

    def _object(self, members: dict[str, Value], depth: int) -> int:
        bits = self.state("an object" if members else "an empty object")
        if members.keys() != self._keys:
            self._learn_keys(members)
            for key in sorted(self._keys - members.keys()):
                bits |= self._children[key].state("absent")
        if self._first_object < 0:
            self._first_object = self._ledger.current
        for key, value in members.items():
            bits |= (self._children[key] if key in self._keys else self._child(_ANY_KEY)).see(value, depth)
        return bits

    def _learn_keys(self, members: dict[str, Value]) -> None:
        unknown = () if self._is_map else members
        new = [k for k in unknown if k not in self._keys and k not in self._ledger.surrogates and not is_id_key(k)]
        self._growths += bool(new)
        if self._growths > _MOST_GROWTHS or (len(new) > _WIDEST and len({type(members[k]) for k in new}) == 1):
            self._become_a_map()
            return
        self._keys.update(new)
        for child in map(self._child, new):
            if self._first_object >= 0:
                child._states["absent"] = self._ledger.new_bit(self._first_object)

    def _become_a_map(self) -> None:
        """The keys that every object has had stay fields of their own."""
        self._is_map, self._growths = True, 0
        for key in [key for key, child in self._children.items() if key in self._keys and "absent" in child._states]:
            self._keys.remove(str(key))
            del self._children[key]._states["absent"]
            self._child(_ANY_KEY)._absorb(self._children.pop(key))

    def _absorb(self, other: "FieldStates") -> None:
        """Where both have a bit for a state, one is enough: some exchange that shows the state has it."""
        self._states = other._states | self._states
        self._counts += other._counts
        self._values = None if self._values is None or other._values is None else other._values | self._values
        self._keys |= other._keys
        for ours, theirs in ((self._least, other._least), (self._greatest, other._greatest)):
            if theirs.value < ours.value:
                ours.value, ours.holders = theirs.value, theirs.holders
        for step, child in other._children.items():
            self._child(step)._absorb(child)

    def _child(self, step: PathStep) -> "FieldStates":
        if step not in self._children:
            inherits = step in (0, "text()")
            self._children[step] = FieldStates(self._ledger, self._label if inherits else str(step))
        return self._children[step]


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
        self.ledger = FeatureBits(masks)
        self._facts: dict[str, int] = {}
        self._fields: dict[tuple[str, ValuePath], FieldStates] = {}

    def facts(self, names: Iterable[str]) -> int:
        bits = 0
        for name in names:
            bits |= self._facts.get(name) or self._facts.setdefault(name, self.ledger.new_bit())
        return bits

    def field(self, side: str, *path: str) -> FieldStates:
        return self._fields.get((side, path)) or self._fields.setdefault((side, path), FieldStates(self.ledger))

    def body(self, side: str, view: View[Request] | View[Response]) -> int:
        """A page is known by the kinds of element on it, since its text and nesting are its users' own."""
        root = next((root for root in BODY_ROOTS if root in view.tree), None)
        if root is None or view.body is None:
            return self.facts([f"{side} {f'a body that is {view.message.flaw}' if view.message.flaw else 'no body'}"])
        if view.body.format.name == "html":
            return self.facts(f"{side} <{tag}>" for tag in sorted(_tags(view.tree[root])))
        return self.field(side, root).see(view.tree[root])

    def names(self, extremes: bool) -> FeatureNames:
        names = {bit: name for name, bit in self._facts.items()}
        for (side, path), field in self._fields.items():
            names |= {bit: f"{side} {name}" for bit, name in field.features(path, extremes)}
        return names


class FeatureIndex:
    """Give it each step, and then ask for the names. Bits mean something only within their route."""

    def __init__(self, headers: HeaderChoice) -> None:
        self.masks: list[int] = []
        self.routes: list[str] = []
        """These two have an entry for each step."""
        self._headers = headers
        self._roles: set[str] = set()
        self._routes: dict[str, _Route] = {}

    def add(self, step: Step, role: str = "", follows: str = "") -> None:
        route = self._routes.get(step.route) or self._routes.setdefault(step.route, _Route(self.masks))
        route.ledger.surrogates = step.surrogates
        self.masks.append(0)
        self.routes.append(step.route)
        if len(self._roles) < _MOST_ROLES:
            self._roles.add(role)
        role = role if role in self._roles else "in another role"
        status = str(step.exchange.response.status)
        bits = route.facts([f"status {status}", *[f"{status} {each}" for each in (role, follows) if each]])
        bits |= _asked(route, step.request) | route.body(status, step.response)
        bits |= route.facts(f"{status} {fact}" for fact in self._shown(step))
        self.masks[-1] |= bits

    def names(self, *, extremes: bool = True) -> dict[str, FeatureNames]:
        """Call it once, after the last step."""
        return {name: route.names(extremes) for name, route in self._routes.items()}

    def _shown(self, step: Step) -> Iterator[str]:
        response = select_headers(step.exchange.response, step.exchange.request.method, self._headers)
        yield from (f"header.{name.lower()}" for name, _ in response.headers)
        if media_type := response.header("content-type").partition(";")[0].strip().lower():
            yield media_type


def iter_bits(mask: int) -> Iterator[int]:
    while mask:
        yield (bit := mask & -mask)
        mask ^= bit


def _asked(route: _Route, request: View[Request]) -> int:
    headers = request.tree["header"]
    bits = route.facts(f"sends header.{name}" for name in (*_NEGOTIATION, *_CONDITIONS) if name in headers)
    for name in _NEGOTIATION:
        if name in headers:
            bits |= route.field("sends", "header", name).see(headers[name].partition(";")[0])
    return bits | route.field("sends", "query").see(request.tree.get("query", {})) | route.body("sends", request)


def _tags(page: Value) -> set[str]:
    found: set[str] = set()
    level = [page]
    while level:
        parents = [each for each in level if isinstance(each, Element)]
        found.update(name for each in parents for name in each.order if name.isalnum())
        level = [child for each in parents for listed in each.values() if isinstance(listed, list) for child in listed]
    return found
