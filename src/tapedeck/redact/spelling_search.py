"""The spellings that a value takes in traffic, and a search for many values in all of them at once."""

import base64
import hashlib
import html
import json
import math
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from ahocorasick_rs import BytesAhoCorasick, Implementation

_ANCHOR_LENGTH = 12
_UNESCAPED = re.compile(r"[A-Za-z0-9_.-]*")


class Hit[T](NamedTuple):
    start: int
    end: int
    new: str
    tag: T


def list_spellings(value: str) -> list[str]:
    """The value as it is, escaped, hashed and in base64. The lists of two values of one length match item for item."""
    return [value, *_escaped(value), *list_digests(value), *_encoded(value)]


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
    """Finds any of many values, in any spelling, and gives the same spelling of each one's replacement.

    An Aho-Corasick automaton cannot grow. So there are several, of doubling sizes, which merge as the digits of a
    binary counter do, and adding a value costs a logarithm. They hold only each spelling's last characters; a table has
    the rest.
    """

    def __init__(self) -> None:
        self._replacements: dict[str, tuple[str, T, bool]] = {}
        self._lengths: dict[bytes, set[int]] = {}
        self._pending: list[bytes] = []
        self._shortest = math.inf
        self._tiers: list[tuple[list[bytes], BytesAhoCorasick]] = []

    def __contains__(self, spelling: str) -> bool:
        return spelling in self._replacements

    def __bool__(self) -> bool:
        return bool(self._replacements)

    def add(self, old: str, new: str, tag: T, *, as_word: bool = False) -> None:
        """With `as_word`, only the value and its digests count, and only where no letter or digit touches them."""
        spell = list_digests if as_word else list_spellings
        for before, after in [(old, new), *zip(spell(old), spell(new), strict=True)]:
            if before not in self._replacements and (before == old or len(before) >= 8):
                self._replacements[before] = after, tag, as_word or before.isdigit()
                self._shortest = min(self._shortest, len(before))
                anchor = _to_latin1(before[-_ANCHOR_LENGTH:])
                if anchor not in self._lengths:
                    self._pending.append(anchor)
                self._lengths.setdefault(anchor, set()).add(len(before))

    def hits(self, text: str) -> list[Hit[T]]:
        """Find the values, in text order and the longest first at each position. Hits may overlap."""
        if len(text) < self._shortest:
            return []
        self._build_automata()
        data, found = _to_latin1(text), []
        for anchors, automaton in self._tiers:
            for index, _, end in automaton.find_matches_as_indexes(data, overlapping=True):
                for length in self._lengths[anchors[index]]:
                    entry = self._replacements.get(text[end - length : end]) if length <= end else None
                    if entry and not (entry[2] and _is_inside_word(text, end - length, end)):
                        found.append(Hit(end - length, end, entry[0], entry[1]))
        return sorted(found, key=lambda hit: (hit.start, -hit.end)) if len(found) > 1 else found

    def _build_automata(self) -> None:
        if self._pending:
            anchors, self._pending = self._pending, []
            while self._tiers and len(self._tiers[-1][0]) <= 2 * len(anchors):
                anchors = self._tiers.pop()[0] + anchors
            self._tiers.append((anchors, BytesAhoCorasick(anchors, implementation=Implementation.ContiguousNFA)))


def _to_latin1(text: str) -> bytes:
    """Encode each character as one byte, so that offsets in the bytes are offsets in the text."""
    return text.encode("latin-1", "replace")


def _is_inside_word(text: str, start: int, end: int) -> bool:
    return text[max(start - 1, 0) : start].isalnum() or text[end : end + 1].isalnum()
