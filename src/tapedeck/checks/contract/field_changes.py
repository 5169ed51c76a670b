"""Compare two profiles field by field: presence, null, types, formats and enum values."""

import math
import re
from collections.abc import Iterable, Iterator

from tapedeck.checks.contract.model import EMBEDDED_JSON, LIST_ITEMS, FieldCounts, Profile
from tapedeck.checks.contract.value_formats import EMPTY, is_epoch, new_formats
from tapedeck.model.verdict import DifferenceKind
from tapedeck.results.contracts import ShapeChange

SIGNIFICANCE_LEVEL = 0.01
"""A difference is put down to chance unless chance would give it less often than this."""
_MOST_LISTED = 5
"""A longer list of alternatives ends in "others", so that a finding stays short."""


def field_changes(old: Profile, new: Profile, parents: int, base: str = "") -> Iterator[ShapeChange]:
    """Compare two profiles. `new` began as an empty copy of `old`, and the contract saw `parents` objects at `base`."""
    for step, now in new.items():
        address = base + step
        was = old.get(step)
        if was is not None:
            for find in (_absence_changes, _null_changes, _type_changes, _format_changes, _enum_changes):
                yield from find(address, was, now)
            yield from field_changes(was.children, now.children, was.objects, address)
        elif parents and step not in (LIST_ITEMS, EMBEDDED_JSON):
            seen = now.present, now.samples
            yield ShapeChange(address, "added", False, "absent", _list_types(now), "never present", parents, seen)


def unseen_fields(old: Profile, new: Profile, base: str = "") -> Iterator[str]:
    """Yield the outermost fields that have no value in the newer traffic, unless that is reported as a change."""
    for step, was in old.items():
        now = new[step]
        address = base + step
        if now.types:
            yield from unseen_fields(was.children, now.children, address)
        elif was.types:
            reported = [*_absence_changes(address, was, now), *_null_changes(address, was, now)]
            if not reported:
                yield address


def is_absence_significant(present: int, absent: int, absent_now: int, level: float = SIGNIFICANCE_LEVEL) -> bool:
    """Whether chance cannot explain that no newer sample has what some older ones had (Fisher's exact test)."""

    def log_permutations(samples: int) -> float:
        return math.lgamma(samples + 1) - math.lgamma(samples - present + 1)

    old_samples = present + absent
    return math.exp(log_permutations(old_samples) - log_permutations(old_samples + absent_now)) < level


def join_with_or(names: Iterable[str]) -> str:
    listed = sorted(names)
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED:] = ["others"]
    return " or ".join(listed)


def _absence_changes(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    if not now.absent:
        return
    seen = now.absent, now.samples
    if not was.absent and not was.repeats:
        claim = "never absent"
        lost_its_nulls = was.null and not now.null
        if lost_its_nulls and (now.present or not was.types):
            yield ShapeChange(address, "null", True, "null", "absent", claim, was.samples, seen)
            return
    elif not now.present and is_absence_significant(was.present, was.absent, now.absent):
        claim = f"present {was.present:,} times"
    else:
        return
    still_comes = now.present > 0
    yield ShapeChange(address, "removed", True, _list_types(was), "absent", claim, was.samples, seen, still_comes)


def _null_changes(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    if was.null or not now.null:
        return
    replaces_absence = was.absent and not now.absent
    before = "absent" if replaces_absence else _list_types(was)
    seen = now.null, now.samples
    may_be_data = not replaces_absence
    yield ShapeChange(address, "null", True, before, "null", "never null", was.samples, seen, may_be_data)


def _type_changes(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    expected = set(was.types)
    if "number" in expected:
        expected.add("integer")
    new_types = now.types.keys() - expected
    if not new_types:
        return
    before = join_with_or(was.types) or "null"
    after = join_with_or(new_types)
    seen = sum(now.types[name] for name in new_types), now.present
    old_type_remains = not expected.isdisjoint(now.types)
    has_fractions_now = "integer" in expected and new_types == {"number"}
    may_be_data = old_type_remains or has_fractions_now
    breaks = bool(was.types)
    yield ShapeChange(address, "type", breaks, before, after, f"only {before}", was.present, seen, may_be_data)


def _format_changes(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    added = new_formats(was.formats, now.formats) + _new_time_units(was, now)
    if not added:
        return
    old_formats = was.formats.keys() - {EMPTY}
    before = join_with_or(old_formats)
    after = join_with_or(added)
    samples = sum(was.types.values())
    seen = sum(now.formats[name] for name in added), now.present
    old_format_remains = not old_formats.isdisjoint(now.formats)
    yield ShapeChange(address, "format", True, before, after, f"only {before}", samples, seen, old_format_remains)


def _new_time_units(was: FieldCounts, now: FieldCounts) -> list[str]:
    """Find the new units of a number that was an epoch time in every sample."""
    times = sum(count for name, count in was.formats.items() if is_epoch(name))
    numbers = was.types.get("integer", 0) + was.types.get("number", 0)
    if not times or times != numbers:
        return []
    return [name for name in now.formats if is_epoch(name) and name not in was.formats]


def _enum_changes(address: str, was: FieldCounts, now: FieldCounts) -> Iterator[ShapeChange]:
    """Find new enum values. `OPEN` in place of `open` is a breaking change of format, and any other is compatible."""
    if not was.values:
        return

    def change(kind: DifferenceKind, old: Iterable[str], new: list[str]) -> ShapeChange:
        breaks = kind == "format"
        seen = sum(now.values[value] for value in new), now.present
        return ShapeChange(address, kind, breaks, _list_values(old), _list_values(new), "never seen", was.present, seen)

    gone = {_letters_and_digits(value): value for value in was.values if value not in now.values}
    old_spellings = []
    new_spellings = []
    others = []
    for value in sorted(now.values.keys() - was.values.keys()):
        letters = _letters_and_digits(value)
        if letters in gone:
            old_spellings.append(gone[letters])
            new_spellings.append(value)
        else:
            others.append(value)
    if new_spellings:
        yield change("format", old_spellings, new_spellings)
    if others:
        yield change("value", was.values, others)


def _letters_and_digits(value: str) -> str:
    return re.sub(r"[\W_]", "", value.lower())


def _list_types(field: FieldCounts) -> str:
    names: list[str] = list(field.types)
    if field.null:
        names.append("null")
    return join_with_or(names)


def _list_values(values: Iterable[str]) -> str:
    return join_with_or(f'"{value}"' for value in values)
