"""A golden with some of its differences taken from the live answer, and all else as it was."""

import json
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

from msgspec import UNSET, Raw
from msgspec.structs import replace

from tapedeck.content.address import BODY_ROOTS, Layer, PathStep, ValuePath, format_address, parse_address
from tapedeck.content.formats.json import JSON
from tapedeck.content.value_tree import Element, Value, splice
from tapedeck.content.view import View, flatten, header_values, open_nested, with_body
from tapedeck.gate.rejudge import Alignment
from tapedeck.model.exchange import Headers, Response
from tapedeck.model.suite import Noise
from tapedeck.model.verdict import Difference
from tapedeck.suite.bodies import restore_json, store_body

type Take = Callable[[Value, ValuePath, ValuePath | None], tuple[Value, tuple[Noise, ...]]]
"""Given a live leaf, its path, and that of the golden leaf that it replaces: the leaf to store, and its noise."""
type _Slot = tuple[PathStep | None, PathStep | None]
"""A child's step in the golden and in the live answer."""


class InseparableError(Exception):
    """The body's format does not let these differences be taken without the rest."""


class GoldenPatch:
    def __init__(
        self, golden: Response, live: Response, alignment: Alignment, accepted: Iterable[Difference], take: Take
    ) -> None:
        self._golden, self._live, self._lined_up, self._take = View(golden), View(live), alignment, take
        self._accepted = {(difference.path, difference.kind) for difference in accepted}
        paths = [parse_address(address) for address, _ in self._accepted]
        self._above = {path[:depth] for path in paths for depth in range(len(path) + 1)}
        self._moved: dict[ValuePath, ValuePath | None] = {}
        self._replaced: set[ValuePath] = set()
        self._reordered = False
        self._new_noise: dict[str, tuple[Noise, ...]] = {}
        self.response = self._response()
        """Making it raises InseparableError."""

    def relocated(self, path: ValuePath) -> ValuePath | None:
        """Where the golden value at this path is now, unless it is gone."""
        for depth in range(len(path), 0, -1):
            if path[:depth] in self._moved:
                new = self._moved[path[:depth]]
                return None if new is None else new + path[depth:]
        return path

    def noise(self, old: dict[str, tuple[Noise, ...]]) -> dict[str, tuple[Noise, ...]]:
        kept = {}
        for address, noise in old.items():
            path = parse_address(address)
            replaced = any(path[:depth] in self._replaced for depth in range(1, len(path) + 1))
            noise = tuple(
                each for each in noise if not replaced or (each.kind == "optional" and path in self._replaced)
            )
            if noise and (new := self.relocated(path)):
                kept[format_address(new)] = noise
        return kept | {address: (*noise, *kept.get(address, ())) for address, noise in self._new_noise.items()}

    def _response(self) -> Response:
        golden, live = self._golden, self._live
        status = live.message.status if ("status", "value") in self._accepted else golden.message.status
        values = self._merged(("header",), ("header",), ("header",), golden.tree["header"], live.tree["header"])
        headers = _headers(golden.message.headers, live.message.headers, values)
        ours, theirs = (next((root for root in BODY_ROOTS if root in view.tree), "body") for view in (golden, live))
        body, flaw = golden.message.body, golden.message.flaw
        if (
            ("body",) in self._above
            or self._is_taken((ours,))
            or (format_address((theirs,)), "added") in self._accepted
        ):
            self._replaced.add((ours,))
            tree = self._taken((theirs,), (theirs,), (ours,), live.tree.get(theirs))
            body, flaw = live.splice(dict(flatten(tree, (theirs,)))).body, live.message.flaw
        elif (ours,) in self._above:
            body = self._body(ours, self._merged((ours,), (ours,), (ours,), golden.tree[ours], live.tree[ours]))
        return with_body(replace(golden.message, status=status, headers=headers, flaw=flaw), body)

    def _body(self, root: str, tree: Value) -> bytes:
        """Only JSON is written anew. Another format keeps the golden's text or takes the live one, with new leaves."""
        leaves, golden = dict(flatten(tree, (root,))), self._golden
        if not self._reordered and _outline(tree) == _outline(golden.tree[root]):
            return golden.splice(leaves).body
        if "json" in (stored := store_body(golden.message.body)):
            return restore_json(Raw(_json(tree).encode(errors="backslashreplace")), stored.get("style", ""))
        if _outline(tree) != _outline(self._live.tree[root]):
            raise InseparableError
        return self._live.splice(leaves).body

    def _merged(self, old: ValuePath, new: ValuePath, there: ValuePath, golden: Value, live: Value) -> Value:
        """`old` is the value's path in the golden, `new` in the result, and `there` in the live answer."""
        self._moved[old] = new
        if old not in self._above or live is UNSET:
            return golden
        if self._is_taken(old):
            self._replaced.add(old)
            return self._taken(new, there, old, live)
        if isinstance(golden, str):
            return self._inside(old, new, there, golden, live)
        if not isinstance(golden, dict | list):
            return golden
        self._reordered |= isinstance(golden, Element) and self._wants(old, "order")
        slots = self._keys(old, golden, live) if isinstance(golden, dict) else self._positions(old, golden, live)
        children = {}
        for number, (ours, theirs) in enumerate(slots):
            step = number if isinstance(golden, list) else theirs if ours is None else ours
            children[step] = self._child((old, new, there), (ours, theirs), step, golden, live)
        return children if isinstance(golden, dict) else list(children.values())

    def _child(
        self, paths: tuple[ValuePath, ValuePath, ValuePath], slot: _Slot, step: Value, golden: Value, live: Value
    ) -> Value:
        (old, new, there), (ours, theirs) = paths, slot
        if theirs is None:
            assert ours is not None
            self._moved[(*old, ours)] = (*new, step)
            return golden[ours]
        if ours is None:
            return self._taken((*new, step), (*there, theirs), None, live[theirs])
        return self._merged((*old, ours), (*new, step), (*there, theirs), golden[ours], live[theirs])

    def _inside(self, old: ValuePath, new: ValuePath, there: ValuePath, golden: str, live: Value) -> Value:
        """JSON in a string is compared value by value, and so is accepted that way."""
        ours, theirs = open_nested(golden, old), open_nested(live, there)
        if not ours or not theirs or ours.format is not JSON:
            return golden
        old, new, there = ((*path, Layer("json")) for path in (old, new, there))
        tree = self._merged(old, new, there, ours.reading.tree, theirs.reading.tree)
        if _outline(tree) != _outline(ours.reading.tree):
            return _json(tree)
        return splice(golden, ours.reading.spans(), dict(flatten(tree)))

    def _keys(self, path: ValuePath, golden: dict[str, Value], live: dict[str, Value]) -> list[_Slot]:
        renamed = self._lined_up.get(path, {})
        pairs: list[_Slot] = [(key, name if (name := renamed.get(key, key)) in live else None) for key in golden]
        added = (key for key in live if key not in golden and self._wants((*path, key), "added"))
        return [*self._without_removed(path, pairs), *((None, key) for key in added)]

    def _positions(self, path: ValuePath, golden: list[Value], live: list[Value]) -> list[_Slot]:
        """An added element goes before the first of those that follow it in the live list."""
        pairs = self._lined_up.get(path, {})
        slots = self._without_removed(path, [(i, pairs.get(i)) for i in range(len(golden))])
        if self._wants(path, "order"):
            slots.sort(key=lambda slot: slot[0] if slot[1] is None else slot[1])  # type: ignore[arg-type,return-value]
        unpaired = set(range(len(live))) - set(pairs.values())
        added = sorted((j for j in unpaired if self._wants((*path, j), "added")), reverse=True)
        merged: list[_Slot] = []
        for ours, theirs in slots:
            while added and isinstance(theirs, int) and added[-1] < theirs:
                merged.append((None, added.pop()))
            merged.append((ours, theirs))
        return merged + [(None, j) for j in reversed(added)]

    def _without_removed(self, path: ValuePath, slots: Sequence[_Slot]) -> list[_Slot]:
        gone = {ours for ours, theirs in slots if ours is not None and self._wants((*path, ours), "removed")}
        self._moved.update(((*path, step), None) for step in gone)
        return [slot for slot in slots if slot[0] not in gone]

    def _taken(self, new: ValuePath, there: ValuePath, old: ValuePath | None, live: Value) -> Value:
        if isinstance(live, dict):
            return {key: self._taken((*new, key), (*there, key), None, child) for key, child in live.items()}
        if isinstance(live, list):
            return [self._taken((*new, n), (*there, n), None, child) for n, child in enumerate(live)]
        value, noise = self._take(live, there, old)
        if noise:
            self._new_noise[format_address(new)] = noise
        return value

    def _wants(self, path: ValuePath, kind: str) -> bool:
        return (format_address(path), kind) in self._accepted

    def _is_taken(self, path: ValuePath) -> bool:
        """Whether the live value replaces the golden one whole. A body that is gone is replaced by none."""
        kinds = ("value", "type", "null", "format", "band", *("removed",) * (len(path) == 1))
        return any(self._wants(path, kind) for kind in kinds)


def _headers(golden: Headers, live: Headers, values: dict[str, Value]) -> Headers:
    """The golden's lines for the values that are as they were, and new lines for the others."""
    before, spelled = header_values(golden), {name.lower(): name for name, _ in (*live, *golden)}
    changed = {name: value for name, value in values.items() if before.get(name) != value}
    lines = []
    for name, value in (*golden, *((spelled[name], "") for name in changed if name not in before)):
        if new := changed.pop(name.lower(), None):
            lines += [(name, each) for each in (new if isinstance(new, list) else [new])]
        elif new == "" or (name.lower() in values and before.get(name.lower()) == values[name.lower()]):
            lines.append((name, "" if new == "" else value))
    return tuple(lines)


def _outline(tree: Value) -> dict[ValuePath, Value]:
    """Where a tree has leaves. An empty object or list is none that can be spliced."""
    return {path: value if isinstance(value, dict | list) else None for path, value in flatten(tree)}


def _json(value: Value) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(key)}:{_json(child)}" for key, child in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
