"""List the places in a golden response where faults can be seeded, with the rules and noise at each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tapedeck.compare.user_rules import CompareRuleMatcher
from tapedeck.content.address import Layer, ValuePath, outermost_path, parse_address
from tapedeck.content.compared_messages import ComparedView, compared_part
from tapedeck.content.value_tree import Value
from tapedeck.model.golden import Golden
from tapedeck.model.rules import Band, HeaderChoice, PathRule
from tapedeck.model.suite import Noise

_TYPED_FORMATS = ("json", "jsonl", "msgpack")
_GENERATED_KEY = re.compile(r"(?:\D*\d){4}|\d+$")
_FIRST_LINES = 20


class FaultSite(NamedTuple):
    path: ValuePath
    field: ValuePath
    """The path with list indexes and generated keys masked, so that it is the same for every instance of the field."""
    value: Value


class AuditedResponse:
    """A case's golden response, with its fault sites and the rules and noise at each path."""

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
        self._rule_prefixes = {above for path in self._rules for above in _prefixes(path)}
        self._noisy_below: defaultdict[ValuePath, list[ValuePath]] = defaultdict(list)
        for path in self.noise:
            for above in _prefixes(path):
                self._noisy_below[above].append(path)
        self._scope = None if scope is None else {path for path, _ in scope.matches(golden, self.view.tree)}

    @cached_property
    def sites(self) -> list[FaultSite]:
        """Every value and container, and the nested values that are in JSON strings or have their own noise."""
        found: list[FaultSite] = []
        for root, value in self.view.tree.items():
            self._collect(FaultSite((root,), (root,), value), found)
        return found

    def in_scope(self, path: ValuePath) -> bool:
        return self._scope is None or not self._scope.isdisjoint(_prefixes(path))

    def rules_at(self, path: ValuePath) -> list[PathRule]:
        """The rules at this path and above it, innermost last."""
        return [rule for above in _prefixes(path) for rule in self._rules.get(above, ())] if self._rules else []

    def band_at(self, path: ValuePath) -> Band | None:
        return next((rule for rule in reversed(self.rules_at(path)) if isinstance(rule, Band)), None)

    def noise_at(self, path: ValuePath) -> list[Noise]:
        """The noise at this path and above it, innermost last."""
        return [noise for above in _prefixes(path) for noise in self.noise.get(above, ())] if self.noise else []

    def noisy_along(self, path: ValuePath) -> list[ValuePath]:
        """The paths with noise that are above, at or below this one."""
        return [*filter(self.noise.__contains__, _prefixes(path[:-1])), *self._noisy_below.get(path, ())]

    def has_rules(self, path: ValuePath) -> bool:
        """Whether a rule is above, at or below this path."""
        return path in self._rule_prefixes or bool(self.rules_at(path))

    def is_inexact(self, path: ValuePath) -> bool:
        """Whether a rule or noise is at or below this path."""
        return path in self._rule_prefixes or path in self._noisy_below

    def _collect(self, site: FaultSite, found: list[FaultSite]) -> None:
        path, field, value = site
        if path != ("header",):
            found.append(site)
        if isinstance(value, dict):
            generated = any(noise.kind == "keys" for noise in self.noise.get(path, ()))
            for key, child in value.items():
                name = "*" if generated or (path[0] == "$" and _GENERATED_KEY.match(key)) else key
                self._collect(FaultSite((*path, key), (*field, name), child), found)
        elif isinstance(value, list):
            for index, child in enumerate(value):
                self._collect(FaultSite((*path, index), (*field, self._field_index(path, index)), child), found)
        elif isinstance(value, str) and (self.is_inexact(path) or value[:1] in ("{", "[")):
            found += (
                FaultSite(inner, (*field, *zero_list_indexes(inner[len(path) :])), leaf)
                for inner, leaf in self._nested_leaves[path]
            )

    def _field_index(self, path: ValuePath, index: int) -> int:
        """The index to use in a field. It is 0, except that the first lines and inexact lines keep their own."""
        is_distinct = path == ("line",) and (index < _FIRST_LINES or self.is_inexact((*path, index)))
        return index if is_distinct else 0

    @cached_property
    def _nested_leaves(self) -> defaultdict[ValuePath, list[tuple[ValuePath, Value]]]:
        inner: defaultdict[ValuePath, list[tuple[ValuePath, Value]]] = defaultdict(list)
        for leaf in self.view.leaves:
            path, outer = leaf.path, outermost_path(leaf.path)
            if outer != path and (
                path in self.noise or (path[len(outer)] == Layer("json") and not leaf.holds_document)
            ):
                inner[outer].append((path, leaf.value))
        return inner


def _prefixes(path: ValuePath) -> Iterator[ValuePath]:
    return (path[:depth] for depth in range(1, len(path) + 1))


def zero_list_indexes(steps: ValuePath) -> ValuePath:
    return tuple(0 if isinstance(step, int) else step for step in steps)
