"""Read field names and ids: the words of a name, the resource that it refers to, and generated values."""

import re
from collections.abc import Callable
from functools import lru_cache

from tapedeck.content.address import Layer, ValuePath
from tapedeck.content.value_tree import Value

UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_RUN = re.compile(r"[A-Za-z0-9]+")
_KIND_CHANGE = re.compile(r"(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]|[A-Z]{2}[a-z])")
_PLAIN_SEGMENT = re.compile(r"[A-Za-z][a-z]*(?:[-_][a-z]+|[A-Z][a-z]{2,})*")
_ID_WORDS = frozenset({"id", "ids", "uuid", "guid", "uid", "iid", "pk", "number", "no"})
_WRAPPERS = frozenset({
    "data", "result", "item", "node", "edge", "body", "response", "request", "payload", "attribute", "value",
    "variable", "input", "param", "argument", "content", "envelope", "row", "path", "query", "line", "text",
})  # fmt: skip
_STEM = 4  # `repos` and `repositories` are one resource
_PARTS = frozenset({"item", "line", "row", "node", "edge"})
_PEOPLE = ("user", "peop", "pers", "acco", "memb", "empl", "cust")
_PARTS_PLAYED = frozenset({
    "owner", "author", "writer", "editor", "assignee", "creator", "reporter", "reviewer", "approver", "manager",
    "buyer", "seller", "sender", "recipient", "receiver", "payer", "payee", "follower", "friend", "member", "by",
})  # fmt: skip


@lru_cache(maxsize=16384)
def split_words(name: str) -> tuple[str, ...]:
    """The lower-case words of a name in any casing: `X-APIKey2` is x, api, key."""
    return tuple(word.lower() for word in _WORD.findall(name))


def singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word.removesuffix("es") if word.endswith(("sses", "xes")) else re.sub(r"(?<=.[^s])s$", "", word)


def is_id_name(label: str) -> bool:
    parts = split_words(label)
    return bool(parts) and parts[-1] in _ID_WORDS


@lru_cache(maxsize=16384)
def main_noun(name: str) -> str:
    """The thing that a name speaks of: `order` for `orders`, `orderId` and `CreateOrderResponse`."""
    parts = split_words(name)
    end = next((at for at, word in enumerate(parts) if at and word in _ID_WORDS), len(parts))  # `group__id__exact`
    nouns = [word for word in map(singular, parts[:end]) if word not in _ID_WORDS and word not in _WRAPPERS]
    return nouns[-1] if nouns else ""


def resource_of_route(target: str) -> str:
    """The noun of the last plain word in a request's path or a route: `token` for `/users/7/tokens/3`."""
    for segment in reversed(re.split(r"[/ ]", target.partition("?")[0])):
        stem = segment.partition(".")[0]
        if _PLAIN_SEGMENT.fullmatch(stem):
            return main_noun(stem) or singular(stem.lower())
    return ""


def looks_generated(text: str) -> bool:
    """Whether text reads like something that a machine drew: a UUID, a hash, a run of mixed letters and digits."""
    if len(text) < 6 or " " in text:
        return False
    if UUID.search(text):
        return True
    return any(len(run) >= 6 and _is_jumbled(run) for run in _RUN.findall(text))


def _is_jumbled(run: str) -> bool:
    changes = len(_KIND_CHANGE.findall(run))
    if run.isalpha():
        return changes * 4 > len(run) or (len(run) >= 32 and not changes)
    return changes >= 2 or (changes == 1 and re.fullmatch(r"[0-9a-f]+", run) is not None)


def in_url_path(path: ValuePath) -> bool:
    return path[-2:-1] == ("path",) and (len(path) == 2 or path[-3] == Layer("url"))


def resource_of_field(labels: tuple[str, ...], route: str) -> str:
    """The resource that a field speaks of: by its own name, else by the names around it, else by the route."""
    named = next(filter(None, map(main_noun, reversed(labels))), "")
    return (named or resource_of_route(route))[:_STEM]


def resource_of_nested_item(path: ValuePath, get: Callable[[ValuePath], Value]) -> str:
    """`items` only wraps a page of the route's resource, but in a thing that has an id itself it holds other things."""
    if len(path) < 4 or not isinstance(path[-2], int) or main_noun(str(path[-1])):
        return ""
    word = singular(str(path[-3]).lower())
    whole = get(path[:-3]) if word in _PARTS else None
    return word[:_STEM] if isinstance(whole, dict) and path[-1] in whole else ""


def possible_resources(owner: str, label: str) -> tuple[str, ...]:
    """The resources that a number may belong to, the likeliest first. A `seller_id` may be a user's id."""
    return (owner, *_PEOPLE) if owner and main_noun(label) in _PARTS_PLAYED else (owner,)


def resource_of_segment(segments: list[str], position: int) -> str:
    return resource_of_route("/".join(segments[:position]))[:_STEM]


def is_id_position(path: ValuePath, label: str) -> bool:
    """Whether a value stands where ids do."""
    return in_url_path(path) or is_id_name(label)


def labels_of(path: ValuePath) -> tuple[str, ...]:
    return tuple(step for step in path[1:] if isinstance(step, str) and step != "text()")


def label_of(path: ValuePath) -> str:
    return next((step for step in reversed(path[1:]) if isinstance(step, str) and step != "text()"), "")
