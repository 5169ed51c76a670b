"""Profile the fields of many values: how often each is present or null, which types it has, and which values.

A field is one place in a shape, such as `$.items[*].sku`. The items of a list share a field, and so do the values of a
map, which is an object whose keys are data. `FieldProfiler` walks a value and counts each part of it into the
`FieldProfile` of its field. Reduction, contracts and the audit extend the two with what only they need.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Literal, Self

from msgspec import Struct

from tapedeck.content.address import ValuePath
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.value_tree import Blob, Element, Value

type TypeName = Literal["object", "array", "string", "integer", "number", "boolean"]

_TYPE_NAMES: dict[type, TypeName] = {
    dict: "object",
    Element: "object",
    list: "array",
    str: "string",
    Blob: "string",
    int: "integer",
    Decimal: "number",
    bool: "boolean",
}
_MOST_DIGITS_IN_A_NAME = 3
"""The name of a field may hold a short number, as `sha256` does."""


class FieldProfile[Step](Struct):
    """What was seen in one field, and in the fields below it."""

    present: int = 0
    """How often the field was there, null or not."""
    null: int = 0
    types: dict[TypeName, int] = {}
    values: dict[Value, int] = {}
    """How often each value came, of those that were given to `count_value`."""
    children: dict[Step, Self] = {}
    """The fields below it, by the step that leads to each."""

    @property
    def objects(self) -> int:
        """How often it held an object, which is how often each of its members could have been there."""
        return self.types.get("object", 0)

    def child(self, step: Step) -> Self:
        """The field at this step below, which is made on first use."""
        child = self.children.get(step)
        if child is None:
            child = self.children[step] = self.new_child(step)
        return child

    def new_child(self, step: Step) -> Self:
        return type(self)()

    def count_value(self, value: Value, most_distinct: int) -> bool:
        """Count a value and return True, unless it is new and the field has `most_distinct` others already."""
        count = self.values.get(value, 0)
        if not count and len(self.values) >= most_distinct:
            return False
        self.values[value] = count + 1
        return True

    def merge(self, other: Self) -> None:
        """Add all that was seen in another field, and below it, to this one."""
        self.present += other.present
        self.null += other.null
        add_counts(self.types, other.types)
        add_counts(self.values, other.values)
        for step, child in other.children.items():
            self.child(step).merge(child)

    def fold_into_map(self, steps: Iterable[Step], map_step: Step) -> None:
        """Merge the members at these steps into the one field at `map_step`, since their keys are data."""
        members = [self.children.pop(step) for step in steps]
        for member in members:
            self.child(map_step).merge(member)


class FieldProfiler[Field: FieldProfile[Value]](ABC):
    """Walks values, parents first, and counts each into its field.

    A subclass says which field a member or an item belongs to, and what it keeps of a scalar. It may extend the other
    methods too. Each of them gets the `path` of the one value, with its real keys and indexes.
    """

    @abstractmethod
    def member_field(self, parent: Field, key: str, path: ValuePath) -> Field:
        """The field for this key of the object at `path`."""

    @abstractmethod
    def item_field(self, parent: Field, index: int, path: ValuePath) -> Field:
        """The field for this item of the list at `path`."""

    @abstractmethod
    def visit_scalar(self, field: Field, value: Value, path: ValuePath) -> None:
        """Take note of a string, a number, a boolean or null. Its type is counted already."""

    def add(self, field: Field, value: Value, path: ValuePath) -> None:
        """Count a value into its field, and everything inside it into the fields below."""
        field.present += 1
        if value is None:
            field.null += 1
            self.visit_scalar(field, value, path)
            return
        name = _TYPE_NAMES[type(value)]
        field.types[name] = field.types.get(name, 0) + 1
        if name == "object":
            self.visit_object(field, value, path)
        elif name == "array":
            self.visit_list(field, value, path)
        else:
            self.visit_scalar(field, value, path)

    def visit_object(self, field: Field, members: dict[str, Value], path: ValuePath) -> None:
        for key, member in members.items():
            self.add(self.member_field(field, key, path), member, path + (key,))  # noqa: RUF005 (+ is quicker)

    def visit_list(self, field: Field, items: list[Value], path: ValuePath) -> None:
        for index, item in enumerate(items):
            self.add(self.item_field(field, index, path), item, path + (index,))  # noqa: RUF005


def add_counts[Key](counts: dict[Key, int], more: Mapping[Key, int]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count


@lru_cache(maxsize=4096)
def is_id_key(key: str) -> bool:
    """Whether an object's key is data, such as an id or an e-mail address, and not the name of a field."""
    if "@" in key[1:]:  # the name of an XML attribute starts with one
        return True
    digits = sum(map(str.isdigit, key))
    has_letters = any(map(str.isalpha, key))
    if digits and not has_letters:
        return True
    return digits > _MOST_DIGITS_IN_A_NAME and looks_generated(key)
