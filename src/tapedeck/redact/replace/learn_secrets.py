"""Turn detections into known secrets, and say what is to be replaced in each leaf."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tapedeck.content import jwt
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.content.value_tree import replace_ranges
from tapedeck.model.exchange import Request, SecretKind
from tapedeck.redact.detect.by_shape import PersonalForm, TextDetection
from tapedeck.redact.detect.run import Detection
from tapedeck.redact.known.vault import KnownSecret, Vault
from tapedeck.redact.replace.replace_values import HitsByLeaf
from tapedeck.redact.text.leaf_index import LeafIndex
from tapedeck.redact.text.spelling_search import Hit

_RUN = re.compile(r"[A-Za-z0-9][\w+/-]{6,}[A-Za-z0-9]")
_TOKEN_BY_LENGTH = 16
"""A part of a credential that is this long is taken for a token even if it does not look generated."""
_EARLIER_PARTS_JOINED = 2
"""A part of a name is joined to this many before it, which covers a first, a middle and a last name."""


class _NamePart(NamedTuple):
    label: str
    text: str


class _Piece(NamedTuple):
    """A text in a leaf, and where in that leaf it starts."""

    leaf: int
    offset: int
    text: str


def learn_detections(vault: Vault, index: LeafIndex, found: Iterable[Detection]) -> HitsByLeaf:
    """Add the detected values to the vault, and return what to replace in each leaf."""
    changes: HitsByLeaf = defaultdict(list)
    covered: set[int] = set()
    name_parts: list[_NamePart] = []
    for detection in found:
        if detection.leaf in covered:
            continue
        for leaf, start, end, kind, sure, form, stand_in in _unwrap(vault, index, detection):
            text = index.texts[leaf]
            hit = learn_value(vault, text, start, end, kind, sure=sure, form=form, stand_in=stand_in)
            if hit:
                changes[leaf].append(hit)
                if form == "name part":
                    name_parts.append(_NamePart(index.leaves[leaf].label, text[start:end]))
            if end - start == len(text) and (hit or vault.is_surrogate(text, kind)):
                covered.update((leaf, *index.below(leaf)))
    _join_name_parts(vault, name_parts)
    return changes


def learn_in_text(vault: Vault, text: str, found: Iterable[TextDetection]) -> list[Hit[KnownSecret]]:
    """Add the values that were detected in free text to the vault, and return what to replace."""
    hits = []
    name_parts = []
    for start, end, kind, form in found:
        if hit := learn_value(vault, text, start, end, kind, form=form):
            hits.append(hit)
            if form == "name part":
                name_parts.append(_NamePart("", text[start:end]))
    _join_name_parts(vault, name_parts)
    return hits


def learn_value(
    vault: Vault,
    text: str,
    start: int,
    end: int,
    kind: SecretKind,
    *,
    sure: bool = False,
    form: PersonalForm = "",
    stand_in: str = "",
) -> Hit[KnownSecret] | None:
    """Learn a value, unless it is a surrogate or contains a secret that replay must be able to put back."""
    value = text[start:end]
    if vault.is_surrogate(value, kind) or vault.spells_a_secret(value):
        return None
    if vault.has_named and _contains_named_secret(vault, value):
        return None
    if kind == "personal" and "@" in value:
        vault.people.learn_email(value)
    if form:
        entry = vault.learn_personal(value, form)
    else:
        entry = vault.learn(value, kind, sure=sure, stand_in=stand_in)
    return Hit(start, end, entry.surrogate, entry)


def _contains_named_secret(vault: Vault, value: str) -> bool:
    """Whether a part of the value is a named secret that cannot be there by chance."""
    for hit in vault.hits(value):
        is_part = hit.end - hit.start < len(value)
        if is_part and hit.tag.name and not hit.tag.as_word:
            return True
    return False


def _join_name_parts(vault: Vault, parts: Sequence[_NamePart]) -> None:
    """Learn which of these labelled parts make one name. They come one after another, until a label comes again.

    Where all have one label, as the cells of a table do, neighbours are joined too. That finds more, and does no harm.
    """
    person: list[_NamePart] = []
    for part in parts:
        labels = {earlier.label for earlier in person}
        if part.label in labels and len(labels) > 1:
            person = []
        neighbours = person[-_EARLIER_PARTS_JOINED:]
        for earlier in neighbours:
            vault.people.learn_name(part.text, earlier.text)
        person = [*neighbours, part]


def _unwrap(vault: Vault, index: LeafIndex, found: Detection) -> list[Detection]:
    """The detection itself or, if a client built the credential around a known token, its other generated parts.

    The wrapping then stays and the token in it gets its own surrogate, which links the request to the token's source.
    """
    if not _may_wrap_token(vault, index, found):
        return [found]
    parts = []
    wraps_token = False
    for leaf, offset, text in _pieces_of(index, found):
        tokens = _find_known_tokens(vault, text)
        if tokens:
            wraps_token = True
        blanks = [(hit.start, hit.end, " " * (hit.end - hit.start)) for hit in tokens]
        rest = replace_ranges(text, blanks)
        for run in _RUN.finditer(rest):
            if _is_token(run.group()):
                parts.append(Detection(leaf, offset + run.start(), offset + run.end(), "credential"))
    return parts if wraps_token else [found]


def _may_wrap_token(vault: Vault, index: LeafIndex, found: Detection) -> bool:
    """Whether a detection is a new credential of no known format that a client sent."""
    if found.kind != "credential" or found.sure or found.stand_in or not isinstance(index.view.message, Request):
        return False
    value = found.text(index)
    return value not in vault and jwt.claims(value) is None


def _pieces_of(index: LeafIndex, found: Detection) -> list[_Piece]:
    """The innermost texts that a detected value encodes, or else the value itself."""
    value = found.text(index)
    pieces = []
    if len(value) == len(index.texts[found.leaf]):
        for inner in index.below(found.leaf):
            if not index.leaves[inner].holds_document:
                pieces.append(_Piece(inner, 0, index.texts[inner]))
    return pieces or [_Piece(found.leaf, found.start, value)]


def _find_known_tokens(vault: Vault, text: str) -> list[Hit[KnownSecret]]:
    tokens = []
    for hit in vault.hits(text):
        if hit.tag.kind == "credential" and _is_token(text[hit.start : hit.end]):
            tokens.append(hit)
    return tokens


def _is_token(text: str) -> bool:
    return len(text) >= _TOKEN_BY_LENGTH or looks_generated(text)
