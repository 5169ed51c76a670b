"""Tell that a bare `name` is a person's, because the route or a field further out is a collection of people."""

import re
from functools import lru_cache

from tapedeck.content.names_and_ids import resource_of_route, singular, split_words
from tapedeck.content.view import Leaf
from tapedeck.model.exchange import Message, Request
from tapedeck.redact.detect.by_name import PEOPLE
from tapedeck.redact.detect.people import WRAPPERS

_LABELS = ("name", "Name")
_PERSON = re.compile(rf"(?!billing|shipping)(?:{PEOPLE}|user|member|author)")
_PLURAL_WITH_CHILDREN = re.compile(rb'[seSE]"\s*+:\s*+[\[{]')
_LONGEST_PLURAL = 20
"""So much of a key's end is read, which is enough for its last word."""


def is_name_in_list_of_people(leaf: Leaf, request: Request) -> bool:
    """As in `customers.edges[].node.name`, or in `data[].name` under `/customers`."""
    if leaf.label not in _LABELS or leaf.path[0] != "$":
        return False
    for label in reversed(leaf.labels[:-1]):
        words = split_words(label)
        if words and singular(words[-1]) not in WRAPPERS:
            return _is_plural_of_person(label)
    return _is_about_people(request.path)


def may_list_people(message: Message, request: Request) -> bool:
    """A quick test that rules out most messages, and never one that has such a name."""
    body = message.body
    if b'"name"' not in body and b'"Name"' not in body:
        return False
    if _is_about_people(request.path):
        return True
    for match in _PLURAL_WITH_CHILDREN.finditer(body):
        end = match.start() + 1
        if _is_plural_of_person(body[max(end - _LONGEST_PLURAL, 0) : end].rpartition(b'"')[2].decode("latin-1")):
            return True
    return False


@lru_cache(maxsize=1024)
def _is_about_people(path: str) -> bool:
    return _PERSON.fullmatch(resource_of_route(path)) is not None


@lru_cache(maxsize=4096)
def _is_plural_of_person(label: str) -> bool:
    words = split_words(label)
    if not words or not label.lower().endswith(("s", "people")):
        return False
    return _PERSON.fullmatch(singular(words[-1])) is not None
