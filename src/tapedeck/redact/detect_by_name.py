"""Detect secrets by the name of their field. Names count as whole words: `api_key`, but not `keyword`."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from tapedeck.content.names_and_ids import looks_generated, split_words
from tapedeck.model.exchange import SecretKind


class SecretHint(NamedTuple):
    kind: SecretKind
    fits: Callable[[str], object]
    """Whether a value under such a name can be what the name says."""
    numbers: bool = False
    """Whether a JSON number can be such a secret too."""


_LONGEST_NAME = 200
_NOT_A_VALUE = re.compile(
    r"true|false|null|none|nil|undefined|yes|no|on|off|deleted|string|required|optional|enabled|disabled"
    r"|include|omit|same-origin|[\[<(_*]*(?:redacted|filtered|hidden|masked)[\]>)_*]*|[*•]+"
    r"|\$\{[\w.:-]+\}|\{\{ ?[\w.]+ ?\}\}|<[a-z _-]+>",
    re.IGNORECASE,
)
_LINK = re.compile(r"https?://\S*|(?:/[a-z][a-z_-]*)+/?")
_FILE = re.compile(r"(?:[\w.-]+/)*[\w.-]+\.[a-z][a-z\d]{1,3}|(?:[a-z\d_-]+/)+[\w.-]+")


def _is_a_value(value: str) -> bool:
    return not _NOT_A_VALUE.fullmatch(value) and not _LINK.fullmatch(value)


def _is_no_short_word(value: str) -> bool:
    return _is_a_value(value) and not (len(value) < 8 and value.isalpha()) and not (len(value) < 6 and value.isdigit())


def _looks_random(value: str) -> bool:
    mixed = len(value) >= 8 and " " not in value and not value.isdigit() and any(map(str.isdigit, value))
    return _is_a_value(value) and (mixed or looks_generated(value))


def _is_long_and_generated(value: str) -> bool:
    return len(value) >= 16 and looks_generated(value) and not _LINK.fullmatch(value) and not _FILE.fullmatch(value)


def _with_digits(count: int) -> Callable[[str], bool]:
    return lambda value: sum(map(str.isdigit, value)) >= count


CREDENTIAL = SecretHint("credential", lambda value: _is_a_value(value) and len(set(value)) > 1)
CREDENTIAL_IF_GENERATED = SecretHint("credential", _is_long_and_generated)
FULL_NAME = SecretHint("personal", lambda value: value.istitle() and re.fullmatch(r"\S{2,}(?: \D[^\s\d]*){1,3}", value))
_PASSCODE = SecretHint("credential", lambda value: len(value) > 2 and _is_a_value(value), True)
_CREDENTIAL_UNLESS_A_WORD = SecretHint("credential", _is_no_short_word)
_PERSON = SecretHint("personal", re.compile(r"[^\W\d_](?:[^\W_]|[ '’.,-])+").fullmatch)
_STREET = SecretHint("personal", lambda value: len(value) > 2)

_PASSWORD = r"\w*(?:password|passwd|passphrase|passcode)s?"
_KEY_USES = (
    "api|app|access|secret|private|signing|encryption|license|auth|client|session|master|admin|consumer|subscription"
    "|account|shared|functions"
)
_NAME_ENDINGS = [
    (re.compile(rf"(?:^| )(?:{pattern})$"), hint)
    for pattern, hint in (
        (r"(?:page|paging|pagination|next|prev|previous|continuation|sync|cursor|public|pub) (?:token|key)", None),
        (rf"{_PASSWORD}(?: (?:hash|digest|confirm\w*|again|repeat|new|old))?|pwd|pw", _PASSCODE),
        (r"pin|pin code|otp|totp|cvv|cvc", SecretHint("credential", _with_digits(3), True)),
        (r"(?:recovery|backup|security|verification|mfa|otp) codes?", _PASSCODE),
        (r"pass", _PASSCODE._replace(numbers=False)),
        (r"\w*(?:tokens|secrets)", SecretHint("credential", _looks_random)),
        (r"^token|credentials?|authorization", _CREDENTIAL_UNLESS_A_WORD),
        (r"\w*(?:token|secret)(?: (?:value|hash|string|key|key base))?|id token hint|bearer|jwt|csrf|xsrf", CREDENTIAL),
        (rf"(?:{_KEY_USES}) ?keys?(?: id)?|private ?key (?:pem|data)|client key data", CREDENTIAL),
        (r"\w*sess(?:ion)? ?id|(?:secret|security) answer|client assertion|saml ?(?:response|art)", CREDENTIAL),
        (r"code verifier|mnemonic|(?:seed|recovery) phrase", CREDENTIAL),
        (r"session|sid|auth|authentication|sig|signature(?: value)?|hmac|ticket|salt|assertion",
         CREDENTIAL_IF_GENERATED),
        (r"^refresh|^access|(?:auth|authorization|device|access|reset|activation) code", CREDENTIAL_IF_GENERATED),
        (r"(?:tele|cell|mobile)?phone(?: ?(?:number|no))?s?|mobile(?: number)?|tel|fax|msisdn",
         SecretHint("personal", _with_digits(7), True)),
        (r"ssn|social security(?: number)?|(?:passport|tax|national|drivers? licen[cs]e)(?: id| number| no)+|passport"
         r"|iban|(?:card|cc|bank account|routing) ?(?:number|no|num)|credit card|pan",
         SecretHint("personal", _with_digits(6), True)),
        (r"date of birth|dob|birth ?(?:date|day)|born on", SecretHint("personal", _with_digits(4))),
        (r"(?:first|last|middle|full|given|family|maiden|legal|holder|cardholder) ?name|surname|forename", _PERSON),
        (r"street(?: ?(?:address|name|line))?|address ?line", _STREET),
        (r"address", SecretHint("personal", re.compile(r"\d\w? [^\W\d]{2}|[^\W\d]{3}\.? \d+\w?(?:,|$)").search)),
    )
]  # fmt: skip
_PUBLIC_KEY_HEADER = re.compile(r"idempoten|websocket|cache|partition|surrogate|routing|request|public|object|copy")
_PREFERENCE = re.compile(r"theme|lang|locale|time ?zone|tz|consent|currency|country|region|colou?r|mode\b")
_STORES = frozenset({"secret", "secrets", "credential", "credentials", "passwords", "vault"})
_CONTENTS = frozenset({"data", "value", "content", "plaintext", "payload", "text", "key"})
_METADATA = re.compile(
    r"(?:^| )(?:name|ids?|uuid|type|kind|user|username|login|owner|url|uri|href|host|path|at|date|time|created|updated"
    r"|modified|expires|expiry|expiration|description|message|error|detail|title|version|status|state|visibility"
    r"|scopes?|arn|ref|namespace|region|provider|algorithm)$"
)


def hint_for_name(label: str) -> SecretHint | None:
    return _match_name(label) if len(label) <= _LONGEST_NAME else None


@lru_cache(maxsize=16384)
def _match_name(label: str) -> SecretHint | None:
    name = " ".join(split_words(label))
    return next((found for ending, found in _NAME_ENDINGS if ending.search(name)), None)


def hint_for_header(name: str) -> SecretHint | None:
    """The hint for a header or query parameter. Under a credential's name, even a plain word is one."""
    if hint := hint_for_name(name):
        return CREDENTIAL if hint is _CREDENTIAL_UNLESS_A_WORD else hint
    return CREDENTIAL_IF_GENERATED if name.endswith("-key") and not _PUBLIC_KEY_HEADER.search(name) else None


def hint_for_cookie(name: str, value: str) -> SecretHint | None:
    """A cookie is a credential unless it is short, a plain word, or hint for a preference."""
    if hint := hint_for_header(name):
        return CREDENTIAL if hint is CREDENTIAL_IF_GENERATED and len(value) >= 8 else hint
    if _PREFERENCE.search(" ".join(split_words(name))):
        return CREDENTIAL_IF_GENERATED
    return CREDENTIAL if is_distinctive(value) else None


@lru_cache(maxsize=16384)
def is_secret_store(name: str) -> bool:
    """Whether a path segment or a field holds secrets that go by names of the user's choosing."""
    return bool(split_words(name)) and split_words(name)[-1] in _STORES


def hint_in_secret_store(label: str) -> SecretHint | None:
    """The hint for a field of a secret store, where everything but metadata is secret."""
    name = " ".join(split_words(label))
    if not name or name in _CONTENTS:
        return CREDENTIAL
    return None if _METADATA.search(name) else SecretHint("credential", lambda v: " " not in v and is_distinctive(v))


def is_distinctive(value: str) -> bool:
    """Whether a value is unlikely to turn up by chance: 8 or more characters, and not a plain word."""
    if len(value) < 8 or len(set(value)) < 3:
        return False
    one_word = value.isalpha() and len(value) <= 13 and (value.islower() or value.istitle() or value.isupper())
    return not (one_word and sum(char in "aeiouy" for char in value.lower()) * 5 >= len(value))
