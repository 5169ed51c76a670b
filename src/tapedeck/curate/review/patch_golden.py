"""Patch a golden message: take the accepted differences from the live one, and leave the rest as it was."""

import json
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from urllib.parse import quote, urlencode, urlunsplit

from msgspec import UNSET, Raw
from msgspec.structs import replace

from tapedeck.content.address import BODY_ROOTS, Layer, PathStep, ValuePath, format_address, lies_within, parse_address
from tapedeck.content.compared_messages import ComparedView
from tapedeck.content.formats.json import JSON
from tapedeck.content.value_tree import Element, Value, splice
from tapedeck.content.view import flatten, header_values, open_nested, with_body
from tapedeck.model.exchange import Headers, Request, Response
from tapedeck.model.suite import Noise
from tapedeck.model.verdict import Difference
from tapedeck.storage.suite.bodies import restore_json, store_body
from tapedeck.verdict.compare.tree_diff import Alignment

type ToGoldenLeaf = Callable[[Value, ValuePath, ValuePath | None], tuple[Value, tuple[Noise, ...]]]
"""Takes a live leaf, its path and that of the golden leaf it replaces. Returns the leaf to store, and its noise."""
type _StepPair = tuple[PathStep | None, PathStep | None]
"""A child's key or index in the golden and in the live answer. It is None on the side that lacks the child."""


class InseparableError(Exception):
    """In this body format, the accepted differences cannot be applied without the others."""


class GoldenPatch:
    """Builds `message`, the golden with the accepted differences applied. It may raise `InseparableError`."""

    def __init__(
        self,
        golden: Request | Response,
        live: Request | Response,
        alignment: Alignment,
        accepted: Iterable[Difference],
        to_golden: ToGoldenLeaf,
    ) -> None:
        self._golden, self._live, self._alignment, self._to_golden = (
            ComparedView(golden),
            ComparedView(live),
            alignment,
            to_golden,
        )
        self._accepted = {(difference.path, difference.kind) for difference in accepted}
        paths = [parse_address(address) for address, _ in self._accepted]
        self._accepted_prefixes = {path[:depth] for path in paths for depth in range(len(path) + 1)}
        self._moved: dict[ValuePath, ValuePath | None] = {}
        self._replaced: set[ValuePath] = set()
        self._reordered = False
        self._new_noise: dict[str, tuple[Noise, ...]] = {}
        self.message = self._patch_message()

    def relocated(self, path: ValuePath) -> ValuePath | None:
        """The new path of the golden value at this path, or None if it was removed."""
        for depth in range(len(path), 0, -1):
            if path[:depth] in self._moved:
                new = self._moved[path[:depth]]
                return None if new is None else new + path[depth:]
        return path

    def noise(self, old: dict[str, tuple[Noise, ...]]) -> dict[str, tuple[Noise, ...]]:
        """The noise of the patched golden: the old noise at its new addresses, and that of the accepted values."""
        kept = {}
        for address, noise in old.items():
            path = parse_address(address)
            if lies_within(path, self._replaced):
                noise = tuple(each for each in noise if each.kind == "optional" and path in self._replaced)
            if noise and (new := self.relocated(path)):
                kept[format_address(new)] = noise
        return kept | {address: (*noise, *kept.get(address, ())) for address, noise in self._new_noise.items()}

    def _patch_message(self) -> Request | Response:
        golden, live = self._golden, self._live
        values = self._merge(("header",), ("header",), ("header",), golden.tree["header"], live.tree["header"])
        headers = _patch_headers(golden.message.headers, live.message.headers, values)
        ours, theirs = (next((root for root in BODY_ROOTS if root in view.tree), "body") for view in (golden, live))
        body, flaw = golden.message.body, golden.message.flaw
        if ("body",) in self._accepted_prefixes or self._is_replaced((ours,)) or self._is_accepted((theirs,), "added"):
            self._replaced.add((ours,))
            tree = self._copy_live((theirs,), (theirs,), (ours,), live.tree.get(theirs))
            body, flaw = live.splice(dict(flatten(tree, (theirs,)))).body, live.message.flaw
        elif (ours,) in self._accepted_prefixes:
            body = self._serialize_body(
                ours, self._merge((ours,), (ours,), (ours,), golden.tree[ours], live.tree[ours])
            )
        patched = with_body(replace(golden.message, headers=headers, flaw=flaw), body)
        if ("status", "value") in self._accepted:
            return replace(patched, status=live.tree["status"])
        if isinstance(patched, Request) and {("path",), ("query",)} & self._accepted_prefixes:
            return replace(patched, target=self._patch_target())
        return patched

    def _patch_target(self) -> str:
        trees = self._golden.tree, self._live.tree
        path, query = (self._merge((r,), (r,), (r,), trees[0][r], trees[1][r]) for r in ("path", "query"))
        return urlunsplit(("", "", "/" + "/".join(quote(each, ":@") for each in path), urlencode(query, True), ""))

    def _serialize_body(self, root: str, tree: Value) -> bytes:
        """The body for a merged tree. Only JSON is written anew; other formats are spliced into either side's text."""
        leaves, golden = dict(flatten(tree, (root,))), self._golden
        if not self._reordered and _structure(tree) == _structure(golden.tree[root]):
            return golden.splice(leaves).body
        if "json" in (stored := store_body(golden.message.body)):
            return restore_json(Raw(_to_json(tree).encode(errors="backslashreplace")), stored.get("style", ""))
        if _structure(tree) != _structure(self._live.tree[root]):
            raise InseparableError
        return self._live.splice(leaves).body

    def _merge(self, old: ValuePath, new: ValuePath, live_path: ValuePath, golden: Value, live: Value) -> Value:
        """Apply the accepted differences below a value, whose path is `old` in the golden and `new` in the result."""
        self._moved[old] = new
        if old not in self._accepted_prefixes or live is UNSET:
            return golden
        if self._is_replaced(old):
            self._replaced.add(old)
            return self._copy_live(new, live_path, old, live)
        if isinstance(golden, str):
            return self._merge_nested_json(old, new, live_path, golden, live)
        if not isinstance(golden, dict | list):
            return golden
        self._reordered |= isinstance(golden, Element) and self._is_accepted(old, "order")
        steps = (
            self._pair_keys(old, golden, live) if isinstance(golden, dict) else self._pair_positions(old, golden, live)
        )
        children = {}
        for number, (ours, theirs) in enumerate(steps):
            step = number if isinstance(golden, list) else theirs if ours is None else ours
            children[step] = self._merge_child((old, new, live_path), (ours, theirs), step, golden, live)
        return children if isinstance(golden, dict) else list(children.values())

    def _merge_child(
        self, paths: tuple[ValuePath, ValuePath, ValuePath], pair: _StepPair, step: Value, golden: Value, live: Value
    ) -> Value:
        (old, new, live_path), (ours, theirs) = paths, pair
        if theirs is None:
            assert ours is not None
            self._moved[(*old, ours)] = (*new, step)
            return golden[ours]
        if ours is None:
            return self._copy_live((*new, step), (*live_path, theirs), None, live[theirs])
        return self._merge((*old, ours), (*new, step), (*live_path, theirs), golden[ours], live[theirs])

    def _merge_nested_json(
        self, old: ValuePath, new: ValuePath, live_path: ValuePath, golden: str, live: Value
    ) -> Value:
        """Merge JSON inside a string value by value, since that is how it is compared."""
        ours, theirs = open_nested(golden, old), open_nested(live, live_path)
        if not ours or not theirs or ours.format is not JSON:
            return golden
        old, new, live_path = ((*path, Layer("json")) for path in (old, new, live_path))
        tree = self._merge(old, new, live_path, ours.parsed.tree, theirs.parsed.tree)
        if _structure(tree) != _structure(ours.parsed.tree):
            return _to_json(tree)
        return splice(golden, ours.parsed.spans(), dict(flatten(tree)))

    def _pair_keys(self, path: ValuePath, golden: dict[str, Value], live: dict[str, Value]) -> list[_StepPair]:
        renamed = self._alignment.get(path, {})
        pairs: list[_StepPair] = [(key, name if (name := renamed.get(key, key)) in live else None) for key in golden]
        added = (key for key in live if key not in golden and self._is_accepted((*path, key), "added"))
        return [*self._without_removed(path, pairs), *((None, key) for key in added)]

    def _pair_positions(self, path: ValuePath, golden: list[Value], live: list[Value]) -> list[_StepPair]:
        """Pair the elements of two lists. An added one goes before the first that follows it in the live list."""
        pairs = self._alignment.get(path, {})
        steps = self._without_removed(path, [(i, pairs.get(i)) for i in range(len(golden))])
        if self._is_accepted(path, "order"):
            steps.sort(key=lambda pair: pair[0] if pair[1] is None else pair[1])  # type: ignore[arg-type,return-value]
        unpaired = set(range(len(live))) - set(pairs.values())
        added = sorted((j for j in unpaired if self._is_accepted((*path, j), "added")), reverse=True)
        merged: list[_StepPair] = []
        for ours, theirs in steps:
            while added and isinstance(theirs, int) and added[-1] < theirs:
                merged.append((None, added.pop()))
            merged.append((ours, theirs))
        return merged + [(None, j) for j in reversed(added)]

    def _without_removed(self, path: ValuePath, steps: Sequence[_StepPair]) -> list[_StepPair]:
        gone = {ours for ours, theirs in steps if ours is not None and self._is_accepted((*path, ours), "removed")}
        self._moved.update(((*path, step), None) for step in gone)
        return [pair for pair in steps if pair[0] not in gone]

    def _copy_live(self, new: ValuePath, live_path: ValuePath, old: ValuePath | None, live: Value) -> Value:
        if isinstance(live, dict):
            return {key: self._copy_live((*new, key), (*live_path, key), None, child) for key, child in live.items()}
        if isinstance(live, list):
            return [self._copy_live((*new, n), (*live_path, n), None, child) for n, child in enumerate(live)]
        value, noise = self._to_golden(live, live_path, old)
        if noise:
            self._new_noise[format_address(new)] = noise
        return value

    def _is_accepted(self, path: ValuePath, kind: str) -> bool:
        return (format_address(path), kind) in self._accepted

    def _is_replaced(self, path: ValuePath) -> bool:
        """Whether the live value replaces the whole golden one. A removed body is replaced by an empty one."""
        body_is_gone = len(path) == 1 and self._is_accepted(path, "removed")
        return body_is_gone or any(self._is_accepted(path, k) for k in ("value", "type", "null", "format", "band"))


def _patch_headers(golden: Headers, live: Headers, values: dict[str, Value]) -> Headers:
    """Headers with these values. The golden's lines are kept where the value has not changed."""
    before, spelled = header_values(golden), {name.lower(): name for name, _ in (*live, *golden)}
    changed = {name: value for name, value in values.items() if before.get(name) != value}
    lines = []
    for name, value in (*golden, *((spelled[name], "") for name in changed if name not in before)):
        if new := changed.pop(name.lower(), None):
            lines += [(name, each) for each in (new if isinstance(new, list) else [new])]
        elif new == "" or (name.lower() in values and before.get(name.lower()) == values[name.lower()]):
            lines.append((name, "" if new == "" else value))
    return tuple(lines)


def _structure(tree: Value) -> dict[ValuePath, Value]:
    """The paths of a tree's leaves. Empty objects and lists keep their value, since they cannot be spliced."""
    return {path: value if isinstance(value, dict | list) else None for path, value in flatten(tree)}


def _to_json(value: Value) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_to_json(key)}:{_to_json(child)}" for key, child in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_to_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
