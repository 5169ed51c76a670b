"""Follow the states that one field shows over a tape, such as null, empty or an enum value, and give each a bit."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from decimal import Decimal
from functools import lru_cache

from tapedeck.content.address import PathStep, ValuePath, format_address
from tapedeck.content.names_and_ids import is_id_name, looks_generated
from tapedeck.content.times import read_time
from tapedeck.content.value_tree import Blob, Value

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


class BitAllocator:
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


class FieldStates:
    """The states that one field has shown, such as null, empty or an enum value, each with its bit."""

    def __init__(self, allocator: BitAllocator, label: str = "") -> None:
        self._allocator, self._label = allocator, label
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
        """The bit of this state, which is allocated on first use."""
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

    def _merge(self, other: "FieldStates") -> None:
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

    def _child(self, step: PathStep) -> "FieldStates":
        if step not in self._children:
            inherits = step in (0, "text()")
            self._children[step] = FieldStates(self._allocator, self._label if inherits else str(step))
        return self._children[step]


def _is_time_or_huge(number: int | Decimal) -> bool:
    return 10**9 < number < 3 * 10**9 or 10**12 < number < 3 * 10**12 or not -(10**30) < number < 10**30


def _may_be_a_constant(value: Value) -> bool:
    if not isinstance(value, str):
        return True
    return len(value) <= 80 and value.isprintable() and not looks_generated(value) and not read_time(value)


@lru_cache(maxsize=4096)
def is_id_key(key: str) -> bool:
    """Whether an object's key is data, such as an id or an e-mail address, and not the name of a field."""
    digits = sum(map(str.isdigit, key))
    return "@" in key[1:] or (digits > 0 and not any(map(str.isalpha, key))) or (digits > 3 and looks_generated(key))
