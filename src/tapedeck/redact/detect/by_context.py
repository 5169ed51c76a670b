"""Detect secrets by what surrounds a value: its table column, its sibling fields or its URL."""

import re
from functools import lru_cache
from itertools import islice

from tapedeck.content.address import BODY_ROOTS, Layer, ValuePath
from tapedeck.content.formats import graphql
from tapedeck.content.names_and_ids import in_url_path, resource_of_route, split_words
from tapedeck.content.view import Leaf, flatten
from tapedeck.model.exchange import Request
from tapedeck.redact.detect import by_name as detect_by_name
from tapedeck.redact.detect.by_collection import is_name_in_list_of_people, label_from_route
from tapedeck.redact.detect.by_name import (
    CAPITALIZED_NAME,
    CREDENTIAL,
    CREDENTIAL_IF_GENERATED,
    FULL_NAME,
    NAME_UNLESS_OF_A_THING,
    SecretHint,
    has_digit,
    hint_for_labels,
    hint_for_name,
    names_a_secret,
)
from tapedeck.redact.detect.by_position import PARAMETER_LISTS, PositionLabels
from tapedeck.redact.detect.by_role import hint_in_path
from tapedeck.redact.detect.by_shape import EMAIL
from tapedeck.redact.detect.by_siblings import BESIDE_ITS_EMAIL, has_sibling_rule, hint_by_siblings, may_hold_email
from tapedeck.redact.detect.people import FIELDS_OF_THINGS, belongs_to_a_thing, is_name_of
from tapedeck.redact.detect.table_labels import MarkupLabels, find_column_name
from tapedeck.redact.text.leaf_index import LeafIndex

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
_KEY_RESOURCES = frozenset({"key", "apikey", "token"})
_MOST_SIBLINGS = 32
"""Each field of a secret store looks at its siblings, so this bounds the cost of a large object."""


class ContextDetector:
    """Tells what kind of secret each leaf of a message may be, from its name and its surroundings."""

    def __init__(self, index: LeafIndex, request: Request) -> None:
        self._index = index
        self._request = request
        self._in_store = _is_store_target(request.target)
        self._markup = MarkupLabels(index)
        self._positions = PositionLabels(index, request)
        self._described: dict[tuple[ValuePath, bool], SecretHint | None] = {}
        self._variables: dict[ValuePath, dict[str, tuple[str, str]]] = {}

    def hint_for(self, leaf: Leaf) -> SecretHint | None:
        hint = self._hint_for(leaf)
        if hint is None:
            return None
        if hint is BESIDE_ITS_EMAIL and not self._has_own_email(leaf):
            return None
        if hint.only_of_people and self._describes_a_thing(leaf, hint):
            return None
        return hint

    def _has_own_email(self, leaf: Leaf) -> bool:
        """Whether a name's object holds an e-mail address that is made from it, or that is simply its `address`."""
        for key, value in self._siblings(leaf.path).items():
            if not may_hold_email(key):
                continue
            for text in _strings_in(value):
                if not EMAIL.fullmatch(text):
                    continue
                if key.lower() in ("address", "mail") or is_name_of(str(leaf.value), text):
                    return True
        return False

    def _describes_a_thing(self, leaf: Leaf, hint: SecretHint) -> bool:
        if not self._siblings(leaf.path).keys().isdisjoint(FIELDS_OF_THINGS):
            return True
        labels = leaf.labels
        if hint.form != "name":  # a form's field has a name of its own, but its postcode is that of whoever fills it in
            labels = tuple(label for label in labels if label != "fields")
        return belongs_to_a_thing(labels, resource_of_route(self._request.target))

    def _hint_for(self, leaf: Leaf) -> SecretHint | None:
        path = leaf.path
        label = leaf.label
        if label.lower() in _CREDENTIAL_CARRIERS:
            return _hint_for_carrier(leaf)
        if path[-1] == "value" and any(step in _COOKIE_LAYERS for step in path[-3:-1]):
            return detect_by_name.hint_for_cookie(label, leaf.value)
        if in_url_path(path):
            return self._by_earlier_segments(path)
        if path[0] in ("header", "query") and (hint := detect_by_name.hint_for_header(label)):
            return hint
        hint = hint_for_labels(leaf.labels)
        if hint in (None, CAPITALIZED_NAME):  # a role says less than what stands beside the value
            hint = self._by_label(leaf) or self._by_position(leaf) or hint
        if hint is None or hint.kind == "personal":
            return self._by_store_unless_personal(leaf, hint)
        return hint

    def _by_store_unless_personal(self, leaf: Leaf, personal: SecretHint | None) -> SecretHint | None:
        """A name such as `customer` does not hide a stored credential, unless the value is what the name says."""
        stored = self._by_store(leaf)
        if stored is None or (personal and personal.fits(str(leaf.value))):
            return personal
        return stored if stored.fits(str(leaf.value)) else personal

    def _by_earlier_segments(self, path: ValuePath) -> SecretHint | None:
        position = path[-1]
        if not isinstance(position, int):
            return None
        segments = self._index.node(path[:-1])
        return hint_in_path(segments, position)

    def _by_label(self, leaf: Leaf) -> SecretHint | None:
        hint = self._by_siblings(leaf) if has_sibling_rule(leaf.label) else None
        if hint is None and leaf.label.lower() in _KEY_OR_CODE and self._is_place_for_a_key(leaf):
            return CREDENTIAL_IF_GENERATED
        return hint

    def _by_siblings(self, leaf: Leaf) -> SecretHint | None:
        hint = hint_by_siblings(leaf.label, self._siblings(leaf.path).keys())
        value = str(leaf.value)
        if value.isalpha():  # one word needs more evidence
            return BESIDE_ITS_EMAIL if hint is FULL_NAME and not hint.fits(value) else hint
        if hint in (None, BESIDE_ITS_EMAIL) and is_name_in_list_of_people(self._index, leaf, self._request):
            return NAME_UNLESS_OF_A_THING
        return hint

    def _is_place_for_a_key(self, leaf: Leaf) -> bool:
        """Whether a `key` or a `code` is in a form or a URL, or is a key that the service issues."""
        body = self._index.view.body
        is_input = leaf.path[-1] == "@value"
        is_form_field = len(leaf.path) == 2 and body and body.format.name == "form"
        if is_input or is_form_field:
            return True
        outer = _outer_label(leaf)
        if leaf.path[0] == "query" or outer in ("query", "fragment"):
            return True
        if leaf.label.lower() != "key":
            return False
        return names_a_secret(outer) or _is_key_target(self._request.target)

    def _by_position(self, leaf: Leaf) -> SecretHint | None:
        path = leaf.path
        field = value_field(path)
        if field and (hint := self._by_description(field)):
            return hint
        if label := self._positions.label(path) or label_from_route(path, self._request):
            return hint_for_name(label)
        if path[-2:-1] == (_VARIABLES,):
            uses = self._variable_uses(path[:-2])
            variable = str(path[-1])
            if variable in uses:
                _, argument = uses[variable]
                return hint_for_name(argument)
        if is_element_text(path) or path[-1] == "@value":
            heading = self._markup.column_heading(path)
            hint = hint_for_name(heading) or self._by_caption(leaf)
            return CAPITALIZED_NAME if not hint and self._markup.links_to_an_email(path) else hint
        return hint_for_name(find_column_name(self._index, path))

    def _by_description(self, field: ValuePath) -> SecretHint | None:
        """The hint from the sibling that names a value. A `type` names only a field that is called a value."""
        holder = field[:-1]
        is_value = "value" in str(field[-1]).lower()
        if (holder, is_value) not in self._described:
            naming_words = _NAMING_WORDS
            if is_value:
                naming_words = _NAMING_WORDS | _TYPE_WORDS
            self._described[holder, is_value] = _hint_from_naming_field(self._siblings(field), naming_words)
        return self._described[holder, is_value]

    def _by_caption(self, leaf: Leaf) -> SecretHint | None:
        """The hint from the caption before a leaf, unless the leaf is itself a caption or a sentence of help."""
        hint = hint_for_name(self._markup.caption(leaf.path))
        if not hint or leaf.path[-1] == "@value":
            return hint
        text = str(leaf.value)
        lower_case_words = sum(word.islower() for word in text.split())
        if lower_case_words > 1 or text.endswith(":"):
            return None
        if names_a_secret(text) and not has_digit(text):
            return None
        return hint

    def _by_store(self, leaf: Leaf) -> SecretHint | None:
        in_store_field = len(leaf.labels) > 1 and detect_by_name.is_secret_store(leaf.labels[-2])
        if not self._in_store and not in_store_field:
            return None
        if leaf.path[0] not in BODY_ROOTS or leaf.holds_document or leaf.path[:2] == ("/", "html"):
            return None
        is_written = isinstance(self._index.view.message, Request)
        keys = islice(self._siblings(leaf.path), _MOST_SIBLINGS)
        names_its_secret = any(is_value_name(key) or names_a_secret(key) for key in keys)
        holds_secrets = (in_store_field or is_written) and not names_its_secret
        return detect_by_name.hint_in_secret_store(leaf.labels, holds_secrets=holds_secrets)

    def _siblings(self, path: ValuePath) -> dict[str, object]:
        if is_element_text(path):
            holder = self._index.node(path[:-4])  # the text and its element each have a name and a position
        else:
            holder = self._index.node(path[:-1])
        return holder if isinstance(holder, dict) else {}

    def _variable_uses(self, holder: ValuePath) -> dict[str, tuple[str, str]]:
        if holder not in self._variables:
            query = self._index.node((*holder, "query"))
            self._variables[holder] = graphql.variable_uses(query) if isinstance(query, str) else {}
        return self._variables[holder]


def _hint_for_carrier(leaf: Leaf) -> SecretHint | None:
    """The hint for a field such as `Authorization`. If it holds a document, that document's leaves get the hints."""
    if leaf.holds_document:
        return None
    if leaf.label == "basic" and "authorization" in leaf.labels:
        return CREDENTIAL
    if leaf.path[0] == "header":
        return detect_by_name.hint_for_header(leaf.label)
    return hint_for_name(leaf.label)


def _hint_from_naming_field(fields: dict[str, object], naming_words: frozenset[str]) -> SecretHint | None:
    """The first hint from the content of a field whose key ends in one of these words. That of a role comes last."""
    role = None
    for key, content in fields.items():
        words = split_words(key)
        if not words or words[-1] not in naming_words:
            continue
        hint = hint_for_labels(_strings_in(content))
        if hint is CAPITALIZED_NAME:
            role = hint
        elif hint:
            return hint
    return role


def _strings_in(node: object) -> tuple[str, ...]:
    return tuple(value for _, value in flatten(node) if isinstance(value, str))


def _outer_label(leaf: Leaf) -> str:
    return leaf.labels[-2] if len(leaf.labels) > 1 else ""


def is_element_text(path: ValuePath) -> bool:
    """Whether a path leads to a text in an XML or HTML element. It then ends in `text()` and a position."""
    return len(path) > 1 and path[-2] == "text()"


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
    field = path
    if is_element_text(field):
        field = field[:-2]
    if isinstance(field[-1], int):
        field = field[:-1]
    if len(field) > 1 and isinstance(field[-1], str) and is_value_name(field[-1]):
        return field
    return ()


def request_suggests_secrets(request: Request) -> bool:
    """Whether the request's path can give a hint to values elsewhere in the exchange."""
    return _path_suggests_secrets(request.path)


@lru_cache(maxsize=1024)
def _path_suggests_secrets(path: str) -> bool:
    return _is_store_target(path) or _is_key_target(path)


def _is_store_target(target: str) -> bool:
    path, _, _ = target.partition("?")
    segments = path.split("/")
    return any(map(detect_by_name.is_secret_store, segments[:-1])) and "metadata" not in segments


def _is_key_target(target: str) -> bool:
    return resource_of_route(target) in _KEY_RESOURCES
