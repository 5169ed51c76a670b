"""Given ids: those that name something which was in the service's data before the first request."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tapedeck.content.address import BODY_ROOTS, ValuePath
from tapedeck.content.formats.url import read_target
from tapedeck.content.names_and_ids import is_id_name, main_noun, resource_of_segment
from tapedeck.content.view import Leaf
from tapedeck.values.candidates import Candidate, is_small_number, owner_of
from tapedeck.values.links import Step
from tapedeck.values.message_parts import MessagePart

REFUSALS = (401, 403, 404, 410)
"""The statuses with which a service keeps something from a stranger."""


class IdKey(NamedTuple):
    resource: str
    """Only for a small number, which means nothing without it."""
    text: str


class IdAt(NamedTuple):
    key: IdKey
    path: ValuePath
    kind: str
    """Its resource, and then the name of its field if that is no id's, as in `prod sku`."""


_SHOWN: WeakKeyDictionary[MessagePart, list[IdAt]] = WeakKeyDictionary()


def ids_used(step: Step) -> Iterator[IdAt]:
    """The parameters of a request's path, and its fields that are named like an id."""
    template, seen = step.route.split(" ")[1].split("/")[1:] if " " in step.route else [], set[IdAt]()
    for use in step.uses:
        if use.leaf.path[0] == "header" or not (use.resource or use.whole) or use.text in step.surrogates:
            continue
        path, key = use.leaf.path, IdKey(use.resource, use.text)
        if path[0] == "path" and isinstance(position := path[-1], int) and len(path) == 2:
            is_parameter = "{" in "".join(template[position : position + 1])
            kind = is_parameter and (
                use.resource or resource_of_segment(read_target(step.exchange.request.target)["path"], position)
            )
        else:
            is_named = path[0] in (*BODY_ROOTS, "query") and is_id_name(use.leaf.label)
            kind = is_named and (use.resource or owner_of(step.request, use.leaf, step.route))
        if kind and (use.resource or not is_small_number(use.text)) and (found := IdAt(key, path, kind)) not in seen:
            seen.add(found)
            yield found


def ids_shown(step: Step) -> list[IdAt]:
    """The values in the body of a successful answer by which a request could name something."""
    response = step.exchange.response
    if not response.body or not 0 < response.status < 400:
        return []
    if (body := step.response_parts[-1]) not in _SHOWN:
        _SHOWN[body] = [_shown_id(offer, body) for offer in body.candidates if _may_name(offer)]
    return _SHOWN[body]


def _shown_id(offer: Candidate, body: MessagePart) -> IdAt:
    leaf = offer.leaf
    if offer.resource or is_id_name(leaf.label):
        kind = offer.resource or owner_of(body.view, leaf, body.route)
    else:
        as_id = Leaf((*leaf.path[:-1], "id"), leaf.value, (*leaf.labels[:-1], "id"))
        kind = f"{owner_of(body.view, as_id, body.route)} {leaf.label}"
    return IdAt(IdKey(offer.resource, offer.text), leaf.path, kind)


def is_listed(shown: IdAt) -> bool:
    """Whether it is the own id of an element of a list, and not that of something which the element refers to."""
    return len(shown.path) > 2 and isinstance(shown.path[-2], int) and not main_noun(str(shown.path[-1]))


def _may_name(offer: Candidate) -> bool:
    leaf = offer.leaf
    if offer.resource:
        return is_id_name(leaf.label) or leaf.label == "path"
    return offer.whole and not leaf.holds_document and " " not in offer.text and not is_small_number(offer.text)
