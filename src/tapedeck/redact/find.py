"""Where a message holds secrets: by name, by context, by a known place and by shape."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tapedeck.content.address import BODY_ROOTS, Layer, Path, spell
from tapedeck.content.tree import Value
from tapedeck.content.view import Leaf
from tapedeck.content.words import looks_generated, names_an_id
from tapedeck.model.exchange import Request, SecretKind
from tapedeck.redact import names
from tapedeck.redact.shapes import by_shape, by_wording
from tapedeck.redact.sheet import Sheet

_COOKIE_LAYERS = (Layer("cookie"), Layer("cookies"))
_CARRIERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie", "basic"})
_PROSE = re.compile(r"[^\W\d_]+(?:[ ,'’-]+\w+)*[.!]?")
_QUOTES = "\"'<> \t\r\n"


class Found(NamedTuple):
    leaf: int
    """Its leaf's position in the sheet."""
    start: int
    end: int
    kind: SecretKind
    sure: bool = False
    """Its shape alone shows what it is."""


def find(sheet: Sheet, request: Request) -> Iterator[Found]:
    """What the message's own content shows to be secret. A secret comes before anything found inside it."""
    in_store = any(map(names.is_store, request.target.partition("?")[0].split("/")[:-1]))
    is_error = getattr(sheet.view.message, "status", 0) >= 400
    for number, leaf in enumerate(sheet.leaves):
        naming = _naming(sheet, leaf, in_store)
        value = sheet.texts[number].strip(_QUOTES)
        if naming and value and (naming.numbers or isinstance(leaf.value, str)) and naming.fits(value):
            complaint = (is_error or "errors" in leaf.labels) and _PROSE.fullmatch(value)  # password: is too short
            if not (complaint and naming.kind == "credential" and (" " in value or value.islower())):
                start = sheet.texts[number].index(value)
                yield Found(number, start, start + len(value), naming.kind)
    for sighting in by_shape(sheet.text):
        place = sheet.locate(sighting.start, sighting.end)
        if place and not _mistaken(sheet, *place):
            yield Found(*place, sighting.kind, sure=True)
    for sighting in by_wording(sheet.text):
        place = sheet.locate(sighting.start, sighting.end)
        if place and sheet.is_free_text(place[0]):
            yield Found(*place, sighting.kind)


def find_at(sheet: Sheet, addresses: Collection[str]) -> Iterator[Found]:
    """The values at addresses that held a credential before."""
    for number, leaf in enumerate(sheet.leaves) if addresses else ():
        if names.is_distinctive(sheet.texts[number]) and spell(leaf.path, general=True) in addresses:
            yield Found(number, 0, len(sheet.texts[number]), "credential")


def find_in_keys(tree: Value) -> Iterator[tuple[str, SecretKind]]:
    """An object may be keyed by e-mail addresses or tokens."""
    keys: set[str] = set()
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            keys.update(node)
        stack += [
            child for child in (node.values() if isinstance(node, dict) else node) if isinstance(child, dict | list)
        ]
    text = "\n".join(key for key in keys if not key.isidentifier() or len(key) > 19)
    return ((text[start:end], kind) for start, end, kind in by_shape(text))


def _naming(sheet: Sheet, leaf: Leaf, in_store: bool) -> names.Naming | None:
    path, label = leaf.path, leaf.label
    if label in _CARRIERS:
        return None if leaf.opens else names.naming("credential" if "authorization" in leaf.labels else label)
    if path[-1] == "value" and any(step in _COOKIE_LAYERS for step in path[-3:-1]):
        is_named = label != "" and label not in _CARRIERS
        return names.naming("credential" if is_named and len(leaf.value) >= 8 else label)
    if _in_url_path(path):
        before = sheet.view.get((*path[:-1], path[-1] - 1)) if isinstance(path[-1], int) and path[-1] else ""
        named = names.naming(before)
        return names.naming("signature") if named and named.kind == "credential" and not before.endswith("s") else None
    if named := names.naming(label):
        return named
    if path[0] == "query" or "query" in leaf.labels[-2:-1]:
        return names.naming_in_query(label)
    if path[0] in BODY_ROOTS and not leaf.opens and (in_store or any(map(names.is_store, leaf.labels[-2:-1]))):
        return names.naming_in_store(label) if path[:2] != ("/", "html") else None
    return None


def _in_url_path(path: Path) -> bool:
    return path[-2:-1] == ("path",) and (len(path) == 2 or path[-3] == Layer("url"))


def _mistaken(sheet: Sheet, leaf: int, start: int, end: int) -> bool:
    """One long id in ten passes for a card number. And an escape is no part of the address that follows it."""
    text = sheet.texts[leaf][start:end]
    if text.isdigit():
        return names_an_id(sheet.leaves[leaf].label) and "number" not in sheet.leaves[leaf].label.lower()
    return "@" in text and not sheet.is_free_text(leaf)


def generated_values(sheet: Sheet) -> Iterator[Found]:
    """Everything that could be a token, for a response that cannot be trusted to keep its tokens where they were."""
    for number, text in enumerate(sheet.texts):
        if len(text) >= 16 and not sheet.leaves[number].opens and looks_generated(text):
            yield Found(number, 0, len(text), "credential")
