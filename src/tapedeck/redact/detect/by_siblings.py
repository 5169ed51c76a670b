"""Tell from the other fields of an object, or the other headings of a table, that a field may hold a secret."""

import re
from collections.abc import Iterable, Set
from functools import lru_cache

from tapedeck.content.names_and_ids import split_words
from tapedeck.redact.detect.by_name import CREDENTIAL, FULL_NAME, NAME_UNLESS_OF_A_THING, SecretHint
from tapedeck.redact.detect.english_labels import in_english
from tapedeck.redact.text.person_names import is_name

BESIDE_ITS_EMAIL = SecretHint("personal", is_name, form="name")
"""It holds only if the e-mail address is that person's, which the values must show."""
_BESIDE_A_PART = SecretHint("personal", lambda value: is_name(value) or FULL_NAME.fits(value), form="name part")

PERSONS_NAME = "name full"
"""A label that gives `FULL_NAME` by itself."""

_GRANT_FIELDS = frozenset({"grant_type", "redirect_uri", "code_verifier", "session_state"})
_PRIVATE_IN_JWK = frozenset({"d", "p", "q", "dp", "dq", "qi", "k"})
_NAME_PARTS = frozenset({"firstname", "lastname", "givenname", "familyname", "surname"})
_CONTACT_FIELDS = frozenset({"email", "emailaddress", "phone"})
_EMAIL_ENDINGS = ("email", "Email", "EMAIL", "email_address", "EmailAddress")
_MAY_HOLD_EMAIL = re.compile(r"mail|address", re.IGNORECASE)


@lru_cache(maxsize=16384)
def has_sibling_rule(label: str) -> bool:
    lower = label.lower()
    return lower == "code" or lower in _PRIVATE_IN_JWK or _letters(label).endswith("name")


def hint_by_siblings(label: str, keys: Set[str]) -> SecretHint | None:
    """The hint that a field gets from the keys of its object."""
    if not has_sibling_rule(label):
        return None
    if label.lower() == "code":
        return None if _GRANT_FIELDS.isdisjoint(keys) else CREDENTIAL
    if label.lower() in _PRIVATE_IN_JWK:
        return CREDENTIAL if "kty" in keys else None
    if _letters(label) in ("name", "displayname"):
        return _hint_for_a_bare_name(keys)
    owner = label[: -len("name")]  # the e-mail address of `your-name` is in `your-email`
    return None if keys.isdisjoint(owner + ending for ending in _EMAIL_ENDINGS) else NAME_UNLESS_OF_A_THING


def label_in_table(heading: str, headings: Iterable[str]) -> str:
    """What a column is called, given that a `Name` beside an `Email` is a person's."""
    return PERSONS_NAME if hint_by_siblings(heading, set(headings)) in (FULL_NAME, _BESIDE_A_PART) else heading


def may_hold_email(key: str) -> bool:
    return _MAY_HOLD_EMAIL.search(in_english(key)) is not None


def _hint_for_a_bare_name(keys: Set[str]) -> SecretHint | None:
    others = set(map(_letters, keys))
    if not others.isdisjoint(_NAME_PARTS):
        return _BESIDE_A_PART
    if not others.isdisjoint(_CONTACT_FIELDS):
        return FULL_NAME
    if any(map(may_hold_email, keys)):
        return BESIDE_ITS_EMAIL
    return NAME_UNLESS_OF_A_THING if "username" in others else None


@lru_cache(maxsize=16384)
def _letters(label: str) -> str:
    return "".join(split_words(in_english(label)))
