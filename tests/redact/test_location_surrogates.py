import random
import re
from ipaddress import IPv4Address, IPv6Address

import pytest

from tapedeck.redact.known.location_surrogates import make_ip_surrogate, make_postcode_surrogate
from tapedeck.redact.text.ip_addresses import is_public_address


def test_each_public_address_gets_a_public_address_of_its_own():
    rng = random.Random(1)
    drawn = [IPv4Address(rng.getrandbits(32)) for _ in range(2000)]
    drawn += [IPv4Address(f"172.217.0.{last}") for last in range(256)]
    drawn += [IPv6Address(0x2A02 << 112 | rng.getrandbits(64)) for _ in range(100)]
    made = {text: make_ip_surrogate(b"key", text) for text in map(str, drawn) if is_public_address(text)}
    assert len(set(made.values())) == len(made) > 1500
    assert all(new != old and len(new) == len(old) and is_public_address(new) for old, new in made.items())


def test_no_two_postcodes_share_a_surrogate():
    made = {code: make_postcode_surrogate(b"key", code) for code in map(str, range(1000, 4000))}
    assert len(set(made.values())) == len(made) and all(old != new for old, new in made.items())


@pytest.mark.parametrize(
    ("postcode", "valid"),
    [
        ("02134-1234", r"0\d{4}-\d{4}"),
        ("SW1A 1AA", r"SW\d[A-Z] \d[ABD-HJLNP-UW-Z]{2}"),
        ("K1A 0B1", r"K\d[ABCEGHJ-NPRSTV-Z] \d[ABCEGHJ-NPRSTV-Z]\d"),
    ],
)
def test_a_postcode_stays_valid_in_its_country(postcode, valid):
    for key in range(30):
        made = make_postcode_surrogate(bytes([key]), postcode)
        assert made != postcode and re.fullmatch(valid, made)
