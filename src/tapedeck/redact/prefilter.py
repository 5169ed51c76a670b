"""Shortcuts through a message, most of which is plainly no secret. They change the cost, never the result.

Skimming drops the values that no search could find: plain words, numbers, times and ids under ordinary names. One of
them may still be a secret known from elsewhere, so the sanitizer checks the result, and starts again if it is.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from tapedeck.content.address import Layer, ValuePath
from tapedeck.content.format_detection import Document
from tapedeck.content.names_and_ids import UUID
from tapedeck.content.value_tree import Value
from tapedeck.content.view import View, with_body
from tapedeck.model.exchange import Headers, Message, Request
from tapedeck.redact.detect_by_context import key_suggests_secret, key_suggests_secret_siblings
from tapedeck.redact.detect_by_name import hint_for_header
from tapedeck.redact.detect_in_text import detect_by_shape, detect_by_wording

_WORD = rf"(?:(?<=s/){UUID.pattern}|[A-Za-z][a-z]{{0,13}}+\d{{0,2}}+|[A-Z]{{2,6}}+|\d{{1,10}}+(?![ -]\d++[ -]\d))"
_WORDS = rf"{_WORD}(?:(?:[,.!?]? |[/_.-]){_WORD})*+[.!?/]?"
_is_plain = re.compile(
    rf"(?:https?://[a-z\d.-]++(?::\d++)?/|/)?{_WORDS}|\d{{4}}-\d\d-\d\d(?:[T ][\d:.]{{5,18}}+(?:Z|[+-][\d:]{{2,5}})?)?"
    rf"|{UUID.pattern}|(?=\d*+[a-f])[\da-f]++|",
    re.ASCII,
).fullmatch
_KEY_END = re.compile(rb'"\s++:')
_ODD_ESCAPE = re.compile(rb'\\u00[2-7]|\\\\":')
_DESCRIBES_THE_MESSAGE = re.compile(
    r"accept(?:-.*)?|content-(?:type|length|encoding|language)|cache-control|vary|host|date|server|user-agent|sec-ch-.*"
)
_MUTE = frozenset({bool, type(None), Decimal})
_SHORTEST_CARD = 10**14
_is_telling = lru_cache(maxsize=16384)(key_suggests_secret)
_is_plain_again = lru_cache(maxsize=4096)(_is_plain)


def drop_plain_values(view: View[Any]) -> dict[str, Value] | None:
    """The message's tree without its plain values, unless it has a body that cannot be skimmed."""
    tree = {root: value for root, value in view.tree.items() if root != "status"}
    tree["header"] = {name: value for name, value in tree["header"].items() if not _is_plain_header(name, str(value))}
    if isinstance(view.message, Request) and _is_plain(view.message.target.partition("?")[0]):
        del tree["path"]
    if view.body and (rest := _skimmed_body(view.body, view.message.body)) is not None:
        return tree | {"$": rest}
    return None if view.body else tree


def splice_prefiltered[M: Message](view: View[M], edits: Mapping[ValuePath, Value]) -> M:
    """As `View.splice`, for a skimmed view. A string that stands only where it is to be replaced needs no search."""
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


@lru_cache(maxsize=256)
def _spliced_headers(headers: Headers, edits: tuple[tuple[ValuePath, Value], ...]) -> Headers:
    return View(Message(headers=headers)).splice(dict(edits)).headers


def _skimmed_body(body: Document, raw: bytes) -> Value:
    """None for all but JSON that hides nothing from its tree."""
    if body.format.name != "json" or not isinstance(body.parsed.tree, (dict, list)) or b"\0" in raw:
        return None
    if (b"\\" in raw and _ODD_ESCAPE.search(raw)) or _KEY_END.search(raw):
        return None
    sizes: list[int] = []
    rest = _skim(body.parsed.tree, sizes)
    no_key_repeats = sum(sizes) == raw.count(b'":') - raw.count(b'\\":')
    return rest if no_key_repeats else None


def _skim(node: Value, sizes: list[int], whole: bool = False) -> Value:
    """`sizes` gets the size of each object. An emptied element keeps its place, so that paths stay true."""
    if type(node) is list:
        return [_skim(c, sizes, whole or type(c) is list) if whole or _may_tell(c) else {} for c in node]
    if type(node) is not dict:
        return node
    sizes.append(len(node))
    if whole or _any_tells(tuple(node)):
        return {key: _skim(child, sizes, whole or _is_telling(key)) for key, child in node.items()}
    return {key: _skim(child, sizes) for key, child in node.items() if type(child) not in _MUTE and _may_tell(child)}


def _may_tell(value: Value) -> bool:
    kind = type(value)
    if kind is str:
        return not (_is_plain_again if len(value) < 64 else _is_plain)(value)
    return kind is dict or kind is list or (kind is int and abs(value) >= _SHORTEST_CARD)


@lru_cache(maxsize=1024)
def _is_plain_header(name: str, value: str) -> bool:
    if _DESCRIBES_THE_MESSAGE.fullmatch(name):
        return "%" not in value and not any(detect_by_shape(value)) and not any(detect_by_wording(value))
    return not _is_telling(name) and not hint_for_header(name) and _is_plain(value) is not None


@lru_cache(maxsize=1024)
def _any_tells(keys: tuple[str, ...]) -> bool:
    """Whether an object must be kept, for what its keys say of its values or for what they are themselves."""
    odd = (key for key in keys if not (len(key) < 15 and key.isidentifier()) and not _is_plain(key))
    return any(map(_is_telling, keys)) or any(map(key_suggests_secret_siblings, keys)) or any(odd)
