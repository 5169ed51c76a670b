"""A contract, which counts what one consumer sends and receives, and the addresses of its fields."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

type Count = Annotated[int, Meta(ge=0)]
type TypeName = Literal["object", "array", "string", "integer", "number", "boolean"]

type Profile = dict[str, FieldCounts]
"""Fields by the step that leads to each, such as `$`, `.id` or `/order`. The steps to a field spell its address."""

LIST_ITEMS, MAP_VALUES, EMBEDDED_JSON = "[*]", ".*", "(json)"
"""The steps to the items of a list, to the values of a map, and into a string that holds JSON."""
_STEP = re.compile(
    r'\A(?:\$|header|query)|/?\["(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"\]|/[^/\[]+|\.\*|\.[\w-]+|\[\*\]|\(\w+\)'
)


class FieldCounts(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """All that was seen at one address."""

    present: Count
    """How often it was there, null or not."""
    null: Count = 0
    absent: Count = 0
    """How often the object that holds it was there without it."""
    types: dict[TypeName, Count] = {}
    formats: dict[str, Count] = {}
    values: dict[str, Count] = {}
    """For an enum, how often each value came."""
    below: "dict[str, FieldCounts]" = {}

    @property
    def samples(self) -> int:
        return self.present + self.absent

    @property
    def repeats(self) -> bool:
        """Whether it is an XML element that one parent held several times, and so a list."""
        return sum(self.types.values()) + self.null > self.present


class ExampleRequest(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One sanitized request that got an answer."""

    target: str
    headers: dict[str, str] = {}
    body: str = ""
    credentials: tuple[str, ...] = ()
    """The headers that hold the surrogate of a credential."""
    named: dict[str, str] = {}
    """The surrogate of each `TAPEDECK_SECRET_<NAME>` in it, by NAME."""


class ResponseProfile(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The responses of one status and media type."""

    samples: Count
    unread: Count = 0
    """How many of them had a body that was not recorded whole."""
    example: ExampleRequest | None = None
    fields: dict[str, FieldCounts] = {}


class RouteProfile(Struct, omit_defaults=True, forbid_unknown_fields=True):
    calls: Count
    slugs: bool = False
    """Whether an id in its path was ever a plain word."""
    sends: dict[str, FieldCounts] = {}
    gets: dict[Annotated[str, Meta(pattern=r"^[1-9]\d\d(?: \S+)?$")], ResponseProfile] = {}
    """By status and media type: `200 application/json`."""


class Contract(Struct, kw_only=True, forbid_unknown_fields=True):
    consumer: Annotated[str, Meta(min_length=1)]
    consumer_header: str = ""
    """The request header that names consumers, if one does."""
    uses: dict[str, list[str]] = {}
    """The fields that the consumer reads, by route. On a route that is not listed, it is taken to read all."""
    routes: dict[Annotated[str, Meta(pattern=r"^\S+ \S+")], RouteProfile]


def status_of(answer_key: str) -> int:
    return int(answer_key[:3])


def media_type_of(answer_key: str) -> str:
    return answer_key[4:]


def walk_fields(profile: Profile, base: str = "") -> Iterator[tuple[str, FieldCounts]]:
    """Each field with its address, parents first."""
    for step, field in profile.items():
        yield base + step, field
        yield from walk_fields(field.below, base + step)


def split_address(address: str) -> list[str]:
    """The steps of an address, or none if it is not one."""
    steps: list[str] = _STEP.findall(address)
    return steps if "".join(steps) == address else []


def step_name(step: str) -> str:
    """The key or element that a step names, or the empty string."""
    if step.endswith('"]'):
        return str(json.loads(step.lstrip("/")[1:-1]))
    return step[1:] if step[0] in "./" and step != ".*" else ""


def addresses_overlap(one: str, other: str) -> bool:
    """Whether one address is the other, or lies below it. A map's `.*` stands for any key."""
    pairs = zip(split_address(one), split_address(other), strict=False)
    return bool(split_address(one) and split_address(other)) and all(
        a == b or _is_member(a, b) or _is_member(b, a) for a, b in pairs
    )


def _is_member(wildcard: str, step: str) -> bool:
    return wildcard == ".*" and bool(step_name(step))
