"""Which kind of resource a value identifies. A small number means nothing without it: order 2 is not page 2."""

from collections.abc import Callable

from tapedeck.content.address import Layer, Path
from tapedeck.content.tree import Value
from tapedeck.content.words import names_an_id, noun, resource_of, singular

_STEM = 4  # `repos` and `repositories` are one resource
_PARTS = frozenset({"item", "line", "row", "node", "edge"})
_PEOPLE = ("user", "peop", "pers", "acco", "memb", "empl", "cust")
_PARTS_PLAYED = frozenset({
    "owner", "author", "writer", "editor", "assignee", "creator", "reporter", "reviewer", "approver", "manager",
    "buyer", "seller", "sender", "recipient", "receiver", "payer", "payee", "follower", "friend", "member", "by",
})  # fmt: skip


def in_url_path(path: Path) -> bool:
    return path[-2:-1] == ("path",) and (len(path) == 2 or path[-3] == Layer("url"))


def resource(labels: tuple[str, ...], route: str) -> str:
    """The resource that a field speaks of: by its own name, else by the names around it, else by the route."""
    named = next(filter(None, map(noun, reversed(labels))), "")
    return (named or resource_of(route))[:_STEM]


def resource_of_part(path: Path, get: Callable[[Path], Value]) -> str:
    """`items` only wraps a page of the route's resource, but in a thing that has an id itself it holds other things."""
    if len(path) < 4 or not isinstance(path[-2], int) or noun(str(path[-1])):
        return ""
    word = singular(str(path[-3]).lower())
    whole = get(path[:-3]) if word in _PARTS else None
    return word[:_STEM] if isinstance(whole, dict) and path[-1] in whole else ""


def meanings(owner: str, label: str) -> tuple[str, ...]:
    """The resources that a number may belong to, the likeliest first. A `seller_id` may be a user's id."""
    return (owner, *_PEOPLE) if owner and noun(label) in _PARTS_PLAYED else (owner,)


def resource_in_path(segments: list[str], position: int) -> str:
    return resource_of("/".join(segments[:position]))[:_STEM]


def is_identifier(path: Path, label: str) -> bool:
    """Whether a value stands where ids do."""
    return in_url_path(path) or names_an_id(label)


def labels_of(path: Path) -> tuple[str, ...]:
    return tuple(step for step in path[1:] if isinstance(step, str) and step != "text()")


def label_of(path: Path) -> str:
    return next((step for step in reversed(path[1:]) if isinstance(step, str) and step != "text()"), "")
