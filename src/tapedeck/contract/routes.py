"""Name the route and the response key that an exchange has in a contract.

A request is matched by the contract's stored templates, and never by ones learned from newer traffic.
"""

import re
from collections import defaultdict
from functools import cache
from urllib.parse import unquote

from tapedeck.content.names_and_ids import main_noun
from tapedeck.content.rpc_operations import operation_of
from tapedeck.content.view import View
from tapedeck.contract.model import Contract
from tapedeck.model.exchange import Request, Response
from tapedeck.reduce.route_templates import RouteTemplates

_PLAIN_WORD = re.compile(r"[a-z_-]+(?:\.[a-z]+)?")


class RouteFinder:
    """Matches requests to the routes of one contract."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        templates: defaultdict[str, set[str]] = defaultdict(set)
        for route in contract.routes:
            method, template = route.split(" ")[:2]
            templates[method].add(template)
        self._spellings = {unquote(t).replace(" ", "%20"): t for known in templates.values() for t in known}
        self._by_method = {method: RouteTemplates(map(unquote, sorted(known))) for method, known in templates.items()}
        self._by_id_shape = RouteTemplates()

    def route(self, request: Request) -> str:
        """Name the request's route. `/orders/stats` matches `/orders/{id}` only if words were seen as ids there."""
        template = self._by_method.get(request.method, self._by_id_shape).template(request.path)
        route = route_name(request, self._spellings.get(template, template))
        known = self._contract.routes.get(route)
        if known and not known.has_slugs and has_slugs(request, route):
            return route_name(request, self._by_id_shape.template(request.path))
        return route


def route_name(request: Request, template: str) -> str:
    return f"{request.method} {template} {operation_of(View(request)).name}".rstrip()


def response_key(response: Response) -> str:
    """The status and media type, such as `200 application/json`."""
    media_type = "".join(response.header("content-type").partition(";")[0].lower().split())
    return f"{response.status} {media_type}".rstrip()


def status_of(key: str) -> int:
    return int(key[:3])


def media_type_of(key: str) -> str:
    return key[4:]


def has_slugs(request: Request, route: str) -> bool:
    """Whether a plain word stands where the route has an id."""
    pairs = zip(route.split(" ")[1].split("/"), request.path.split("/"), strict=False)
    return any("{" in pattern and _PLAIN_WORD.fullmatch(segment) for pattern, segment in pairs)


@cache
def path_parameter_names(template: str) -> tuple[str, ...]:
    """A distinct name for each segment that is an id, such as `order_id`, and the empty string for the others."""
    segments = template.split("/")
    names: list[str] = []
    for before, segment in zip(["", *segments], segments, strict=False):
        name = f"{main_noun(before)}_id".lstrip("_") if "{" in segment else ""
        names.append(f"{name}_{len(names)}" if name and name in names else name)
    return tuple(names)
