"""Detect a key that the answer to a write shows once. No request may ever use it, so its role cannot give it away."""

import re
from collections.abc import Iterator
from functools import lru_cache

from tapedeck.content.address import BODY_ROOTS, Layer
from tapedeck.content.names_and_ids import UUID, is_id_name, looks_generated, singular, split_words
from tapedeck.content.rpc_operations import SAFE_METHODS
from tapedeck.content.times import read_time
from tapedeck.content.view import Leaf
from tapedeck.model.exchange import Request, Response
from tapedeck.redact.detect.by_name import CREDENTIAL_IF_GENERATED, SHORTEST_TOKEN
from tapedeck.redact.text.leaf_index import LeafIndex, LeafSpan

_KEY_NOUNS = frozenset({"key", "apikey", "token", "pat", "credential", "secret", "password"})
_KEY_ACTIONS = frozenset({"rotate", "regenerate", "reset", "renew", "roll", "create", "generate", "new"})
_KEY_LABEL = re.compile(r"(?:key|(?:plain|clear)_?text)$", re.IGNORECASE)
_KEY_LABEL_ENDINGS = (b'ey"', b'ext"', b"ey>", b"ext>")
_SAYS_ONCE = re.compile(
    rb"(?:shown?|displayed|visible|see (?:it|this)(?: \w+)?)[ _](?:(?:only )?once|again)|only (?:time|once)"
    rb"|(?:[Cc]opy|[Ss]ave|[Ss]tore) (?:it|this|your)(?: \w+){0,4} (?:now|safe|secure|somewhere)"
)
_SIGNS_OF_ONCE = (b"once", b"again", b"only time", b" now", b" safe", b" secure", b" somewhere")
_NO_SECRET = re.compile(
    r"\b(?:public|pub|publishable|fingerprint|thumbprint|prefix|hint|preview|etag|checksum|kid|idempotency|cache|object"
    r"|partition|routing|sort|storage|file|upload|foreign|dedupe?|row|request|trace|version|revision|name|slug|cursor"
    r"|next|url|href|arn|path|n|x|y)\b|(?:owner|user|by)$"
)
"""Words in the name of a field whose random value identifies or describes something."""
_TOKEN = re.compile(r"[\w+/.~-]{16,200}={0,2}", re.ASCII)
_TOKEN_IN_TEXT = re.compile(r"(?<![\w+/.~-])[\w-]{20,200}+(?![+/~=]|\.\w)", re.ASCII)


def may_show_key(request: Request, response: Response) -> bool:
    """A quick test that rules out most exchanges, and never one in which `detect_shown_keys` finds something."""
    if request.method in SAFE_METHODS or not 200 <= response.status < 300:
        return False
    has_key_label = any(ending in response.body for ending in _KEY_LABEL_ENDINGS)
    return has_key_label or _is_about_keys(request.path) or _says_once(response)


def detect_shown_keys(index: LeafIndex, request: Request) -> Iterator[LeafSpan]:
    """The place of each new random value that the route, its field or a warning calls a key."""
    response = index.view.message
    if not isinstance(response, Response) or not may_show_key(request, response):
        return
    says_once = _says_once(response)
    has_only_keys = says_once or _is_about_keys(request.path)
    ids = _known_ids(index, request, response)
    for number, leaf in enumerate(index.leaves):
        text = index.texts[number]
        if len(text) < SHORTEST_TOKEN or not _may_hold_key(leaf):
            continue
        tokens = []
        if whole := _TOKEN.fullmatch(text):
            is_called_key = _KEY_LABEL.search(leaf.label) and not UUID.search(text)
            if has_only_keys or is_called_key:
                tokens.append(whole)
        elif says_once and " " in text:
            tokens.extend(_TOKEN_IN_TEXT.finditer(text))
        for token in tokens:
            if token[0] not in ids and _is_random(token[0]):
                yield LeafSpan(number, *token.span())


def _known_ids(index: LeafIndex, request: Request, response: Response) -> set[str]:
    """The values that are no new key: those under an id's name, in the request, or in the `Location` header."""
    ids = set()
    for leaf, text in zip(index.leaves, index.texts, strict=True):
        if is_id_name(leaf.label):
            ids.add(text)
    sent = "\n".join([request.target, request.body.decode("latin-1"), response.header("location")])
    ids.update(_TOKEN.findall(sent))
    ids.update(_TOKEN.findall(sent.replace("/", " ")))
    return ids


def _may_hold_key(leaf: Leaf) -> bool:
    is_attribute = str(leaf.path[-1]).startswith("@") and leaf.path[-1] != "@value"
    if leaf.path[0] not in BODY_ROOTS or is_attribute:
        return False
    if Layer("url") in leaf.path or "script" in leaf.path:
        return False
    return not is_id_name(leaf.label) and not _NO_SECRET.search(" ".join(split_words(leaf.label)))


def _is_random(value: str) -> bool:
    return bool(CREDENTIAL_IF_GENERATED.fits(value)) and looks_generated(value) and not read_time(value)


def _says_once(response: Response) -> bool:
    body = response.body
    return any(sign in body for sign in _SIGNS_OF_ONCE) and _SAYS_ONCE.search(body) is not None


@lru_cache(maxsize=1024)
def _is_about_keys(path: str) -> bool:
    """Whether a path ends in a kind of key, or in an action on one, as `/api-keys/7/rotate` does."""
    segments = path.rstrip("/").split("/")
    if segments[-1] in _KEY_ACTIONS:
        ending = segments[-3:]  # the kind of key, perhaps its id, and the action
    else:
        ending = segments[-1:]
    for segment in ending:
        words = split_words(segment)
        if words and singular(words[-1]) in _KEY_NOUNS:
            return True
    return False
