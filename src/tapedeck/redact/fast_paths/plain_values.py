"""Tell quickly that a value, a key, a header or a whole JSON body holds nothing for the detectors.

This module does not know what a secret looks like. A value is plain if it encodes nothing and the text detectors find
nothing in it. A key is plain if the tables of the other detectors give it no hint.
"""

import re
import string
from codecs import BOM_UTF8
from functools import lru_cache
from itertools import filterfalse, product

import msgspec

from tapedeck.content.names_and_ids import UUID, is_uuid_or_time
from tapedeck.content.time_patterns import ISO_TIME
from tapedeck.content.view import VALUE_KEYS, View, header_values
from tapedeck.model.exchange import Headers, Message, Request
from tapedeck.redact.detect.by_context import is_value_name, key_suggests_secret
from tapedeck.redact.detect.by_name import depends_on_outer_name, hint_for_header, hint_for_labels
from tapedeck.redact.detect.by_role import hint_after_segment
from tapedeck.redact.detect.by_shape import detect_by_shape, has_multiline_secret
from tapedeck.redact.detect.by_siblings import has_sibling_rule, hint_by_siblings
from tapedeck.redact.detect.by_wording import detect_by_wording
from tapedeck.redact.detect.run import detect_in_keys, detect_secrets
from tapedeck.redact.text.leaf_index import LeafIndex

_WORD = rf"(?:{UUID.pattern}|[A-Za-z][a-z]{{0,13}}+\d{{0,2}}+|[A-Z]{{2,6}}+|\d{{1,10}}+)"
_WORDS = rf"{_WORD}(?:(?:[,.!?]? |[/_.-]){_WORD})*+[.!?/]?"
_UNENCODED = re.compile(
    rf"(?:https?://[a-z\d.-]++(?::\d++)?/|/)?{_WORDS}|{ISO_TIME}"
    r'|[\da-f]*+|(?:W/)?"[\da-f-]*+"|[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} [\d:]{8} GMT',
    re.ASCII,
)
"""Words, URLs without a query, times, hex ids and ETags: text with no escape, no base64 and no fields of its own."""
_JSON_TYPE = re.compile(r"application/(?:[\w.-]+\+)?json(?:; ?charset=utf-8)?", re.IGNORECASE)
_ROW_OR_SPACED_KEY = re.compile(r"[\[,]\s*+\[|^\s++:", re.MULTILINE)
_PLAIN_BYTES = (string.ascii_letters + string.digits + ' \t\r\n"{}[],:+-_./!?').encode()
_END_OF_KEY = "\0"
_RAW_JSON = msgspec.json.Decoder(msgspec.Raw)
_MOST_KEY_PAIRS = 2000
"""Keys are tried in pairs, so a body with more pairs than this is left to the full search."""

# These bound the memory that the caches take. They change no result.
_LONGEST_CACHED_BODY = 4096
_MOST_CACHED_KEYS = 100
_MOST_REMEMBERED = 4000
_LONGEST_REMEMBERED = 64


class _Remembered(set[str]):
    """Short texts that have passed a test. Most values of a route come again and again."""

    def remember(self, texts: set[str]) -> None:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        if len(texts) <= _MOST_REMEMBERED:
            self.update([text for text in texts if len(text) <= _LONGEST_REMEMBERED])


_without_secrets = _Remembered()
_plain_syntax = _Remembered()


def is_unencoded(text: str) -> bool:
    """Whether a text is only words, an id, a time, or a path that leads to no token."""
    if not _UNENCODED.fullmatch(text):
        return False
    if "/" not in text:
        return True
    leading_segments = text.split("/")[:-1]
    return not any(map(hint_after_segment, leading_segments))


def holds_secret(texts: set[str]) -> bool:
    """Whether the text detectors find anything in unencoded texts. They run once, over all that are new."""
    new = set(filterfalse(is_uuid_or_time, texts - _without_secrets))
    if not new:
        return False
    lines = "\n".join(new)
    if any(detect_by_shape(lines)) or any(detect_by_wording(lines)):
        return True
    _without_secrets.remember(new)
    return False


def are_plain_strings(texts: set[str]) -> bool:
    new = texts - _without_secrets
    if not new:
        return True
    return all(map(is_unencoded, new)) and not holds_secret(new)


@lru_cache(maxsize=16384)
def is_suspect_key(key: str) -> bool:
    """Whether a key gives a hint, is itself a secret, or is the value in a pair of a name and a value."""
    return key in VALUE_KEYS or key_suggests_secret(key) or any(detect_in_keys({key: None}))


def _depends_on_siblings(key: str) -> bool:
    """Whether the other fields of its object can give this one a hint."""
    return key in VALUE_KEYS or is_value_name(key) or has_sibling_rule(key)


@lru_cache(maxsize=1024)
def is_harmless_header(name: str, value: str) -> bool:
    """Whether the detectors find nothing in a header, and none of its values is encoded. Most headers repeat."""
    if not _is_suspect_header(name) and are_plain_strings({value}):
        return True
    request = Request(method="GET", target="", headers=((name, value),))
    index = LeafIndex(View(request))
    is_verbatim = all(text.lower() in value.lower() for text in index.texts)
    if not is_verbatim or has_multiline_secret(index.text):
        return False
    return not any(detect_secrets(index, request))


@lru_cache(maxsize=256)
def suspect_headers(headers: Headers) -> Headers:
    """The headers that the detectors must see."""
    suspects = set()
    for name, value in header_values(headers).items():
        if _is_suspect_header(name) or not is_harmless_header(name, value):
            suspects.add(name)
    if any(map(_depends_on_siblings, suspects)):
        return headers
    return tuple([(name, value) for name, value in headers if name.lower() in suspects])


@lru_cache(maxsize=1024)
def _is_suspect_header(name: str) -> bool:
    return bool(is_suspect_key(name) or hint_for_header(name) or _depends_on_siblings(name))


def is_plain_outside_headers(message: Message) -> bool:
    if isinstance(message, Request) and not is_plain_target(message.target):
        return False
    return has_plain_body(message)


@lru_cache(maxsize=1024)
def is_plain_target(target: str) -> bool:
    path, _, query = target.partition("?")
    if not query:
        return are_plain_strings({path})
    if "%" in query or "+" in query or "#" in query:
        return False
    names = set()
    texts = {path}
    for field in query.split("&"):
        name, _, value = field.partition("=")
        names.add(name)
        texts.add(value)
    if any(map(hint_for_header, names)) or not _are_plain_keys(names):
        return False
    return are_plain_strings(texts)


def has_plain_body(message: Message) -> bool:
    """Whether the body is empty, or is JSON without escapes whose keys and values are all plain. It is not parsed."""
    if not message.body:
        return True
    if not _JSON_TYPE.fullmatch(message.header("content-type")):
        return False
    if may_be_bare_arguments(message):
        return False
    if len(message.body) <= _LONGEST_CACHED_BODY:
        return _is_plain_short_json(message.body)
    return _is_plain_json(message.body)


def may_be_bare_arguments(message: Message) -> bool:
    """Whether a request's body may be a JSON list of a call's arguments, which get their hints by position."""
    return isinstance(message, Request) and message.body.removeprefix(BOM_UTF8).lstrip().startswith(b"[")


def _is_plain_json(body: bytes) -> bool:
    """Whether a body is JSON without escapes, whose keys and values are all plain.

    Every second piece between quotes is then a string. A mark at its end tells a key from a value.
    """
    other_bytes = body.translate(None, _PLAIN_BYTES)
    if other_bytes or not _is_json(body):
        return False
    text = body.decode()
    pieces = text.replace('":', f'{_END_OF_KEY}"').split('"')
    strings = set(pieces[1::2])
    marked_keys = frozenset([piece for piece in strings if piece[-1:] == _END_OF_KEY])
    if not _has_plain_keys(text, marked_keys) or not are_plain_strings(strings - marked_keys):
        return False
    between_strings = set(pieces[::2])
    return _is_plain_syntax(between_strings)


_is_plain_short_json = lru_cache(maxsize=512)(_is_plain_json)


def _is_json(body: bytes) -> bool:
    try:
        return bool(_RAW_JSON.decode(body))
    except (msgspec.DecodeError, RecursionError):
        return False


def _has_plain_keys(text: str, marked_keys: frozenset[str]) -> bool:
    """Whether no key gives a hint. For `id` and `number`, that depends on whether `id` holds an object."""
    if len(marked_keys) <= _MOST_CACHED_KEYS:
        parents = _suspect_parents_cached(marked_keys)
    else:
        parents = _suspect_parents(marked_keys)
    if parents is None:
        return False
    return not any(parent.search(text) for parent in parents)


def _suspect_parents(marked_keys: frozenset[str]) -> list[re.Pattern[str]] | None:
    """A pattern for each key that would give a hint as the parent of another. None if some key gives one anyway."""
    keys = {key.removesuffix(_END_OF_KEY) for key in marked_keys}
    children = [key for key in keys if depends_on_outer_name(key)]
    if len(keys) * len(children) > _MOST_KEY_PAIRS or not _are_plain_keys(keys):
        return None
    parents = set()
    for parent, child in product(keys, children):
        if hint_for_labels((parent, child)):
            parents.add(parent)
    return [re.compile(rf'"{re.escape(parent)}":\s*+[\[{{]') for parent in parents]


_suspect_parents_cached = lru_cache(maxsize=1024)(_suspect_parents)


def _are_plain_keys(keys: set[str]) -> bool:
    """Whether no key gives a hint, alone or with any other as its sibling."""
    if any(map(is_suspect_key, keys)):
        return False
    return not any(hint_by_siblings(key, keys) for key in keys)


def _is_plain_syntax(pieces: set[str]) -> bool:
    """Whether the text between the strings holds no secret number, and no row of a table, whose columns have names."""
    new = pieces - _plain_syntax
    if not new:
        return True
    text = '"\n'.join(new)
    if _END_OF_KEY in text or _ROW_OR_SPACED_KEY.search(text) or any(detect_by_shape(text)):
        return False
    _plain_syntax.remember(new)
    return True
