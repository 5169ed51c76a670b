"""Turn detections into known secrets, and say what is to be replaced in each leaf."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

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


def learn_detections(vault: Vault, index: LeafIndex, found: Iterable[Detection]) -> HitsByLeaf:
    """Add the detected values to the vault, and return what to replace in each leaf."""
    changes: HitsByLeaf = defaultdict(list)
    covered: set[int] = set()
    name_parts: list[tuple[str, str]] = []
    for detection in found:
        if detection.leaf in covered:
            continue
        for leaf, start, end, kind, sure, form, stand_in in _unwrap(vault, index, detection):
            text = index.texts[leaf]
            if hit := learn_value(vault, text, start, end, kind, sure=sure, form=form, stand_in=stand_in):
                changes[leaf].append(hit)
                if form == "name part":
                    name_parts.append((index.leaves[leaf].label, text[start:end]))
            if end - start == len(text) and (hit or vault.is_surrogate(text, kind)):
                covered.update((leaf, *index.below(leaf)))
    _join_name_parts(vault, name_parts)
    return changes


def learn_in_text(vault: Vault, text: str, found: Iterable[TextDetection]) -> list[Hit[KnownSecret]]:
    """Add the values that were detected in free text to the vault, and return what to replace."""
    hits, name_parts = [], []
    for start, end, kind, form in found:
        if hit := learn_value(vault, text, start, end, kind, form=form):
            hits.append(hit)
            if form == "name part":
                name_parts.append(("", text[start:end]))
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
    parts = (hit.tag for hit in (vault.hits(value) if vault.has_named else ()) if hit.end - hit.start < len(value))
    if any(part.name and not part.as_word for part in parts):
        return None
    if kind == "personal" and "@" in value:
        vault.people.learn_email(value)
    entry = vault.learn_personal(value, form) if form else vault.learn(value, kind, sure=sure, stand_in=stand_in)
    return Hit(start, end, entry.surrogate, entry)


def _join_name_parts(vault: Vault, parts: Sequence[tuple[str, str]]) -> None:
    """Learn which of these labelled parts make one name. They come one after another, until a label comes again.

    Where all have one label, as the cells of a table do, neighbours are joined too. That finds more, and does no harm.
    """
    person: list[tuple[str, str]] = []
    for label, part in parts:
        labels = {each for each, _ in person}
        if label in labels and len(labels) > 1:
            person = []
        for _, earlier in person[-2:]:
            vault.people.learn_name(part, earlier)
        person = [*person[-2:], (label, part)]


def _unwrap(vault: Vault, index: LeafIndex, found: Detection) -> list[Detection]:
    """The detection itself or, if a client built the credential around a known token, its other generated parts.

    The wrapping then stays and the token in it gets its own surrogate, which links the request to the token's source.
    """
    value = found.text(index)
    if found.kind != "credential" or found.sure or found.stand_in or not isinstance(index.view.message, Request):
        return [found]
    if value in vault or jwt.claims(value) is not None:
        return [found]
    inner = index.below(found.leaf) if len(value) == len(index.texts[found.leaf]) else ()
    pieces = [(leaf, 0, index.texts[leaf]) for leaf in inner if not index.leaves[leaf].holds_document]
    parts, wraps = [], False
    for leaf, offset, text in pieces or [(found.leaf, found.start, value)]:
        tokens = [
            hit for hit in vault.hits(text) if hit.tag.kind == "credential" and _is_token(text[hit.start : hit.end])
        ]
        rest = replace_ranges(text, ((hit.start, hit.end, " " * (hit.end - hit.start)) for hit in tokens))
        runs = (run for run in _RUN.finditer(rest) if _is_token(run[0]))
        parts += [Detection(leaf, offset + run.start(), offset + run.end(), "credential") for run in runs]
        wraps = wraps or bool(tokens)
    return parts if wraps else [found]


def _is_token(text: str) -> bool:
    return len(text) >= 16 or looks_generated(text)
