"""Find where an error repeats the start or the end of a credential that it was sent, with dots for the rest."""

import re
from collections.abc import Iterator
from itertools import islice

from tapedeck.content.view import View
from tapedeck.model.exchange import Request
from tapedeck.redact.detect.run import Detection, reports_error
from tapedeck.redact.known.vault import Vault
from tapedeck.redact.text.leaf_index import LeafIndex

_DOTS = re.compile(r"\.\.\.+|…")
_SHORTEST_PART = 6
"""A shorter part could stand beside the dots by chance."""
_MOST_CUTS = 16
"""Each cut is tried with each credential, so this bounds the cost."""


def find_cut_copies(vault: Vault, index: LeafIndex, request: Request) -> Iterator[Detection]:
    """Each part is replaced by the same part of the surrogate, since a replayed service will cut that alike."""
    if not reports_error(index.view.message) or not _DOTS.search(index.text):
        return
    sent = LeafIndex(View(request)).text
    surrogates = {sent[hit.start : hit.end]: hit.new for hit in vault.hits(sent) if hit.tag.kind == "credential"}
    for dots in islice(_DOTS.finditer(index.text), _MOST_CUTS):
        for secret, surrogate in surrogates.items():
            for start, end, stand_in in _parts_around(dots, secret, surrogate):
                place = index.locate(start, end)
                if place and index.is_free_text(place.leaf) and stand_in != index.text[start:end]:
                    yield Detection(*place, "credential", stand_in=stand_in)


def _parts_around(dots: re.Match[str], secret: str, surrogate: str) -> Iterator[tuple[int, int, str]]:
    """The span and the stand-in of the secret's start before the dots, and of its end after them."""
    text = dots.string
    before, after = dots.span()
    start = text.rfind(secret[:_SHORTEST_PART], max(before - len(secret) + 1, 0), before)
    if start >= 0 and secret.startswith(text[start:before]):
        yield start, before, surrogate[: before - start]
    last = text.find(secret[-_SHORTEST_PART:], after, after + len(secret) - 1)
    end = last + _SHORTEST_PART
    if last >= 0 and secret.endswith(text[after:end]):
        yield after, end, surrogate[after - end :]
