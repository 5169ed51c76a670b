"""List the places in a golden response where faults can be seeded, with the rules and noise at each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

from tapedeck.content.address import Layer, PathStep, ValuePath, outermost_path, parse_address
from tapedeck.content.compared_messages import ComparedView, compared_part
from tapedeck.content.field_profile import FieldProfile, FieldProfiler
from tapedeck.content.value_tree import Value, type_name
from tapedeck.model.golden import Golden
from tapedeck.model.rules import Band, HeaderChoice, PathRule
from tapedeck.model.suite import Noise
from tapedeck.verdict.compare.user_rules import CompareRuleMatcher

_TYPED_FORMATS = ("json", "jsonl", "msgpack")
_GENERATED_KEY = re.compile(r"(?:\D*\d){4}|\d+$")
"""A key with four digits, or with nothing but digits."""
_FIRST_LINES = 20
"""Only so many lines of plain text are fields of their own, which bounds the faults that a long text gets."""
_VALUES_KEPT = 2
"""Two values are enough to show that a field varies."""

ANY_KEY = "*"
ANY_ITEM = 0
"""The steps that stand for a generated key and for a list index in a field."""


class FaultSite(NamedTuple):
    path: ValuePath
    field: ValuePath
    """The path with list indexes and generated keys masked, so that it is the same for every instance of the field."""
    value: Value


class AuditedField(FieldProfile[PathStep]):
    """The profile of a field. Its `values` leave out null, and have their type with them, since `True == 1`."""

    path: ValuePath = ()

    def new_child(self, step: PathStep) -> Self:
        return type(self)(path=(*self.path, step))

    def descendant(self, steps: ValuePath) -> Self:
        field = self
        for step in steps:
            field = field.child(step)
        return field


class AuditedResponse:
    """A golden message, with its fault sites and the rules and noise at each path."""

    def __init__(
        self, golden: Golden, headers: HeaderChoice, rule_matcher: CompareRuleMatcher, scope: CompareRuleMatcher | None
    ) -> None:
        """The rules of `scope` select the values to audit. Without it, all are audited."""
        self.golden = golden
        self.view = ComparedView(compared_part(golden.message, golden.source.request.method, headers))
        self.typed = bool(self.view.body and self.view.body.format.name in _TYPED_FORMATS)
        self.noise = {parse_address(address): noise for address, noise in golden.noise.items()}
        self._rules: defaultdict[ValuePath, list[PathRule]] = defaultdict(list)
        for path, rule in rule_matcher.matches(golden, self.view.tree):
            self._rules[path].append(rule)
        self._rule_prefixes: set[ValuePath] = set()
        for path in self._rules:
            self._rule_prefixes.update(_prefixes(path))
        self._noisy_below: defaultdict[ValuePath, list[ValuePath]] = defaultdict(list)
        for path in self.noise:
            for above in _prefixes(path):
                self._noisy_below[above].append(path)
        self._scope: set[ValuePath] | None = None
        if scope is not None:
            self._scope = {path for path, _ in scope.matches(golden, self.view.tree)}
        profiler = _SiteProfiler(self)
        self.profile = AuditedField()
        """The fields of the response, below their roots such as `header` and `$`."""
        for root, value in self.view.tree.items():
            profiler.add(self.profile.child(root), value, (root,))
        self.sites = profiler.sites
        """Every value and container, and the nested values that are in JSON strings or have their own noise."""

    def in_scope(self, path: ValuePath) -> bool:
        return self._scope is None or not self._scope.isdisjoint(_prefixes(path))

    def rules_at(self, path: ValuePath) -> list[PathRule]:
        """The rules at this path and above it, innermost last."""
        return _along(self._rules, path)

    def band_at(self, path: ValuePath) -> Band | None:
        for rule in reversed(self.rules_at(path)):
            if isinstance(rule, Band):
                return rule
        return None

    def noise_at(self, path: ValuePath) -> list[Noise]:
        """The noise at this path and above it, innermost last."""
        return _along(self.noise, path)

    def noisy_along(self, path: ValuePath) -> list[ValuePath]:
        """The paths with noise that are above, at or below this one."""
        above = [prefix for prefix in _prefixes(path[:-1]) if prefix in self.noise]
        return above + self._noisy_below.get(path, [])

    def has_rules(self, path: ValuePath) -> bool:
        """Whether a rule is above, at or below this path."""
        return path in self._rule_prefixes or bool(self.rules_at(path))

    def is_inexact(self, path: ValuePath) -> bool:
        """Whether a rule or noise is at or below this path."""
        return path in self._rule_prefixes or path in self._noisy_below


class _SiteProfiler(FieldProfiler[AuditedField]):
    """Profiles one golden response, and lists each value that it visits as a fault site."""

    def __init__(self, audited: AuditedResponse) -> None:
        self._audited = audited
        self.sites: list[FaultSite] = []

    def member_field(self, parent: AuditedField, key: str, path: ValuePath) -> AuditedField:
        for noise in self._audited.noise.get(path, ()):
            if noise.kind == "keys":
                return parent.child(ANY_KEY)
        if path[0] == "$" and _GENERATED_KEY.match(key):
            return parent.child(ANY_KEY)
        return parent.child(key)

    def item_field(self, parent: AuditedField, index: int, path: ValuePath) -> AuditedField:
        """The items of a list share a field. In plain text, the first lines and inexact lines have their own."""
        if path == ("line",) and (index < _FIRST_LINES or self._audited.is_inexact((*path, index))):
            return parent.child(index)
        return parent.child(ANY_ITEM)

    def add(self, field: AuditedField, value: Value, path: ValuePath) -> None:
        if path != ("header",):
            self.sites.append(FaultSite(path, field.path, value))
        super().add(field, value, path)

    def visit_scalar(self, field: AuditedField, value: Value, path: ValuePath) -> None:
        if value is not None:
            field.count_value((type_name(value), value), _VALUES_KEPT)
        if not isinstance(value, str):
            return
        if value.startswith(("{", "[")) or self._audited.is_inexact(path):
            for inner_path, inner_value in self._nested_leaves[path]:
                steps = zero_list_indexes(inner_path[len(path) :])
                self.add(field.descendant(steps), inner_value, inner_path)

    @cached_property
    def _nested_leaves(self) -> defaultdict[ValuePath, list[tuple[ValuePath, Value]]]:
        """The nested values that are in JSON or have their own noise, by the outermost string that holds them."""
        nested: defaultdict[ValuePath, list[tuple[ValuePath, Value]]] = defaultdict(list)
        for leaf in self._audited.view.leaves:
            outer = outermost_path(leaf.path)
            if outer == leaf.path:
                continue
            is_in_json = leaf.path[len(outer)] == Layer("json")
            if leaf.path in self._audited.noise or (is_in_json and not leaf.holds_document):
                nested[outer].append((leaf.path, leaf.value))
        return nested


def _along[Entry](by_path: Mapping[ValuePath, Sequence[Entry]], path: ValuePath) -> list[Entry]:
    """The entries at this path and above it, innermost last."""
    entries: list[Entry] = []
    if by_path:
        for prefix in _prefixes(path):
            entries += by_path.get(prefix, ())
    return entries


def _prefixes(path: ValuePath) -> Iterator[ValuePath]:
    return (path[:depth] for depth in range(1, len(path) + 1))


def zero_list_indexes(steps: ValuePath) -> ValuePath:
    return tuple(ANY_ITEM if isinstance(step, int) else step for step in steps)
