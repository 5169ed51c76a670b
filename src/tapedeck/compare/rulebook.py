"""The user's rules, resolved to the values that they name, with a record of how each was used."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from tapedeck.content.address import Path, Step, parse
from tapedeck.content.tree import Value
from tapedeck.errors import ConfigError
from tapedeck.model.rules import Allow, Band, Ignore, PathRule, Rule, Settings, Unordered
from tapedeck.model.verdict import BandUse

type _Selector = Callable[[dict[str, Value]], Iterable[Path]]

_XPATH_STEP = re.compile(r"(//?)(@?[\w:.*-]+(?:\(\))?)(?:\[(\d+|\*)\])?")
_HINT = "a path is a JSONPath ($..total), an XPath of names (//item/@price), header.NAME, or line N"


class Scope(NamedTuple):
    """The rules that hold for a value, its own and those of what it lies in."""

    band: Band | None = None
    ignored: bool = False
    added: bool = False
    null_as_absent: bool = False
    unordered: Unordered | None = None

    def under(self, rules: Iterable[PathRule]) -> "Scope":
        scope = self._replace(unordered=None) if self.unordered else self
        for rule in rules:
            match rule:
                case Band():
                    scope = scope._replace(band=rule)
                case Ignore():
                    scope = scope._replace(ignored=True)
                case Unordered():
                    scope = scope._replace(unordered=rule)
                case Allow(added=added, null_as_absent=lenient):
                    scope = scope._replace(added=scope.added or added, null_as_absent=scope.null_as_absent or lenient)
        return scope


class Placed:
    """Where rules fall in the two trees of one case. A place is a container's identity and a key in it."""

    def __init__(self) -> None:
        self.at: defaultdict[tuple[int, Step], list[PathRule]] = defaultdict(list)
        self.above: set[int] = set()
        """The containers that have a rule somewhere inside."""

    def add(self, tree: Value, path: Path, rule: PathRule) -> None:
        for step in path[:-1]:
            self.above.add(id(tree))
            tree = tree[step]
        self.above.add(id(tree))
        self.at[id(tree), path[-1]].append(rule)

    def rules(self, parent: Value, step: Step) -> list[PathRule]:
        return self.at.get((id(parent), step), [])

    def loose(self, node: Value, path: Path = ()) -> Iterator[Path]:
        """The paths below a container whose values need not be equal, and so cannot tell its elements apart."""
        steps = node if isinstance(node, dict) else range(len(node))
        for step in steps:
            if any(isinstance(rule, Band | Ignore) for rule in self.rules(node, step)):
                yield (*path, step)
            elif id(node[step]) in self.above:
                yield from self.loose(node[step], (*path, step))


class Rulebook:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._selectors = [(rule, selector(rule)) for rule in settings.path_rules]
        self._used: set[Rule] = set()
        self._bands: dict[Band, tuple[int, Decimal]] = {}

    def place(self, route: str, *trees: dict[str, Value]) -> Placed:
        placed = Placed()
        for tree in trees:
            for path, rule in self.matches(route, tree):
                self._used.add(rule)
                placed.add(tree, path, rule)
        return placed

    def matches(self, route: str, tree: dict[str, Value]) -> Iterator[tuple[Path, PathRule]]:
        return ((path, rule) for rule, select in self._selectors if rule.covers(route) for path in select(tree))

    def is_exact(self, route: str) -> bool:
        return any(rule.covers(route) for rule in self._settings.exact)

    def note_band(self, band: Band, share: Decimal) -> None:
        count, most = self._bands.get(band, (0, Decimal(0)))
        self._bands[band] = count + 1, max(most, share)

    def band_uses(self) -> tuple[BandUse, ...]:
        bands = (band for band in self._settings.band if band in self._used)
        return tuple(BandUse(band, *self._bands.get(band, (0, Decimal(0)))) for band in bands)

    def unused(self, routes: Iterable[str]) -> tuple[Rule, ...]:
        settings, routes = self._settings, set(routes)
        by_route = (*settings.exact, *settings.latency, *settings.read, *settings.pause, *settings.probe)
        by_path = (rule for rule in settings.path_rules if rule not in self._used)
        return (*by_path, *(rule for rule in by_route if not any(map(rule.covers, routes))))


def selector(rule: PathRule) -> _Selector:
    path = rule.path.strip()
    if path.startswith("$"):
        return _jsonpath(rule, path, "$")
    if path.startswith("/") and not _XPATH_STEP.sub("", path):
        return _jsonpath(
            rule, "$" + _XPATH_STEP.sub(_as_jsonpath, path).removesuffix("[*]" * isinstance(rule, Unordered)), "/"
        )
    with suppress(ValueError):
        steps = parse(path.lower())
        if steps[0] == "header" and len(steps) == 2:
            return lambda tree: [steps] * (steps[1] in tree["header"])
        if steps[0] == "line" and isinstance(steps[-1], int):
            line = steps[-1]
            return lambda tree: [steps] * (0 <= line < len(tree.get("line", ())))
        if steps in (("line",), ("body",)):
            return lambda tree: [(root,) for root in tree if root not in ("status", "header")]
    raise ConfigError(f"{rule}: this path cannot be read", _HINT)


def _as_jsonpath(step: re.Match[str]) -> str:
    axis, name, position = step.groups()
    selector = ".." * (axis == "//") + ("[*]" if name == "*" else f"['{name.rpartition(':')[2]}']")
    if name.startswith("@"):
        return selector
    return selector + ("[*]" if position in (None, "*") else f"[{int(position) - 1}]")


def _jsonpath(rule: PathRule, path: str, root: str) -> _Selector:
    import jsonpath_rfc9535  # only runs with rules pay for the import

    try:
        query = jsonpath_rfc9535.compile(re.sub(r"(?<=[^.])\.(\w+(?:-\w+)+)|(?<=\.\.)(\w+(?:-\w+)+)", _quoted, path))
    except jsonpath_rfc9535.JSONPathError as error:
        raise ConfigError(f"{rule}: {str(error).splitlines()[0]}", _HINT) from error

    def select(tree: dict[str, Value]) -> Iterable[Path]:
        if path == "$":
            return [(name,) for name in tree if name not in ("status", "header")]
        body = tree.get(root, tree.get("/") if ".." in path else None)  # `$..price` serves for XML too
        key = root if root in tree else "/"
        body = _for_filters(body) if "?" in path else body
        return [(key, *node.location) for node in query.finditer(body)] if isinstance(body, dict | list) else []

    return select


def _quoted(name: re.Match[str]) -> str:
    """Reports write `$.content-type`, which JSONPath wants in brackets."""
    return f"['{name[1] or name[2]}']"


def _for_filters(value: Value) -> Value:
    """The library's filters compare floats, not decimals. This copy only chooses places."""
    if isinstance(value, dict):
        return {key: _for_filters(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_for_filters(child) for child in value]
    return float(value) if isinstance(value, Decimal) else value
