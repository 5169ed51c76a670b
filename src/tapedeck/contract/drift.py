"""Compare the profile of newer traffic with a contract's. Only shapes count, so the data may be any."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tapedeck.contract.formats import EMPTY, is_epoch, new_formats
from tapedeck.contract.model import INSIDE, ITEMS, Field, Profile
from tapedeck.model.verdict import DifferenceKind

THIN = 30
"""With fewer samples than this, something that happens one time in ten could well have been missed."""

_BY_CHANCE = 0.01


class Change(NamedTuple):
    address: str
    kind: DifferenceKind
    breaks: bool
    before: str
    after: str
    claim: str
    """What the contract saw, as words that go before "in N samples"."""
    samples: int
    seen: tuple[int, int]
    """How often the newer traffic shows it, and out of how many."""


def changes(old: Profile, new: Profile, holders: int, base: str = "") -> Iterator[Change]:
    """`new` was counted into a blank of `old`. `holders` is how many objects the contract saw at `base`."""
    for step, now in new.items():
        if (was := old.get(step)) is not None:
            yield from _presence(base + step, was, now)
            yield from _content(base + step, was, now)
            yield from changes(was.below, now.below, was.types.get("object", 0), base + step)
        elif holders and step not in (ITEMS, INSIDE):
            seen = now.present, now.samples
            yield Change(base + step, "added", False, "absent", _held(now), "never present", holders, seen)


def unreached(old: Profile, new: Profile, base: str = "") -> Iterator[str]:
    """The outermost fields of which the newer traffic shows no value, and no telling absence."""
    for step, was in old.items():
        now = new[step]
        if now.types:
            yield from unreached(was.below, now.below, base + step)
        elif was.types and not any(_presence(step, was, now)):
            yield base + step


def newly_sent(old: Profile, new: Profile, calls: int) -> Iterator[Change]:
    """What a consumer has started to send. None of it breaks that consumer."""
    return (change._replace(breaks=False) for change in changes(old, new, calls) if change.after != "absent")


def vanished(had: int, lacked: int, lacks_now: int) -> bool:
    """Whether chance cannot explain that what some samples had, none of the newer ones has (Fisher's exact test)."""

    def ways(samples: int) -> float:
        return math.lgamma(samples + 1) - math.lgamma(samples - had + 1)

    return math.exp(ways(had + lacked) - ways(had + lacked + lacks_now)) < _BY_CHANCE


def _presence(address: str, was: Field, now: Field) -> Iterator[Change]:
    def change(kind: DifferenceKind, before: str, after: str, claim: str, count: int) -> Change:
        return Change(address, kind, True, before, after, claim, was.samples, (count, now.samples))

    if now.absent and not was.absent and not was.repeats:
        if was.null and not now.null and (now.present or not was.types):
            yield change("null", "null", "absent", "never absent", now.absent)
        else:
            yield change("removed", _held(was), "absent", "never absent", now.absent)
    elif now.absent and not now.present and vanished(was.present, was.absent, now.absent):
        yield change("removed", _held(was), "absent", f"present {was.present:,} times", now.absent)
    if now.null and not was.null:
        yield change("null", "absent" if was.absent and not now.absent else _held(was), "null", "never null", now.null)


def _content(address: str, was: Field, now: Field) -> Iterator[Change]:
    expected = {*was.types, "integer"} if "number" in was.types else set(was.types)
    if others := {name: count for name, count in now.types.items() if name not in expected}:
        before = either(was.types) or "null"
        seen = sum(others.values()), now.present
        yield Change(address, "type", bool(was.types), before, either(others), f"only {before}", was.present, seen)
    yield from _formats(address, was, now)
    yield from _values(address, was, now)


def _formats(address: str, was: Field, now: Field) -> Iterator[Change]:
    others = new_formats(was.formats, now.formats) + _new_units(was, now)
    if others:
        before = either(name for name in was.formats if name != EMPTY)
        seen = sum(now.formats[name] for name in others), now.present
        yield Change(address, "format", True, before, either(others), f"only {before}", sum(was.types.values()), seen)


def _new_units(was: Field, now: Field) -> list[str]:
    """A number that always read as a clock in one unit, and now does in another."""
    clocks = sum(count for name, count in was.formats.items() if is_epoch(name))
    always = 0 < clocks == was.types.get("integer", 0) + was.types.get("number", 0)
    return [name for name in now.formats if always and is_epoch(name) and name not in was.formats]


def _values(address: str, was: Field, now: Field) -> Iterator[Change]:
    """`OPEN` in the place of `open` is no new value, but the old one in another format."""
    gone = {_bare(value): value for value in was.values if value not in now.values}
    fresh = sorted(value for value in now.values if value not in was.values) if was.values else []
    for respelled in (True, False):
        if values := [value for value in fresh if (_bare(value) in gone) == respelled]:
            before = [gone[_bare(value)] for value in values] if respelled else list(was.values)
            seen = sum(now.values[value] for value in values), now.present
            sides = (either(f'"{value}"' for value in side) for side in (before, values))
            kind: DifferenceKind = "format" if respelled else "value"
            yield Change(address, kind, respelled, next(sides), next(sides), "never seen", was.present, seen)


def _bare(value: str) -> str:
    return re.sub(r"[\W_]", "", value.lower())


def _held(field: Field) -> str:
    return either([*field.types, *["null"] * bool(field.null)])


def either(names: Iterable[str], most: int = 5) -> str:
    listed = sorted(names)
    return " or ".join(listed[:most]) + " or others" * (len(listed) > most)
