"""Run all the detectors on a message: by name, context, role, a known address, shape and wording."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from tapedeck.content.address import BODY_ROOTS, Layer, ValuePath, format_address, lies_within
from tapedeck.content.names_and_ids import is_id_name, looks_generated, split_words
from tapedeck.content.value_tree import Blob, Value
from tapedeck.content.view import Leaf, View
from tapedeck.model.exchange import Message, Request, Response, SecretKind
from tapedeck.redact.detect.by_context import ContextDetector, is_element_text, value_field
from tapedeck.redact.detect.by_name import (
    POSTAL_ADDRESS,
    SecretHint,
    has_digit,
    hint_for_name,
    is_distinctive,
    names_a_secret,
)
from tapedeck.redact.detect.by_role import could_be_login_credential, issues_token
from tapedeck.redact.detect.by_shape import PersonalForm, TextDetection, detect_by_shape
from tapedeck.redact.detect.by_wording import detect_by_wording
from tapedeck.redact.detect.english_labels import in_english
from tapedeck.redact.detect.shown_keys import detect_shown_keys
from tapedeck.redact.detect.table_labels import find_text_table_cells
from tapedeck.redact.text.everyday_words import EVERYDAY_WORDS
from tapedeck.redact.text.ip_addresses import IP_ADDRESS, find_public_addresses
from tapedeck.redact.text.leaf_index import LeafIndex, LeafSpan
from tapedeck.redact.text.person_names import is_full_name, names_no_person
from tapedeck.redact.text.spelling_search import SpellingMatcher

_PROSE = re.compile(r"[^\W\d_]+(?:[ ,'’-]+\w+)*[.!?:]?")
_SCOPED_KEY = re.compile(r"[^/\s]+(?=/\d{8}/[\w-]+/)")
_TOKEN_LIKE = re.compile(r"[\w+/~|-][\w+/~|.-]{14,}[\w+/-]=*")
_MAILING_LABEL = re.compile(r"(?P<name>[^,\r\n]++)[,\s]++(?P<address>.+)", re.DOTALL)
_OPERATOR = re.compile(r"(?:not\.)?(?:n?eq|ne|i?like|in|[gl]te?)(?:[.:=]\(?(?=\S))")
"""What a filter may put before its value, as in `last_name=eq.Okafor`."""
_QUOTED = re.compile(r"""(?<=['"`“‘(\[])[^'"`“”‘’()\[\]\n]{3,13}(?=['"`”’)\]])""")
_ERROR_FIELD = re.compile(rb'"error(?:s"|": ?[{"])')
_QUOTES = "\"'<> \t\r\n"
_SHORTEST_SECRET_KEY = 15
"""A shorter object key that is an identifier has no secret's shape: the shortest such is an IBAN."""
_LONGEST_CACHED_TEXT = 4095
"""This bounds the memory that the cache of searched texts takes."""
_SHORTEST_UNQUOTED_ECHO = 4
"""A shorter password could be any word or number of a sentence."""
_SHORTEST_TEXT_IN_BINARY = 10
"""Compressed data holds shorter runs of plain text by chance."""
_WORDING_LEAD = 6
"""In binary data, this many characters of the wording before a value must be plain text too."""


class Detection(NamedTuple):
    leaf: int
    """The leaf's number in the `LeafIndex`."""
    start: int
    end: int
    kind: SecretKind
    sure: bool = False
    """Whether it was found by its shape, and so is a secret wherever it stands."""
    form: PersonalForm = ""
    stand_in: str = ""
    """For the copy of a known value, what that value's surrogate makes of it."""

    def text(self, index: LeafIndex) -> str:
        return index.texts[self.leaf][self.start : self.end]


def detect_secrets(index: LeafIndex, request: Request, response: Response | None = None) -> Iterator[Detection]:
    """Find the secrets of one side of an exchange. A secret comes before anything found inside it."""
    detections = [*_detect_by_hint(index, request), *_detect_in_text(index)]
    yield from detections
    if isinstance(index.view.message, Request):
        if response and issues_token(request, response):
            yield from _detect_login_credentials(index, detections)
        return
    if reports_error(index.view.message):
        yield from _detect_echoes(index, request)
    for place in detect_shown_keys(index, request):
        yield Detection(*place, "credential")


def reports_error(message: Message) -> bool:
    if not isinstance(message, Response):
        return False
    if message.status >= 400 or b"<fault>" in message.body:
        return True
    return _ERROR_FIELD.search(message.body) is not None


def detect_at_addresses(index: LeafIndex, addresses: Collection[str]) -> Iterator[Detection]:
    """The values at addresses that held a credential before. Values that share an address must look generated."""
    if not addresses:
        return
    for number, leaf in enumerate(index.leaves):
        text = index.texts[number]
        if not is_distinctive(text):
            continue
        has_own_name = leaf.path[-1] == leaf.label or is_element_text(leaf.path)
        if not has_own_name and not looks_generated(text):
            continue
        if format_address(leaf.path, general=True) in addresses:
            yield Detection(number, 0, len(text), "credential")


def detect_in_keys(tree: Value) -> Iterator[tuple[str, SecretKind]]:
    """Find the secrets in object keys, such as the e-mail addresses that key a map of users."""
    keys = [key for key in _all_keys(tree) if len(key) >= _SHORTEST_SECRET_KEY or not key.isidentifier()]
    # The dashes end a private key, which would otherwise run on into unrelated keys.
    text = "\n-----\n".join(sorted(keys))
    for detection in detect_by_shape(text):
        yield text[detection.start : detection.end], detection.kind


def _all_keys(tree: Value) -> set[str]:
    keys: set[str] = set()
    stack = [tree]
    while stack:
        node = stack.pop()
        children = node
        if isinstance(node, dict):
            keys.update(node)
            children = node.values()
        for child in children:
            if child and isinstance(child, (dict, list)):
                stack.append(child)
    return keys


def detect_possible_tokens(index: LeafIndex) -> Iterator[Detection]:
    """Find everything that could be a token, for a response whose tokens may have moved."""
    for number, text in enumerate(index.texts):
        if not index.is_free_text(number):
            continue
        for run in _TOKEN_LIKE.finditer(text):
            if looks_generated(run[0]):
                yield Detection(number, *run.span(), "credential")


def detect_moved_tokens(index: LeafIndex, golden: LeafIndex, lost: Collection[ValuePath]) -> Iterator[Detection]:
    """Find the new values that may be the golden's tokens at `lost`, except under the names of its other tokens."""
    other_names = set()
    for token in detect_possible_tokens(golden):
        leaf = golden.leaves[token.leaf]
        if not lies_within(leaf.path, lost):
            other_names.add(leaf.label)
    for token in detect_possible_tokens(index):
        is_new = token.text(index) not in golden.text
        if is_new and index.leaves[token.leaf].label not in other_names:
            yield token


def _search_text(text: str) -> tuple[list[TextDetection], list[TextDetection]]:
    return list(detect_by_shape(text)), list(detect_by_wording(text))


_search_text_cached = lru_cache(maxsize=256)(_search_text)
"""The prefilter often leaves the same text of many requests: their credentials."""


def _detect_in_text(index: LeafIndex) -> Iterator[Detection]:
    search = _search_text_cached if len(index.text) <= _LONGEST_CACHED_TEXT else _search_text
    by_shape, by_wording = search(index.text)
    for detection in by_shape:
        place = index.locate(detection.start, detection.end)
        if place and not _is_false_match(index, place):
            yield Detection(*place, detection.kind, sure=True)
    programs = set()
    for detection in by_wording:
        place = index.locate(detection.start, detection.end)
        if not place or not index.is_free_text(place.leaf):
            continue
        if _is_binary_noise(index, place, lead=_WORDING_LEAD):
            continue
        if index.is_program(place.leaf):
            programs.add(place.leaf)
        else:
            yield Detection(*place, detection.kind, form=detection.form)
    for leaf in sorted(programs):
        for start, end, kind, form in detect_by_wording(index.texts[leaf], is_program=True):
            yield Detection(leaf, start, end, kind, form=form)


def _detect_by_hint(index: LeafIndex, request: Request) -> Iterator[Detection]:
    context = ContextDetector(index, request)
    message = index.view.message
    status = message.status if isinstance(message, Response) else 0
    for number, leaf in enumerate(index.leaves):
        hint = context.hint_for(leaf)
        if not hint:
            continue
        if not isinstance(leaf.value, str) and not hint.numbers:
            continue
        text = index.texts[number]
        for detection in _detect_value(index, number, 0, len(text), hint):
            if status and _is_caption_or_error(leaf, text.strip(_QUOTES), hint.kind, status):
                continue
            yield detection
    for cell, label in find_text_table_cells(index):
        hint = hint_for_name(label)
        if hint and not index.is_program(cell.leaf):
            yield from _detect_value(index, cell.leaf, cell.start, cell.end, hint)


def _detect_value(index: LeafIndex, leaf: int, start: int, end: int, hint: SecretHint) -> Iterator[Detection]:
    """Detect a part of a leaf if it fits the hint, less its quotes, a filter's operator and wildcards."""
    text = index.texts[leaf]
    if hint.form == "ip":
        for low, high in find_public_addresses(text[start:end]):
            yield Detection(leaf, start + low, start + high, hint.kind, form=hint.form)
        if hint.otherwise and not IP_ADDRESS.search(text, start, end):
            yield from _detect_value(index, leaf, start, end, hint.otherwise)
        return
    value = text[start:end].strip(_QUOTES)
    if operator := _OPERATOR.match(value):
        value = value[operator.end() :].removesuffix(")")
    if hint.kind == "personal":
        value = value.strip("%*^$")
    if not value:
        return
    start = text.index(value, start)
    if not hint.fits(value):
        if hint.form == "name":
            yield from _detect_mailing_label(leaf, start, value)
        return
    if key_before_scope := _SCOPED_KEY.match(value):
        value = key_before_scope[0]
    yield Detection(leaf, start, start + len(value), hint.kind, form=hint.form)


def _detect_mailing_label(leaf: int, start: int, value: str) -> Iterator[Detection]:
    """Detect a name with a postal address after it, in a field that is meant for a name."""
    label = _MAILING_LABEL.fullmatch(value)
    if label and is_full_name(label["name"]) and POSTAL_ADDRESS.fits(label["address"]):
        yield Detection(leaf, start, start + label.end("name"), "personal", form="name")
        yield Detection(leaf, start + label.start("address"), start + label.end(), "personal")


def _detect_login_credentials(index: LeafIndex, detections: list[Detection]) -> Iterator[Detection]:
    """Find what a request exchanged for a token, unless it has a credential under a name that is not an id's."""
    for detection in detections:
        if detection.kind == "credential" and not is_id_name(index.leaves[detection.leaf].label):
            return
    taken = {detection.leaf for detection in detections}
    for number, leaf in enumerate(index.leaves):
        if number not in taken and could_be_login_credential(leaf):
            yield Detection(number, 0, len(index.texts[number]), "credential")


def _detect_echoes(index: LeafIndex, request: Request) -> Iterator[Detection]:
    """Find where an error repeats a secret of its request that is too plain to be replaced everywhere."""
    kinds = _plain_secrets_of(request)
    if not kinds:
        return
    for number, leaf in enumerate(index.leaves):
        text = index.texts[number]
        if text in kinds and _may_be_echo(leaf, text):
            yield Detection(number, 0, len(text), kinds[text])
        elif index.is_free_text(number):
            for quoted in _QUOTED.finditer(text):
                if quoted[0] in kinds:
                    yield Detection(number, *quoted.span(), kinds[quoted[0]])
    passwords = [value for value, kind in kinds.items() if kind == "credential"]
    yield from _detect_unquoted(index, passwords)


def _plain_secrets_of(request: Request) -> dict[str, SecretKind]:
    """The secrets of a request that are not distinctive, with their kinds. One that is a field's name is left out."""
    index = LeafIndex(View(request))
    kinds = {}
    for detection in detect_secrets(index, request):
        value = detection.text(index)
        if not is_distinctive(value) and not names_a_secret(value):
            kinds[value] = detection.kind
    return kinds


def _may_be_echo(leaf: Leaf, text: str) -> bool:
    """Whether a field of an error may hold what was sent, and not a status or an error code of the service."""
    if leaf.path[0] not in BODY_ROOTS or leaf.label in ("status", "code"):
        return False
    if value_field(leaf.path) or hint_for_name(leaf.label):
        return True
    is_error_code = text.isalpha() and text.islower()
    return not is_error_code


def _detect_unquoted(index: LeafIndex, passwords: list[str]) -> Iterator[Detection]:
    """Find passwords in the sentences of a body, except those that the service could use as words of its own."""
    matcher: SpellingMatcher[None] = SpellingMatcher()
    for password in passwords:
        if len(password) >= _SHORTEST_UNQUOTED_ECHO and password.lower() not in EVERYDAY_WORDS:
            matcher.add(password, password, None, as_word=True)
    for hit in matcher.hits(index.text):
        place = index.locate(hit.start, hit.end)
        if place and _is_sentence_in_body(index, place.leaf):
            yield Detection(*place, "credential")


def _is_sentence_in_body(index: LeafIndex, leaf: int) -> bool:
    if index.leaves[leaf].path[0] not in BODY_ROOTS or " " not in index.texts[leaf]:
        return False
    return index.is_free_text(leaf) and not index.is_program(leaf)


def _is_caption_or_error(leaf: Leaf, value: str, kind: SecretKind, status: int) -> bool:
    """Whether a response field holds its caption or a validation error instead of its value."""
    if leaf.path[0] == "header" or Layer("url") in leaf.path or not _PROSE.fullmatch(value):
        return False
    repeats_label = _repeats(leaf.label, value) or _repeats(in_english(leaf.label), in_english(value))
    if repeats_label and value[0].isupper() and not has_digit(value):
        return not looks_generated(value) and "-" not in value
    is_in_error = status >= 400 or "errors" in leaf.labels
    if not is_in_error or value_field(leaf.path):
        return False
    if kind == "credential":
        return " " in value or value.islower()
    starts_like_a_message = names_no_person(value.partition(" ")[0])  # as `Required Field` does
    return starts_like_a_message or (value.count(" ") > 1 and not value.istitle())


def _repeats(label: str, value: str) -> bool:
    """Whether a value has the last word of its label."""
    words = split_words(label)
    return bool(words) and words[-1] in split_words(value)


def _is_false_match(index: LeafIndex, place: LeafSpan) -> bool:
    """Whether a shape matched by accident: an id that passes as a card number, or an address that is still escaped."""
    text = index.texts[place.leaf][place.start : place.end]
    if text.isdigit():
        label = index.leaves[place.leaf].label
        return is_id_name(label) and "number" not in label.lower()
    if _is_binary_noise(index, place):
        return True
    return "@" in text and not index.is_free_text(place.leaf)


def _is_binary_noise(index: LeafIndex, place: LeafSpan, lead: int = 0) -> bool:
    """Whether a match in binary data is not a run of plain text. Compressed data holds every short pattern.

    `lead` is the number of characters before the value that must be plain text too.
    """
    if not isinstance(index.leaves[place.leaf].value, Blob):
        return False
    text = index.texts[place.leaf][max(place.start - lead, 0) : place.end]
    is_plain_text = len(text) >= _SHORTEST_TEXT_IN_BINARY and text.isascii() and text.isprintable()
    return not is_plain_text
