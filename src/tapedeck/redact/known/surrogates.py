"""Make a keyed surrogate in a value's format, with a checksum that tells a long one from a real secret.

The checksum is the last letters and digits, which follow from the text before them, so checking it needs no key. One
real value in thousands passes by chance. It therefore serves to check files, and the sanitizer never relies on it.

- A token or password keeps its length, punctuation, kinds of character and a vendor's prefix.
- An e-mail address keeps its letter case, its top-level domain, and a reserved domain such as `example.com`.
- A card number or IBAN keeps its brand or country, and a valid check digit. A phone number keeps its first digits, and
  a birthday is a real date in the same or the previous year.
- A JWT keeps its issuer, audience, client id, scopes, roles, times, and ids that are numbers or UUIDs.
"""

import base64
import hashlib
import hmac
import json
import re
import string
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count
from typing import Any
from urllib.parse import unquote

from tapedeck.content import jwt
from tapedeck.content.names_and_ids import UUID
from tapedeck.content.times import read_time
from tapedeck.model.exchange import SecretKind
from tapedeck.redact.detect.by_shape import CARD, EMAIL, IBAN, VENDOR_PREFIX, iban_remainder, passes_luhn
from tapedeck.redact.text.jwt_principal import CLIENT_CLAIMS, is_role_claim, subject_digest, subject_of

_HEX = re.compile(r"[0-9a-f-]{8,}|[0-9A-F-]{8,}")
_ESCAPE_OR_CHARACTER = re.compile(r"%[0-9A-F]{2}|.", re.DOTALL)
_RESERVED_DOMAIN = re.compile(r"(?:^|\.)(?:example\.(?:com|org|net)|localhost|example|test|invalid)$", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_PHONE = re.compile(r"\+?[\d ()./-]{7,}")
_CHARACTER_CLASSES = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
_ALPHABETS = {char: group for group in _CHARACTER_CLASSES for char in group}
_HEX_ALPHABETS = {char: group for group in (string.digits, "abcdef", "ABCDEF") for char in group}
_MIN_CHECKSUMMED, _CHECKSUM_LENGTH = 16, 4
_ESCAPE_OR_ALPHANUMERIC = re.compile(r"%[0-9A-F]{2}|([A-Za-z0-9])")


def fingerprint_key(key: bytes) -> str:
    return hmac.digest(key, b"fingerprint", "sha256").hex()[:16]


def make_surrogate(key: bytes, value: str, kind: SecretKind) -> str:
    """Make the surrogate of a value. It has the same length, unless the value is a JWT."""
    if (plain := unescape_punctuation(value)) and len(made := make_surrogate(key, plain, kind)) == len(plain):
        pieces = _ESCAPE_OR_CHARACTER.findall(value)  # a cookie and its decoded copy stay spellings of one value
        return "".join(new if len(old) == 1 else old for old, new in zip(pieces, made, strict=True))
    for attempt in range(8):
        made = _by_format(key + bytes(attempt), value, kind)
        if made != value:
            return made
    return "".join("x" if char != "x" else "y" for char in value)  # nothing in it but punctuation


def unescape_punctuation(value: str) -> str:
    """The value with its percent escapes undone, if it has some and they all stand for punctuation."""
    escapes = re.findall(r"%[0-9A-F]{2}", value) if "%" in value else []
    if not escapes or any(unquote(escape) not in string.punctuation for escape in escapes):
        return ""
    return re.sub(r"%[0-9A-F]{2}", lambda escape: unquote(escape[0]), value)


def can_hold_checksum(text: str) -> bool:
    """Whether a credential's surrogate of this form has a checksum. One with a format of its own has none."""
    has_format = (
        EMAIL.fullmatch(unquote(text)) or CARD.fullmatch(text) or (IBAN.fullmatch(text) and iban_remainder(text) == 1)
    )
    return len(_alphanumeric_positions(text)) >= _MIN_CHECKSUMMED and not has_format


def add_checksum(text: str) -> str:
    """The text with its last letters and digits replaced by a checksum, if it is long enough for one."""
    positions = _alphanumeric_positions(text)
    if len(positions) < _MIN_CHECKSUMMED:
        return text
    chars = list(text)
    digest = hashlib.sha256(text[: positions[-_CHECKSUM_LENGTH]].encode(errors="surrogatepass")).digest()
    for position, draw in zip(positions[-_CHECKSUM_LENGTH:], digest, strict=False):
        alphabet = "0123456789" if chars[position].isdigit() else "abcdef" if chars[position].islower() else "ABCDEF"
        chars[position] = alphabet[draw % len(alphabet)]
    return "".join(chars)


def has_checksum(text: str) -> bool:
    if (claims := jwt.claims(text)) is not None:
        return jwt.SURROGATE_CLAIM in claims
    return can_hold_checksum(text) and any(
        add_checksum(each) == each for each in (text, unescape_punctuation(text) or text)
    )


def _by_format(key: bytes, value: str, kind: SecretKind) -> str:
    if (claims := jwt.claims(value)) is not None:
        return _jwt(key, value, claims)
    if email := EMAIL.fullmatch(value):
        kept = _RESERVED_DOMAIN.search(email[2])
        cut = kept.start() if kept else email.start(3) - email.start(2)
        local = _scramble_keeping_case(key + email[2].lower().encode(errors="replace"), email[1])
        return f"{local}@{_scramble_keeping_case(key, email[2][:cut])}{email[2][cut:]}"
    if CARD.fullmatch(value):
        return _card(key, value)
    if IBAN.fullmatch(value) and iban_remainder(value) == 1:
        body = _scramble(key, value[4:], value.replace(" ", ""))
        return f"{value[:2]}{98 - iban_remainder(f'{value[:2]}00{body}'):02}{body}"
    if kind == "personal":
        return _personal(key, value)
    prefix = VENDOR_PREFIX.match(value)
    cut = prefix.end() if prefix and len(value) > prefix.end() + 8 else 0
    made = value[:cut] + _scramble(key, value[cut:], value)
    return add_checksum(made[:14] + value[14] + made[15:19] + value[19] + made[20:] if UUID.fullmatch(value) else made)


def _personal(key: bytes, value: str) -> str:
    if born := _date(key, value):
        return born
    if _PHONE.fullmatch(value):  # keyed on the digits alone, so that a reformatted number stays the same one
        digits = re.sub(r"\D", "", value)
        draws = (str(2 + draw % 8) for draw in _keyed_bytes(key, digits))
        kept = iter(digits[: 2 if value.startswith(("+", "0")) else 0])
        return re.sub(r"\d", lambda _: next(kept, None) or next(draws), value)
    return _WORD.sub(lambda word: _scramble_keeping_case(key, word[0]), value)  # by word: a full name is its parts


def _date(key: bytes, value: str) -> str | None:
    """Another real date within a year, in the same spelling. The day is at most 12, so any field order holds."""
    time = read_time(value)
    if not time or time.period or time.unit in ("month", "year") or time.style.startswith("epoch"):
        return None
    draws = _keyed_bytes(key, value)
    real = date(1970, 1, 1) + timedelta(seconds=int(time.wall_clocks[0]))
    year = str(real.year - next(draws) % 2)
    fields = count()

    def field(match: re.Match[str]) -> str:
        text = match[0]
        if next(fields) > 2:
            return text
        small = [str(1 + next(draws) % (12 if len(text) > 1 else 9)).zfill(min(len(text), 2)) for _ in range(2)]
        return year + "".join(small) if len(text) == 8 else year if len(text) == 4 else small[0]

    return re.sub(r"\d+", field, value)


def _card(key: bytes, value: str) -> str:
    """Make a card number of the same brand, whose check digit is valid only if the real one was."""
    draws = _keyed_bytes(key, re.sub(r"\D", "", value))
    head = value[:2] + re.sub(r"\d", lambda _: str(next(draws) % 10), value[2:-1])
    return next(head + digit for digit in string.digits if passes_luhn(head + digit) == passes_luhn(value))


def _jwt(key: bytes, value: str, claims: dict[str, Any]) -> str:
    """Make a JWT that keeps the claims on purpose and lifetime, and nothing about the holder but a bare id."""

    def claim(name: str, content: Any) -> Any:
        if name in jwt.DESCRIPTIVE_CLAIMS or is_role_claim(name) or name in CLIENT_CLAIMS:
            return content
        if isinstance(content, dict):
            return {inner: claim(inner, item) for inner, item in content.items()}
        if isinstance(content, list):
            return [claim(name, item) for item in content]
        if not isinstance(content, str) or not content:
            return content
        bare_id = (name == "sub" or name.endswith("_id")) and (content.isdigit() or UUID.fullmatch(content))
        return content if bare_id and "sess" not in name else make_surrogate(key, content, "personal")

    header, _, signature = value.split(".")
    marker = {jwt.SURROGATE_CLAIM: subject_digest(key, subject_of(claims))}
    payload = json.dumps(claim("", claims) | marker, separators=(",", ":"))
    encoded = base64.urlsafe_b64encode(payload.encode()).decode().rstrip("=")
    return f"{header}.{encoded}.{_scramble(key, signature, value)}"


def _scramble_keeping_case(key: bytes, text: str) -> str:
    """Scramble a text so that its case variants stay case variants of one another."""
    made = _scramble(key, "".join(char.lower()[0] for char in text), text.lower())
    return "".join(new.upper()[0] if old.isupper() else new for old, new in zip(text, made, strict=True))


def _scramble(key: bytes, text: str, seed: str) -> str:
    """Each letter or digit becomes another of its class. Punctuation and percent escapes stay."""
    alphabets = _HEX_ALPHABETS if _HEX.fullmatch(text) else _ALPHABETS
    pieces = _ESCAPE_OR_CHARACTER.findall(text) if "%" in text else text
    draws = _keyed_bytes(key, seed)
    made = "".join([_similar_character(piece, next(draws), alphabets) for piece in pieces])
    return "1" + made[1:] if made[:1] == "0" != text[:1] else made


def _similar_character(char: str, draw: int, alphabets: dict[str, str]) -> str:
    if alphabet := alphabets.get(char):
        return alphabet[draw % len(alphabet)]
    if char.isascii():
        return char
    neighbours = [chr(code) for code in range(ord(char) & ~31, (ord(char) | 31) + 1)]
    alike = [other for other in neighbours if other.isalpha() and other.isupper() == char.isupper()]
    return alike[draw % len(alike)] if char.isalpha() else char if char.isprintable() else "x"


def _keyed_bytes(key: bytes, seed: str) -> Iterator[int]:
    root = hmac.digest(hashlib.sha256(key).digest(), seed.encode(errors="surrogatepass"), "sha256")
    for block in count():
        yield from hashlib.shake_128(root + block.to_bytes(4)).digest(128)


def _alphanumeric_positions(text: str) -> list[int]:
    return [match.start() for match in _ESCAPE_OR_ALPHANUMERIC.finditer(text) if match[1]]
