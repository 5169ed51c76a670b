"""Follow the states that each field shows over a tape, such as null, empty or an enum value, and give each a bit.

Suites store a digest of each feature's name. If a state gets another name, an append to an old suite takes it for new.
"""

import re
from collections.abc import Container, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Self

import msgspec
from msgspec import Struct

from tapedeck.content.address import PathStep, ValuePath, format_address
from tapedeck.content.field_profile import FieldProfile, FieldProfiler, is_id_key
from tapedeck.content.names_and_ids import is_id_name, looks_generated
from tapedeck.content.times import read_time
from tapedeck.content.value_tree import Blob, Value

_ANY_KEY = "{key}"
_ANY_ITEM = 0

_MAX_DEPTH = 24
"""Objects and lists that are nested deeper have no states, which bounds the fields of a recursive shape."""
_MAX_GROWTHS = 40
"""An object that has gained new keys more often than this is a map."""
_MAX_KEYS = 60
"""An object that gains more keys than this at once is a map, if all their values are of one type."""
_MAX_VALUES = 100
"""A field with more distinct values is not an enum."""
_MAX_ENUM_WORDS = 24
"""Up to this many words that repeat are each a feature."""
_MAX_ENUM_OTHERS = 8
"""Phrases and whole numbers are more often data than words are, so fewer of them make an enum."""
_MIN_MEAN_REPEATS = 2
"""Values repeat if they came this often on average."""
_MAX_KEYWORDS = 5
"""Up to this many words like `open` or `NOT_FOUND` are features even if they do not repeat."""
_RARITY = 20
"""A value is rare, and so a feature, if the field's average value came this many times as often."""
_LONGEST_CONSTANT = 80
"""A longer string is taken for free text, and never for a value of an enum."""
_MAX_HOLDERS = 64
"""Only this many exchanges are remembered for a least or greatest value, since one is enough to cover it."""
_EPOCH_SECONDS = 10**9
_EPOCH_MILLISECONDS = 10**12
_EPOCH_SPAN = 3
"""From one to three times such a number is a time between 2001 and 2065."""
_HUGE = 10**30
"""From this size on, a number is not taken for a quantity."""

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,17})(?:\.\d{1,18})?")
_KEYWORD = re.compile(r"[a-z][a-z_-]*|[A-Z][A-Z_]*")


class BitAllocator:
    """Allocates the feature bits of one route."""

    def __init__(self, masks: list[int]) -> None:
        self._masks = masks
        """The mask of each exchange so far, on any route."""
        self._count = 0

    def new_bit(self, *holders: int) -> int:
        """Allocate a bit, and set it in the masks of these earlier exchanges."""
        bit = 1 << self._count
        self._count += 1
        for holder in holders:
            self._masks[holder] |= bit
        return bit


class _Least(Struct):
    """The least number so far, and the first few exchanges that show it."""

    value: int | Decimal = Decimal("inf")
    holders: list[int] = []

    def update(self, value: int | Decimal, holder: int) -> None:
        if value < self.value:
            self.value = value
            self.holders = []
        if len(self.holders) < _MAX_HOLDERS:
            self.holders.append(holder)


class FieldStates(FieldProfile[PathStep]):
    """The profile of a field, with a bit for each state and value that it has shown."""

    is_id: bool = False
    state_bits: dict[str, int] = msgspec.field(default_factory=dict)
    value_bits: dict[Value, int] = msgspec.field(default_factory=dict)
    """The bit of each value, which is 0 for one that cannot be a constant."""
    may_be_enum: bool = True
    least: _Least = msgspec.field(default_factory=_Least)
    least_negated: _Least = msgspec.field(default_factory=_Least)
    """The greatest number, as the least of the negated ones."""
    keys: set[str] = msgspec.field(default_factory=set)
    """The keys that are fields of their own. All others share one."""
    growths: int = 0
    """How many objects brought new keys."""
    first_object: int | None = None
    """The first exchange in which it held an object."""
    is_map: bool = False

    def new_child(self, step: PathStep) -> Self:
        if step in (_ANY_ITEM, "text()"):
            is_id = self.is_id
        else:
            is_id = is_id_name(str(step))
        return type(self)(is_id=is_id, may_be_enum=not is_id)

    def merge(self, other: Self) -> None:
        """Merge another field into this one. If both have a bit for a state, either is enough to keep an example."""
        super().merge(other)
        self.state_bits = other.state_bits | self.state_bits
        self.value_bits = other.value_bits | self.value_bits
        self.may_be_enum = self.may_be_enum and other.may_be_enum
        self.keys |= other.keys
        if other.least.value < self.least.value:
            self.least = other.least
        if other.least_negated.value < self.least_negated.value:
            self.least_negated = other.least_negated

    def convert_to_map(self) -> None:
        """Merge the optional keys into one wildcard field. Keys that every object has had stay separate."""
        self.is_map = True
        self.growths = 0
        optional = []
        for step, child in self.children.items():
            if step in self.keys and "absent" in child.state_bits:
                del child.state_bits["absent"]
                optional.append(step)
        self.keys.difference_update(optional)
        self.fold_into_map(optional, _ANY_KEY)

    def enum_features(self) -> Iterator[tuple[int, str]]:
        """The values that are features: all of them if they are few and repeat, and otherwise the rare ones."""
        if not self.may_be_enum:
            return
        total = sum(self.values.values())
        for value, bit in self.value_bits.items():
            if bit and self._is_feature(value, total):
                yield bit, f'"{value}"' if isinstance(value, str) else str(value)

    def _is_feature(self, value: Value, total: int) -> bool:
        distinct = len(self.values)
        is_word = isinstance(value, str) and " " not in value
        if is_word and distinct <= _MAX_KEYWORDS and _KEYWORD.fullmatch(value):
            return True
        largest_enum = _MAX_ENUM_WORDS if is_word else _MAX_ENUM_OTHERS
        if 1 < distinct <= largest_enum and total >= _MIN_MEAN_REPEATS * distinct:
            return True
        return self.values[value] * _RARITY * distinct <= total


class StateProfiler(FieldProfiler[FieldStates]):
    """Profiles the values of one route, and describes each by the bits of its states."""

    def __init__(self, allocator: BitAllocator) -> None:
        self._allocator = allocator
        self._exchange = 0
        self._surrogates: Container[str] = ()
        self._bits = 0

    def begin_exchange(self, number: int, surrogates: Container[str]) -> None:
        """Name the exchange that the next values are from. Its surrogates are never enum values or names of fields."""
        self._exchange = number
        self._surrogates = surrogates

    def observe(self, field: FieldStates, value: Value) -> int:
        """Record a value, and return the bits of its states and those of everything inside it."""
        self._bits = 0
        self.add(field, value, ())
        return self._bits

    def features(self, field: FieldStates, path: ValuePath, extremes: bool) -> Iterator[tuple[int, str]]:
        """Each bit that is a feature of this field or of one below it, with its name."""
        address = format_address(path, general=True).replace(f'["{_ANY_KEY}"]', ".*")
        for state, bit in field.state_bits.items():
            yield bit, f"{address} is {state}"
        for bit, value in field.enum_features():
            yield bit, f"{address} is {value}"
        if extremes and field.least.holders and field.least.value != -field.least_negated.value:
            yield self._allocator.new_bit(*field.least.holders), f"{address} is at its least"
            yield self._allocator.new_bit(*field.least_negated.holders), f"{address} is at its greatest"
        for step, child in field.children.items():
            yield from self.features(child, (*path, step), extremes)

    def member_field(self, parent: FieldStates, key: str, path: ValuePath) -> FieldStates:
        if key in parent.keys:
            return parent.children[key]
        return parent.child(_ANY_KEY)

    def item_field(self, parent: FieldStates, index: int, path: ValuePath) -> FieldStates:
        return parent.child(_ANY_ITEM)

    def visit_scalar(self, field: FieldStates, value: Value, path: ValuePath) -> None:
        kind = type(value)
        if kind is str:
            self._visit_text(field, value)
        elif kind is int or kind is Decimal:
            self._visit_number(field, value)
        elif kind is Blob:
            self._show(field, "bytes")
        elif value is None:
            self._show(field, "null")
        else:
            self._show(field, "true" if value else "false")

    def visit_list(self, field: FieldStates, items: list[Value], path: ValuePath) -> None:
        if len(path) >= _MAX_DEPTH:
            return
        if not items:
            self._show(field, "a list of none")
        elif len(items) == 1:
            self._show(field, "a list of one")
        else:
            self._show(field, "a list of many")
        super().visit_list(field, items, path)

    def visit_object(self, field: FieldStates, members: dict[str, Value], path: ValuePath) -> None:
        if len(path) >= _MAX_DEPTH:
            return
        self._show(field, "an object" if members else "an empty object")
        if members.keys() != field.keys:
            self._learn_keys(field, members)
            for key in sorted(field.keys - members.keys()):
                self._show(field.children[key], "absent")
        if field.first_object is None:
            field.first_object = self._exchange
        super().visit_object(field, members, path)

    def _show(self, field: FieldStates, state: str) -> None:
        """Set the bit of this state, which is allocated on first use."""
        bit = field.state_bits.get(state)
        if bit is None:
            bit = field.state_bits[state] = self._allocator.new_bit()
        self._bits |= bit

    def _visit_text(self, field: FieldStates, text: str) -> None:
        if not text:
            self._show(field, "empty")
        elif text in self._surrogates:
            self._show(field, "a string")
        elif text[-1].isdigit() and _NUMBER.fullmatch(text):  # queries, XML and CSV write numbers as text
            self._show(field, "a string")
            self._visit_number(field, Decimal(text) if "." in text else int(text))
        else:
            self._show(field, "a string" if text.isascii() else "a string beyond ASCII")
            if field.may_be_enum:
                self._show_value(field, text)

    def _visit_number(self, field: FieldStates, number: int | Decimal) -> None:
        if not number:
            self._show(field, "zero")
        elif number < 0:
            self._show(field, "negative")
        else:
            self._show(field, "a number")
        if field.is_id:
            return  # the extremes of an id are not features, and neither are those of a time
        is_small = 0 <= number <= _EPOCH_SECONDS
        if not is_small and _is_time_or_huge(number):
            return
        if number <= field.least.value:
            field.least.update(number, self._exchange)
        if -number <= field.least_negated.value:
            field.least_negated.update(-number, self._exchange)
        if type(number) is not int:
            self._show(field, "a decimal")
        elif field.may_be_enum:
            self._show_value(field, number)

    def _show_value(self, field: FieldStates, value: str | int) -> None:
        """Set the bit of this value, unless it is one too many for an enum."""
        if not field.count_value(value, _MAX_VALUES):
            field.may_be_enum = False
            field.value_bits.clear()
            return
        bit = field.value_bits.get(value)
        if bit is None:
            bit = self._allocator.new_bit() if _may_be_a_constant(value) else 0
            field.value_bits[value] = bit
        self._bits |= bit

    def _learn_keys(self, field: FieldStates, members: dict[str, Value]) -> None:
        """Give each new key a field of its own, unless the new keys show that the object is a map."""
        if field.is_map:
            return
        new_keys = []
        for key in members:
            if key not in field.keys and key not in self._surrogates and not is_id_key(key):
                new_keys.append(key)
        if not new_keys:
            return
        field.growths += 1
        types = {type(members[key]) for key in new_keys}
        if field.growths > _MAX_GROWTHS or (len(new_keys) > _MAX_KEYS and len(types) == 1):
            field.convert_to_map()
            return
        field.keys.update(new_keys)
        for key in new_keys:
            child = field.child(key)
            if field.first_object is not None:
                child.state_bits["absent"] = self._allocator.new_bit(field.first_object)


def _is_time_or_huge(number: int | Decimal) -> bool:
    for least in (_EPOCH_SECONDS, _EPOCH_MILLISECONDS):
        if least < number < _EPOCH_SPAN * least:
            return True
    return number <= -_HUGE or number >= _HUGE


def _may_be_a_constant(value: str | int) -> bool:
    if not isinstance(value, str):
        return True
    return len(value) <= _LONGEST_CONSTANT and _is_plain_text(value)


@lru_cache(maxsize=4096)
def _is_plain_text(text: str) -> bool:
    """Whether it is printable, and neither generated nor a time. The same text often comes in several fields."""
    return text.isprintable() and not looks_generated(text) and not read_time(text)
