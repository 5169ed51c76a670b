import base64
import json
import re
import uuid
from datetime import date

import pytest

from tapedeck.content import jwt
from tapedeck.redact.known.surrogates import has_checksum, make_surrogate


def personal(value):
    return make_surrogate(b"key", value, "personal")


def credential(value, key=b"key"):
    return make_surrogate(key, value, "credential")


def luhn(number):
    return sum(sum(divmod(int(d) * (1 + n % 2), 10)) for n, d in enumerate(number.replace(" ", "")[::-1])) % 10 == 0


def test_one_for_each_value_and_key():
    assert credential("hunter2") == credential("hunter2")
    assert len({"hunter2", credential("hunter2"), credential("hunter3"), credential("hunter2", b"other")}) == 4


@pytest.mark.parametrize(
    ("value", "form"),
    [
        ("Pa55 w0rd!", r"[A-Z][a-z]\d\d [a-z]\d[a-z]{2}!"),
        ("9f86d081884c7d659a2feaa0c55ad015", r"[0-9a-f]{32}"),
        ("ghp_Zq8fK2mXw91LbT4vRn7c", r"ghp_\w{20}"),
        ("$2b$12$Zq8fK2mXw91LbT4vRn7c", r"\$2b\$12\$\w{20}"),
        ("4711", r"[1-9]\d{3}"),
        ("!!!???", r".{6}"),
    ],
)
def test_a_credential_keeps_its_form(value, form):
    assert re.fullmatch(form, credential(value)) and credential(value) != value


def test_a_uuid_keeps_its_version():
    assert uuid.UUID(credential("550e8400-e29b-41d4-a716-446655440000")).version == 4


def test_an_address_stays_a_case_variant_and_an_invalid_one_invalid():
    assert re.fullmatch(r"[a-z]{3}@[a-z]{4}\.com", personal("kim@corp.com"))
    assert personal("Kim@Corp.com").lower() == personal("kim@corp.com") != personal("Kim@Corp.com")
    assert personal("kim@example.com").endswith("@example.com")
    assert personal("kim@@corp").count("@") == 2


@pytest.mark.parametrize("number", ["4242 4242 4242 4242", "4242424242424241", "378282246310005"])
def test_a_card_is_valid_only_if_it_was(number):
    made = personal(number)
    assert (made[:2], len(made), luhn(made)) == (number[:2], len(number), luhn(number)) and made != number


def test_an_iban_is_valid():
    made = personal("GB82WEST12345698765432")
    assert int("".join(str(int(char, 36)) for char in made[4:] + made[:4])) % 97 == 1 and "WEST" not in made


def test_a_phone_number_is_the_same_under_any_punctuation():
    made = personal("+44 20 7946 0958")
    assert made.replace(" ", "") == personal("+442079460958") != "+442079460958" and made.startswith("+44 ")


def test_a_birthday_is_a_date_and_a_full_name_is_its_parts():
    assert date.fromisoformat(personal("1984-02-29")).year in (1983, 1984)
    assert personal("Kim Okafor") == f"{personal('Kim')} {personal('Okafor')}"


def test_a_jwt_says_what_it_is_good_for_and_not_who_holds_it():
    kept = {"iss": "https://id.test", "scope": "a b", "exp": 9, "iat": 1, "realm_access": {"roles": ["admin"]}}
    payload = base64.urlsafe_b64encode(json.dumps(kept | {"sub": "okafor", "email": "kim@corp.io"}).encode())
    made = credential(f"eyJhbGciOiJIUzI1NiJ9.{payload.decode().rstrip('=')}.c2lnbmF0dXJl")
    claims = jwt.claims(made)
    assert kept.items() <= claims.items() and not made.endswith("c2lnbmF0dXJl") and has_checksum(made)
    assert (claims["sub"], claims["email"]) == (personal("okafor"), personal("kim@corp.io"))


def test_long_surrogates_have_a_checksum_and_real_values_do_not():
    values = [str(uuid.uuid5(uuid.NAMESPACE_URL, str(n))) for n in range(200)]
    assert all(has_checksum(credential(value)) for value in values) and not any(map(has_checksum, values))
