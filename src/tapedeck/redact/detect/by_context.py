"""Detect secrets by what surrounds a value: its table column, its sibling fields or its URL."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import islice

from tapedeck.content.address import BODY_ROOTS, Layer, ValuePath
from tapedeck.content.formats import graphql
from tapedeck.content.names_and_ids import in_url_path, resource_of_route, split_words
from tapedeck.content.view import Leaf, flatten
from tapedeck.model.exchange import Request
from tapedeck.redact.detect import by_name as detect_by_name
from tapedeck.redact.detect.by_name import (
    CREDENTIAL,
    CREDENTIAL_IF_GENERATED,
    FULL_NAME,
    SecretHint,
    hint_for_labels,
    hint_for_name,
)
from tapedeck.redact.detect.by_position import PARAMETER_LISTS, PositionLabels
from tapedeck.redact.detect.by_role import hint_in_path
from tapedeck.redact.detect.by_shape import EMAIL
from tapedeck.redact.detect.people import FIELDS_OF_THINGS, belongs_to_a_thing, is_name_of
from tapedeck.redact.detect.table_labels import MarkupLabels, find_column_name
from tapedeck.redact.text.leaf_index import LeafIndex
from tapedeck.redact.text.person_names import is_name

_COOKIE_LAYERS = (Layer("cookie"), Layer("cookies"))
_CREDENTIAL_CARRIERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie", "basic"})
_VALUE_NAME = re.compile(
    r"(?:(?:old|new|previous|current|original|rejected|invalid|attempted|provided|actual|attribute|field|string) ?)?"
    r"(?:values?|val|input)|old|new|before|after|from|to|previous|current|actual|provided|answer"
)
"""Keys that hold a value and leave it to a sibling to say what it is, as in `{field, old, new}`."""
_NAMING_WORDS = frozenset({
    "field", "name", "key", "path", "loc", "pointer", "param", "parameter", "property", "attribute", "column", "label",
    "question",
})  # fmt: skip
_TYPE_WORDS = frozenset({"type", "system"})
_KEY_OR_CODE = frozenset({"key", "code"})
_VARIABLES = "variables"
_CONTEXT_LABELS = _CREDENTIAL_CARRIERS | _KEY_OR_CODE | PARAMETER_LISTS | {_VARIABLES}
_GRANT_FIELDS = frozenset({"grant_type", "redirect_uri", "code_verifier", "session_state"})
_PERSON_FIELDS = frozenset({"email", "emailaddress", "phone", "firstname", "lastname", "givenname", "familyname"})
_MAY_HOLD_EMAIL = re.compile(r"mail|address", re.IGNORECASE)
_BESIDE_ITS_EMAIL = SecretHint("personal", is_name, form="name")
_SIBLING_RULES: tuple[tuple[set[str], Callable[[str], bool], SecretHint], ...] = (
    ({"code"}, lambda key: key in _GRANT_FIELDS, CREDENTIAL),
    ({"d", "p", "q", "dp", "dq", "qi", "k"}, lambda key: key == "kty", CREDENTIAL),  # the private parts of a JWK
    ({"name", "displayname", "display_name"}, lambda key: "".join(split_words(key)) in _PERSON_FIELDS, FULL_NAME),
    ({"name", "nom", "nombre", "nome", "naam"}, lambda key: bool(_MAY_HOLD_EMAIL.search(key)), _BESIDE_ITS_EMAIL),
)
"""Each rule has the labels that it applies to, a test that one sibling's key must pass, and the resulting hint."""
LABELS_WITH_SIBLING_RULES = frozenset(label for labels, _, _ in _SIBLING_RULES for label in labels)
_KEY_RESOURCES = frozenset({"key", "apikey", "token"})


class ContextDetector:
    """Tells what kind of secret each leaf of a message may be, from its name and its surroundings."""

    def __init__(self, index: LeafIndex, request: Request) -> None:
        self._index, self._request = index, request
        self._in_store = _is_store_target(request.target)
        self._markup = MarkupLabels(index)
        self._positions = PositionLabels(index, request)
        self._described: dict[tuple[ValuePath, bool], SecretHint | None] = {}
        self._variables: dict[ValuePath, dict[str, tuple[str, str]]] = {}

    def hint_for(self, leaf: Leaf) -> SecretHint | None:
        hint = self._hint_for(leaf)
        if hint is _BESIDE_ITS_EMAIL:
            return hint if self._has_own_email(leaf) else None
        return None if hint and hint.only_of_people and self._describes_a_thing(leaf) else hint

    def _has_own_email(self, leaf: Leaf) -> bool:
        """Whether a name's object holds an e-mail address that is made from it, or that is simply its `address`."""
        for key, value in self._siblings(leaf.path).items():
            for _, text in flatten(value) if _MAY_HOLD_EMAIL.search(key) else ():
                is_email = isinstance(text, str) and EMAIL.fullmatch(text)
                if is_email and (key.lower() in ("address", "mail") or is_name_of(str(leaf.value), text)):
                    return True
        return False

    def _describes_a_thing(self, leaf: Leaf) -> bool:
        if not self._siblings(leaf.path).keys().isdisjoint(FIELDS_OF_THINGS):
            return True
        return belongs_to_a_thing(leaf.labels, resource_of_route(self._request.target))

    def _hint_for(self, leaf: Leaf) -> SecretHint | None:
        path, label = leaf.path, leaf.label
        if label.lower() in _CREDENTIAL_CARRIERS:
            if leaf.holds_document:
                return None
            if label == "basic" and "authorization" in leaf.labels:
                return CREDENTIAL
            return detect_by_name.hint_for_header(label) if path[0] == "header" else hint_for_name(label)
        if path[-1] == "value" and any(step in _COOKIE_LAYERS for step in path[-3:-1]):
            return detect_by_name.hint_for_cookie(label, leaf.value)
        if in_url_path(path):
            at = path[-1]
            return hint_in_path(self._index.node(path[:-1])[max(at - 2, 0) : at]) if isinstance(at, int) else None
        if path[0] in ("header", "query") and (hint := detect_by_name.hint_for_header(label)):
            return hint
        return hint_for_labels(leaf.labels) or self._by_label(leaf) or self._by_position(leaf) or self._by_store(leaf)

    def _by_label(self, leaf: Leaf) -> SecretHint | None:
        label, outer = leaf.label.lower(), "".join(leaf.labels[-2:-1])
        hint = hint_by_siblings(label, self._siblings(leaf.path)) if label in LABELS_WITH_SIBLING_RULES else None
        if hint is FULL_NAME and str(leaf.value).isalpha() and not hint.fits(leaf.value):
            return _BESIDE_ITS_EMAIL  # one word needs more evidence
        return self._key_or_code(leaf, outer) if not hint and label in _KEY_OR_CODE else hint

    def _key_or_code(self, leaf: Leaf, outer: str) -> SecretHint | None:
        body = self._index.view.body
        in_a_form = leaf.path[-1] == "@value" or (len(leaf.path) == 2 and body and body.format.name == "form")
        in_a_url = leaf.path[0] == "query" or outer in ("query", "fragment")
        is_issued = leaf.label.lower() == "key" and (hint_for_name(outer) or _is_key_target(self._request.target))
        return CREDENTIAL_IF_GENERATED if in_a_form or in_a_url or is_issued else None

    def _by_position(self, leaf: Leaf) -> SecretHint | None:
        path = leaf.path
        if (field := value_field(path)) and (hint := self._by_description(field)):
            return hint
        if label := self._positions.label(path):
            return hint_for_name(label)
        if path[-2:-1] == (_VARIABLES,) and (use := self._variable_uses(path[:-2]).get(str(path[-1]))):
            return hint_for_name(use[1])
        if path[-2:-1] == ("text()",) or path[-1] == "@value":
            return hint_for_name(self._markup.column_heading(path)) or self._by_caption(leaf)
        return hint_for_name(find_column_name(self._index, path))

    def _by_description(self, field: ValuePath) -> SecretHint | None:
        """The hint from the sibling that names a value. A `type` names only a field that is called a value."""
        holder, is_value = field[:-1], "value" in str(field[-1]).lower()
        if (holder, is_value) not in self._described:
            words = _NAMING_WORDS | _TYPE_WORDS if is_value else _NAMING_WORDS
            names = (name for key, name in self._siblings(field).items() if words.intersection(split_words(key)[-1:]))
            labels = (tuple(text for _, text in flatten(name) if isinstance(text, str)) for name in names)
            self._described[holder, is_value] = next(filter(None, map(hint_for_labels, labels)), None)
        return self._described[holder, is_value]

    def _by_caption(self, leaf: Leaf) -> SecretHint | None:
        """The hint from the caption before a leaf, unless the leaf is itself a caption or a sentence of help."""
        hint, text = hint_for_name(self._markup.caption(leaf.path)), str(leaf.value)
        if not hint or leaf.path[-1] == "@value":
            return hint
        is_sentence = sum(word.islower() for word in text.split()) > 1 or text.endswith(":")
        return None if is_sentence or (hint_for_name(text) and not any(map(str.isdigit, text))) else hint

    def _by_store(self, leaf: Leaf) -> SecretHint | None:
        in_field = any(map(detect_by_name.is_secret_store, leaf.labels[-2:-1]))
        if not (self._in_store or in_field) or leaf.path[0] not in BODY_ROOTS:
            return None
        if leaf.holds_document or leaf.path[:2] == ("/", "html"):
            return None
        is_written = isinstance(self._index.view.message, Request)
        names_its_secret = any(
            is_value_name(key) or hint_for_name(key) for key in islice(self._siblings(leaf.path), 32)
        )
        holds_secrets = (in_field or is_written) and not names_its_secret
        return detect_by_name.hint_in_secret_store(leaf.labels, holds_secrets=holds_secrets)

    def _siblings(self, path: ValuePath) -> dict[str, object]:
        holder = self._index.node(path[:-4] if path[-2:-1] == ("text()",) else path[:-1])
        return holder if isinstance(holder, dict) else {}

    def _variable_uses(self, holder: ValuePath) -> dict[str, tuple[str, str]]:
        if holder not in self._variables:
            query = self._index.node((*holder, "query"))
            self._variables[holder] = graphql.variable_uses(query) if isinstance(query, str) else {}
        return self._variables[holder]


@lru_cache(maxsize=16384)
def key_suggests_secret(key: str) -> bool:
    """Whether a field's name can give a hint to the values below it."""
    return (
        key.lower() in _CONTEXT_LABELS
        or detect_by_name.is_secret_store(key)
        or is_value_name(key)
        or bool(hint_for_name(key))
    )


@lru_cache(maxsize=16384)
def is_value_name(key: str) -> bool:
    return _VALUE_NAME.fullmatch(" ".join(split_words(key))) is not None


def value_field(path: ValuePath) -> ValuePath:
    """The path of the field that holds a leaf, if its key is one such as `value` or `old`. Otherwise empty."""
    field = path[:-2] if path[-2:-1] == ("text()",) else path
    field = field[:-1] if isinstance(field[-1], int) else field
    return field if len(field) > 1 and isinstance(field[-1], str) and is_value_name(field[-1]) else ()


def request_suggests_secrets(request: Request) -> bool:
    """Whether the request's path can give a hint to values elsewhere in the exchange."""
    return _path_suggests_secrets(request.path)


@lru_cache(maxsize=1024)
def _path_suggests_secrets(path: str) -> bool:
    return _is_store_target(path) or _is_key_target(path)


def hint_by_siblings(label: str, keys: Iterable[str]) -> SecretHint | None:
    """The hint that a field with this lower-case label gets from the other keys of its object."""
    for labels, matches, hint in _SIBLING_RULES:
        if label in labels and any(map(matches, keys)):
            return hint
    return None


def _is_store_target(target: str) -> bool:
    segments = target.partition("?")[0].split("/")
    return any(map(detect_by_name.is_secret_store, segments[:-1])) and "metadata" not in segments


def _is_key_target(target: str) -> bool:
    return resource_of_route(target) in _KEY_RESOURCES
