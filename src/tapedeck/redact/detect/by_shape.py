"""Detect secrets in any text by their shape, such as that of a JWT or a card number."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tapedeck.content import jwt
from tapedeck.content.names_and_ids import looks_generated
from tapedeck.model.exchange import SecretKind

VENDOR_PREFIX = re.compile(
    r"gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|[sr]k_(?:live|test)_|whsec_|sk-(?:proj-|ant-)?|AIza|ya29\."
    r"|A[KS]IA(?=[A-Z0-9]{16}\b)|SG\.|npm_|pypi-|hf_|hv[sb]\.|shp(?:at|ss|ca)_|dop_v1_|sq0(?:atp|csp)-"
    r"|\$(?:2[aby]\$\d\d|argon2(?:id|i|d)|[56y])\$|pbkdf2[_:]sha\d+[$:]"
)
EMAIL = re.compile(r"([\w.%+'-]{1,64})@((?:[\w-]{1,63}\.){1,8}([A-Za-z]{2,24}))(?![\w-])")
CARD = re.compile(r"(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|6[05]\d\d|35\d\d)(?:[ -]?\d{4}){3}|3[47]\d\d[ -]?\d{6}[ -]?\d{5}")
IBAN = re.compile(r"[A-Z]{2}\d\d(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2,7}(?: [A-Z0-9]{1,3})?)")

_VENDOR_KEY = re.compile(rf"(?<![\w-])(?:{VENDOR_PREFIX.pattern})((?<=\$)[\w./+$=,-]{{16,}}|[\w.-]{{15,}}\w)")
_LOCAL_PART = re.compile(r"\w[\w.%+'-]{0,63}$")
_NUMBERS = re.compile(
    rf"(?=[0-9A-Z])(?<![\w.-])(?:(?P<card>{CARD.pattern})|(?P<iban>{IBAN.pattern})|(?P<ssn>\d{{3}}-\d\d-\d{{4}}))"
    r"(?![\w-]|\.\d)",
    re.ASCII,
)
_PHONE = re.compile(r"\+(?<![\w+/.)%-]\+)[1-9](?:[ .-]?\(?\d\)?){9,14}(?![\w+/=]|[.-]\d)", re.ASCII)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----((?:[^-]|-(?!----)){0,20000}+)")
_JWT_START = re.compile(r"eyJ[\w-]*+", re.ASCII)
_COMPRESSED_SESSION = re.compile(r"(?<![\w.-])\.eJ[\w-]{16,}+[.:][\w-]{4,8}+[.:][\w-]{20,}+", re.ASCII)
"""Data that is compressed by zlib, dated and signed, as Django and Flask store a session. It cannot be searched."""
_WEBHOOK = re.compile(r"(?:hooks\.slack\.com/services/\w++/\w++|discord\.com/api/webhooks/\d++)/([\w-]{20,})")
_KEY_LINE = re.compile(r"(?:(?<=\\n)|(?<![\\\w+/]))[A-Za-z0-9+/]{8,}={0,2}")
USERINFO = re.compile(r"://[^\s/:@\"'<>]*+:([^\s/@\"'<>]++)@")
_FILE_ENDINGS = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico", "js", "css", "json", "html"})
_TEST_CARDS = frozenset({
    "4242424242424242", "4111111111111111", "4012888888881881", "4000056655665556", "4444333322221111",
    "5555555555554444", "5105105105105100", "5200828282828210", "5454545454545454", "2223003122003222",
    "378282246310005", "371449635398431", "6011111111111117", "6011000990139424", "6011981111111113",
    "3530111333300000", "3566002020360505",
})  # fmt: skip
_OUTCOME_CARD = re.compile(r"400000\d{3}000\d{4}")
"""Stripe's cards for a country, a decline or a challenge, such as 4000 0000 0000 0002."""
_TEST_CARD_LENGTHS = range(15, 20)
"""A test card has 15 or 16 digits, and up to three separators."""
_LONGEST_LOCAL_PART = 64
"""`EMAIL` allows this many characters before the `@`."""
_USERINFO_REACH = 200
"""The start of a URL with a password is looked for this far before an `@`, which bounds the cost of each."""


type PersonalForm = Literal["", "name", "name part", "ip", "postcode"]
"""What a personal value is, where that decides its surrogate or how its copies are found."""


class TextDetection(NamedTuple):
    start: int
    end: int
    kind: SecretKind
    form: PersonalForm = ""


def detect_by_shape(text: str) -> Iterator[TextDetection]:
    """Find the values whose format shows them to be secrets."""
    if "eyJ" in text:
        yield from _find_jwts(text)
    if ".eJ" in text:
        for match in _COMPRESSED_SESSION.finditer(text):
            yield TextDetection(*match.span(), "credential")
    if "hooks" in text:
        for match in _WEBHOOK.finditer(text):
            yield TextDetection(*match.span(1), "credential")
    if "PRIVATE KEY" in text:
        yield from _find_private_keys(text)
    for match in _VENDOR_KEY.finditer(text):
        after_prefix = match[1]
        if looks_generated(after_prefix) or after_prefix.isalnum():
            yield TextDetection(*match.span(), "credential")
    if "@" in text:
        yield from _find_emails(text)
    if "+" in text:
        for match in _PHONE.finditer(text):
            yield TextDetection(*match.span(), "personal")
    for match in _NUMBERS.finditer(text):
        if _is_valid_number(match):
            yield TextDetection(*match.span(), "personal")


def has_multiline_secret(text: str) -> bool:
    """Whether a line of the text makes secrets of the lines after it, whatever they look like."""
    return _PRIVATE_KEY.search(text) is not None


def _is_valid_number(match: re.Match[str]) -> bool:
    """Whether a match of `_NUMBERS` has the right check digits. A social security number has none."""
    if match["card"]:
        return passes_luhn(match[0])
    if match["iban"]:
        return iban_remainder(match[0]) == 1
    return True


def passes_luhn(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    total = sum(digits[::2])
    for digit in digits[1::2]:
        tens, ones = divmod(2 * digit, 10)
        total += tens + ones
    return total % 10 == 0


def iban_remainder(iban: str) -> int:
    """The remainder that checks an IBAN, and is 1 for a valid one. Letters count as the numbers from 10 to 35."""
    packed = iban.replace(" ", "")
    country_and_check = packed[:4]
    account = packed[4:]
    digits = "".join(str(int(char, 36)) for char in account + country_and_check)
    return int(digits) % 97


def _find_private_keys(text: str) -> Iterator[TextDetection]:
    """Find private keys line by line, so that a key is found again under any line ending."""
    for key in _PRIVATE_KEY.finditer(text):
        for line in _KEY_LINE.finditer(text, *key.span(1)):
            yield TextDetection(*line.span(), "credential")


def _find_jwts(text: str) -> Iterator[TextDetection]:
    """Find the JWTs, trying each run of characters once. A plain search would start again at every `eyJ` in it."""
    end = 0
    for run in _JWT_START.finditer(text):
        if run.start() < end:
            continue
        if token := jwt.PATTERN.match(text, run.start()):
            end = token.end()
            yield TextDetection(*token.span(), "credential")


def _find_emails(text: str) -> Iterator[TextDetection]:
    at_sign = text.find("@")
    while at_sign >= 0:
        if email := _email_around(text, at_sign):
            yield TextDetection(*email.span(), "personal")
        at_sign = text.find("@", at_sign + 1)


def _email_around(text: str, at_sign: int) -> re.Match[str] | None:
    """The address that an `@` belongs to, unless it is a file's name, a git remote or the login of a URL."""
    local_part = _LOCAL_PART.search(text, max(at_sign - _LONGEST_LOCAL_PART, 0), at_sign)
    if not local_part:
        return None
    start = local_part.start()
    email = EMAIL.match(text, start)
    if not email or email.end(1) != at_sign:
        return None
    user, _, ending = email.groups()
    if ending.lower() in _FILE_ENDINGS or user == "git":
        return None
    if text.endswith("//", 0, start):
        return None
    if text.endswith(":", 0, start) and USERINFO.search(text, max(at_sign - _USERINFO_REACH, 0), at_sign + 1):
        return None
    return email


def is_test_card(text: str) -> bool:
    """Whether a payment provider publishes this number for tests. It is no secret, and it asks for an outcome."""
    if len(text) not in _TEST_CARD_LENGTHS:
        return False
    digits = text.replace(" ", "").replace("-", "")
    return digits in _TEST_CARDS or _OUTCOME_CARD.fullmatch(digits) is not None
