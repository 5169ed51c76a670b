"""What a value's name and surroundings say of it. Names count as whole words: `api_key`, but not `keyword`."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from tapedeck.content.words import looks_generated, words
from tapedeck.model.exchange import SecretKind


class Naming(NamedTuple):
    kind: SecretKind
    fits: Callable[[str], object]
    """Whether a value under such a name can be what the name says."""
    numbers: bool = False
    """A JSON number can be one too."""


def _long_and_generated(value: str) -> bool:
    return len(value) >= 16 and looks_generated(value)


def _with_digits(count: int) -> Callable[[str], bool]:
    return lambda value: sum(map(str.isdigit, value)) >= count


_NOT_A_VALUE = frozenset({"true", "false", "null", "none", "undefined", "yes", "no", "on", "off"})
_CREDENTIAL = Naming("credential", lambda value: value.lower() not in _NOT_A_VALUE and len(set(value)) > 1)
_PASSCODE = Naming(
    "credential", lambda value: len(value) > 2 and value.lower() not in _NOT_A_VALUE and value.strip("*•"), True
)
_MAYBE = Naming("credential", _long_and_generated)
_PERSON = Naming("personal", re.compile(r"[^\W\d_](?:[^\W_]|[ '’.,-])+").fullmatch)

_ENDINGS = [
    (re.compile(rf"(?:^| )(?:{pattern})$"), naming)
    for pattern, naming in (
        (r"(?:page|paging|pagination|next|prev|previous|continuation|sync|cursor|public|pub) (?:token|key)", None),
        (r"\w*(?:password|passwd|passphrase|passcode)s?(?: (?:hash|digest|confirm\w*|again|repeat|new|old))?",
         _PASSCODE),
        (r"pwd|pw|pass|pin|pin code|otp|totp|cvv|cvc|(?:recovery|backup|security|verification|mfa|otp) codes?",
         _PASSCODE),
        (r"\w*(?:token|secret)s?(?: (?:value|hash|string|key))?|credentials?|authorization|bearer|jwt|csrf|xsrf",
         _CREDENTIAL),
        (r"(?:api|app|access|secret|private|signing|encryption|license|auth|client|session|master|admin|consumer"
         r"|subscription|account|shared|functions) ?keys?(?: id)?", _CREDENTIAL),
        (r"\w*sess(?:ion)? ?id|(?:secret|security) answer|client assertion|saml response|code verifier", _CREDENTIAL),
        (r"session|sid|auth|authentication|sig|signature|hmac|ticket|salt|(?:auth|authorization|device) code", _MAYBE),
        (r"(?:tele|cell|mobile)?phone(?: ?(?:number|no))?s?|mobile(?: number)?|tel|fax|msisdn",
         Naming("personal", _with_digits(7), True)),
        (r"ssn|social security(?: number)?|(?:passport|tax|national|drivers? licen[cs]e)(?: id| number| no)+|passport"
         r"|iban|(?:card|cc|bank account|routing) ?(?:number|no|num)|credit card|pan",
         Naming("personal", _with_digits(6), True)),
        (r"date of birth|dob|birth ?(?:date|day)|born on", Naming("personal", _with_digits(4))),
        (r"(?:first|last|middle|full|given|family|maiden|legal|holder|cardholder) ?name|surname|forename", _PERSON),
        (r"street(?: ?(?:address|name|line))?|address ?line", Naming("personal", lambda value: len(value) > 2)),
        (r"address", Naming("personal", re.compile(r"\d+\w? [^\W\d]{2}|[^\W\d]{3}\.? \d+\w?(?:,|$)").search)),
    )
]  # fmt: skip
_SECRET_IN_A_QUERY = frozenset({"key", "code"})
_STORES = frozenset({"secret", "secrets", "credential", "credentials", "passwords", "vault"})
_CONTENTS = frozenset({"data", "value", "content", "plaintext", "payload", "text", "key"})
_DESCRIBES = re.compile(
    r"(?:^| )(?:name|ids?|uuid|type|kind|user|username|login|owner|url|uri|href|host|path|at|date|time|created"
    r"|updated|expires|description|message|error|detail|title|version|status|scope|arn|ref|namespace|region)$"
)


@lru_cache(maxsize=16384)
def naming(label: str) -> Naming | None:
    name = " ".join(words(label))
    return next((found for ending, found in _ENDINGS if ending.search(name)), None)


def naming_in_query(label: str) -> Naming | None:
    """In a URL or a form, `key` and `code` carry credentials too."""
    return _MAYBE if label.lower() in _SECRET_IN_A_QUERY else None


@lru_cache(maxsize=16384)
def is_store(name: str) -> bool:
    """Whether a path segment or a field holds secrets that go by names of the user's choosing."""
    return bool(words(name)) and words(name)[-1] in _STORES


def naming_in_store(label: str) -> Naming | None:
    """Inside a store, everything is secret but what describes a secret."""
    name = " ".join(words(label))
    if not name or name in _CONTENTS:
        return _CREDENTIAL
    return None if _DESCRIBES.search(name) else Naming("credential", lambda v: " " not in v and is_distinctive(v))


def is_distinctive(value: str) -> bool:
    """Whether a value is unlikely to turn up by chance: 8 or more characters, and not a plain word."""
    if len(value) < 8 or len(set(value)) < 3:
        return False
    one_word = value.isalpha() and len(value) <= 13 and (value.islower() or value.istitle() or value.isupper())
    return not (one_word and sum(char in "aeiouy" for char in value.lower()) * 5 >= len(value))
