"""One golden response against one live response, value by value."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from tapedeck.compare.scalar_diff import ScalarComparer
from tapedeck.compare.shapes import outline_of
from tapedeck.compare.user_rules import ActiveRules, CompareRuleMatcher, RulePositions, share_of_band_used
from tapedeck.content.address import BODY_ROOTS, Layer, PathStep, ValuePath, format_address, format_steps
from tapedeck.content.alignment import Pairing, pair_lists, pair_rest
from tapedeck.content.value_tree import Blob, Element, Value, cast_like, count_equal, count_leaves, type_name
from tapedeck.content.view import open_nested
from tapedeck.model.rules import Band
from tapedeck.model.suite import Noise
from tapedeck.model.verdict import Difference, DifferenceKind, Tally

ASSUMED_NOISE_KINDS = frozenset({"id", "token", "number", "text", "secret"})
"""The kinds of noise that a tape can only suggest."""

_STRUCTURAL = frozenset({"optional", "varies", "keys"})
_OPTIONAL_SPACE = re.compile(r"[ \t]*([,;])[ \t]*")
_PINNED_FROM = 4  # the order of fewer strings than this may be the same in every run by chance


class TreeDiff:
    def __init__(
        self,
        scalars: ScalarComparer,
        rule_matcher: CompareRuleMatcher,
        placed: RulePositions,
        noise: dict[ValuePath, tuple[Noise, ...]],
        assumed: bool,
    ) -> None:
        self._scalars, self._rulebook, self._placed = scalars, rule_matcher, placed
        self._noise, self._assumed = noise, assumed
        self._noisy = {path[:depth] for path in noise for depth in range(len(path) + 1)}
        self.differences: list[Difference] = []
        self.notices: list[Difference] = []
        self.tally = Tally()
        self.alignment: dict[ValuePath, Mapping[Any, PathStep]] = {}
        """For each list and object that was walked, the live step that a golden position or renamed key stands for."""

    def message(self, golden: dict[str, Value], live: dict[str, Value]) -> None:
        for part in ("status", "header"):
            self._child((), golden, part, live, part, ActiveRules())
        ours, theirs = (next((root for root in BODY_ROOTS if root in tree), None) for tree in (golden, live))
        if ours and theirs and ours != theirs:
            if not self._scope(ActiveRules(), golden, ours, live, theirs).ignored:
                self._differ(("body",), "type", golden[ours], live[theirs], "the body is in another format")
        elif root := ours or theirs:
            self._child((), golden, root, live, root, ActiveRules())

    def _scope(
        self, outer: ActiveRules, golden: Value, ours: PathStep | None, live: Value, theirs: PathStep | None
    ) -> ActiveRules:
        if not self._placed.above:
            return outer
        places = ((golden, ours), (live, theirs))
        return outer.under(rule for node, step in places if step is not None for rule in self._placed.rules(node, step))

    def _child(
        self,
        path: ValuePath,
        golden: Value,
        ours: PathStep | None,
        live: Value,
        theirs: PathStep | None,
        outer: ActiveRules,
    ) -> None:
        """Compare a pair of children. A side that has none is given as None, or as a key that it lacks."""
        expected, actual = _get(golden, ours), _get(live, theirs)
        step = ours if ours is not None else theirs
        assert step is not None
        here, scope = (*path, step), self._scope(outer, golden, ours, live, theirs)
        if scope.ignored and here != ("status",):
            self.tally.ignored += count_leaves(actual if expected is UNSET else expected)
        elif expected is UNSET or actual is UNSET:
            self._one_sided(here, expected, actual, scope, in_list=isinstance(golden, list))
        else:
            self._pair(here, expected, actual, scope)

    def _one_sided(self, path: ValuePath, golden: Value, live: Value, scope: ActiveRules, in_list: bool) -> None:
        if not in_list and self._has(path, "optional"):
            self.tally.noise += 1
        elif not in_list and ((scope.added and golden is UNSET) or (scope.null_as_absent and None in (golden, live))):
            self.tally.band += 1
        else:
            self._differ(path, "added" if golden is UNSET else "removed", golden, live)

    def _pair(self, path: ValuePath, golden: Value, live: Value, scope: ActiveRules) -> None:
        if path not in self._noisy and id(golden) not in self._placed.above and (count := count_equal(golden, live)):
            self.tally.exact += count
        elif varies := self._has(path, "varies"):
            self._varying(path, golden, live, varies)
        elif type_name(golden) != type_name(live):
            self._differ(path, "null" if golden is None or live is None else "type", golden, live)
        elif isinstance(golden, dict):
            self._object(path, golden, live, scope)
        elif isinstance(golden, list):
            self._list(path, golden, live, scope)
        else:
            self._scalar(path, golden, live, scope)

    def _varying(self, path: ValuePath, golden: Value, live: Value, varies: Noise) -> None:
        """The baseline gives no one structure here. Left to check are a type, a file's start, a list's fields."""
        if type_name(live) not in (type_name(golden), *varies.shape.split("|")):
            self._differ(path, "null" if live is None else "type", golden, live)
        elif isinstance(golden, Blob) and not live[:4].encode("latin-1", "replace").hex().startswith(varies.shape):
            self._differ(path, "format", golden, live, "it may vary, but it begins with other bytes")
        elif varies.shape == "uniform" and (odd := _odd_one(golden, live)) is not None:
            self._differ(
                (*path, odd), "format", golden[0], live[odd], "the list may vary, but not its elements' fields"
            )
        else:
            self.tally.noise += count_leaves(golden)

    def _object(self, path: ValuePath, golden: dict[str, Value], live: dict[str, Value], scope: ActiveRules) -> None:
        renamed = self._renamed_keys(path, golden, live) if golden.keys() != live.keys() else {}
        self.alignment[path] = renamed
        before = len(self.differences)
        for key in golden:
            self._child(path, golden, key, live, renamed.get(key, key), scope)
        taken = set(renamed.values())
        for key in live:
            if key not in golden and key not in taken:
                self._child(path, golden, key, live, key, scope)
        if isinstance(golden, Element) and isinstance(live, Element) and len(self.differences) == before:
            free = scope.unordered or self._has(path, "unordered")
            if golden.order != live.order and sorted(golden.order) == sorted(live.order) and not free:
                self._differ(path, "order", golden.order, live.order)

    def _renamed_keys(self, path: ValuePath, golden: dict[str, Value], live: dict[str, Value]) -> dict[str, str]:
        """Keys are values too: they may be ids, dates or URLs."""
        ours, theirs = [key for key in golden if key not in live], [key for key in live if key not in golden]
        if (keys := self._has(path, "keys")) and not (keys.shape == "hidden" and self._scalars.keyed):
            known = {key: self._scalars.identities.live_form(keys, key) for key in ours}
            left = [[known[key], golden[key]] for key in ours]
            pairs = pair_lists(path, left, [[key, live[key]] for key in theirs]).pairs
            paired = ((ours[i], theirs[j]) for i, j in pair_rest(pairs, len(ours), len(theirs)).items())
            return {old: new for old, new in paired if known[old] in (None, new)}
        candidates = zip(ours, theirs, strict=False)
        return {old: new for old, new in candidates if not self._scalars.object(("$",), old, new, ())}

    def _list(self, path: ValuePath, golden: list[Value], live: list[Value], scope: ActiveRules) -> None:
        pairs, moved = self._pairing(path, golden, live, scope)
        if scope.unordered or self._has(path, "unordered"):
            pairs = pairs if scope.unordered and scope.unordered.key else pair_rest(pairs, len(golden), len(live))
        elif moved and _may_be_a_set(path, golden):
            self.notices.append(
                Difference(format_address(path), "order", golden, live, "too short a list to pin its order")
            )
        elif moved:
            self._differ(path, "order", golden, live)
        self.alignment[path] = pairs
        for i in range(len(golden)):
            self._child(path, golden, i, live, pairs.get(i), scope)
        for j in sorted(set(range(len(live))) - set(pairs.values())):
            self._child(path, golden, None, live, j, scope)

    def _pairing(self, path: ValuePath, golden: list[Value], live: list[Value], scope: ActiveRules) -> Pairing:
        if scope.unordered and (key := scope.unordered.key):
            ours = [self._expected((*path, i, key), _field(item, key)) for i, item in enumerate(golden)]
            theirs = [_field(item, key) for item in live]
            pairs = pair_lists(path, ours, theirs).pairs
            return Pairing({i: j for i, j in pairs.items() if ours[i] is UNSET or ours[i] == theirs[j]}, False)
        if path not in self._noisy and id(golden) not in self._placed.above:
            return pair_lists(path, golden, live)
        loose = set(self._placed.loose(golden)) if id(golden) in self._placed.above else set()

        def expect(below: ValuePath, value: Value) -> Value:
            is_loose = loose and any(below[:depth] in loose for depth in range(2, len(below) + 1))
            return UNSET if is_loose else self._likeliest(path + below, value)

        return pair_lists(path, golden, live, expect)

    def _likeliest(self, path: ValuePath, value: Value) -> Value:
        """A string may vary in unknown ways and still be told from its neighbours by the known ids inside it."""
        expected = self._expected(path, value)
        if expected is UNSET and isinstance(value, str):
            return form if (form := self._scalars.identities.translated(value)) != value else UNSET
        return expected

    def _expected(self, path: ValuePath, value: Value) -> Value:
        """What a golden leaf should be in the live response, or `UNSET` if that is not known."""
        noise = self._noise.get(path)
        if not noise:
            return UNSET if path in self._noisy else value
        known = self._scalars.identities.live_form(noise[0], str(value)) if noise[0].kind in ("id", "hidden") else None
        return UNSET if known is None else cast_like(known, value)

    def _scalar(self, path: ValuePath, golden: Value, live: Value, scope: ActiveRules) -> None:
        noise = tuple(each for each in self._noise.get(path, ()) if each.kind not in _STRUCTURAL)
        if not noise and (self._same_header(path, golden, live) or self._inside(path, golden, live, scope)):
            return
        if not noise and golden == live:
            self.tally.exact += 1
        elif isinstance(golden, bool | Blob):
            self._differ(path, "value", golden, live)
        elif not (objection := self._scalars.object(path, str(golden), str(live), noise)):
            self._count_noise(noise)
        elif not (scope.band and self._banded(path, golden, live, scope.band, bool(noise))):
            self._differ(path, objection.kind, golden, live, objection.note)

    def _same_header(self, path: ValuePath, golden: Value, live: Value) -> bool:
        is_header = path[0] == "header" and len(path) == 2 and path not in self._noisy
        same = is_header and _OPTIONAL_SPACE.sub(r"\1", golden) == _OPTIONAL_SPACE.sub(r"\1", live)
        self.tally.exact += same
        return same

    def _inside(self, path: ValuePath, golden: Value, live: Value, scope: ActiveRules) -> bool:
        """Compare the documents that two strings hold, if they hold the same kind."""
        ours, theirs = open_nested(golden, path), open_nested(live, path)
        if not ours or not theirs or ours.format is not theirs.format:
            return False
        name = ours.format.name
        if name.startswith("base64") and golden != live and ours.reading.tree == theirs.reading.tree:
            return False  # the same content, in another alphabet or padding
        before = len(self.differences)
        self._pair((*path, Layer(name)), ours.reading.tree, theirs.reading.tree, scope)
        if name != "json" and (inner := self.differences[before:]):
            del self.differences[before:]
            where = inner[0].path.removeprefix(format_address(path) + format_steps((Layer(name),))).lstrip(".")
            note = inner[0].note or (f"at {where}" if where[:1].isalpha() else "")
            self._differ(path, inner[0].kind if inner[0].kind in ("format", "band") else "value", golden, live, note)
        return True

    def _banded(self, path: ValuePath, golden: Value, live: Value, band: Band, follows_clock: bool) -> bool:
        """Judge two numbers or two times by the band. False if it has no bound for such values."""
        share = share_of_band_used(band, str(golden), str(live), self._scalars.clock if follows_clock else None)
        if share is None:
            return False
        if share > 1:
            self._differ(path, "band", golden, live, f"band is {band.bounds}")
        else:
            self.tally.band += 1
            self._rulebook.note_band(band, share)
        return True

    def _count_noise(self, noise: tuple[Noise, ...]) -> None:
        kinds = {each.kind for each in noise}
        if kinds == {"hidden"} and self._scalars.keyed:
            self.tally.exact += 1
            return
        self.tally.noise += 1
        self.tally.assumed += (self._assumed and not kinds.isdisjoint(ASSUMED_NOISE_KINDS)) or any(
            n.assumed for n in noise
        )
        self.tally.unkeyed += "hidden" in kinds and not self._scalars.keyed

    def _has(self, path: ValuePath, kind: str) -> Noise | None:
        return next((noise for noise in self._noise.get(path, ()) if noise.kind == kind), None)

    def _differ(self, path: ValuePath, kind: DifferenceKind, golden: Value, live: Value, note: str = "") -> None:
        self.differences.append(Difference(format_address(path), kind, golden, live, note))


def _get(parent: Value, step: PathStep | None) -> Value:
    if step is None:
        return UNSET
    return parent.get(step, UNSET) if isinstance(parent, dict) else parent[step]


def _field(item: Value, key: str) -> Value:
    if isinstance(item, Element):
        return item.get("@" + key.lstrip("@")) or item.get(key)
    return item.get(key) if isinstance(item, dict) else item


def _odd_one(golden: list[Value], live: list[Value]) -> int | None:
    return next((n for n, element in enumerate(live) if outline_of(element) != outline_of(golden[0])), None)


def _may_be_a_set(path: ValuePath, golden: list[Value]) -> bool:
    """A short list of strings under a name in a JSON body. Lines, path segments, cells and CSV columns are not."""
    in_json = path[0] == "$" and all(step == Layer("json") for step in path if isinstance(step, Layer))
    named = isinstance(path[-1], str) and path[-1] != "columns"
    return in_json and named and len(golden) < _PINNED_FROM and all(isinstance(item, str) for item in golden)
