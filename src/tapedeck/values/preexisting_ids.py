"""Given ids: those that name something which was in the service's data before the first request."""

from collections.abc import Iterator
from typing import NamedTuple

from tapedeck.content.address import BODY_ROOTS, ValuePath
from tapedeck.content.names_and_ids import is_id_name, main_noun, resource_of_segment
from tapedeck.values.candidates import Candidate, owner_of
from tapedeck.values.links import Step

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


def ids_used(step: Step) -> Iterator[IdAt]:
    """The parameters of a request's path, and its fields that are named like an id."""
    template, seen = step.route.split(" ")[1].split("/")[1:] if " " in step.route else [], set[IdAt]()
    for use in (use for use in step.uses if (use.whole or use.resource) and use.text not in step.surrogates):
        path, key = use.leaf.path, IdKey(use.resource, use.text)
        if path[0] == "path" and isinstance(position := path[-1], int) and len(path) == 2:
            is_parameter = "{" in "".join(template[position : position + 1])
            kind = is_parameter and (use.resource or resource_of_segment(step.request.tree["path"], position))
        else:
            is_named = path[0] in (*BODY_ROOTS, "query") and is_id_name(use.leaf.label)
            kind = is_named and (use.resource or owner_of(step.request, use.leaf, step.route))
        if kind and (use.resource or not _is_small(use.text)) and (found := IdAt(key, path, kind)) not in seen:
            seen.add(found)
            yield found


def ids_shown(step: Step) -> Iterator[IdAt]:
    """The values in the body of a successful answer by which a request could name something."""
    if not 0 < step.exchange.response.status < 400:
        return
    for offer in (each for each in step.offers if each.leaf.path[0] in BODY_ROOTS and _may_name(each)):
        leaf = offer.leaf
        if offer.resource or is_id_name(leaf.label):
            kind = offer.resource or owner_of(step.response, leaf, step.route)
        else:
            as_id = leaf._replace(path=(*leaf.path[:-1], "id"), labels=(*leaf.labels[:-1], "id"))
            kind = f"{owner_of(step.response, as_id, step.route)} {leaf.label}"
        yield IdAt(IdKey(offer.resource, offer.text), leaf.path, kind)


def is_listed(shown: IdAt) -> bool:
    """Whether it is the own id of an element of a list, and not that of something which the element refers to."""
    return len(shown.path) > 2 and isinstance(shown.path[-2], int) and not main_noun(str(shown.path[-1]))


def _may_name(offer: Candidate) -> bool:
    leaf = offer.leaf
    if offer.resource:
        return is_id_name(leaf.label) or leaf.label == "path"
    return offer.whole and not leaf.holds_document and " " not in offer.text and not _is_small(offer.text)


def _is_small(text: str) -> bool:
    return text.isdigit() and len(text) <= 8
