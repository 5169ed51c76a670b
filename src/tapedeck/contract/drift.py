"""Find how the shape of newer traffic on a route differs from a contract."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from tapedeck.contract.model import (
    EMBEDDED_JSON,
    LIST_ITEMS,
    Contract,
    FieldCounts,
    Profile,
    RouteProfile,
    split_address,
    step_name,
    walk_fields,
)
from tapedeck.contract.route_profile import count_exchange, count_route_absences, empty_route_like
from tapedeck.contract.routes import media_type_of, response_key, status_of
from tapedeck.contract.value_formats import EMPTY, is_epoch, new_formats
from tapedeck.model.exchange import Sanitized
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.verdict import DifferenceKind
from tapedeck.results.contracts import MEDIA_TYPE_ADDRESS, STATUS_ADDRESS, ShapeChange

_SIGNIFICANCE_LEVEL = 0.01
_LEVEL_IF_ALWAYS = 0.05
"""The looser level for a change in every newer sample, since a changed service usually affects all of them."""
_MOST_LISTED = 5
_HEADERS_ASKING_FOR = {206: (".range",), 304: (".if-none-match", ".if-modified-since")}


class RouteComparison:
    """Counts newer traffic on one route, and compares it with the route's profile in a contract."""

    def __init__(self, old: RouteProfile, headers: HeaderChoice) -> None:
        self.old, self.new, self._headers = old, empty_route_like(old), headers
        self._key_changes: Counter[tuple[str, str]] = Counter()
        """How often each response key came in place of another. The former key is empty if it is not known."""
        self._malformed: Counter[str] = Counter()
        """By response key, the refusals of requests of a shape that the consumer never sent before."""

    def add(self, exchange: Sanitized, golden_key: str = "") -> None:
        """Count an exchange. For a replayed case, `golden_key` is the response key that its request used to get."""
        count_exchange(self.new, exchange, self._headers)
        before, after = golden_key if golden_key in self.old.responses else "", response_key(exchange.response)
        if after not in self.old.responses or (before and before != after):
            self._key_changes[before, after] += 1
            self._malformed[after] += not before and _is_refusal(status_of(after)) and self._is_new_request(exchange)

    def response_changes(self) -> Iterator[tuple[str, ShapeChange]]:
        """Yield each change in the responses, with the key of the contract's response that it concerns."""
        count_route_absences(self.new)
        for (before, after), count in self._key_changes.items():
            yield before, self._status_or_media_type_change(before, after, count)
        if not self._key_changes and (change := self._lost_successes()):
            yield "", change
        for key, old in self.old.responses.items():
            for change in _shape_changes(old.fields, self.new.responses[key].fields, old.samples - old.incomplete):
                yield key, change

    def request_changes(self) -> Iterator[ShapeChange]:
        """Yield what the consumer has started to send. None of it breaks that consumer."""
        count_route_absences(self.new)
        for change in _shape_changes(self.old.request_fields, self.new.request_fields, self.old.calls):
            if change.after != "absent":
                yield change._replace(breaks=False)

    def unchecked(self) -> Iterator[tuple[str, str]]:
        """Yield the response key and address of each field that the traffic did not show, or `status` for all."""
        count_route_absences(self.new)
        for key, old in self.old.responses.items():
            if self.new.responses[key].samples:
                yield from ((key, address) for address in _unseen_fields(old.fields, self.new.responses[key].fields))
            elif not self._key_changes:
                yield key, STATUS_ADDRESS

    def _is_new_request(self, exchange: Sanitized) -> bool:
        alone = empty_route_like(self.old)
        count_exchange(alone, exchange, self._headers)
        count_route_absences(alone)
        changes = _shape_changes(self.old.request_fields, alone.request_fields, self.old.calls)
        return any(change.breaks or not change.address.startswith("header") for change in changes)

    def _status_or_media_type_change(self, before: str, after: str, count: int) -> ShapeChange:
        old_keys = [before] if before else list(self.old.responses)
        seen, status = (count, self.new.calls), status_of(after)
        if same_status := [key for key in old_keys if status_of(key) == status]:
            old = _join_with_or(media_type_of(key) or "none" for key in same_status)
            new = media_type_of(after) or "none"
            samples = sum(self.old.responses[key].samples for key in same_status)
            return ShapeChange(MEDIA_TYPE_ADDRESS, "value", True, old, new, f"only {old}", samples, seen)
        old = _list_statuses([key for key in old_keys if not self.new.responses[key].samples] or old_keys)
        if after in self.old.responses:
            return ShapeChange(STATUS_ADDRESS, "value", True, old, str(status), f"the case got {old}", 1, seen)
        breaks = not self._is_newly_asked_for(status)
        may_be_data = _is_refusal(status) and not before and count < self.new.calls
        change = ShapeChange(
            STATUS_ADDRESS, "value", breaks, old, str(status), f"never {status}", self.old.calls, seen, may_be_data
        )
        return excused(change, "each refuses a request of a new shape") if self._malformed[after] == count else change

    def _is_newly_asked_for(self, status: int) -> bool:
        """Whether the consumer has started to send the conditional or range header that this status answers."""
        old, new = (route.request_fields.get("header", FieldCounts()).children for route in (self.old, self.new))
        return any(step in new and step not in old for step in _HEADERS_ASKING_FOR.get(status, ()))

    def _lost_successes(self) -> ShapeChange | None:
        """Detect a route that is gone. Its 404 may be in the contract already, as the response to a wrong id."""
        success_keys = [key for key in self.old.responses if status_of(key) < 400]
        new_keys = [key for key, response in self.new.responses.items() if response.samples]
        successes, calls = sum(self.old.responses[key].samples for key in success_keys), self.new.calls
        failures = max(self.old.calls - successes, 0)
        if set(success_keys) & set(new_keys) or not _is_absence_significant(successes, failures, calls):
            return None
        old, new = _list_statuses(success_keys), _list_statuses(new_keys)
        claim = f"{old} {successes:,} times"
        return ShapeChange(STATUS_ADDRESS, "value", True, old, new, claim, self.old.calls, (calls, calls))


def excused(change: ShapeChange, why: str) -> ShapeChange:
    """Mark a change as not breaking, with the reason."""
    return change._replace(breaks=False, excuse=why)


def _may_be_chance(change: ShapeChange) -> bool:
    """Whether the contract has so few samples that it may have missed this behaviour by chance."""
    count, total = change.seen
    level = _LEVEL_IF_ALWAYS if count >= total else _SIGNIFICANCE_LEVEL
    return not _is_absence_significant(count, max(total - count, 0), change.samples, level)


def _is_refusal(status: int) -> bool:
    return 400 <= status < 500


def _shape_changes(old: Profile, new: Profile, parents: int, base: str = "") -> Iterator[ShapeChange]:
    """Compare two profiles. `new` began as an empty copy of `old`, and the contract saw `parents` objects at `base`."""
    for step, now in new.items():
        address = base + step
        if (was := old.get(step)) is not None:
            for find in (_presence_changes, _type_changes, _format_changes, _enum_changes):
                yield from find(address, was, now)
            yield from _shape_changes(was.children, now.children, was.types.get("object", 0), address)
        elif parents and step not in (LIST_ITEMS, EMBEDDED_JSON):
            seen = now.present, now.samples
            yield ShapeChange(address, "added", False, "absent", _list_types(now), "never present", parents, seen)


def _unseen_fields(old: Profile, new: Profile, base: str = "") -> Iterator[str]:
    """Yield the outermost fields that have no value in the newer traffic, unless that is reported as a change."""
    for step, was in old.items():
        now = new[step]
        if now.types:
            yield from _unseen_fields(was.children, now.children, base + step)
        elif was.types and not any(_presence_changes(step, was, now)):
            yield base + step


def _is_absence_significant(present: int, absent: int, absent_now: int, level: float = _SIGNIFICANCE_LEVEL) -> bool:
    """Whether chance cannot explain that no newer sample has what some older ones had (Fisher's exact test)."""

    def log_permutations(samples: int) -> float:
        return math.lgamma(samples + 1) - math.lgamma(samples - present + 1)

    old_samples = present + absent
    return math.exp(log_permutations(old_samples) - log_permutations(old_samples + absent_now)) < level


def _presence_changes(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    def change(kind: DifferenceKind, before: str, after: str, claim: str, count: int) -> ShapeChange:
        may_be_data = count < now.samples if kind == "removed" else "absent" not in (before, after)
        return ShapeChange(address, kind, True, before, after, claim, was.samples, (count, now.samples), may_be_data)

    if now.absent and not was.absent and not was.repeats:
        if was.null and not now.null and (now.present or not was.types):
            yield change("null", "null", "absent", "never absent", now.absent)
        else:
            yield change("removed", _list_types(was), "absent", "never absent", now.absent)
    elif now.absent and not now.present and _is_absence_significant(was.present, was.absent, now.absent):
        yield change("removed", _list_types(was), "absent", f"present {was.present:,} times", now.absent)
    if now.null and not was.null:
        before = "absent" if was.absent and not now.absent else _list_types(was)
        yield change("null", before, "null", "never null", now.null)


def _type_changes(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    expected = {*was.types, "integer"} if "number" in was.types else set(was.types)
    if others := {name: count for name, count in now.types.items() if name not in expected}:
        before, after = _join_with_or(was.types) or "null", _join_with_or(others)
        seen = sum(others.values()), now.present
        is_mixed = others.keys() != now.types.keys() or ("integer" in expected and others.keys() == {"number"})
        yield ShapeChange(
            address, "type", bool(was.types), before, after, f"only {before}", was.present, seen, is_mixed
        )


def _format_changes(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    if others := new_formats(was.formats, now.formats) + _new_time_units(was, now):
        before, after = _join_with_or(name for name in was.formats if name != EMPTY), _join_with_or(others)
        seen = sum(now.formats[name] for name in others), now.present
        samples, is_mixed = sum(was.types.values()), any(name in was.formats for name in now.formats if name != EMPTY)
        yield ShapeChange(address, "format", True, before, after, f"only {before}", samples, seen, is_mixed)


def _new_time_units(was: FieldCounts, now: FieldCounts) -> list[str]:
    """Find the new units of a number that was an epoch time in every sample."""
    times = sum(count for name, count in was.formats.items() if is_epoch(name))
    if not times or times != was.types.get("integer", 0) + was.types.get("number", 0):
        return []
    return [name for name in now.formats if is_epoch(name) and name not in was.formats]


def _enum_changes(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    """Find new enum values. `OPEN` in place of `open` is a breaking change of format, and any other is compatible."""

    def change(kind: DifferenceKind, old: Iterable[str], new: list[str]) -> ShapeChange:
        before, after = (_join_with_or(f'"{value}"' for value in side) for side in (old, new))
        seen = sum(now.values[value] for value in new), now.present
        return ShapeChange(address, kind, kind == "format", before, after, "never seen", was.present, seen)

    gone = {_letters_and_digits(value): value for value in was.values if value not in now.values}
    added = sorted(now.values.keys() - was.values.keys()) if was.values else []
    if respelled := [value for value in added if _letters_and_digits(value) in gone]:
        yield change("format", [gone[_letters_and_digits(value)] for value in respelled], respelled)
    if others := [value for value in added if value not in respelled]:
        yield change("value", was.values, others)


def _letters_and_digits(value: str) -> str:
    return re.sub(r"[\W_]", "", value.lower())


def _list_types(field: FieldCounts) -> str:
    return _join_with_or([*field.types, "null"] if field.null else field.types)


def _list_statuses(response_keys: Iterable[str]) -> str:
    return _join_with_or({str(status_of(key)) for key in response_keys})


def _join_with_or(names: Iterable[str]) -> str:
    listed = sorted(names)
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED:] = ["others"]
    return " or ".join(listed)


class TapeEvidence:
    """Decides whether different data explains a change, since a newer tape never has the contract's data."""

    def __init__(self, contract: Contract, comparisons: Iterable[RouteComparison]) -> None:
        responses = (response for route in contract.routes.values() for response in route.responses.values())
        self._nullable = {_field_name(at) for each in responses for at, field in walk_fields(each.fields) if field.null}
        sent = (change for each in comparisons for change in each.request_changes())
        self._sent_as_null = {_field_name(change.address) for change in sent if change.after == "null"}

    def excuse(self, change: ShapeChange) -> str:
        """The reason to put a change down to different data, or the empty string if there is none."""
        name = _field_name(change.address) if change.after == "null" else ""
        if name and name in self._sent_as_null:
            return "the consumer has started to send it as null"
        if name and name in self._nullable and change.seen[0] < change.seen[1]:
            return "the consumer gets it as null elsewhere"
        return "too few samples to tell it from other data" if _may_be_chance(change) else ""


def _field_name(address: str) -> str:
    return step_name(steps[-1]) if (steps := split_address(address)) else ""
