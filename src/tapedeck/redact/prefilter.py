"""The sanitizer's fast path: leave the plain values of a message out of its index. The result stays the same.

This module does not know what a secret looks like. A value is left out only if it encodes nothing and the context
detector's tables give it no hint. The text detectors then run once over all that was left out, and if they find
anything, the whole message is indexed. A value that was left out may also be a secret known from elsewhere, so the
sanitizer searches the bytes of its result, and starts again with the whole index if it finds one.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from tapedeck.content.address import Layer, ValuePath
from tapedeck.content.format_detection import Document
from tapedeck.content.names_and_ids import UUID
from tapedeck.content.value_tree import Value
from tapedeck.content.view import NAME_KEYS, View, leaves_of, with_body
from tapedeck.model.exchange import Headers, Message, Request
from tapedeck.redact.detect import detect_in_keys, detect_secrets
from tapedeck.redact.detect_by_context import hint_by_siblings, key_suggests_secret
from tapedeck.redact.detect_by_name import hint_for_header, hint_for_labels
from tapedeck.redact.detect_by_role import hint_after_segment
from tapedeck.redact.detect_by_wording import detect_by_wording
from tapedeck.redact.detect_in_text import detect_by_shape, has_multiline_secret
from tapedeck.redact.leaf_index import LeafIndex

_WORD = rf"(?:{UUID.pattern}|[A-Za-z][a-z]{{0,13}}+\d{{0,2}}+|[A-Z]{{2,6}}+|\d{{1,10}}+)"
_WORDS = rf"{_WORD}(?:(?:[,.!?]? |[/_.-]){_WORD})*+[.!?/]?"
_UNENCODED = re.compile(
    rf"(?:https?://[a-z\d.-]++(?::\d++)?/|/)?{_WORDS}|\d{{4}}-\d\d-\d\d[T ][\d:.]{{5,18}}+(?:Z|[+-][\d:]{{2,5}})?"
    r"|[\da-f]*+",
    re.ASCII,
)
"""Words, URLs without a query, times and hex ids: text with no escape, no base64 and no fields of its own."""
_SPACE_AFTER_KEY = re.compile(rb'"\s++:')
_UNUSUAL_ESCAPE = re.compile(rb'\\u00[2-7]|\\\\":')


def index_without_plain_values(view: View[Any]) -> LeafIndex:
    """Index the leaves that may be secrets, or all leaves if that cannot be decided quickly."""
    pruner = _Pruner()
    tree = pruner.prune_message(view)
    dropped = "\n".join(map(str, pruner.dropped))
    if tree is None or any(detect_by_shape(dropped)) or any(detect_by_wording(dropped)):
        return LeafIndex(view)
    index = LeafIndex(view, tree)
    return LeafIndex(view) if has_multiline_secret(index.text) else index


def splice_prefiltered[M: Message](view: View[M], edits: Mapping[ValuePath, Value]) -> M:
    """Do what `View.splice` does, but replace a JSON string directly if it occurs only at the edited paths."""
    body = view.message.body
    in_body = {path: new for path, new in edits.items() if path[0] == "$"}
    if not in_body and all(path[0] == "header" for path in edits):
        return replace(view.message, headers=_spliced_headers(view.message.headers, tuple(edits.items())))
    if not in_body or b"\\" in body or len(in_body) > 32:
        return view.splice(edits)
    if any(isinstance(step, Layer) for path in in_body for step in path):
        return view.splice(edits)
    pairs = Counter((view.get(path), new) for path, new in in_body.items())
    for (old, new), count in pairs.items():
        literal = json.dumps(old).encode() if isinstance(old, str) else b""
        if not literal or body.count(literal) != count:
            return view.splice(edits)
        body = body.replace(literal, json.dumps(new).encode())
    others = {path: new for path, new in edits.items() if path not in in_body}
    return with_body(view.splice(others) if others else view.message, body)


@lru_cache(maxsize=1024)
def is_harmless_header(name: str, value: str) -> bool:
    """Whether the detectors find nothing in a header, and none of its values is encoded. Most headers repeat."""
    request = Request(method="GET", target="", headers=((name, value),))
    index = LeafIndex(View(request))
    is_unencoded = all(text.lower() in value.lower() for text in index.texts)
    return is_unencoded and not has_multiline_secret(index.text) and not any(detect_secrets(index, request))


class _Pruner:
    """Copies the tree of one message without its plain values."""

    def __init__(self) -> None:
        self.dropped: set[Value] = set()
        self._key_count = 0

    def prune_message(self, view: View[Any]) -> dict[str, Value] | None:
        """None if the message has a body that cannot be pruned."""
        tree = {root: value for root, value in view.tree.items() if root != "status"}
        tree["header"] = {name: value for name, value in tree["header"].items() if not self._drop_header(name, value)}
        if isinstance(view.message, Request) and self._prune(view.message.target.partition("?")[0], False) is None:
            del tree["path"]
        if view.body:
            tree["$"] = self._prune_body(view.body, view.message.body)
        return None if view.body and tree["$"] is None else tree

    def _prune_body(self, body: Document, raw: bytes) -> Value:
        """None unless the body is JSON with no repeated key and no letter or digit written as an escape."""
        if body.format.name != "json" or not isinstance(body.parsed.tree, (dict, list)) or b"\0" in raw:
            return None
        if (b"\\" in raw and _UNUSUAL_ESCAPE.search(raw)) or _SPACE_AFTER_KEY.search(raw):
            return None
        pruned = self._prune(body.parsed.tree, False) or {}
        return pruned if self._key_count == raw.count(b'":') - raw.count(b'\\":') else None

    def _prune(self, node: Value, keep_all: bool, label: str = "") -> Value:
        """Return what is left of a node, or None. The elements that are left in a list keep their positions."""
        if type(node) is dict:
            self._key_count += len(node)
            kept = node if keep_all else _keys_to_keep(label, tuple(node))
            fields = {}
            for key, child in node.items():
                if (rest := self._prune(child, key in kept, key)) is not None or key in kept:
                    fields[key] = rest
            return node if keep_all else fields or None
        if type(node) is list:  # an inner list may be a row of a table, whose columns have names
            elements = [self._prune(child, keep_all or type(child) is list, label) for child in node]
            return elements if keep_all or elements.count(None) < len(elements) else None
        if keep_all or (type(node) is str and not (_is_plain_cached if len(node) < 64 else _is_plain)(node)):
            return node
        self.dropped.add(node)
        return None

    def _drop_header(self, name: str, value: Value) -> bool:
        if _is_suspect_key(name) or hint_for_header(name):
            return False
        return self._prune(value, False) is None or is_harmless_header(name, value)


def _is_plain(text: str) -> bool:
    return bool(_UNENCODED.fullmatch(text)) and not ("/" in text and any(map(hint_after_segment, text.split("/")[:-1])))


_is_plain_cached = lru_cache(maxsize=4096)(_is_plain)


@lru_cache(maxsize=1024)
def _keys_to_keep(label: str, keys: tuple[str, ...]) -> set[str]:
    """The keys of an object whose values are indexed however plain they are, with the keys that may label them."""
    kept = {key for key in keys if _is_suspect_key(key) or hint_by_siblings(key.lower(), keys)}
    kept.update(key for key in keys if hint_for_labels((label, key)))
    return kept.union(NAME_KEYS) if kept else kept


@lru_cache(maxsize=16384)
def _is_suspect_key(key: str) -> bool:
    """Whether a key gives a hint, is itself a secret, or is the value in a pair of a name and a value."""
    is_pair_value = leaves_of({"$": {key: None}})[0].label != key
    return is_pair_value or key_suggests_secret(key) or any(detect_in_keys({key: None}))


@lru_cache(maxsize=256)
def _spliced_headers(headers: Headers, edits: tuple[tuple[ValuePath, Value], ...]) -> Headers:
    return View(Message(headers=headers)).splice(dict(edits)).headers
