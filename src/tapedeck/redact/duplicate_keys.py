"""Find and replace values that a JSON parser drops because a later key has the same name."""

import json
from collections.abc import Mapping

from msgspec.structs import replace

from tapedeck.content.value_tree import Value
from tapedeck.content.view import View, with_body
from tapedeck.model.exchange import Message
from tapedeck.redact.leaf_index import LeafIndex


def index_duplicate_keys(sheet: LeafIndex) -> LeafIndex | None:
    """A sheet of the values that a later key of the same name hides in a JSON body."""
    body = sheet.view.body
    hidden: list[Value] = []

    def note(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
        last = dict(pairs)
        hidden.extend({key: value} for key, value in pairs if len(last) < len(pairs) and last[key] is not value)
        return last

    if body and body.format.name == "json" and not sheet.is_prefiltered:
        json.loads(body.text.removeprefix("\ufeff"), object_pairs_hook=note, parse_float=str)
    return (
        LeafIndex(View(replace(sheet.view.message, headers=(), body=json.dumps(hidden).encode()))) if hidden else None
    )


def replace_in_duplicate_keys[M: Message](message: M, texts: Mapping[str, str]) -> M:
    """The message with these strings replaced in its JSON. Raises ValueError if it spells one in an unusual way."""
    if not texts:
        return message
    body = message.body
    for old, new in texts.items():
        literal, made = (json.dumps(text, ensure_ascii=False).encode(errors="replace") for text in (old, new))
        body = body.replace(literal, made)
    left = index_duplicate_keys(LeafIndex(View(with_body(message, body))))
    if left and not texts.keys().isdisjoint(left.texts):
        raise ValueError("a hidden secret is out of reach")
    return with_body(message, body)
