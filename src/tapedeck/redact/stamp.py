"""The stamp by which a long surrogate can be told from a real credential, without the key.

Its last letters and digits follow from the text before them. A real value has that by chance, once in thousands, so the
stamp serves to check files and is never a reason to let a value through the sanitizer.
"""

import hashlib
import re

from tapedeck.content import jwt

_SHORTEST, _WIDTH = 16, 4
_ESCAPE_OR_SIGN = re.compile(r"%[0-9A-F]{2}|([A-Za-z0-9])")


def can_be_stamped(text: str) -> bool:
    return len(_places(text)) >= _SHORTEST


def stamped(text: str) -> str:
    places = _places(text)
    if len(places) < _SHORTEST:
        return text
    chars = list(text)
    digest = hashlib.sha256(text[: places[-_WIDTH]].encode(errors="surrogatepass")).digest()
    for place, draw in zip(places[-_WIDTH:], digest, strict=False):
        alphabet = "0123456789" if chars[place].isdigit() else "abcdef" if chars[place].islower() else "ABCDEF"
        chars[place] = alphabet[draw % len(alphabet)]
    return "".join(chars)


def is_stamped(text: str) -> bool:
    if (claims := jwt.claims(text)) is not None:
        return jwt.SURROGATE_CLAIM in claims
    return can_be_stamped(text) and stamped(text) == text


def _places(text: str) -> list[int]:
    return [match.start() for match in _ESCAPE_OR_SIGN.finditer(text) if match[1]]
