"""Where a message holds secrets: by name, by context, by a known place, by shape and by wording."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from tapedeck.content.address import Layer, format_address
from tapedeck.content.names_and_ids import is_id_name, looks_generated, split_words
from tapedeck.content.value_tree import Blob, Value
from tapedeck.content.view import Leaf
from tapedeck.model.exchange import Request, SecretKind
from tapedeck.redact import detect_by_name
from tapedeck.redact.detect_by_context import ContextDetector, find_csv_cells
from tapedeck.redact.detect_in_text import TextDetection, detect_by_shape, detect_by_wording
from tapedeck.redact.leaf_index import LeafIndex

_PROSE = re.compile(r"[^\W\d_]+(?:[ ,'’-]+\w+)*[.!?:]?")
_SCOPED_KEY = re.compile(r"[^/\s]+(?=/\d{8}/[\w-]+/)")
_RUN = re.compile(r"[\w+/~|-][\w+/~|.-]{14,}[\w+/-]=*")
_QUOTES = "\"'<> \t\r\n"


class Detection(NamedTuple):
    leaf: int
    """Its leaf's position in the sheet."""
    start: int
    end: int
    kind: SecretKind
    sure: bool = False
    """Its shape alone shows what it is."""


def detect_secrets(sheet: LeafIndex, request: Request) -> Iterator[Detection]:
    """What the message's own content shows to be secret. A secret comes before anything found inside it."""
    yield from _by_name(sheet, request)
    for leaf, start, end, column in find_csv_cells(sheet) if "line" in sheet.tree else ():
        if (
            start < end
            and (naming := detect_by_name.hint_for_name(column))
            and naming.fits(sheet.texts[leaf][start:end])
        ):
            yield Detection(leaf, start, end, naming.kind)
    shaped, worded = (_recent_sightings if len(sheet.text) < 4096 else _sightings)(sheet.text)
    for sighting in shaped:
        place = sheet.locate(sighting.start, sighting.end)
        if place and not _mistaken(sheet, *place):
            yield Detection(*place, sighting.kind, sure=True)
    for sighting in worded:
        place = sheet.locate(sighting.start, sighting.end)
        if place and sheet.is_free_text(place[0]) and not _is_chance(sheet, *place, lead=6):
            yield Detection(*place, sighting.kind)


def _sightings(text: str) -> tuple[list[TextDetection], list[TextDetection]]:
    return list(detect_by_shape(text)), list(detect_by_wording(text))


_recent_sightings = lru_cache(maxsize=256)(_sightings)
"""Skimming often leaves the same of one request after another: its credentials."""


def detect_at_addresses(sheet: LeafIndex, addresses: Collection[str]) -> Iterator[Detection]:
    """The values at addresses that held a credential before."""
    for number, leaf in enumerate(sheet.leaves) if addresses else ():
        if detect_by_name.is_distinctive(sheet.texts[number]) and format_address(leaf.path, general=True) in addresses:
            yield Detection(number, 0, len(sheet.texts[number]), "credential")


def detect_in_keys(tree: Value) -> Iterator[tuple[str, SecretKind]]:
    """An object may be keyed by e-mail addresses or tokens."""
    keys: set[str] = set()
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            keys.update(node)
        children = node.values() if isinstance(node, dict) else node
        stack += [child for child in children if child and isinstance(child, (dict, list))]
    text = "\n".join(sorted(key for key in keys if len(key) > 14 or not key.isidentifier()))
    return ((text[start:end], kind) for start, end, kind in detect_by_shape(text))


def detect_possible_tokens(sheet: LeafIndex) -> Iterator[Detection]:
    """Everything that could be a token, for a response that cannot be trusted to keep its tokens where they were."""
    for number, text in enumerate(sheet.texts):
        runs = _RUN.finditer(text) if sheet.is_free_text(number) else ()
        yield from (Detection(number, *run.span(), "credential") for run in runs if looks_generated(run[0]))


def _by_name(sheet: LeafIndex, request: Request) -> Iterator[Detection]:
    context, status = ContextDetector(sheet, request), getattr(sheet.view.message, "status", 0)
    for number, leaf in enumerate(sheet.leaves):
        naming = context.naming(leaf)
        if naming and (naming.numbers or isinstance(leaf.value, str)):
            value = sheet.texts[number].strip(_QUOTES)
            if value and naming.fits(value) and not (status and _speaks_of_it(leaf, value, naming.kind, status)):
                start, scoped = sheet.texts[number].index(value), _SCOPED_KEY.match(value)
                yield Detection(number, start, start + len(scoped[0] if scoped else value), naming.kind)


def _speaks_of_it(leaf: Leaf, value: str, kind: SecretKind, status: int) -> bool:
    """Whether a response gives a field's caption, or a complaint about it, in the place of its value."""
    if leaf.path[0] == "header" or Layer("url") in leaf.path or not _PROSE.fullmatch(value):
        return False
    if (
        value[0].isupper()
        and not any(map(str.isdigit, value))
        and set(split_words(leaf.label)[-1:]) & set(split_words(value))
    ):
        return not looks_generated(value) and "-" not in value
    if status < 400 and "errors" not in leaf.labels:
        return False
    return (" " in value or value.islower()) if kind == "credential" else value.count(" ") > 1 and not value.istitle()


def _mistaken(sheet: LeafIndex, leaf: int, start: int, end: int) -> bool:
    """One long id in ten passes for a card number. And an escape is no part of the address that follows it."""
    text = sheet.texts[leaf][start:end]
    if text.isdigit():
        return is_id_name(sheet.leaves[leaf].label) and "number" not in sheet.leaves[leaf].label.lower()
    return _is_chance(sheet, leaf, start, end) or ("@" in text and not sheet.is_free_text(leaf))


def _is_chance(sheet: LeafIndex, leaf: int, start: int, end: int, lead: int = 0) -> bool:
    """Megabytes of compressed data hold every short pattern. Among such bytes, only a run of plain text counts.

    `lead` is how much of the wording before the value belongs to that run.
    """
    text = sheet.texts[leaf][max(start - lead, 0) : end]
    return isinstance(sheet.leaves[leaf].value, Blob) and not (
        len(text) >= 10 and text.isascii() and text.isprintable()
    )
