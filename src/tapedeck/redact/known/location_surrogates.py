"""Make the surrogate of an IP address or a postcode. It is as long as the value, and as valid.

There are few such values, so two would soon get one surrogate if it were drawn at random. Each part is therefore
rotated among its like, by an amount that the key and the parts on one side of it decide. No two values then share a
surrogate.
"""

import hmac
import re
import string
from collections.abc import Sequence

_OCTETS = [[str(number) for number in numbers] for numbers in (range(10), range(10, 100), range(100, 256))]
_PARTLY_PRIVATE = frozenset({"0", "10", "100", "127", "169", "172", "192"})
_FIRST_OCTETS = [[each for each in octets if each not in _PARTLY_PRIVATE and int(each) < 224] for octets in _OCTETS]
_HEX_DIGITS = ("123456789", "abcdef", "ABCDEF")
_POSTCODE_LETTERS = "ABEGHJLNPRSTXY"
"""The letters that both British and Canadian postcodes allow."""
_POSTCODE_CHARACTERS = (string.digits, _POSTCODE_LETTERS, _POSTCODE_LETTERS.lower())
_REGION = re.compile(r"\D+|\d")


def make_ip_surrogate(key: bytes, address: str) -> str:
    """Another public address of the same version."""
    if ":" in address:
        return _rotate_characters(key, address, address.index(":"), _HEX_DIGITS)
    octets = address.split(".")
    kept = 2 if octets[0] in _PARTLY_PRIVATE else 0  # those two say that the address is public
    made = octets[:kept]
    for number in range(kept, len(octets)):
        later = ".".join(octets[number + 1 :])
        made.append(_rotate(key, later, octets[number], _OCTETS if number else _FIRST_OCTETS))
    return ".".join(made)


def make_postcode_surrogate(key: bytes, postcode: str) -> str:
    """Another postcode of the same region, which is its leading letters or its first digit."""
    region = _REGION.match(postcode)
    return _rotate_characters(key, postcode, region.end() if region else 0, _POSTCODE_CHARACTERS)


def _rotate_characters(key: bytes, text: str, kept: int, groups: Sequence[Sequence[str]]) -> str:
    made = text[:kept]
    for at in range(kept, len(text)):
        before = text[:at].upper().replace(" ", "").replace("-", "")
        made += _rotate(key, before, text[at], groups)
    return made


def _rotate(key: bytes, seed: str, part: str, groups: Sequence[Sequence[str]]) -> str:
    """Another member of the part's group. A part that is in none stays."""
    for group in groups:
        if part in group:
            draw = int.from_bytes(hmac.digest(key, f"location {seed}".encode(), "sha256")[:4])
            return group[(group.index(part) + 1 + draw % (len(group) - 1)) % len(group)]
    return part
