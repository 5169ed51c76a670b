"""Detect secrets by the collection that a value is in, which the route or a field further out may name."""

import re
from functools import lru_cache

from tapedeck.content.address import ValuePath
from tapedeck.content.names_and_ids import resource_of_route, singular, split_words
from tapedeck.content.view import Leaf
from tapedeck.model.exchange import Message, Request
from tapedeck.redact.detect.by_name import PEOPLE, USERS, hint_for_name
from tapedeck.redact.detect.people import WRAPPERS
from tapedeck.redact.text.leaf_index import LeafIndex

_LABELS = ("name", "Name")
_PERSON = re.compile(rf"(?!billing|shipping)(?:{PEOPLE}|{USERS})")
_END_OF_PLURAL = re.compile(rb'[seSE]"\s*+:\s*+[\[{]')
"""The end of a JSON key that may be a plural, such as `users` or `people`, and that holds a list or an object."""
_LONGEST_PLURAL = 20
"""Only this many bytes at the end of such a key are read, which is enough for its last word."""


def label_from_route(path: ValuePath, request: Request) -> str:
    """The label of a value in a body that is only a list, such as the answer to `/recovery-codes`."""
    is_in_bare_list = len(path) == 2 and path[0] == "$" and isinstance(path[1], int)
    return _last_segment(request) if is_in_bare_list else ""


def is_name_in_list_of_people(index: LeafIndex, leaf: Leaf, request: Request) -> bool:
    """Whether a leaf is the `name` of one of several people.

    A field further out may say so, as in `customers.edges[].node.name`. So may the route, or JSON:API's `type`.
    """
    if leaf.label not in _LABELS or leaf.path[0] != "$":
        return False
    if leaf.path[-2] == "attributes" and isinstance(kind := index.node((*leaf.path[:-2], "type")), str):
        return _is_about_people(kind)
    for label in reversed(leaf.labels[:-1]):
        words = split_words(label)
        if words and singular(words[-1]) not in WRAPPERS:
            return _is_plural_of_person(label)
    return _is_about_people(request.path)


def may_be_named_by_collection(message: Message, request: Request) -> bool:
    """A quick test that rules out most messages, and never one in which the functions above find something."""
    body = message.body
    if body.lstrip().startswith(b"[") and hint_for_name(_last_segment(request)):
        return True
    if b'"name"' not in body and b'"Name"' not in body:
        return False
    if _is_about_people(request.path) or b'"attributes"' in body:
        return True
    for match in _END_OF_PLURAL.finditer(body):
        end = match.start() + 1
        if _is_plural_of_person(body[max(end - _LONGEST_PLURAL, 0) : end].rpartition(b'"')[2].decode("latin-1")):
            return True
    return False


def _last_segment(request: Request) -> str:
    return request.path.rstrip("/").rpartition("/")[2]


@lru_cache(maxsize=1024)
def _is_about_people(path_or_type: str) -> bool:
    return _PERSON.fullmatch(resource_of_route(path_or_type)) is not None


@lru_cache(maxsize=4096)
def _is_plural_of_person(label: str) -> bool:
    words = split_words(label)
    if not words or not label.lower().endswith(("s", "people")):
        return False
    return _PERSON.fullmatch(singular(words[-1])) is not None
