"""One golden answer, as the audit sees it: its values, their fields, and what is loose about each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tapedeck.compare.headers import selected
from tapedeck.compare.rulebook import Rulebook
from tapedeck.content.address import Layer, Path, Step, outermost, parse
from tapedeck.content.tree import Value
from tapedeck.content.view import View
from tapedeck.model.rules import Band, PathRule, Settings
from tapedeck.model.suite import Case, Noise

_TYPED = ("json", "jsonl", "msgpack")
_MADE_UP_KEY = re.compile(r"(?:\D*\d){4}|\d+$")
_FIRST_LINES = 20


class Site(NamedTuple):
    path: Path
    field: Path
    """The path that stands for the same field in every list element, and under every made-up key."""
    value: Value


class Golden:
    def __init__(self, case: Case, settings: Settings, rulebook: Rulebook, scope: Rulebook | None) -> None:
        """The rules of `scope` name the values that are audited."""
        self.case = case
        self.view = View(selected(case.response, case.request.method, settings.headers))
        self.typed = bool(self.view.body and self.view.body.format.name in _TYPED)
        self.noise = {parse(address): noise for address, noise in case.noise.items()}
        self._rules: defaultdict[Path, list[PathRule]] = defaultdict(list)
        for path, rule in rulebook.matches(case.route, self.view.tree):
            self._rules[path].append(rule)
        self._around = {path[:depth] for path in (*self.noise, *self._rules) for depth in range(len(path) + 1)}
        self._scope = None if scope is None else {path for path, _ in scope.matches(case.route, self.view.tree)}

    @cached_property
    def sites(self) -> list[Site]:
        """Every value and container, and the values that lie inside strings of JSON or have noise of their own."""
        found: list[Site] = []
        for root, value in self.view.tree.items():
            self._collect(Site((root,), (root,), value), found)
        return found

    def in_scope(self, path: Path) -> bool:
        return self._scope is None or not self._scope.isdisjoint(_prefixes(path))

    def rules_at(self, path: Path) -> list[PathRule]:
        """The innermost comes last."""
        return [rule for above in _prefixes(path) for rule in self._rules.get(above, ())] if self._rules else []

    def band_at(self, path: Path) -> Band | None:
        return next((rule for rule in reversed(self.rules_at(path)) if isinstance(rule, Band)), None)

    def noise_at(self, path: Path) -> list[Noise]:
        """Its own, and that of what it lies in. The innermost comes last."""
        return [noise for above in _prefixes(path) for noise in self.noise.get(above, ())] if self.noise else []

    def is_plain(self, path: Path) -> bool:
        """No rule or noise is at this path, above it or below it."""
        return path not in self._around and not self.rules_at(path) and not self.noise_at(path)

    def _collect(self, site: Site, found: list[Site]) -> None:
        path, field, value = site
        if path != ("header",):
            found.append(site)
        if isinstance(value, dict):
            made_up = any(noise.kind == "keys" for noise in self.noise.get(path, ()))
            for key, child in value.items():
                name = "*" if made_up or (path[0] == "$" and _MADE_UP_KEY.match(key)) else key
                self._collect(Site((*path, key), (*field, name), child), found)
        elif isinstance(value, list):
            for index, child in enumerate(value):
                self._collect(Site((*path, index), (*field, self._position(path, index)), child), found)
        elif isinstance(value, str) and (path in self._around or value[:1] in ("{", "[")):
            found += (Site(inner, (*field, *_general(inner[len(path) :])), leaf) for inner, leaf in self._inner[path])

    def _position(self, path: Path, index: int) -> int:
        """Lines are told apart by their number, as far as that says something."""
        apart = path == ("line",) and (index < _FIRST_LINES or (*path, index) in self._around)
        return index if apart else 0

    @cached_property
    def _inner(self) -> defaultdict[Path, list[tuple[Path, Value]]]:
        inner: defaultdict[Path, list[tuple[Path, Value]]] = defaultdict(list)
        for path, value, _, opens in self.view.leaves:
            outer = outermost(path)
            if outer != path and (path in self.noise or (path[len(outer)] == Layer("json") and not opens)):
                inner[outer].append((path, value))
        return inner


def _prefixes(path: Path) -> Iterator[Path]:
    return (path[:depth] for depth in range(1, len(path) + 1))


def _general(steps: Path) -> Iterator[Step]:
    return (0 if isinstance(step, int) else step for step in steps)
