"""The spellings that a value takes in traffic, and a search for many values in all of them at once."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from tapedeck.redact.text.ip_addresses import IP_ADDRESS
from tapedeck.redact.text.substring_search import SubstringSearch

_UNESCAPED = re.compile(r"[A-Za-z0-9_.-]*")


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
    """The value as it is, escaped, hashed and in base64. The lists of two values of one length match item for item."""
    return [value, *_escaped(value), *list_digests(value), *_encoded(value)]


@lru_cache(maxsize=16)
def list_digests(value: str) -> list[str]:
    """The common digests of a value, in hex, base64 and base64url.

    The two base64 alphabets often give the same text. The order then reads it as base64 if it is padded, and as
    base64url if it is not (RFC 7636).
    """
    data, spelled = value.encode(errors="replace"), []
    for name in ("md5", "sha1", "sha256", "sha512"):
        digest = hashlib.new(name, data, usedforsecurity=False).digest()
        spelled += [digest.hex(), base64.b64encode(digest).decode()]
        spelled.append(base64.urlsafe_b64encode(digest).decode().rstrip("="))
    return spelled


def _escaped(value: str) -> list[str]:
    if _UNESCAPED.fullmatch(value):
        return [value] * 13
    data = value.encode(errors="replace")
    percent, form, escaped = quote(data, safe=""), quote_plus(data), json.dumps(value)[1:-1]
    lower = re.sub(r"%..", lambda match: match[0].lower(), percent)
    as_html = re.sub(r"[<>&'+]", lambda match: f"\\u{ord(match[0]):04x}", escaped)
    return [
        *(percent, form, lower, quote(data), quote(percent, safe=""), quote(form, safe="")),
        *(escaped, escaped.replace("/", "\\/"), as_html, json.dumps(escaped)[1:-1]),
        *(html.escape(value), html.escape(value, quote=False), data.decode("latin-1")),
    ]


def _encoded(value: str) -> Iterator[str]:
    data = value.encode(errors="replace")
    for name in ("md5", "sha1", "sha256"):  # an avatar link hashes the address in lower case
        yield hashlib.new(name, data.lower(), usedforsecurity=False).hexdigest()
    yield data.hex()
    for skip in range(3):  # base64 works in threes, and the value may start anywhere in one
        whole = data[skip : skip + (len(data) - skip) // 3 * 3]
        yield base64.b64encode(whole).decode()
        yield base64.urlsafe_b64encode(whole).decode()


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
            if spelling not in self._known and (not number or len(spelling) >= 8):
                self._known[spelling] = number, replacement
                self._search.add(spelling)

    def hits(self, text: str) -> list[Hit[T]]:
        """Find the values, in text order and the longest first at each position. Hits may overlap."""
        found = []
        for start, end in self._search.likely_spans(text):
            if known := self._known.get(spelling := text[start:end]):
                number, (new, tag, as_word) = known
                needs_edges = as_word or spelling.isdigit() or IP_ADDRESS.fullmatch(spelling)
                if not (needs_edges and _is_inside_word(text, start, end)):
                    found.append(Hit(start, end, _spellings(new, as_word)[number] if number else new, tag))
        return sorted(found, key=lambda hit: (hit.start, -hit.end)) if len(found) > 1 else found


@lru_cache(maxsize=256)
def _spellings(value: str, as_word: bool) -> list[str]:
    return [value, *list_digests(value)] if as_word else list_spellings(value)


def _is_inside_word(text: str, start: int, end: int) -> bool:
    return text[max(start - 1, 0) : start].isalnum() or text[end : end + 1].isalnum()
