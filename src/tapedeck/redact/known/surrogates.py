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
from itertools import chain, count
from typing import Any
from urllib.parse import unquote

from tapedeck.content import jwt
from tapedeck.content.names_and_ids import UUID
from tapedeck.content.times import read_time
from tapedeck.model.exchange import SecretKind
from tapedeck.redact.detect.by_shape import CARD, EMAIL, IBAN, VENDOR_PREFIX, iban_remainder, passes_luhn
from tapedeck.redact.text.jwt_principal import CLIENT_CLAIMS, is_role_claim, subject_digest, subject_of

_HEX = re.compile(r"[0-9a-f-]{8,}|[0-9A-F-]{8,}")
_ESCAPE = re.compile(r"%[0-9A-F]{2}")
_ESCAPE_OR_CHARACTER = re.compile(r"%[0-9A-F]{2}|.", re.DOTALL)
_RESERVED_DOMAIN = re.compile(r"(?:^|\.)(?:example\.(?:com|org|net)|localhost|example|test|invalid)$", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_PHONE = re.compile(r"\+?[\d ()./-]{7,}")
_ESCAPE_OR_ALPHANUMERIC = re.compile(r"%[0-9A-F]{2}|([A-Za-z0-9])")

# Stored suites hold surrogates, so none of these numbers may change.
_CHECKSUM_LENGTH = 4
"""With this many characters, one real value in thousands passes by chance."""
_MIN_CHECKSUMMED = 16
"""With this many letters and digits, most of a surrogate still follows from the key."""
_ATTEMPTS = 8
"""A short value can be drawn as its own surrogate. It is then drawn again, up to this many times in all."""
_SHORTEST_AFTER_PREFIX = 9
"""A vendor's prefix is kept only if this many characters are left to replace."""
_UUID_VERSION_AND_VARIANT = (14, 19)
"""The positions of the two digits that make a UUID valid (RFC 9562)."""
_DATE_FIELDS = 3
"""The year, the month and the day. Any later number is part of the time of day, and stays."""
_NEIGHBOURHOOD = 32
"""A letter beyond ASCII is replaced from its own block of this many code points, so that it keeps its script."""


def _alphabet_by_character(*alphabets: str) -> dict[str, str]:
    by_character: dict[str, str] = {}
    for alphabet in alphabets:
        by_character.update(dict.fromkeys(alphabet, alphabet))
    return by_character


_ALPHABETS = _alphabet_by_character(string.digits, string.ascii_lowercase, string.ascii_uppercase)
_HEX_ALPHABETS = _alphabet_by_character(string.digits, "abcdef", "ABCDEF")


def fingerprint_key(key: bytes) -> str:
    return hmac.digest(key, b"fingerprint", "sha256").hex()[:16]


def make_surrogate(key: bytes, value: str, kind: SecretKind) -> str:
    """Make the surrogate of a value. It has the same length, unless the value is a JWT."""
    if plain := unescape_punctuation(value):
        made = make_surrogate(key, plain, kind)
        if len(made) == len(plain):
            return _escape_like(made, value)  # a cookie and its decoded copy stay spellings of one value
    for attempt in range(_ATTEMPTS):
        made = _by_format(key + bytes(attempt), value, kind)
        if made != value:
            return made
    return "".join("x" if char != "x" else "y" for char in value)  # nothing in it but punctuation


def unescape_punctuation(value: str) -> str:
    """The value with its percent escapes undone, if it has some and they all stand for punctuation."""
    if "%" not in value:
        return ""
    escapes = _ESCAPE.findall(value)
    if not escapes or any(unquote(escape) not in string.punctuation for escape in escapes):
        return ""
    return _ESCAPE.sub(lambda escape: unquote(escape[0]), value)


def add_checksum(text: str) -> str:
    """The text with its last letters and digits replaced by a checksum, if it is long enough for one."""
    positions = _alphanumeric_positions(text)
    if len(positions) < _MIN_CHECKSUMMED:
        return text
    checksum_positions = positions[-_CHECKSUM_LENGTH:]
    before_checksum = text[: checksum_positions[0]]
    digest = hashlib.sha256(before_checksum.encode(errors="surrogatepass")).digest()
    chars = list(text)
    for position, draw in zip(checksum_positions, digest, strict=False):
        alphabet = _checksum_alphabet(chars[position])
        chars[position] = alphabet[draw % len(alphabet)]
    return "".join(chars)


def has_checksum(text: str) -> bool:
    claims = jwt.claims(text)
    if claims is not None:
        return jwt.SURROGATE_CLAIM in claims
    if not _can_hold_checksum(text):
        return False
    if add_checksum(text) == text:
        return True
    plain = unescape_punctuation(text)
    return bool(plain) and add_checksum(plain) == plain


def lacks_checksum(text: str) -> bool:
    """Whether a text is no credential's surrogate, since one of its form would have a checksum."""
    return _can_hold_checksum(text) and not has_checksum(text)


def copy_capitals(model: str, text: str) -> str:
    """Give a text capitals where a model of the same length has them."""
    chars = []
    for old, new in zip(model, text, strict=True):
        chars.append(new.upper()[0] if old.isupper() else new)
    return "".join(chars)


def _can_hold_checksum(text: str) -> bool:
    """Whether a credential's surrogate of this form has a checksum. One with a format of its own has none."""
    if EMAIL.fullmatch(unquote(text)) or CARD.fullmatch(text) or _is_iban(text):
        return False
    return len(_alphanumeric_positions(text)) >= _MIN_CHECKSUMMED


def _checksum_alphabet(char: str) -> str:
    """The hex characters of the same class as this one."""
    if char.isdigit():
        return string.digits
    return "abcdef" if char.islower() else "ABCDEF"


def _escape_like(plain: str, escaped: str) -> str:
    """Put the percent escapes of `escaped` into the same places of a plain text."""
    pieces = []
    for old, new in zip(_ESCAPE_OR_CHARACTER.findall(escaped), plain, strict=True):
        is_escape = len(old) > 1
        pieces.append(old if is_escape else new)
    return "".join(pieces)


def _is_iban(text: str) -> bool:
    return bool(IBAN.fullmatch(text)) and iban_remainder(text) == 1


def _by_format(key: bytes, value: str, kind: SecretKind) -> str:
    claims = jwt.claims(value)
    if claims is not None:
        return _jwt(key, value, claims)
    if email := EMAIL.fullmatch(value):
        return _email(key, email)
    if CARD.fullmatch(value):
        return _card(key, value)
    if _is_iban(value):
        return _iban(key, value)
    if kind == "personal":
        return _personal(key, value)
    return _token(key, value)


def _email(key: bytes, email: re.Match[str]) -> str:
    local_part, domain, top_level_domain = email.groups()
    if reserved := _RESERVED_DOMAIN.search(domain):
        kept_from = reserved.start()
    else:
        kept_from = len(domain) - len(top_level_domain)
    domain_key = key + domain.lower().encode(errors="replace")
    new_local_part = _scramble_keeping_case(domain_key, local_part)
    new_domain = _scramble_keeping_case(key, domain[:kept_from]) + domain[kept_from:]
    return f"{new_local_part}@{new_domain}"


def _iban(key: bytes, value: str) -> str:
    """Make an IBAN of the same country, with the check digits that ISO 13616 gives it."""
    country = value[:2]
    account = _scramble(key, value[4:], value.replace(" ", ""))
    check_digits = 98 - iban_remainder(f"{country}00{account}")
    return f"{country}{check_digits:02}{account}"


def _token(key: bytes, value: str) -> str:
    kept = 0
    prefix = VENDOR_PREFIX.match(value)
    if prefix and len(value) - prefix.end() >= _SHORTEST_AFTER_PREFIX:
        kept = prefix.end()
    made = value[:kept] + _scramble(key, value[kept:], value)
    if UUID.fullmatch(value):
        for at in _UUID_VERSION_AND_VARIANT:
            made = made[:at] + value[at] + made[at + 1 :]
    return add_checksum(made)


def _personal(key: bytes, value: str) -> str:
    if birthday := _date(key, value):
        return birthday
    if _PHONE.fullmatch(value):
        return _phone(key, value)
    return _WORD.sub(lambda word: _scramble_keeping_case(key, word[0]), value)  # by word: a full name is its parts


def _phone(key: bytes, value: str) -> str:
    """Make a phone number. It is keyed on the digits alone, so that a reformatted number stays the same one."""
    digits = re.sub(r"\D", "", value)
    kept = digits[:2] if value.startswith(("+", "0")) else ""
    drawn = ("23456789"[draw % 8] for draw in _keyed_bytes(key, digits))
    new_digits = chain(kept, drawn)
    return re.sub(r"\d", lambda _: next(new_digits), value)


def _date(key: bytes, value: str) -> str | None:
    """Another real date within a year, in the same spelling. The day is at most 12, so any field order holds."""
    time = read_time(value)
    if not time or time.period or time.unit in ("month", "year") or time.style.startswith("epoch"):
        return None
    draws = _keyed_bytes(key, value)
    real = date(1970, 1, 1) + timedelta(seconds=int(time.wall_clocks[0]))
    year = str(real.year - next(draws) % 2)

    def new_field(match: re.Match[str]) -> str:
        width = len(match[0])
        # Every field takes two draws, used or not. The fields after it depend on that.
        first = _month_or_day(next(draws), width)
        second = _month_or_day(next(draws), width)
        if width == len("YYYYMMDD"):
            return year + first + second
        if width == len("YYYY"):
            return year
        return first

    return re.sub(r"\d+", new_field, value, count=_DATE_FIELDS)


def _month_or_day(draw: int, width: int) -> str:
    """A number that can be either, of one digit if the field has only one, and else of two."""
    if width == 1:
        return str(1 + draw % 9)
    return f"{1 + draw % 12:02}"


def _card(key: bytes, value: str) -> str:
    """Make a card number of the same brand, whose check digit is valid only if the real one was."""
    draws = _keyed_bytes(key, re.sub(r"\D", "", value))
    brand = value[:2]
    account = re.sub(r"\d", lambda _: str(next(draws) % 10), value[2:-1])
    is_valid = passes_luhn(value)
    numbers = [brand + account + check_digit for check_digit in string.digits]
    return next(number for number in numbers if passes_luhn(number) == is_valid)


def _jwt(key: bytes, value: str, claims: dict[str, Any]) -> str:
    """Make a JWT that keeps the claims on purpose and lifetime, and nothing about the holder but a bare id."""
    header, _, signature = value.split(".")
    new_claims = _replace_in_claim(key, "", claims)
    new_claims[jwt.SURROGATE_CLAIM] = subject_digest(key, subject_of(claims))
    payload = json.dumps(new_claims, separators=(",", ":"))
    encoded = base64.urlsafe_b64encode(payload.encode()).decode().rstrip("=")
    return f"{header}.{encoded}.{_scramble(key, signature, value)}"


def _replace_in_claim(key: bytes, name: str, content: Any) -> Any:
    if name in jwt.DESCRIPTIVE_CLAIMS or is_role_claim(name) or name in CLIENT_CLAIMS:
        return content
    if isinstance(content, dict):
        return {inner: _replace_in_claim(key, inner, item) for inner, item in content.items()}
    if isinstance(content, list):
        return [_replace_in_claim(key, name, item) for item in content]
    if not isinstance(content, str) or not content or _is_bare_id(name, content):
        return content
    return make_surrogate(key, content, "personal")


def _is_bare_id(name: str, content: str) -> bool:
    """Whether a claim is an id that is a number or a UUID. The id of a session does not count."""
    names_an_id = name == "sub" or name.endswith("_id")
    if not names_an_id or "sess" in name:
        return False
    return content.isdigit() or bool(UUID.fullmatch(content))


def _scramble_keeping_case(key: bytes, text: str) -> str:
    """Scramble a text so that its case variants stay case variants of one another."""
    lower = "".join([char.lower()[0] for char in text])  # the lower case of a letter such as İ is two characters
    return copy_capitals(text, _scramble(key, lower, text.lower()))


def _scramble(key: bytes, text: str, seed: str) -> str:
    """Each letter or digit becomes another of its class. Punctuation and percent escapes stay."""
    alphabets = _HEX_ALPHABETS if _HEX.fullmatch(text) else _ALPHABETS
    pieces = _ESCAPE_OR_CHARACTER.findall(text) if "%" in text else text
    draws = _keyed_bytes(key, seed)
    made = "".join([_similar_character(piece, next(draws), alphabets) for piece in pieces])
    if made.startswith("0") and not text.startswith("0"):
        return "1" + made[1:]  # a number must not gain a leading zero
    return made


def _similar_character(char: str, draw: int, alphabets: dict[str, str]) -> str:
    if alphabet := alphabets.get(char):
        return alphabet[draw % len(alphabet)]
    if char.isascii():
        return char
    if char.isalpha():
        letters = _neighbouring_letters(char)
        return letters[draw % len(letters)]
    return char if char.isprintable() else "x"


def _neighbouring_letters(letter: str) -> list[str]:
    """The letters of the same case that are near this one in Unicode."""
    first = ord(letter) - ord(letter) % _NEIGHBOURHOOD
    letters = []
    for code in range(first, first + _NEIGHBOURHOOD):
        neighbour = chr(code)
        if neighbour.isalpha() and neighbour.isupper() == letter.isupper():
            letters.append(neighbour)
    return letters


def _keyed_bytes(key: bytes, seed: str) -> Iterator[int]:
    root = hmac.digest(hashlib.sha256(key).digest(), seed.encode(errors="surrogatepass"), "sha256")
    for block in count():
        yield from hashlib.shake_128(root + block.to_bytes(4)).digest(128)


def _alphanumeric_positions(text: str) -> list[int]:
    return [match.start() for match in _ESCAPE_OR_ALPHANUMERIC.finditer(text) if match[1]]
