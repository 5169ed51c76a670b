"""Replace the secrets in a message with surrogates, or its surrogates with the values to send.

It works on leaves, so that every layer is written back in its own encoding. A last sweep over the bytes catches what
stands in no leaf.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain
from typing import Literal

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.value_tree import Value, cast_like, replace_ranges
from tapedeck.content.view import View, with_body
from tapedeck.model.exchange import Message, Request, Surrogate
from tapedeck.redact.leaf_index import LeafIndex
from tapedeck.redact.spelling_search import Hit, SpellingMatcher
from tapedeck.redact.vault import KnownSecret, Vault

type HitsByLeaf = defaultdict[int, list[Hit[KnownSecret]]]
"""What to replace in each leaf of a sheet."""

_spell = lru_cache(maxsize=1024)(format_address)


class SecretReplacer:
    """Rewrites one side of an exchange, and adds a mark for each surrogate that it puts there."""

    def __init__(self, vault: Vault, message: Message, marks: list[Surrogate]) -> None:
        self._vault, self._marks = vault, marks
        self._side: Literal["request", "response"] = "request" if isinstance(message, Request) else "response"

    def edits(self, sheet: LeafIndex, changes: HitsByLeaf) -> tuple[dict[ValuePath, Value], bool]:
        """The new leaves, and whether they are all: an edit of a leaf hides those inside it until the next round."""
        for start, end, new, entry in self._vault.hits(sheet.text):
            if place := sheet.locate(start, end):
                changes[place[0]].append(Hit(place[1], place[2], new, entry))
        edits, finished, hidden = {}, True, set[int]()
        for number in sorted(changes):
            leaf, text, hits = sheet.leaves[number], sheet.texts[number], changes[number]
            if (
                leaf.holds_document
                and number not in hidden
                and not any(hit.end - hit.start == len(text) for hit in hits)
            ):
                inside = {hit.tag for inner in sheet.below(number) for hit in changes.get(inner, ())}
                hits = [hit for hit in hits if hit.tag not in inside]
                finished = finished and not (hits and inside)
            if hits and number not in hidden:
                edits[leaf.path] = cast_like(apply_hits(text, hits), leaf.value)
                self._mark(_disjoint(hits), _spell(leaf.path))
                hidden.update(sheet.below(number) if leaf.holds_document else ())
        return edits, finished

    def sweep[M: Message](self, message: M) -> M:
        body = self._swept(message.body.decode("latin-1")).encode("latin-1", "replace")
        if self._vault.hits("\n".join(chain.from_iterable(message.headers))):
            headers = tuple((self._swept(name), self._swept(value)) for name, value in message.headers)
            message = replace(message, headers=headers)
        if isinstance(message, Request):
            message = replace(message, target=self._swept(message.target))
        return message if body == message.body else with_body(message, body)

    def _swept(self, text: str) -> str:
        hits = [hit for hit in self._vault.hits(text) if not hit.tag.as_word]
        self._mark(hits, "")
        return apply_hits(text, hits)

    def _mark(self, hits: list[Hit[KnownSecret]], address: str) -> None:
        """A request's mark gives the plain surrogate, which replay respells. A response's gives what stands there."""
        for _, _, new, entry in hits:
            text = entry.surrogate if self._side == "request" else new
            self._marks.append(Surrogate(text, entry.kind, self._side, address, entry.name))


def apply_hits(text: str, hits: list[Hit[KnownSecret]]) -> str:
    return replace_ranges(text, [hit[:3] for hit in _disjoint(hits)]) if hits else text


def _disjoint(hits: list[Hit[KnownSecret]]) -> list[Hit[KnownSecret]]:
    """In text order. Of hits that overlap, the first and longest counts."""
    if len(hits) < 2:
        return hits
    kept: list[Hit[KnownSecret]] = []
    for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end)):
        if not kept or hit.start >= kept[-1].end:
            kept.append(hit)
    return kept


class SurrogateReplacer:
    def __init__(self, values: Mapping[str, str]) -> None:
        """`values` goes from each surrogate to what replaces it."""
        self._respeller: SpellingMatcher[None] = SpellingMatcher()
        for surrogate, value in values.items():
            self._respeller.add(surrogate, value, None, as_word=len(surrogate) < 8)

    def replace_surrogates[M: Message](self, message: M) -> M:
        view = View(message)
        sheet = LeafIndex(view)
        changes: defaultdict[int, list[tuple[int, int, str]]] = defaultdict(list)
        for hit in self._respeller.hits(sheet.text):
            if place := sheet.locate(hit.start, hit.end):
                changes[place[0]].append((place[1], place[2], hit.new))
        innermost = (number for number in changes if not any(inner in changes for inner in sheet.below(number)))
        leaves = ((sheet.leaves[n], replace_ranges(sheet.texts[n], changes[n])) for n in innermost)
        return view.splice({leaf.path: cast_like(text, leaf.value) for leaf, text in leaves})
