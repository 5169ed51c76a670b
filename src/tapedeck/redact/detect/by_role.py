"""Detect credentials by what they do: they are traded for a token, or they make a link work once."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tapedeck.content.address import BODY_ROOTS
from tapedeck.content.names_and_ids import UUID, is_id_name, looks_generated, split_words
from tapedeck.content.view import Leaf, View
from tapedeck.model.exchange import Request, Response
from tapedeck.redact.detect.by_name import (
    CREDENTIAL_IF_GENERATED,
    SHORTEST_TOKEN,
    SecretHint,
    count_digits,
    hint_for_name,
    is_distinctive,
)

_ONE_TIME_ACTION = re.compile(
    r"\b(?:reset|recover|recovery|verify|verification|confirm|confirmation|activate|activation|invite|invitation"
    r"|magic|unsubscribe|redeem|unlock|login|signin)(?P<plural>s?)\b"
)
_ACCOUNTS = ("users", "accounts", "passwords", "emails")
_CREDENTIAL_UNLESS_UUID = SecretHint(
    "credential", lambda value: CREDENTIAL_IF_GENERATED.fits(value) and not UUID.fullmatch(value)
)
_TOKEN_WORD = re.compile(rb"oken|jwt|ession")
_TOKEN_NAME = re.compile(r"(?:^|(?P<use>access|refresh|client|id|auth|session|bearer|api) )(?:token|jwt|session)$")
_LOGIN_PATH = re.compile(r"log-?in|sign-?in|auth(?!ors?\b)|token|session", re.IGNORECASE)
_PROOF_WORDS = frozenset({"secret", "code", "key", "proof", "grant"})
_PUBLIC_NAME = re.compile(r"client id|state|nonce|challenge|request|trace|idempotency|public|scope|type|ur[il]|version")
_LONGEST_ACTION = 39
"""A longer path segment is not read as the name of an action."""
_FEWEST_CODE_DIGITS = 4
"""With this many digits, a value under a name such as `code` may be a one-time code, however short it is."""
_SHORTEST_SECRET_ID = 8
"""A generated id that is traded for a token counts from this length, where other values need that of a token."""


@lru_cache(maxsize=4096)
def hint_after_segment(segment: str) -> SecretHint | None:
    """The hint for the next segment of a path. X is a secret in `/token/X` and `/invite/X`, but not in `/tokens/X`."""
    if len(segment) <= _LONGEST_ACTION:
        action = _ONE_TIME_ACTION.search(" ".join(split_words(segment)))
        if action:
            return _CREDENTIAL_UNLESS_UUID if action["plural"] else CREDENTIAL_IF_GENERATED
    if segment.endswith(("s", "session", "ticket")):
        return None
    hint = hint_for_name(segment)
    if hint and hint.kind == "credential":
        return CREDENTIAL_IF_GENERATED
    return None


def hint_in_path(segments: Sequence[str], position: int) -> SecretHint | None:
    """The hint for a path segment, from the two before it. A user's id may come first, as in `/reset/MQ/X`."""
    previous = segments[position - 1] if position >= 1 else ""
    outer = segments[position - 2] if position >= 2 else ""
    hint = hint_after_segment(previous)
    if not hint:
        return _CREDENTIAL_UNLESS_UUID if _ONE_TIME_ACTION.fullmatch(outer) else None
    if _acts_on_a_resource(outer, previous):
        return None
    return hint


def _acts_on_a_resource(collection: str, action: str) -> bool:
    """Whether two segments lead to a resource's id and not to a token, as in `/orders/confirm/X`."""
    if not collection.endswith("s") or collection in _ACCOUNTS:
        return False
    return action.isalpha() and not action.endswith("s") and not hint_for_name(action)


def may_issue_token(request: Request, response: Response) -> bool:
    """A quick test that rules out most exchanges, and never one for which `issues_token` holds."""
    if request.method != "POST" or request.header("authorization"):
        return False
    return response.status < 300 and _TOKEN_WORD.search(response.body) is not None


def issues_token(request: Request, response: Response) -> bool:
    """Whether the answer is a token to act with, and not a new resource that happens to have one."""
    if not may_issue_token(request, response):
        return False
    leaves = [leaf for leaf in View(response).leaves if leaf.path[0] in BODY_ROOTS]
    has_id = any(leaf.label == "id" for leaf in leaves)
    is_login = _LOGIN_PATH.search(request.path) or not has_id
    for leaf in leaves:
        if not is_distinctive(str(leaf.value)):
            continue
        token_name = _TOKEN_NAME.search(" ".join(split_words(leaf.label)))
        if token_name and (is_login or token_name["use"]):
            return True
    return False


def could_be_login_credential(leaf: Leaf) -> bool:
    """Whether a value of a request could be the credential that it exchanged for a token."""
    if leaf.path[0] not in (*BODY_ROOTS, "query"):
        return False
    words = split_words(leaf.label)
    text = str(leaf.value)
    if " " in text or _PUBLIC_NAME.search(" ".join(words)):
        return False
    if _PROOF_WORDS.intersection(words):
        return is_distinctive(text) or count_digits(text) >= _FEWEST_CODE_DIGITS
    if leaf.holds_document or ":" in text:
        return False
    shortest = _SHORTEST_SECRET_ID if is_id_name(leaf.label) else SHORTEST_TOKEN
    return len(text) >= shortest and looks_generated(text)
