"""A contract, which counts what one consumer sends and receives, and the addresses of its fields."""

import json
import re
from collections.abc import Iterator
from typing import Self

import msgspec
from msgspec import Struct

from tapedeck.content.field_profile import FieldProfile, add_counts

type Profile = dict[str, FieldCounts]
"""Fields by the step that leads to each, such as `$`, `.id` or `/order`. The steps to a field spell its address."""

LIST_ITEMS = "[*]"
MAP_VALUES = ".*"
EMBEDDED_JSON = "(json)"
"""The steps to the items of a list, to the values of a map, and into a string that holds JSON."""
_STEP = re.compile(
    r'\A(?:\$|header|query)|/?\["(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"\]'
    r"|/(?:[^/\[(]|\(\))+|\.\*|\.[\w-]+|\[\*\]|\(\w+\)"
)


class FieldCounts(FieldProfile[str]):
    """Counts of what was seen at one address. In a finished contract, only an enum has `values`."""

    absent: int = 0
    """How often the parent object was there without the field."""
    formats: dict[str, int] = msgspec.field(default_factory=dict)

    def count_format(self, name: str) -> None:
        self.formats[name] = self.formats.get(name, 0) + 1

    def merge(self, other: Self) -> None:
        """Add another field's counts. Absences must be counted again afterwards."""
        super().merge(other)
        add_counts(self.formats, other.formats)

    @property
    def samples(self) -> int:
        return self.present + self.absent

    @property
    def repeats(self) -> bool:
        """Whether it is an XML element that one parent held several times, which makes it a list."""
        return sum(self.types.values()) + self.null > self.present


class ExampleRequest(Struct):
    """One sanitized request that got a response."""

    target: str
    headers: dict[str, str]
    body: str
    credential_headers: tuple[str, ...]
    named_secrets: dict[str, str]
    """The surrogate of each `TAPEDECK_SECRET_<NAME>` in the request, by NAME."""


class ResponseProfile(Struct):
    """Counts for the responses of one status and media type."""

    samples: int = 0
    incomplete: int = 0
    """How many of them had a body that was not recorded whole."""
    example: ExampleRequest | None = None
    fields: Profile = {}


class RouteProfile(Struct):
    calls: int = 0
    has_slugs: bool = False
    """Whether an id in its path was ever a plain word."""
    request_fields: Profile = {}
    responses: dict[str, ResponseProfile] = {}
    """By response key, which is the status and media type: `200 application/json`."""


class Contract(Struct):
    consumer: str
    consumer_header: str = ""
    """The request header that names consumers, if one does."""
    uses: dict[str, list[str]] = {}
    """The fields that the consumer reads, by route. On a route that is not listed, it is taken to read all."""
    routes: dict[str, RouteProfile] = {}


def walk_fields(profile: Profile, base: str = "") -> Iterator[tuple[str, FieldCounts]]:
    """Yield each field with its address, parents first."""
    for step, field in profile.items():
        yield base + step, field
        yield from walk_fields(field.children, base + step)


def response_addresses(route: RouteProfile) -> list[str]:
    addresses = []
    for response in route.responses.values():
        for address, _ in walk_fields(response.fields):
            addresses.append(address)
    return addresses


def split_address(address: str) -> list[str]:
    """Split an address into its steps. Text that is not an address has none."""
    steps: list[str] = _STEP.findall(address)
    return steps if "".join(steps) == address else []


def step_name(step: str) -> str:
    """The key or element that a step names, or the empty string."""
    if step.endswith('"]'):
        return str(json.loads(step.lstrip("/")[1:-1]))
    if step.startswith((".", "/")) and step != MAP_VALUES:
        return step[1:]
    return ""


def addresses_overlap(one: str, other: str) -> bool:
    """Whether one address is the other, or lies below it. A map's `.*` stands for any key."""
    pairs = list(zip(split_address(one), split_address(other), strict=False))
    return bool(pairs) and all(_steps_match(ours, theirs) for ours, theirs in pairs)


def _steps_match(one: str, other: str) -> bool:
    if one == other:
        return True
    if one == MAP_VALUES:
        return bool(step_name(other))
    return other == MAP_VALUES and bool(step_name(one))
