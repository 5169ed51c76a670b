"""The ids that a request uses and that an answer shows. Reduction and calibration find the given ids among them."""

from collections.abc import Iterator
from typing import NamedTuple

from tapedeck.content.address import BODY_ROOTS, ValuePath
from tapedeck.content.formats.url import read_target
from tapedeck.content.names_and_ids import is_id_name, main_noun, resource_of_segment
from tapedeck.content.view import Leaf
from tapedeck.verdict.values.parts.candidates import Candidate, is_small_number, resource_of_value
from tapedeck.verdict.values.requests.tape_step import TapeStep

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


def ids_used(step: TapeStep) -> Iterator[IdAt]:
    """The ids that a request sends: the parameters of its path, and its fields that are named like an id."""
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
            kind = is_named and (use.resource or resource_of_value(step.request, use.leaf, step.route))
        if kind and (use.resource or not is_small_number(use.text)) and (found := IdAt(key, path, kind)) not in seen:
            seen.add(found)
            yield found


def ids_shown(step: TapeStep) -> list[IdAt]:
    """The possible ids in an answer, each with its place and kind."""
    found = find_possible_ids(step)
    return [IdAt(IdKey(each.resource, each.text), each.leaf.path, kind_of(each, step)) for each in found]


def find_possible_ids(step: TapeStep) -> list[Candidate]:
    """The values in the body of a successful answer by which a request could name something."""
    response = step.exchange.response
    if not response.body or not 0 < response.status < 400:
        return []
    return list(filter(_may_name, step.response_parts[-1].candidates))


def kind_of(shown: Candidate, step: TapeStep) -> str:
    """The `IdAt.kind` of a value in the step's answer."""
    leaf, body = shown.leaf, step.response_parts[-1]
    if shown.resource or is_id_name(leaf.label):
        return shown.resource or resource_of_value(body.view, leaf, body.route)
    as_id = Leaf((*leaf.path[:-1], "id"), leaf.value, (*leaf.labels[:-1], "id"))
    return f"{resource_of_value(body.view, as_id, body.route)} {leaf.label}"


def is_listed(path: ValuePath) -> bool:
    """Whether it is the own id of an element of a list, and not that of something which the element refers to."""
    return len(path) > 2 and isinstance(path[-2], int) and not main_noun(str(path[-1]))


def _may_name(offer: Candidate) -> bool:
    leaf = offer.leaf
    if offer.resource:
        return is_id_name(leaf.label) or leaf.label == "path"
    return offer.whole and not leaf.holds_document and " " not in offer.text and not is_small_number(offer.text)
