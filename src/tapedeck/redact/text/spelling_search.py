"""The spellings that a value takes in traffic, and a search for many values in all of them at once."""

import base64
import hashlib
import html
import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import batched
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from tapedeck.redact.text.ip_addresses import IP_ADDRESS
from tapedeck.redact.text.substring_search import SubstringSearch

_UNESCAPED = re.compile(r"[A-Za-z0-9_.-]*")
_ESCAPED_SPELLINGS = 13
"""How many spellings `_escaped` gives. Every value needs as many, so that two lists match item for item."""
_SHORTEST_SPELLING = 8
"""A shorter spelling could turn up by chance, so it is searched for only if it is the value itself."""
_CHARACTERS_IN_A_GROUP = 4
_BASE64_GROUP = 3
"""Base64 encodes three bytes at a time, and a value may start at any of them."""


class Hit[T](NamedTuple):
    """A span of a text that holds a known value, with its replacement and the tag that the value was added with."""

    start: int
    end: int
    new: str
    tag: T


class _Replacement[T](NamedTuple):
    new: str
    tag: T
    as_word: bool


def list_spellings(value: str) -> list[str]:
    """The value as it is, escaped, hashed, encoded and grouped. Lists of values of one length match item for item."""
    return [value, *_escaped(value), *list_digests(value), *_encoded(value), _in_groups(value)]


@lru_cache(maxsize=16)
def list_digests(value: str) -> list[str]:
    """The common digests of a value, in hex, base64 and base64url.

    The two base64 alphabets often give the same text. The order then reads it as base64 if it is padded, and as
    base64url if it is not (RFC 7636).
    """
    data = value.encode(errors="replace")
    spelled = []
    for name in ("md5", "sha1", "sha256", "sha512"):
        digest = hashlib.new(name, data, usedforsecurity=False).digest()
        spelled.append(digest.hex())
        spelled.append(base64.b64encode(digest).decode())
        spelled.append(base64.urlsafe_b64encode(digest).decode().rstrip("="))
    return spelled


def _escaped(value: str) -> list[str]:
    """The value as URLs, JSON and HTML escape it, once or twice, and as its UTF-8 reads in Latin-1."""
    if _UNESCAPED.fullmatch(value):
        return [value] * _ESCAPED_SPELLINGS
    data = value.encode(errors="replace")
    in_url = quote(data, safe="")
    in_url_lower_case = re.sub(r"%..", lambda match: match[0].lower(), in_url)
    in_form = quote_plus(data)
    in_json = _escape_for_json(value)
    in_html_safe_json = re.sub(r"[<>&'+]", lambda match: f"\\u{ord(match[0]):04x}", in_json)
    return [
        in_url,
        in_form,
        in_url_lower_case,
        quote(data),
        quote(in_url, safe=""),
        quote(in_form, safe=""),
        in_json,
        in_json.replace("/", "\\/"),
        in_html_safe_json,
        _escape_for_json(in_json),
        html.escape(value),
        html.escape(value, quote=False),
        data.decode("latin-1"),
    ]


def _escape_for_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _encoded(value: str) -> Iterator[str]:
    data = value.encode(errors="replace")
    for name in ("md5", "sha1", "sha256"):  # an avatar link hashes the address in lower case
        yield hashlib.new(name, data.lower(), usedforsecurity=False).hexdigest()
    yield data.hex()
    for skip in range(_BASE64_GROUP):
        groups = (len(data) - skip) // _BASE64_GROUP
        whole = data[skip : skip + groups * _BASE64_GROUP]
        yield base64.b64encode(whole).decode()
        yield base64.urlsafe_b64encode(whole).decode()


def _in_groups(value: str) -> str:
    """A key of capitals and digits as it is shown for typing, four characters at a time."""
    if not value.isalnum() or value != value.upper():
        return value
    return " ".join(map("".join, batched(value, _CHARACTERS_IN_A_GROUP)))


class SpellingMatcher[T]:
    """Finds any of many values, in any spelling, and gives the same spelling of each one's replacement."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, _Replacement[T]]] = {}
        """For each spelling, its position in the list of its value's spellings."""
        self._search = SubstringSearch()

    def __contains__(self, spelling: str) -> bool:
        return spelling in self._known

    def __bool__(self) -> bool:
        return bool(self._known)

    def add(self, old: str, new: str, tag: T, *, as_word: bool = False) -> None:
        """Search for `old` from now on. With `as_word`, only it and its digests count, and only as whole words."""
        replacement = _Replacement(new, tag, as_word)
        for number, spelling in enumerate(_spellings(old, as_word)):
            if spelling in self._known:
                continue
            if number == 0 or len(spelling) >= _SHORTEST_SPELLING:
                self._known[spelling] = number, replacement
                self._search.add(spelling)

    def hits(self, text: str) -> list[Hit[T]]:
        """Find the values, in text order and the longest first at each position. Hits may overlap."""
        hits = []
        for start, end in self._search.likely_spans(text):
            spelling = text[start:end]
            if spelling not in self._known:
                continue
            number, replacement = self._known[spelling]
            needs_edges = replacement.as_word or spelling.isdigit() or IP_ADDRESS.fullmatch(spelling)
            if needs_edges and _is_inside_word(text, start, end):
                continue
            new = replacement.new
            if number > 0:
                new = _spellings(new, replacement.as_word)[number]
            hits.append(Hit(start, end, new, replacement.tag))
        if len(hits) > 1:
            hits.sort(key=lambda hit: (hit.start, -hit.end))
        return hits


@lru_cache(maxsize=256)
def _spellings(value: str, as_word: bool) -> list[str]:
    if as_word:
        return [value, *list_digests(value)]
    return list_spellings(value)


def _is_inside_word(text: str, start: int, end: int) -> bool:
    before = text[max(start - 1, 0) : start]
    after = text[end : end + 1]
    return _continues_word(before, text[start]) or _continues_word(after, text[end - 1])


def _continues_word(neighbour: str, edge: str) -> bool:
    """Chinese and Japanese put no space around a number or a Latin word."""
    if not neighbour.isalnum():
        return False
    return not edge.isascii() or unicodedata.east_asian_width(neighbour) != "W"
