"""A contract: what one consumer sends and gets, as counts. Field names are the keys of its file."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

type Count = Annotated[int, Meta(ge=0)]
type TypeName = Literal["object", "array", "string", "integer", "number", "boolean"]

type Profile = dict[str, Field]
"""Fields by the step that leads to each, such as `$`, `.id` or `/order`. The steps to a field spell its address."""

ITEMS, MEMBERS, INSIDE = "[*]", ".*", "(json)"
"""The steps to the items of a list, to the values of a map, and into a string that holds JSON."""


class Field(Struct, omit_defaults=True, forbid_unknown_fields=True):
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
    below: "dict[str, Field]" = {}

    @property
    def samples(self) -> int:
        return self.present + self.absent

    @property
    def repeats(self) -> bool:
        """Whether it is an XML element that one parent held several times, and so a list."""
        return sum(self.types.values()) + self.null > self.present


class Example(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One sanitized request that got an answer."""

    target: str
    headers: dict[str, str] = {}
    body: str = ""
    credentials: tuple[str, ...] = ()
    """The headers that hold the surrogate of a credential."""
    named: dict[str, str] = {}
    """The surrogate of each `TAPEDECK_SECRET_<NAME>` in it, by NAME."""


class Answer(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The responses of one status and media type."""

    samples: Count
    unread: Count = 0
    """How many of them had a body that was not recorded whole."""
    example: Example | None = None
    fields: dict[str, Field] = {}


class Route(Struct, omit_defaults=True, forbid_unknown_fields=True):
    calls: Count
    slugs: bool = False
    """Whether an id in its path was ever a plain word."""
    sends: dict[str, Field] = {}
    gets: dict[Annotated[str, Meta(pattern=r"^[1-9]\d\d(?: \S+)?$")], Answer] = {}
    """By status and media type: `200 application/json`."""


class Contract(Struct, kw_only=True, forbid_unknown_fields=True):
    consumer: Annotated[str, Meta(min_length=1)]
    consumer_header: str = ""
    """The request header that names consumers, if one does."""
    uses: dict[str, list[str]] = {}
    """The fields that the consumer reads, by route. On a route that is not listed, it is taken to read all."""
    routes: dict[Annotated[str, Meta(pattern=r"^\S+ \S+")], Route]


def status_of(answer_key: str) -> int:
    return int(answer_key[:3])


def media_type_of(answer_key: str) -> str:
    return answer_key[4:]


def walk(profile: Profile, base: str = "") -> Iterator[tuple[str, Field]]:
    """Each field with its address, parents first."""
    for step, field in profile.items():
        yield base + step, field
        yield from walk(field.below, base + step)
