"""Detect credentials by what they do: they are traded for a token, or they make a link work once."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tapedeck.content.address import BODY_ROOTS
from tapedeck.content.names_and_ids import UUID, is_id_name, looks_generated, split_words
from tapedeck.content.view import Leaf, View
from tapedeck.model.exchange import Request, Response
from tapedeck.redact.detect.by_name import CREDENTIAL_IF_GENERATED, SecretHint, hint_for_name, is_distinctive

_ONE_TIME_ACTION = re.compile(
    r"\b(?:reset|recover|recovery|verify|verification|confirm|confirmation|activate|activation|invite|invitation"
    r"|magic|unsubscribe|redeem|unlock|login|signin)(s?)\b"
)
_ACCOUNTS = ("users", "accounts", "passwords", "emails")
_CREDENTIAL_UNLESS_UUID = SecretHint("credential", lambda v: CREDENTIAL_IF_GENERATED.fits(v) and not UUID.fullmatch(v))
_TOKEN_WORD = re.compile(rb"oken|jwt|ession")
_TOKEN_NAME = re.compile(r"(?:^|(access|refresh|client|id|auth|session|bearer|api) )(?:token|jwt|session)$")
_LOGIN_PATH = re.compile(r"log-?in|sign-?in|auth(?!ors?\b)|token|session", re.IGNORECASE)
_PROOF_WORDS = frozenset({"secret", "code", "key", "proof", "grant"})
_PUBLIC_NAME = re.compile(r"client id|state|nonce|challenge|request|trace|idempotency|public|scope|type|ur[il]|version")


@lru_cache(maxsize=4096)
def hint_after_segment(segment: str) -> SecretHint | None:
    """The hint for the next segment of a path. X is a secret in `/token/X` and `/invite/X`, but not in `/tokens/X`."""
    if action := _ONE_TIME_ACTION.search(" ".join(split_words(segment))) if len(segment) < 40 else None:
        return _CREDENTIAL_UNLESS_UUID if action[1] else CREDENTIAL_IF_GENERATED
    hint = None if segment.endswith(("s", "session", "ticket")) else hint_for_name(segment)
    return CREDENTIAL_IF_GENERATED if hint and hint.kind == "credential" else None


def hint_in_path(before: Sequence[str]) -> SecretHint | None:
    """The hint for a path segment, from the two before it. A user's id may come first, as in `/reset/MQ/X`."""
    outer, last = ("", "", *before)[-2:]
    if hint := hint_after_segment(last):
        acts_on_a_resource = outer.endswith("s") and outer not in _ACCOUNTS and not hint_for_name(last)
        return None if acts_on_a_resource and last.isalpha() and last[-1] != "s" else hint  # `/orders/confirm/X`
    return _CREDENTIAL_UNLESS_UUID if _ONE_TIME_ACTION.fullmatch(outer) else None


def may_issue_token(request: Request, response: Response) -> bool:
    """A quick test that rules out most exchanges, and never one for which `issues_token` holds."""
    is_anonymous_post = request.method == "POST" and not request.header("authorization")
    return is_anonymous_post and response.status < 300 and _TOKEN_WORD.search(response.body) is not None


def issues_token(request: Request, response: Response) -> bool:
    """Whether the answer is a token to act with, and not a new resource that happens to have one."""
    if not may_issue_token(request, response):
        return False
    leaves = [leaf for leaf in View(response).leaves if leaf.path[0] in BODY_ROOTS]
    names = (" ".join(split_words(leaf.label)) for leaf in leaves if is_distinctive(str(leaf.value)))
    tokens = [match for name in names if (match := _TOKEN_NAME.search(name))]
    is_login = _LOGIN_PATH.search(request.path) or not any(leaf.label == "id" for leaf in leaves)
    return any(is_login or token[1] for token in tokens)


def could_be_login_credential(leaf: Leaf) -> bool:
    """Whether a value of a request could be the credential that it exchanged for a token."""
    words, text = split_words(leaf.label), str(leaf.value)
    if leaf.path[0] not in (*BODY_ROOTS, "query") or " " in text or _PUBLIC_NAME.search(" ".join(words)):
        return False
    if _PROOF_WORDS.intersection(words):
        return is_distinctive(text) or sum(map(str.isdigit, text)) >= 4
    shortest = 8 if is_id_name(leaf.label) else 16
    return len(text) >= shortest and looks_generated(text) and not leaf.holds_document and ":" not in text
