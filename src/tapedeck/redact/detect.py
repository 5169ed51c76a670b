"""Run all the detectors on a message: by name, by context, by a known address, by shape and by wording."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from tapedeck.content.address import Layer, format_address
from tapedeck.content.names_and_ids import is_id_name, looks_generated, split_words
from tapedeck.content.value_tree import Blob, Value
from tapedeck.content.view import Leaf
from tapedeck.model.exchange import Request, SecretKind
from tapedeck.redact.detect_by_context import ContextDetector, find_csv_cells
from tapedeck.redact.detect_by_name import hint_for_name, is_distinctive
from tapedeck.redact.detect_in_text import TextDetection, detect_by_shape, detect_by_wording
from tapedeck.redact.leaf_index import LeafIndex

_PROSE = re.compile(r"[^\W\d_]+(?:[ ,'’-]+\w+)*[.!?:]?")
_SCOPED_KEY = re.compile(r"[^/\s]+(?=/\d{8}/[\w-]+/)")
_TOKEN_LIKE = re.compile(r"[\w+/~|-][\w+/~|.-]{14,}[\w+/-]=*")
_QUOTES = "\"'<> \t\r\n"


class Detection(NamedTuple):
    leaf: int
    """The leaf's number in the `LeafIndex`."""
    start: int
    end: int
    kind: SecretKind
    sure: bool = False
    """Whether it was found by its shape, and so is a secret wherever it stands."""


def detect_secrets(index: LeafIndex, request: Request) -> Iterator[Detection]:
    """Find the secrets that a message itself reveals. A secret comes before anything found inside it."""
    yield from _detect_by_hint(index, request)
    for leaf, start, end, column in find_csv_cells(index) if "line" in index.tree else ():
        if start < end and (hint := hint_for_name(column)) and hint.fits(index.texts[leaf][start:end]):
            yield Detection(leaf, start, end, hint.kind)
    by_shape, by_wording = (_search_text_cached if len(index.text) < 4096 else _search_text)(index.text)
    for found in by_shape:
        place = index.locate(found.start, found.end)
        if place and not _is_false_match(index, *place):
            yield Detection(*place, found.kind, sure=True)
    for found in by_wording:
        place = index.locate(found.start, found.end)
        if place and index.is_free_text(place[0]) and not _is_binary_noise(index, *place, lead=6):
            yield Detection(*place, found.kind)


def detect_at_addresses(index: LeafIndex, addresses: Collection[str]) -> Iterator[Detection]:
    """The values at addresses that held a credential before."""
    for number, leaf in enumerate(index.leaves) if addresses else ():
        if is_distinctive(index.texts[number]) and format_address(leaf.path, general=True) in addresses:
            yield Detection(number, 0, len(index.texts[number]), "credential")


def detect_in_keys(tree: Value) -> Iterator[tuple[str, SecretKind]]:
    """Find the secrets in object keys, such as the e-mail addresses that key a map of users."""
    keys: set[str] = set()
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            keys.update(node)
        children = node.values() if isinstance(node, dict) else node
        stack += [child for child in children if child and isinstance(child, (dict, list))]
    # The dashes end a private key, which would otherwise run on into unrelated keys.
    text = "\n-----\n".join(sorted(key for key in keys if len(key) > 14 or not key.isidentifier()))
    return ((text[start:end], kind) for start, end, kind in detect_by_shape(text))


def detect_possible_tokens(index: LeafIndex) -> Iterator[Detection]:
    """Find everything that could be a token, for a response whose tokens may have moved."""
    for number, text in enumerate(index.texts):
        runs = _TOKEN_LIKE.finditer(text) if index.is_free_text(number) else ()
        yield from (Detection(number, *run.span(), "credential") for run in runs if looks_generated(run[0]))


def _search_text(text: str) -> tuple[list[TextDetection], list[TextDetection]]:
    return list(detect_by_shape(text)), list(detect_by_wording(text))


_search_text_cached = lru_cache(maxsize=256)(_search_text)
"""The prefilter often leaves the same text of many requests: their credentials."""


def _detect_by_hint(index: LeafIndex, request: Request) -> Iterator[Detection]:
    context, status = ContextDetector(index, request), getattr(index.view.message, "status", 0)
    for number, leaf in enumerate(index.leaves):
        hint = context.hint_for(leaf)
        if hint and (hint.numbers or isinstance(leaf.value, str)):
            value = index.texts[number].strip(_QUOTES)
            if value and hint.fits(value) and not (status and _is_caption_or_error(leaf, value, hint.kind, status)):
                start, scoped = index.texts[number].index(value), _SCOPED_KEY.match(value)
                yield Detection(number, start, start + len(scoped[0] if scoped else value), hint.kind)


def _is_caption_or_error(leaf: Leaf, value: str, kind: SecretKind, status: int) -> bool:
    """Whether a response field holds its caption or a validation error instead of its value."""
    if leaf.path[0] == "header" or Layer("url") in leaf.path or not _PROSE.fullmatch(value):
        return False
    repeats_label = set(split_words(leaf.label)[-1:]) & set(split_words(value))
    if repeats_label and value[0].isupper() and not any(map(str.isdigit, value)):
        return not looks_generated(value) and "-" not in value
    if status < 400 and "errors" not in leaf.labels:
        return False
    return (" " in value or value.islower()) if kind == "credential" else value.count(" ") > 1 and not value.istitle()


def _is_false_match(index: LeafIndex, leaf: int, start: int, end: int) -> bool:
    """Whether a shape matched by accident: an id that passes as a card number, or an address that is still escaped."""
    text = index.texts[leaf][start:end]
    if text.isdigit():
        return is_id_name(index.leaves[leaf].label) and "number" not in index.leaves[leaf].label.lower()
    return _is_binary_noise(index, leaf, start, end) or ("@" in text and not index.is_free_text(leaf))


def _is_binary_noise(index: LeafIndex, leaf: int, start: int, end: int, lead: int = 0) -> bool:
    """Whether a match in binary data is not a run of plain text. Compressed data holds every short pattern.

    `lead` is the number of characters before the value that must be plain text too.
    """
    text = index.texts[leaf][max(start - lead, 0) : end]
    is_plain_text = len(text) >= 10 and text.isascii() and text.isprintable()
    return isinstance(index.leaves[leaf].value, Blob) and not is_plain_text
