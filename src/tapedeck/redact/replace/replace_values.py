"""Replace the secrets in a message with surrogates, or its surrogates with the values to send.

It works on leaves, so that every layer is written back in its own encoding. A last sweep over the bytes catches what
is outside the leaves, such as object keys.
"""

import json
from collections import defaultdict
from collections.abc import Container, Mapping
from itertools import chain
from typing import Literal

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.value_tree import Value, cast_like, replace_ranges
from tapedeck.content.view import View, with_body
from tapedeck.model.exchange import Message, Request, Surrogate
from tapedeck.redact.known.vault import KnownSecret, Vault
from tapedeck.redact.text.leaf_index import LeafIndex, index_duplicate_keys
from tapedeck.redact.text.spelling_search import Hit, SpellingMatcher

type HitsByLeaf = defaultdict[int, list[Hit[KnownSecret]]]
"""What to replace in each leaf of a `LeafIndex`."""


class SecretReplacer:
    """Rewrites one side of an exchange, and adds a mark for each surrogate that it puts there."""

    def __init__(self, vault: Vault, message: Message, marks: list[Surrogate], *, is_call: bool) -> None:
        self._vault, self._marks, self._is_call = vault, marks, is_call
        self._side: Literal["request", "response"] = "request" if isinstance(message, Request) else "response"

    def edits(self, index: LeafIndex, changes: HitsByLeaf) -> tuple[dict[ValuePath, Value], bool]:
        """Return the new leaves, and whether they are final. What is inside an edited leaf waits for the next round."""
        for start, end, new, entry in self._vault.hits(index.text):
            if place := index.locate(start, end):
                changes[place[0]].append(Hit(place[1], place[2], new, entry))
        edits, finished, hidden = {}, True, set[int]()
        for number in sorted(changes):
            leaf, text, hits = index.leaves[number], index.texts[number], changes[number]
            if number in hidden:
                continue
            if leaf.holds_document and not any(hit.end - hit.start == len(text) for hit in hits):
                inside = {hit.tag for inner in index.below(number) for hit in changes.get(inner, ())}
                hits = [hit for hit in disjoint_hits(hits) if hit.tag not in inside]
                finished = finished and not (hits and inside)
            if hits:
                edits[leaf.path] = cast_like(apply_hits(text, hits), leaf.value)
                self._mark(disjoint_hits(hits), format_address(leaf.path))
                hidden.update(index.below(number) if leaf.holds_document else ())
        return edits, finished

    def sweep[M: Message](self, message: M) -> M:
        """Replace the known secrets that are left in the raw headers, target and body, as in object keys."""
        body = self._sweep_text(message.body.decode("latin-1")).encode("latin-1", "replace")
        if self._vault.hits("\n".join(chain.from_iterable(message.headers))):
            headers = tuple((self._sweep_text(name), self._sweep_text(value)) for name, value in message.headers)
            message = replace(message, headers=headers)
        if isinstance(message, Request):
            message = replace(message, target=self._sweep_text(message.target))
        return message if body == message.body else with_body(message, body)

    def _sweep_text(self, text: str) -> str:
        hits = [hit for hit in self._vault.hits(text) if not hit.tag.as_word]
        self._mark(hits, "")
        return apply_hits(text, hits)

    def _mark(self, hits: list[Hit[KnownSecret]], address: str) -> None:
        """Add a mark for each hit, in the spelling used. A client's request gets the plain surrogate, for replay."""
        for _, _, new, entry in hits:
            text = entry.surrogate if self._side == "request" and not self._is_call else new
            self._marks.append(Surrogate(text, entry.kind, self._side, address, entry.name))


class SurrogateReplacer:
    """Replaces the surrogates in a message, in any spelling, with the values to send."""

    def __init__(self, values: Mapping[str, str], spared: Container[str] = ()) -> None:
        """`values` maps each surrogate to its replacement. Nothing is replaced inside a value that is `spared`."""
        self._spared = spared
        self._matcher: SpellingMatcher[None] = SpellingMatcher()
        for surrogate, value in values.items():
            self._matcher.add(surrogate, value, None, as_word=len(surrogate) < 8)

    def replace_surrogates[M: Message](self, message: M) -> M:
        view = View(message, self._spared)
        index = LeafIndex(view)
        changes: defaultdict[int, list[tuple[int, int, str]]] = defaultdict(list)
        for hit in self._matcher.hits(index.text):
            if place := index.locate(hit.start, hit.end):
                changes[place[0]].append((place[1], place[2], hit.new))
        innermost = (number for number in changes if not any(inner in changes for inner in index.below(number)))
        changed = (number for number in innermost if index.texts[number] not in self._spared)
        leaves = ((index.leaves[n], replace_ranges(index.texts[n], changes[n])) for n in changed)
        return view.splice({leaf.path: cast_like(text, leaf.value) for leaf, text in leaves})


def replace_in_duplicate_keys[M: Message](message: M, texts: Mapping[str, str]) -> M:
    """Replace these strings in a JSON body. Raises ValueError if one is escaped in an unusual way."""
    if not texts:
        return message
    body = message.body
    for old, new in texts.items():
        literal, replacement = (json.dumps(text, ensure_ascii=False).encode(errors="replace") for text in (old, new))
        body = body.replace(literal, replacement)
    remaining = index_duplicate_keys(LeafIndex(View(with_body(message, body))))
    if remaining and not texts.keys().isdisjoint(remaining.texts):
        raise ValueError("a hidden secret is out of reach")
    return with_body(message, body)


def apply_hits(text: str, hits: list[Hit[KnownSecret]]) -> str:
    return replace_ranges(text, [hit[:3] for hit in disjoint_hits(hits)]) if hits else text


def disjoint_hits(hits: list[Hit[KnownSecret]]) -> list[Hit[KnownSecret]]:
    """Sort hits in text order. Of those that overlap, keep the first and longest."""
    kept: list[Hit[KnownSecret]] = []
    for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end)):
        if not kept or hit.start >= kept[-1].end:
            kept.append(hit)
    return kept
