"""Compare the tree of a golden response with that of a live one, value by value."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from msgspec import UNSET

from tapedeck.content.address import BODY_ROOTS, Layer, PathStep, ValuePath, format_address, format_steps
from tapedeck.content.alignment import Pairing, pair_lists, pair_rest
from tapedeck.content.times import time_in_list
from tapedeck.content.value_tree import Blob, Element, Value, cast_like, count_equal, count_leaves, type_name
from tapedeck.content.view import flatten, open_nested
from tapedeck.model.rules import Band
from tapedeck.model.suite import STRUCTURAL_NOISE_KINDS, Noise
from tapedeck.model.verdict import Difference, DifferenceKind, Tally
from tapedeck.verdict.compare.user_rules import ActiveRules, CompareRuleMatcher, RulePositions, share_of_band_used
from tapedeck.verdict.values.noise.checker import ValueChecker
from tapedeck.verdict.values.parts.golden_to_live import has_class
from tapedeck.verdict.values.parts.shapes import TEMPLATE

type Alignment = Mapping[ValuePath, Mapping[Any, PathStep]]
type _Step = PathStep | None

ASSUMED_NOISE_KINDS = frozenset({"id", "token", "number", "text", "secret"})
"""The kinds of noise that are only assumed until calibration confirms them."""

_OPTIONAL_SPACE = re.compile(r'("[^"]*")|[ \t]*([,;])[ \t]*')
_MOST_DATE_FIELDS = 8
_MIN_ORDERED_LENGTH = 4  # the order of fewer strings than this may be the same in every run by chance


class TreeDiff:
    """Walks a golden and a live tree under their noise and rules, and collects the differences."""

    def __init__(
        self,
        values: ValueChecker,
        rule_matcher: CompareRuleMatcher,
        positions: RulePositions,
        noise: dict[ValuePath, tuple[Noise, ...]],
        assumed: bool,
    ) -> None:
        self._values, self._rule_matcher, self._positions = values, rule_matcher, positions
        self._noise, self._assumed = noise, assumed
        self._noisy_paths = {path[:depth] for path in noise for depth in range(len(path) + 1)}
        self.differences: list[Difference] = []
        self.notices: list[Difference] = []
        self.tally = Tally()
        self.alignment: dict[ValuePath, Mapping[Any, PathStep]] = {}
        """For each compared list and object, maps a golden index or renamed key to the live one."""

    def compare(self, golden: dict[str, Value], live: dict[str, Value]) -> None:
        for part in (part for part in ("status", "path", "query", "header") if part in golden):
            self._compare_child((), golden, part, live, part, ActiveRules())
        ours, theirs = (next((root for root in BODY_ROOTS if root in tree), None) for tree in (golden, live))
        if ours and theirs and ours != theirs:
            if not self._active_rules(ActiveRules(), golden, ours, live, theirs).ignored:
                self._report(("body",), "type", golden[ours], live[theirs], "the body is in another format")
        elif root := ours or theirs:
            self._compare_child((), golden, root, live, root, ActiveRules())

    def _active_rules(self, outer: ActiveRules, golden: Value, ours: _Step, live: Value, theirs: _Step) -> ActiveRules:
        if not self._positions.ancestors:
            return outer
        places = [(node, step) for node, step in ((golden, ours), (live, theirs)) if step is not None]
        return outer.with_rules(rule for node, step in places for rule in self._positions.rules(node, step))

    def _compare_child(
        self, path: ValuePath, golden: Value, ours: _Step, live: Value, theirs: _Step, outer: ActiveRules
    ) -> None:
        """Compare `golden[ours]` with `live[theirs]`. For an absent side, the step is None or a missing key."""
        expected, actual = _get(golden, ours), _get(live, theirs)
        step = ours if ours is not None else theirs
        assert step is not None
        here, rules = (*path, step), self._active_rules(outer, golden, ours, live, theirs)
        if rules.ignored and here != ("status",):
            self.tally.ignored += count_leaves(actual if expected is UNSET else expected)
        elif expected is UNSET or actual is UNSET:
            self._compare_absent(here, expected, actual, rules, in_list=isinstance(golden, list))
        else:
            self._compare_values(here, expected, actual, rules)

    def _compare_absent(self, path: ValuePath, golden: Value, live: Value, rules: ActiveRules, in_list: bool) -> None:
        if not in_list and self._noise_of_kind(path, "optional"):
            self.tally.noise += 1
        elif not in_list and ((rules.added and golden is UNSET) or (rules.null_as_absent and None in (golden, live))):
            self.tally.band += 1
        else:
            self._report(path, "added" if golden is UNSET else "removed", golden, live)

    def _compare_values(self, path: ValuePath, golden: Value, live: Value, rules: ActiveRules) -> None:
        if self._is_plain(path, golden) and (count := count_equal(golden, live)):
            self.tally.exact += count
        elif varies := self._noise_of_kind(path, "varies"):
            self._compare_varying(path, golden, live, varies, rules)
        elif type_name(golden) != type_name(live):
            self._report(path, "null" if golden is None or live is None else "type", golden, live)
        elif isinstance(golden, dict):
            self._compare_objects(path, golden, live, rules)
        elif isinstance(golden, list):
            self._compare_lists(path, golden, live, rules)
        else:
            self._compare_scalars(path, golden, live, rules)

    def _compare_varying(self, path: ValuePath, golden: Value, live: Value, varies: Noise, rules: ActiveRules) -> None:
        """Where the baseline's structure varies, check only the type, a file's first bytes and a list's elements."""
        types = varies.shape.split("|")  # a shape lists several types, or else says how values of one type vary
        if type_name(live) not in (type_name(golden), *types):
            self._report(path, "null" if live is None else "type", golden, live)
        elif isinstance(golden, Blob) and len(types) == 1 and not _begins_with(live, varies.shape):
            self._report(path, "format", golden, live, "it may vary, but it begins with other bytes")
        elif varies.shape == TEMPLATE and golden and live:
            self._compare_with_template(path, golden, live, rules)
        else:
            self.tally.noise += count_leaves(golden)

    def _compare_with_template(
        self, path: ValuePath, golden: list[Value], live: list[Value], rules: ActiveRules
    ) -> None:
        """Hold each live element to the first golden one. The first element that differs is reported."""
        before = len(self.differences)
        for position in range(len(live)):
            self.alignment[path] = {0: position}
            self._compare_child(path, golden, 0, live, position, rules)
            if len(self.differences) > before:
                return

    def _compare_objects(
        self, path: ValuePath, golden: dict[str, Value], live: dict[str, Value], rules: ActiveRules
    ) -> None:
        renamed = self._renamed_keys(path, golden, live) if golden.keys() != live.keys() else {}
        self.alignment[path] = renamed
        before = len(self.differences)
        for key in golden:
            self._compare_child(path, golden, key, live, renamed.get(key, key), rules)
        taken = set(renamed.values())
        for key in live:
            if key not in golden and key not in taken:
                self._compare_child(path, golden, key, live, key, rules)
        if isinstance(golden, Element) and isinstance(live, Element) and len(self.differences) == before:
            any_order = rules.unordered or self._noise_of_kind(path, "unordered")
            if golden.order != live.order and sorted(golden.order) == sorted(live.order) and not any_order:
                self._report(path, "order", golden.order, live.order)

    def _renamed_keys(self, path: ValuePath, golden: dict[str, Value], live: dict[str, Value]) -> dict[str, str]:
        """Map golden keys to the live keys that replace them. Keys can be ids, dates or URLs, which may change."""
        ours, theirs = [key for key in golden if key not in live], [key for key in live if key not in golden]
        if (keys := self._noise_of_kind(path, "keys")) and not (keys.shape == "hidden" and self._values.keyed):
            forms = ((key, self._values.classes.with_live_ids(key)) for key in ours)
            known = {key: form if form != key else None for key, form in forms}
            left = [[known[key], golden[key]] for key in ours]
            pairs = pair_lists(path, left, [[key, live[key]] for key in theirs]).pairs
            paired = ((ours[i], theirs[j]) for i, j in pair_rest(pairs, len(ours), len(theirs)).items())
            return {old: new for old, new in paired if known[old] in (None, new)}
        in_order = dict(zip(golden, live, strict=False))  # a window of dates moves on, and keeps most of its keys
        is_window = len(golden) == len(live) and not any(
            self._values.mismatch(("$",), *pair, ()) for pair in in_order.items()
        )
        candidates = in_order.items() if is_window else zip(ours, theirs, strict=False)
        return {old: new for old, new in candidates if not self._values.mismatch(("$",), old, new, ())}

    def _compare_lists(self, path: ValuePath, golden: list[Value], live: list[Value], rules: ActiveRules) -> None:
        if self._compare_as_times(path, golden, live):
            return
        pairs, moved = self._pair_elements(path, golden, live, rules)
        if rules.unordered or self._noise_of_kind(path, "unordered"):
            pairs = pairs if rules.unordered and rules.unordered.key else pair_rest(pairs, len(golden), len(live))
        elif moved and _may_be_a_set(path, golden):
            note = "too short a list to pin its order"
            self.notices.append(Difference(format_address(path), "order", golden, live, note))
        elif moved:
            self._report(path, "order", golden, live)
        self.alignment[path] = pairs
        for i in range(len(golden)):
            self._compare_child(path, golden, i, live, pairs.get(i), rules)
        for j in sorted(set(range(len(live))) - set(pairs.values())):
            self._compare_child(path, golden, None, live, j, rules)

    def _compare_as_times(self, path: ValuePath, golden: list[Value], live: list[Value]) -> bool:
        """Compare two times that are given as lists of numbers. Return False to have them compared as lists."""
        if not (ours := time_in_list(golden)) or not (theirs := time_in_list(live)):
            return False
        noise = tuple(each for each in self._noise.get(path, ()) if each.kind in ("time", "any-time"))
        mismatch = self._values.mismatch(path, ours, theirs, noise)
        if not noise and (mismatch or ours == theirs):
            return False
        if mismatch:
            self._report(path, mismatch.kind, golden, live, mismatch.note)
        else:
            self._count_noise(noise)
        return True

    def _pair_elements(self, path: ValuePath, golden: list[Value], live: list[Value], rules: ActiveRules) -> Pairing:
        if rules.unordered and (key := rules.unordered.key):
            ours = [self._expected((*path, i, key), _field(item, key)) for i, item in enumerate(golden)]
            theirs = [_field(item, key) for item in live]
            pairs = pair_lists(path, ours, theirs).pairs
            return Pairing({i: j for i, j in pairs.items() if ours[i] is UNSET or ours[i] == theirs[j]}, False)
        if len(golden) == len(live) > 1 and self._is_window_of_dates(golden, live):
            return Pairing({n: n for n in range(len(golden))}, False)
        if self._is_plain(path, golden):
            return pair_lists(path, golden, live)
        inexact = set(self._positions.inexact_paths(golden)) if id(golden) in self._positions.ancestors else set()

        def expect(below: ValuePath, value: Value) -> Value:
            is_inexact = inexact and any(below[:depth] in inexact for depth in range(2, len(below) + 1))
            return UNSET if is_inexact else self._predict(path + below, value)

        return pair_lists(path, golden, live, expect)

    def _is_window_of_dates(self, golden: list[Value], live: list[Value]) -> bool:
        """Whether the first and the last element each hold a date that has turned with the calendar."""
        return self._has_turned_date(golden[0], live[0]) and self._has_turned_date(golden[-1], live[-1])

    def _has_turned_date(self, golden: Value, live: Value) -> bool:
        pairs = zip(islice(flatten(golden), _MOST_DATE_FIELDS), flatten(live), strict=False)
        texts = (
            (ours, theirs) for (_, ours), (_, theirs) in pairs if isinstance(ours, str) and isinstance(theirs, str)
        )
        return any(ours != theirs == self._values.with_live_dates(ours, theirs) for ours, theirs in texts)

    def _predict(self, path: ValuePath, value: Value) -> Value:
        """Predict a live leaf for pairing. A string that varies can still be identified by the known ids in it."""
        expected = self._expected(path, value)
        if expected is UNSET and isinstance(value, str):
            return form if (form := self._values.classes.with_live_ids(value)) != value else UNSET
        return expected

    def _expected(self, path: ValuePath, value: Value) -> Value:
        """What a golden leaf should be in the live response, or `UNSET` if that is not known."""
        noise = self._noise.get(path)
        if not noise:
            return UNSET if path in self._noisy_paths else value
        is_known = has_class(noise[0]) and not noise[0].text
        known = self._values.classes.live_form(str(value), noise[0].scope) if is_known else None
        return UNSET if known is None else cast_like(known, value)

    def _compare_scalars(self, path: ValuePath, golden: Value, live: Value, rules: ActiveRules) -> None:
        noise = tuple(each for each in self._noise.get(path, ()) if each.kind not in STRUCTURAL_NOISE_KINDS)
        same_header = not noise and self._is_same_header(path, golden, live)
        if not noise and not same_header and self._compare_nested(path, golden, live, rules):
            return
        if same_header or (not noise and golden == live):
            self.tally.exact += 1
        elif isinstance(golden, bool | Blob):
            self._report(path, "value", golden, live)
        elif not (mismatch := self._values.mismatch(path, str(golden), str(live), noise)):
            self._count_noise(noise)
        elif not (rules.band and self._apply_band(path, golden, live, rules.band, bool(noise))):
            self._report(path, mismatch.kind, golden, live, mismatch.note)

    def _is_same_header(self, path: ValuePath, golden: Value, live: Value) -> bool:
        is_header = path[0] == "header" and len(path) == 2 and path not in self._noisy_paths
        return is_header and _OPTIONAL_SPACE.sub(r"\1\2", golden) == _OPTIONAL_SPACE.sub(r"\1\2", live)

    def _compare_nested(self, path: ValuePath, golden: Value, live: Value, rules: ActiveRules) -> bool:
        """Compare the documents nested in two strings. Return False if they do not hold the same format."""
        ours, theirs = open_nested(golden, path), open_nested(live, path)
        if not ours or not theirs or ours.format is not theirs.format:
            return False
        if ours.format.name == "url" and golden != live:  # a date may span several segments of a path
            ours = open_nested(self._values.with_live_dates(golden, live), path) or ours
        name = ours.format.name
        if name.startswith("base64") and golden != live and ours.parsed.tree == theirs.parsed.tree:
            return False  # the same content, in another alphabet or padding
        before = len(self.differences)
        self._compare_values((*path, Layer(name)), ours.parsed.tree, theirs.parsed.tree, rules)
        if name != "json" and (inner := self.differences[before:]):
            del self.differences[before:]
            where = inner[0].path.removeprefix(format_address(path) + format_steps((Layer(name),))).lstrip(".")
            note = inner[0].note or (f"at {where}" if where[:1].isalpha() else "")
            note = f"in {inner[0].path} {note}".strip() if isinstance(golden, Blob) else note
            self._report(path, inner[0].kind if inner[0].kind in ("format", "band") else "value", golden, live, note)
        return True

    def _apply_band(self, path: ValuePath, golden: Value, live: Value, band: Band, follows_clock: bool) -> bool:
        """Judge two numbers or two times by the band. Return False if it has no bound for such values."""
        share = share_of_band_used(band, str(golden), str(live), self._values.timeline if follows_clock else None)
        if share is None:
            return False
        if share > 1:
            self._report(path, "band", golden, live, f"band is {band.bounds}")
        else:
            self.tally.band += 1
            self._rule_matcher.record_band_use(band, share)
        return True

    def _count_noise(self, noise: tuple[Noise, ...]) -> None:
        kinds = {each.kind for each in noise}
        if kinds == {"hidden"} and self._values.keyed:
            self.tally.exact += 1
            return
        self.tally.noise += 1
        if (self._assumed and kinds & ASSUMED_NOISE_KINDS) or any(each.assumed for each in noise):
            self.tally.assumed += 1
        if "hidden" in kinds and not self._values.keyed:
            self.tally.unkeyed += 1

    def _is_plain(self, path: ValuePath, golden: Value) -> bool:
        """Whether the value has no noise and contains no rule."""
        return path not in self._noisy_paths and id(golden) not in self._positions.ancestors

    def _noise_of_kind(self, path: ValuePath, kind: str) -> Noise | None:
        return next((noise for noise in self._noise.get(path, ()) if noise.kind == kind), None)

    def _report(self, path: ValuePath, kind: DifferenceKind, golden: Value, live: Value, note: str = "") -> None:
        self.differences.append(Difference(format_address(path), kind, golden, live, note))


def _get(parent: Value, step: _Step) -> Value:
    if step is None:
        return UNSET
    return parent.get(step, UNSET) if isinstance(parent, dict) else parent[step]


def _field(item: Value, key: str) -> Value:
    if isinstance(item, Element):
        return item.get("@" + key.lstrip("@")) or item.get(key)
    return item.get(key) if isinstance(item, dict) else item


def _begins_with(data: str, hex_digits: str) -> bool:
    return data[:4].encode("latin-1", "replace").hex().startswith(hex_digits)


def _may_be_a_set(path: ValuePath, golden: list[Value]) -> bool:
    """Whether this is a short list of strings in a JSON field. Lines, path segments and CSV columns never are."""
    in_json = path[0] == "$" and all(step == Layer("json") for step in path if isinstance(step, Layer))
    named = isinstance(path[-1], str) and path[-1] != "columns"
    return in_json and named and len(golden) < _MIN_ORDERED_LENGTH and all(isinstance(item, str) for item in golden)
