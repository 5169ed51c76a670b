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
from tapedeck.redact.detect.by_context import ContextDetector, value_field
from tapedeck.redact.detect.by_name import SecretHint, hint_for_name, is_distinctive
from tapedeck.redact.detect.by_role import could_be_login_credential, issues_token
from tapedeck.redact.detect.by_shape import PersonalForm, TextDetection, detect_by_shape
from tapedeck.redact.detect.by_wording import detect_by_wording
from tapedeck.redact.detect.shown_keys import detect_shown_keys
from tapedeck.redact.detect.table_labels import find_text_table_cells
from tapedeck.redact.text.everyday_words import EVERYDAY_WORDS
from tapedeck.redact.text.ip_addresses import find_public_addresses
from tapedeck.redact.text.leaf_index import LeafIndex
from tapedeck.redact.text.spelling_search import SpellingMatcher

_PROSE = re.compile(r"[^\W\d_]+(?:[ ,'’-]+\w+)*[.!?:]?")
_SCOPED_KEY = re.compile(r"[^/\s]+(?=/\d{8}/[\w-]+/)")
_TOKEN_LIKE = re.compile(r"[\w+/~|-][\w+/~|.-]{14,}[\w+/-]=*")
_OPERATOR = re.compile(r"(?:not\.)?(?:n?eq|ne|i?like|in|[gl]te?)(?:[.:=]\(?(?=\S))")
"""What a filter may put before its value, as in `last_name=eq.Okafor`."""
_QUOTED = re.compile(r"""(?<=['"`“‘(\[])[^'"`“”‘’()\[\]\n]{3,13}(?=['"`”’)\]])""")
_ERROR_IN_BODY = re.compile(rb'"error(?:s"|": ?[{"])|<fault>')
_QUOTES = "\"'<> \t\r\n"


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
    found = [*_detect_by_hint(index, request), *_detect_in_text(index)]
    yield from found
    if isinstance(index.view.message, Request):
        yield from _detect_login_credentials(index, found) if response and issues_token(request, response) else ()
        return
    if reports_error(index.view.message):
        yield from _detect_echoes(index, request)
    yield from (Detection(*place, "credential") for place in detect_shown_keys(index, request))


def reports_error(message: Message) -> bool:
    return isinstance(message, Response) and (message.status >= 400 or _ERROR_IN_BODY.search(message.body) is not None)


def detect_at_addresses(index: LeafIndex, addresses: Collection[str]) -> Iterator[Detection]:
    """The values at addresses that held a credential before. Values that share an address must look generated."""
    for number, leaf in enumerate(index.leaves) if addresses else ():
        text = index.texts[number]
        has_own_name = leaf.path[-1] == leaf.label or leaf.path[-2:-1] == ("text()",)
        fits = is_distinctive(text) and (has_own_name or looks_generated(text))
        if fits and format_address(leaf.path, general=True) in addresses:
            yield Detection(number, 0, len(text), "credential")


def detect_in_keys(tree: Value) -> Iterator[tuple[str, SecretKind]]:
    """Find the secrets in object keys, such as the e-mail addresses that key a map of users."""
    keys: set[str] = set()
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            keys.update(node)
        children = node.values() if isinstance(node, dict) else node
        stack += [child for child in children if child and isinstance(child, (dict, list))]
    # The dashes end a private key, which would otherwise run on into unrelated keys.
    text = "\n-----\n".join(sorted(key for key in keys if len(key) > 14 or not key.isidentifier()))
    return ((text[each.start : each.end], each.kind) for each in detect_by_shape(text))


def detect_possible_tokens(index: LeafIndex) -> Iterator[Detection]:
    """Find everything that could be a token, for a response whose tokens may have moved."""
    for number, text in enumerate(index.texts):
        runs = _TOKEN_LIKE.finditer(text) if index.is_free_text(number) else ()
        yield from (Detection(number, *run.span(), "credential") for run in runs if looks_generated(run[0]))


def detect_moved_tokens(index: LeafIndex, golden: LeafIndex, lost: Collection[ValuePath]) -> Iterator[Detection]:
    """Find the new values that may be the golden's tokens at `lost`, except under the names of its other tokens."""
    others = (golden.leaves[each.leaf] for each in detect_possible_tokens(golden))
    neighbours = {leaf.label for leaf in others if not lies_within(leaf.path, lost)}
    for found in detect_possible_tokens(index):
        is_new = found.text(index) not in golden.text
        if is_new and index.leaves[found.leaf].label not in neighbours:
            yield found


def _search_text(text: str) -> tuple[list[TextDetection], list[TextDetection]]:
    return list(detect_by_shape(text)), list(detect_by_wording(text))


_search_text_cached = lru_cache(maxsize=256)(_search_text)
"""The prefilter often leaves the same text of many requests: their credentials."""


def _detect_in_text(index: LeafIndex) -> Iterator[Detection]:
    by_shape, by_wording = (_search_text_cached if len(index.text) < 4096 else _search_text)(index.text)
    for found in by_shape:
        place = index.locate(found.start, found.end)
        if place and not _is_false_match(index, *place):
            yield Detection(*place, found.kind, sure=True)
    programs = set()
    for found in by_wording:
        place = index.locate(found.start, found.end)
        if place and index.is_free_text(place[0]) and not _is_binary_noise(index, *place, lead=6):
            if index.is_program(place[0]):
                programs.add(place[0])
            else:
                yield Detection(*place, found.kind, form=found.form)
    for leaf in sorted(programs):
        for start, end, kind, form in detect_by_wording(index.texts[leaf], is_program=True):
            yield Detection(leaf, start, end, kind, form=form)


def _detect_by_hint(index: LeafIndex, request: Request) -> Iterator[Detection]:
    context, status = ContextDetector(index, request), getattr(index.view.message, "status", 0)
    for number, leaf in enumerate(index.leaves):
        hint = context.hint_for(leaf)
        if hint and (hint.numbers or isinstance(leaf.value, str)):
            for found in _detect_value(index, number, 0, len(index.texts[number]), hint):
                if not (status and _is_caption_or_error(leaf, index.texts[number].strip(_QUOTES), hint.kind, status)):
                    yield found
    for number, start, end, label in find_text_table_cells(index):
        if (hint := hint_for_name(label)) and not index.is_program(number):
            yield from _detect_value(index, number, start, end, hint)


def _detect_value(index: LeafIndex, leaf: int, start: int, end: int, hint: SecretHint) -> Iterator[Detection]:
    """Detect a part of a leaf if it fits the hint, less its quotes, a filter's operator and wildcards."""
    if hint.form == "ip":
        for low, high in find_public_addresses(index.texts[leaf][start:end]):
            yield Detection(leaf, start + low, start + high, hint.kind, form=hint.form)
        return
    value = index.texts[leaf][start:end].strip(_QUOTES)
    if operator := _OPERATOR.match(value):
        value = value[operator.end() :].removesuffix(")")
    value = value.strip("%*^$") if hint.kind == "personal" else value
    if value and hint.fits(value):
        start, scoped = index.texts[leaf].index(value, start), _SCOPED_KEY.match(value)
        yield Detection(leaf, start, start + len(scoped[0] if scoped else value), hint.kind, form=hint.form)


def _detect_login_credentials(index: LeafIndex, found: list[Detection]) -> Iterator[Detection]:
    """Find what a request exchanged for a token, unless it has a credential under a name that is not an id's."""
    if not any(each.kind == "credential" and not is_id_name(index.leaves[each.leaf].label) for each in found):
        taken = {each.leaf for each in found}
        for number, leaf in enumerate(index.leaves):
            if number not in taken and could_be_login_credential(leaf):
                yield Detection(number, 0, len(index.texts[number]), "credential")


def _detect_echoes(index: LeafIndex, request: Request) -> Iterator[Detection]:
    """Find where an error repeats a secret of its request that is too plain to be replaced everywhere."""
    sent = LeafIndex(View(request))
    values = ((each.text(sent), each.kind) for each in detect_secrets(sent, request))
    kinds = {value: kind for value, kind in values if not is_distinctive(value) and not hint_for_name(value)}
    for number, leaf in enumerate(index.leaves) if kinds else ():
        text = index.texts[number]
        is_error_code = text.isalpha() and text.islower() and not (value_field(leaf.path) or hint_for_name(leaf.label))
        if text in kinds and leaf.path[0] in BODY_ROOTS and not is_error_code and leaf.label not in ("status", "code"):
            yield Detection(number, 0, len(text), kinds[text])
        elif index.is_free_text(number):
            quoted = (match for match in _QUOTED.finditer(text) if match[0] in kinds)
            yield from (Detection(number, *match.span(), kinds[match[0]]) for match in quoted)
    yield from _detect_unquoted(index, [value for value, kind in kinds.items() if kind == "credential"])


def _detect_unquoted(index: LeafIndex, passwords: list[str]) -> Iterator[Detection]:
    """Find passwords in the sentences of a body, except those that the service could use as words of its own."""
    matcher: SpellingMatcher[None] = SpellingMatcher()
    for password in passwords:
        if len(password) > 3 and password.lower() not in EVERYDAY_WORDS:
            matcher.add(password, password, None, as_word=True)
    for hit in matcher.hits(index.text):
        if place := index.locate(hit.start, hit.end):
            is_sentence = " " in index.texts[place[0]] and index.is_free_text(place[0])
            if is_sentence and index.leaves[place[0]].path[0] in BODY_ROOTS and not index.is_program(place[0]):
                yield Detection(*place, "credential")


def _is_caption_or_error(leaf: Leaf, value: str, kind: SecretKind, status: int) -> bool:
    """Whether a response field holds its caption or a validation error instead of its value."""
    if leaf.path[0] == "header" or Layer("url") in leaf.path or not _PROSE.fullmatch(value):
        return False
    repeats_label = set(split_words(leaf.label)[-1:]) & set(split_words(value))
    if repeats_label and value[0].isupper() and not any(map(str.isdigit, value)):
        return not looks_generated(value) and "-" not in value
    if (status < 400 and "errors" not in leaf.labels) or value_field(leaf.path):
        return False
    return (" " in value or value.islower()) if kind == "credential" else value.count(" ") > 1 and not value.istitle()


def _is_false_match(index: LeafIndex, leaf: int, start: int, end: int) -> bool:
    """Whether a shape matched by accident: an id that passes as a card number, or an address that is still escaped."""
    text = index.texts[leaf][start:end]
    if text.isdigit():
        return is_id_name(index.leaves[leaf].label) and "number" not in index.leaves[leaf].label.lower()
    return _is_binary_noise(index, leaf, start, end) or ("@" in text and not index.is_free_text(leaf))


def _is_binary_noise(index: LeafIndex, leaf: int, start: int, end: int, lead: int = 0) -> bool:
    """Whether a match in binary data is not a run of plain text. Compressed data holds every short pattern.

    `lead` is the number of characters before the value that must be plain text too.
    """
    text = index.texts[leaf][max(start - lead, 0) : end]
    is_plain_text = len(text) >= 10 and text.isascii() and text.isprintable()
    return isinstance(index.leaves[leaf].value, Blob) and not is_plain_text
