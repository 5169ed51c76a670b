"""What a message holds beyond its tree: the earlier values of a repeated JSON key, and layers past the limit."""

import json
from collections.abc import Mapping

from msgspec.structs import replace

from tapedeck.content.address import Layer
from tapedeck.content.detect import read_inner
from tapedeck.content.tree import Value
from tapedeck.content.view import View, with_body
from tapedeck.model.exchange import Message
from tapedeck.model.limits import LAYERS
from tapedeck.redact.sheet import Sheet


def check_layers(sheet: Sheet) -> None:
    """Raises ValueError if a value is still encoded at the deepest layer, where no search could see into it."""
    for leaf in sheet.leaves:
        deepest = len(leaf.path) > LAYERS and sum(isinstance(step, Layer) for step in leaf.path) >= LAYERS
        inner = read_inner(leaf.value, leaf.path) if deepest and isinstance(leaf.value, str) else None
        if inner and (inner.format.name != "url" or "=" in leaf.value):
            raise ValueError("too many layers")


def shadowed(sheet: Sheet) -> Sheet | None:
    """A sheet of the values that a later key of the same name hides in a JSON body."""
    body = sheet.view.body
    hidden: list[Value] = []

    def note(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
        last = dict(pairs)
        hidden.extend({key: value} for key, value in pairs if len(last) < len(pairs) and last[key] is not value)
        return last

    if body and body.format.name == "json" and not sheet.is_skimmed:
        json.loads(body.text.removeprefix("\ufeff"), object_pairs_hook=note, parse_float=str)
    return Sheet(View(replace(sheet.view.message, headers=(), body=json.dumps(hidden).encode()))) if hidden else None


def unshadowed[M: Message](message: M, texts: Mapping[str, str]) -> M:
    """The message with these strings replaced in its JSON. Raises ValueError if it spells one in an unusual way."""
    if not texts:
        return message
    body = message.body
    for old, new in texts.items():
        literal, made = (json.dumps(text, ensure_ascii=False).encode(errors="replace") for text in (old, new))
        body = body.replace(literal, made)
    left = shadowed(Sheet(View(with_body(message, body))))
    if left and not texts.keys().isdisjoint(left.texts):
        raise ValueError("a hidden secret is out of reach")
    return with_body(message, body)
