"""Make the surrogate of an IP address or a postcode. It is as long as the value, and as valid.

There are few such values, so two would soon get one surrogate if it were drawn at random. Each part is therefore
rotated among its like, by an amount that the key and the parts on one side of it decide. No two values then share a
surrogate.
"""

import hmac
import re
import string
from collections.abc import Sequence

_OCTET_RANGES = (range(10), range(10, 100), range(100, 256))
"""The numbers of one, two and three digits. An octet stays in its range, so that the address keeps its length."""
_PARTLY_PRIVATE = frozenset({"0", "10", "100", "127", "169", "172", "192"})
"""The first octets of networks that are not public, or not all public."""
_FIRST_MULTICAST_OCTET = 224
"""An address that starts with this number or a higher one is multicast or reserved."""
_HEX_DIGITS = ("123456789", "abcdef", "ABCDEF")
_POSTCODE_LETTERS = "ABEGHJLNPRSTXY"
"""The letters that both British and Canadian postcodes allow."""
_POSTCODE_CHARACTERS = (string.digits, _POSTCODE_LETTERS, _POSTCODE_LETTERS.lower())
_REGION = re.compile(r"\D+|\d")


def _is_public_first_octet(octet: str) -> bool:
    return octet not in _PARTLY_PRIVATE and int(octet) < _FIRST_MULTICAST_OCTET


_OCTETS = [list(map(str, numbers)) for numbers in _OCTET_RANGES]
_FIRST_OCTETS = [list(filter(_is_public_first_octet, octets)) for octets in _OCTETS]


def make_ip_surrogate(key: bytes, address: str) -> str:
    """Another public address of the same version."""
    if ":" in address:
        return _rotate_characters(key, address, address.index(":"), _HEX_DIGITS)
    octets = address.split(".")
    kept = 2 if octets[0] in _PARTLY_PRIVATE else 0  # those two say that the address is public
    made = octets[:kept]
    for number in range(kept, len(octets)):
        later = ".".join(octets[number + 1 :])
        groups = _FIRST_OCTETS if number == 0 else _OCTETS
        made.append(_rotate(key, later, octets[number], groups))
    return ".".join(made)


def make_postcode_surrogate(key: bytes, postcode: str) -> str:
    """Another postcode of the same region, which is its leading letters or its first digit."""
    region = _REGION.match(postcode)
    kept = region.end() if region else 0
    return _rotate_characters(key, postcode, kept, _POSTCODE_CHARACTERS)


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
            digest = hmac.digest(key, f"location {seed}".encode(), "sha256")
            draw = int.from_bytes(digest[:4])
            steps = 1 + draw % (len(group) - 1)  # never a whole turn, which would give the part itself
            return group[(group.index(part) + steps) % len(group)]
    return part
