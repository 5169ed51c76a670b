"""The sanitizer's fast path: leave the plain values of a message out of its index. The result stays the same.

A value that was left out may still be a secret known from elsewhere. So the sanitizer searches the bytes of its result,
and starts again with the whole index if it finds one.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from tapedeck.content import jwt
from tapedeck.content.address import Layer, ValuePath
from tapedeck.content.format_detection import Document
from tapedeck.content.formats.json import may_repeat_keys
from tapedeck.content.formats.url import read_target
from tapedeck.content.value_tree import Value
from tapedeck.content.view import NAME_KEYS, Sealed, View, header_values, with_body
from tapedeck.model.exchange import Message, Request
from tapedeck.redact.detect.by_name import hint_for_labels
from tapedeck.redact.detect.by_shape import has_multiline_secret
from tapedeck.redact.detect.by_siblings import hint_by_siblings
from tapedeck.redact.fast_paths.plain_values import (
    has_plain_body,
    holds_secret,
    is_plain_target,
    is_suspect_key,
    is_unencoded,
    may_be_bare_arguments,
    suspect_headers,
)
from tapedeck.redact.text.leaf_index import LeafIndex

_BEARER_JWT = re.compile(rf"Bearer ({jwt.PATTERN.pattern})", re.ASCII)
_SPACE_AFTER_KEY = re.compile(rb'"\s++:')
_UNUSUAL_ESCAPE = re.compile(rb'\\u00[2-7]|\\\\":')
_MOST_DIRECT_EDITS = 32
"""Each direct edit searches the whole body, so more than this are left to `View.splice`."""
_LONGEST_CACHED = 63
"""This bounds the memory that the cache of unencoded texts takes."""


def index_without_plain_values(view: View[Any], *, seal_jwt: bool = False) -> LeafIndex:
    """Index the leaves that may be secrets, or all leaves if that cannot be decided quickly.

    With `seal_jwt`, a bearer JWT may stay unopened. The index is then good only if that token is replaced whole.
    """
    message = view.message
    if may_be_bare_arguments(message):
        return LeafIndex(view)
    tree: dict[str, Value] = {}
    if isinstance(message, Request) and not is_plain_target(message.target):
        tree |= read_target(message.target)
    tree["header"] = header_values(suspect_headers(message.headers))
    if not has_plain_body(message) and view.body:
        pruned = _Pruner().prune_body(view.body, message.body)
        if pruned is None:
            return LeafIndex(view)
        tree["$"] = pruned
    sealed: Sealed = frozenset()
    has_only_headers = len(tree) == 1
    if seal_jwt and has_only_headers:
        bearer = _BEARER_JWT.fullmatch(tree["header"].get("authorization", ""))
        if bearer and jwt.claims(bearer[1]) is not None:
            sealed = frozenset([bearer[1]])
    index = LeafIndex(view, tree, sealed)
    if has_multiline_secret(index.text):
        return LeafIndex(view)
    return index


def differs_only_in_plain_values(golden: Message, live: Message) -> bool:
    """Whether two JSON bodies have the same keys, and each value that differs is plain and has no hint."""
    known = View(golden).body
    body = View(live).body
    if not known or not body or not known.format.name == body.format.name == "json":
        return False
    changed: set[str] = set()
    if not _find_plain_changes(known.parsed.tree, body.parsed.tree, "", changed):
        return False
    if holds_secret(changed) or has_multiline_secret(body.text):
        return False
    return not may_repeat_keys(body.text, body.parsed.tree)


def _find_plain_changes(golden: Value, live: Value, label: str, changed: set[str]) -> bool:
    """Add the values that differ to `changed`. Return False as soon as one is not plain, or the shapes differ."""
    if type(golden) is not type(live):
        return False
    if type(live) is dict:
        if golden.keys() != live.keys():
            return False
        hinted = _keys_to_keep(label, tuple(live))
        for key, child in live.items():
            if child != golden[key] and (key in hinted or not _find_plain_changes(golden[key], child, key, changed)):
                return False
        return True
    if type(live) is list:
        if len(golden) != len(live):
            return False
        for old, new in zip(golden, live, strict=True):
            may_be_row = type(new) is list  # the columns of a table have names
            if new != old and (may_be_row or not _find_plain_changes(old, new, label, changed)):
                return False
        return True
    changed.add(str(live))
    return type(live) is not str or is_unencoded(live)


def splice_prefiltered[M: Message](view: View[M], edits: Mapping[ValuePath, Value]) -> M:
    """Do what `View.splice` does, but replace a JSON string directly if it occurs only at the edited paths."""
    in_body = {path: new for path, new in edits.items() if path[0] == "$"}
    body = _replace_json_strings(view, in_body)
    if body is None:
        return view.splice(edits)
    others = {path: new for path, new in edits.items() if path not in in_body}
    message = view.splice(others) if others else view.message
    return with_body(message, body)


def _replace_json_strings(view: View[Any], edits: Mapping[ValuePath, Value]) -> bytes | None:
    """The body with each edited string replaced in its bytes, or None if the edits cannot be made that way."""
    body: bytes = view.message.body
    if not edits or b"\\" in body or len(edits) > _MOST_DIRECT_EDITS:
        return None
    for path in edits:
        if any(isinstance(step, Layer) for step in path):
            return None
    replacements = Counter((view.get(path), new) for path, new in edits.items())
    for (old, new), count in replacements.items():
        if not isinstance(old, str):
            return None
        literal = json.dumps(old).encode()
        if body.count(literal) != count:
            return None
        body = body.replace(literal, json.dumps(new).encode())
    return body


class _Pruner:
    """Copies the tree of one JSON body without its plain values."""

    def __init__(self) -> None:
        self._dropped: set[Value] = set()
        self._key_count = 0

    def prune_body(self, body: Document, raw: bytes) -> Value:
        """The body's tree without its plain values, or None if the whole body must be indexed.

        Only JSON is pruned, and only if it has no repeated key and no letter or digit written as an escape.
        """
        if body.format.name != "json" or not isinstance(body.parsed.tree, (dict, list)) or b"\0" in raw:
            return None
        if b"\\" in raw and _UNUSUAL_ESCAPE.search(raw):
            return None
        if _SPACE_AFTER_KEY.search(raw):
            return None
        pruned = self._prune(body.parsed.tree, keep_all=False)
        written_keys = raw.count(b'":') - raw.count(b'\\":')
        if self._key_count != written_keys:
            return None
        if holds_secret(set(map(str, self._dropped))):
            return None
        return pruned or {}

    def _prune(self, node: Value, keep_all: bool, label: str = "") -> Value:
        """Return what is left of a node, or None. The elements that are left in a list keep their positions."""
        if type(node) is dict:
            self._key_count += len(node)
            kept_keys = node if keep_all else _keys_to_keep(label, tuple(node))
            fields = {}
            for key, child in node.items():
                is_kept = key in kept_keys
                rest = self._prune(child, is_kept, key)
                if is_kept or rest is not None:
                    fields[key] = rest
            if keep_all:
                return node
            return fields or None
        if type(node) is list:
            elements = []
            for child in node:
                may_be_row = type(child) is list  # the columns of a table have names
                elements.append(self._prune(child, keep_all or may_be_row, label))
            if keep_all or elements.count(None) < len(elements):
                return elements
            return None
        if keep_all:
            return node
        if type(node) is str:
            is_plain = _is_unencoded_cached if len(node) <= _LONGEST_CACHED else is_unencoded
            if not is_plain(node):
                return node
        self._dropped.add(node)
        return None


_is_unencoded_cached = lru_cache(maxsize=4096)(is_unencoded)


@lru_cache(maxsize=1024)
def _keys_to_keep(label: str, keys: tuple[str, ...]) -> set[str]:
    """The keys of an object whose values are indexed however plain they are, with the keys that may label them."""
    kept = set()
    siblings = set(keys)
    for key in keys:
        if is_suspect_key(key) or hint_by_siblings(key, siblings) or hint_for_labels((label, key)):
            kept.add(key)
    if kept:
        kept.update(NAME_KEYS)
    return kept
