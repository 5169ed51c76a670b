"""Find how the shape of newer traffic on a route differs from a contract."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tapedeck.contract.formats import EMPTY, is_epoch, new_formats
from tapedeck.contract.model import (
    EMBEDDED_JSON,
    LIST_ITEMS,
    FieldCounts,
    Profile,
    RouteProfile,
    media_type_of,
    status_of,
)
from tapedeck.contract.profile import count_exchange, count_route_absences, empty_route_like, response_key
from tapedeck.contract.used_fields import MEDIA_TYPE_ADDRESS, STATUS_ADDRESS
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.verdict import DifferenceKind

MIN_RELIABLE_SAMPLES = 30
"""With fewer samples than this, something that happens one time in ten could well have been missed."""

_BY_CHANCE = 0.01
_ASKED_FOR_BY = {206: (".range",), 304: (".if-none-match", ".if-modified-since")}


class ShapeChange(NamedTuple):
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


def find_shape_changes(old: Profile, new: Profile, holders: int, base: str = "") -> Iterator[ShapeChange]:
    """`new` was counted into a blank of `old`. `holders` is how many objects the contract saw at `base`."""
    for step, now in new.items():
        if (was := old.get(step)) is not None:
            yield from _presence(base + step, was, now)
            yield from _content(base + step, was, now)
            yield from find_shape_changes(was.below, now.below, was.types.get("object", 0), base + step)
        elif holders and step not in (LIST_ITEMS, EMBEDDED_JSON):
            seen = now.present, now.samples
            yield ShapeChange(base + step, "added", False, "absent", _held(now), "never present", holders, seen)


def find_unseen_fields(old: Profile, new: Profile, base: str = "") -> Iterator[str]:
    """The outermost fields of which the newer traffic shows no value, and no telling absence."""
    for step, was in old.items():
        now = new[step]
        if now.types:
            yield from find_unseen_fields(was.below, now.below, base + step)
        elif was.types and not any(_presence(step, was, now)):
            yield base + step


def find_request_changes(old: Profile, new: Profile, calls: int) -> Iterator[ShapeChange]:
    """What a consumer has started to send. None of it breaks that consumer."""
    return (change._replace(breaks=False) for change in find_shape_changes(old, new, calls) if change.after != "absent")


def is_absence_significant(had: int, lacked: int, lacks_now: int) -> bool:
    """Whether chance cannot explain that what some samples had, none of the newer ones has (Fisher's exact test)."""

    def ways(samples: int) -> float:
        return math.lgamma(samples + 1) - math.lgamma(samples - had + 1)

    return math.exp(ways(had + lacked) - ways(had + lacked + lacks_now)) < _BY_CHANCE


def _presence(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    def change(kind: DifferenceKind, before: str, after: str, claim: str, count: int) -> ShapeChange:
        return ShapeChange(address, kind, True, before, after, claim, was.samples, (count, now.samples))

    if now.absent and not was.absent and not was.repeats:
        if was.null and not now.null and (now.present or not was.types):
            yield change("null", "null", "absent", "never absent", now.absent)
        else:
            yield change("removed", _held(was), "absent", "never absent", now.absent)
    elif now.absent and not now.present and is_absence_significant(was.present, was.absent, now.absent):
        yield change("removed", _held(was), "absent", f"present {was.present:,} times", now.absent)
    if now.null and not was.null:
        yield change("null", "absent" if was.absent and not now.absent else _held(was), "null", "never null", now.null)


def _content(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    expected = {*was.types, "integer"} if "number" in was.types else set(was.types)
    if others := {name: count for name, count in now.types.items() if name not in expected}:
        before = join_with_or(was.types) or "null"
        seen = sum(others.values()), now.present
        yield ShapeChange(
            address, "type", bool(was.types), before, join_with_or(others), f"only {before}", was.present, seen
        )
    yield from _formats(address, was, now)
    yield from _values(address, was, now)


def _formats(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    others = new_formats(was.formats, now.formats) + _new_units(was, now)
    if others:
        before = join_with_or(name for name in was.formats if name != EMPTY)
        seen = sum(now.formats[name] for name in others), now.present
        yield ShapeChange(
            address, "format", True, before, join_with_or(others), f"only {before}", sum(was.types.values()), seen
        )


def _new_units(was: FieldCounts, now: FieldCounts) -> list[str]:
    """A number that always read as a clock in one unit, and now does in another."""
    clocks = sum(count for name, count in was.formats.items() if is_epoch(name))
    always = 0 < clocks == was.types.get("integer", 0) + was.types.get("number", 0)
    return [name for name in now.formats if always and is_epoch(name) and name not in was.formats]


def _values(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    """`OPEN` in the place of `open` is no new value, but the old one in another format."""
    gone = {_bare(value): value for value in was.values if value not in now.values}
    fresh = sorted(value for value in now.values if value not in was.values) if was.values else []
    for respelled in (True, False):
        if values := [value for value in fresh if (_bare(value) in gone) == respelled]:
            before = [gone[_bare(value)] for value in values] if respelled else list(was.values)
            seen = sum(now.values[value] for value in values), now.present
            sides = (join_with_or(f'"{value}"' for value in side) for side in (before, values))
            kind: DifferenceKind = "format" if respelled else "value"
            yield ShapeChange(address, kind, respelled, next(sides), next(sides), "never seen", was.present, seen)


def _bare(value: str) -> str:
    return re.sub(r"[\W_]", "", value.lower())


def _held(field: FieldCounts) -> str:
    return join_with_or([*field.types, *["null"] * bool(field.null)])


def join_with_or(names: Iterable[str], most: int = 5) -> str:
    listed = sorted(names)
    return " or ".join(listed[:most]) + " or others" * (len(listed) > most)


class RouteComparison:
    def __init__(self, promised: RouteProfile, choice: HeaderChoice) -> None:
        self.promised, self.seen, self._choice = promised, empty_route_like(promised), choice
        self._moves: Counter[tuple[str, str]] = Counter()

    def add(self, exchange: Sanitized, golden_key: str = "") -> None:
        """A replayed case also tells which of the contract's answers its request used to get."""
        count_exchange(self.seen, exchange, self._choice)
        key = response_key(exchange.response)
        if key not in self.promised.gets or (golden_key in self.promised.gets and golden_key != key):
            self._moves[golden_key if golden_key in self.promised.gets else "", key] += 1

    def got(self) -> Iterator[tuple[str, ShapeChange]]:
        """Each change in the responses, with the key of the contract's answer that it concerns."""
        count_route_absences(self.seen)
        for (before, after), count in self._moves.items():
            yield before, self._moved(before, after, count)
        if not self._moves:
            yield from self._no_more_successes()
        for key, was in self.promised.gets.items():
            found = find_shape_changes(was.fields, self.seen.gets[key].fields, was.samples - was.unread)
            yield from ((key, change) for change in found)

    def sent(self) -> Iterator[ShapeChange]:
        count_route_absences(self.seen)
        return find_request_changes(self.promised.sends, self.seen.sends, self.promised.calls)

    def unchecked(self) -> Iterator[tuple[str, str]]:
        """The key and address of each field that the traffic did not show. A whole answer has the address `status`."""
        count_route_absences(self.seen)
        for key, was in self.promised.gets.items():
            if self.seen.gets[key].samples:
                yield from ((key, address) for address in find_unseen_fields(was.fields, self.seen.gets[key].fields))
            elif not self._moves:
                yield key, STATUS_ADDRESS

    def _moved(self, before: str, after: str, count: int) -> ShapeChange:
        known = [before] if before else list(self.promised.gets)
        seen, status = (count, self.seen.calls), status_of(after)
        if same := [key for key in known if status_of(key) == status]:
            old, new = join_with_or(media_type_of(key) or "none" for key in same), media_type_of(after) or "none"
            samples = sum(self.promised.gets[key].samples for key in same)
            return ShapeChange(MEDIA_TYPE_ADDRESS, "value", True, old, new, f"only {old}", samples, seen)
        old = join_with_or({key[:3] for key in [key for key in known if not self.seen.gets[key].samples] or known})
        if after in self.promised.gets:
            return ShapeChange(STATUS_ADDRESS, "value", True, old, after[:3], f"the case got {old}", 1, seen)
        return ShapeChange(
            STATUS_ADDRESS,
            "value",
            not self._newly_asked_for(status),
            old,
            after[:3],
            f"never {status}",
            self.promised.calls,
            seen,
        )

    def _newly_asked_for(self, status: int) -> bool:
        """A consumer that starts to send conditions or ranges knows the statuses that answer them."""
        before, now = (
            route.sends["header"].below if "header" in route.sends else {} for route in (self.promised, self.seen)
        )
        return any(step in now and step not in before for step in _ASKED_FOR_BY.get(status, ()))

    def _no_more_successes(self) -> Iterator[tuple[str, ShapeChange]]:
        """A route that is gone answers 404, which the contract may know as the answer to a wrong id."""
        good = [key for key in self.promised.gets if status_of(key) < 400]
        had, calls = sum(self.promised.gets[key].samples for key in good), self.seen.calls
        lacked = max(self.promised.calls - had, 0)
        if not any(self.seen.gets[key].samples for key in good) and is_absence_significant(had, lacked, calls):
            old, new = (
                join_with_or({key[:3] for key in good}),
                join_with_or({k[:3] for k, a in self.seen.gets.items() if a.samples}),
            )
            yield (
                "",
                ShapeChange(
                    STATUS_ADDRESS, "value", True, old, new, f"{old} {had:,} times", self.promised.calls, (calls, calls)
                ),
            )
