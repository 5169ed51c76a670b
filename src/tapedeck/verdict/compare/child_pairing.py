"""Decide which key or element of a live container stands for each one of the golden container."""

from itertools import islice

from msgspec import UNSET

from tapedeck.content.address import ValuePath
from tapedeck.content.alignment import Pairing, pair_lists, pair_rest
from tapedeck.content.value_tree import Element, Value, cast_like
from tapedeck.content.view import flatten
from tapedeck.model.suite import Noise
from tapedeck.verdict.compare.user_rules import ActiveRules, RulePositions
from tapedeck.verdict.values.noise.checker import ValueChecker
from tapedeck.verdict.values.parts.golden_to_live import has_class

_MOST_DATE_FIELDS = 8
"""Only this many leaves of an element are searched for a date, so that a large element costs little."""


class ChildPairer:
    """Pairs children by what the golden ones should have become, given their noise and the user's rules."""

    def __init__(
        self,
        values: ValueChecker,
        positions: RulePositions,
        noise: dict[ValuePath, tuple[Noise, ...]],
        noisy_paths: set[ValuePath],
    ) -> None:
        self._values = values
        self._positions = positions
        self._noise = noise
        self._noisy_paths = noisy_paths

    def renamed_keys(
        self, path: ValuePath, golden: dict[str, Value], live: dict[str, Value], key_noise: Noise | None
    ) -> dict[str, str]:
        """Map golden keys to the live keys that replace them. Keys can be ids, dates or URLs, which may change."""
        gone = [key for key in golden if key not in live]
        added = [key for key in live if key not in golden]
        if key_noise:
            are_exact_surrogates = key_noise.shape == "hidden" and self._values.keyed
            if not are_exact_surrogates:
                return self._pair_generated_keys(path, golden, live, gone, added)
        if len(golden) == len(live):
            in_order = dict(zip(golden, live, strict=True))
            if all(self._is_same_key(old, new) for old, new in in_order.items()):
                return in_order  # a window of dates moves on, and keeps most of its keys
        renamed = {}
        for old, new in zip(gone, added, strict=False):
            if self._is_same_key(old, new):
                renamed[old] = new
        return renamed

    def _pair_generated_keys(
        self, path: ValuePath, golden: dict[str, Value], live: dict[str, Value], gone: list[str], added: list[str]
    ) -> dict[str, str]:
        """Pair keys by their values. A key whose live form is known pairs with no other."""
        live_forms = {}
        for key in gone:
            form = self._values.classes.with_live_ids(key)
            if form != key:
                live_forms[key] = form
        golden_entries = [[live_forms.get(key), golden[key]] for key in gone]
        live_entries = [[key, live[key]] for key in added]
        pairs = pair_lists(path, golden_entries, live_entries).pairs
        renamed = {}
        for golden_index, live_index in pair_rest(pairs, len(gone), len(added)).items():
            old = gone[golden_index]
            new = added[live_index]
            if old not in live_forms or live_forms[old] == new:
                renamed[old] = new
        return renamed

    def _is_same_key(self, golden: str, live: str) -> bool:
        return not self._values.mismatch(("$",), golden, live, ())

    def pair_elements(self, path: ValuePath, golden: list[Value], live: list[Value], rules: ActiveRules) -> Pairing:
        if rules.unordered and rules.unordered.key:
            return self._pair_by_field(path, golden, live, rules.unordered.key)
        if self._is_window_of_dates(golden, live):
            return Pairing({index: index for index in range(len(golden))}, moved=False)
        inexact: set[ValuePath] = set()
        if id(golden) in self._positions.ancestors:
            inexact = set(self._positions.inexact_paths(golden))
        elif path not in self._noisy_paths:
            return pair_lists(path, golden, live)

        def expect(below: ValuePath, value: Value) -> Value:
            if inexact and _is_in_inexact_field(below, inexact):
                return UNSET
            return self._predict(path + below, value)

        return pair_lists(path, golden, live, expect)

    def _pair_by_field(self, path: ValuePath, golden: list[Value], live: list[Value], name: str) -> Pairing:
        """Pair the elements that agree in the field which an `[[unordered]]` rule names as their key."""
        expected = [self._expected((*path, index, name), _field(item, name)) for index, item in enumerate(golden)]
        actual = [_field(item, name) for item in live]
        pairs = {}
        for golden_index, live_index in pair_lists(path, expected, actual).pairs.items():
            if expected[golden_index] is UNSET or expected[golden_index] == actual[live_index]:
                pairs[golden_index] = live_index
        return Pairing(pairs, moved=False)

    def _is_window_of_dates(self, golden: list[Value], live: list[Value]) -> bool:
        """Whether the first and the last element each hold a date that has turned with the calendar."""
        if len(golden) != len(live) or len(golden) < 2:
            return False
        return self._has_turned_date(golden[0], live[0]) and self._has_turned_date(golden[-1], live[-1])

    def _has_turned_date(self, golden: Value, live: Value) -> bool:
        first_leaves = islice(flatten(golden), _MOST_DATE_FIELDS)
        for (_, ours), (_, theirs) in zip(first_leaves, flatten(live), strict=False):
            is_changed_text = isinstance(ours, str) and isinstance(theirs, str) and ours != theirs
            if is_changed_text and self._values.with_live_dates(ours, theirs) == theirs:
                return True
        return False

    def _predict(self, path: ValuePath, value: Value) -> Value:
        """Predict a live leaf for pairing. A string that varies can still be identified by the known ids in it."""
        expected = self._expected(path, value)
        if expected is UNSET and isinstance(value, str):
            form = self._values.classes.with_live_ids(value)
            if form != value:
                return form
        return expected

    def _expected(self, path: ValuePath, value: Value) -> Value:
        """What a golden leaf should be in the live response, or `UNSET` if that is not known."""
        listed = self._noise.get(path)
        if not listed:
            return UNSET if path in self._noisy_paths else value
        noise = listed[0]
        if not has_class(noise) or noise.text:
            return UNSET
        form = self._values.classes.live_form(str(value), noise.scope)
        if form is None:
            return UNSET
        return cast_like(form, value)


def _is_in_inexact_field(path: ValuePath, inexact: set[ValuePath]) -> bool:
    """Whether a leaf lies in one of these fields of an element. The first step of a path is the element's index."""
    return any(path[:depth] in inexact for depth in range(2, len(path) + 1))


def _field(item: Value, name: str) -> Value:
    if isinstance(item, Element):
        return item.get("@" + name.lstrip("@")) or item.get(name)
    if isinstance(item, dict):
        return item.get(name)
    return item
