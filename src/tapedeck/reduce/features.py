"""Describe each exchange by its features, so that reduction can keep a case for every one."""

from collections.abc import Iterable, Iterator

from tapedeck.bind.links import Step
from tapedeck.compare.headers import selected
from tapedeck.content.address import BODY_ROOTS, Path
from tapedeck.content.tree import Element, Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Response
from tapedeck.model.rules import HeaderChoice
from tapedeck.reduce.fields import Field, Ledger

type Names = dict[int, str]
"""The features of one route, by their bits."""

_NEGOTIATION = ("accept", "accept-language", "content-type", "prefer", "api-version", "x-api-version")
_CONDITIONS = ("range", "if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "origin", "cookie")
_MOST_ROLES = 32  # past that they are each user's own, such as groups


class _Route:
    def __init__(self, masks: list[int]) -> None:
        self.ledger = Ledger(masks)
        self._facts: dict[str, int] = {}
        self._fields: dict[tuple[str, Path], Field] = {}

    def facts(self, names: Iterable[str]) -> int:
        bits = 0
        for name in names:
            bits |= self._facts.get(name) or self._facts.setdefault(name, self.ledger.new_bit())
        return bits

    def field(self, side: str, *path: str) -> Field:
        return self._fields.get((side, path)) or self._fields.setdefault((side, path), Field(self.ledger))

    def body(self, side: str, view: View[Request] | View[Response]) -> int:
        """A page is known by the kinds of element on it, since its text and nesting are its users' own."""
        root = next((root for root in BODY_ROOTS if root in view.tree), None)
        if root is None or view.body is None:
            return self.facts([f"{side} {f'a body that is {view.message.flaw}' if view.message.flaw else 'no body'}"])
        if view.body.format.name == "html":
            return self.facts(f"{side} <{tag}>" for tag in sorted(_tags(view.tree[root])))
        return self.field(side, root).see(view.tree[root])

    def names(self, extremes: bool) -> Names:
        names = {bit: name for name, bit in self._facts.items()}
        for (side, path), field in self._fields.items():
            names |= {bit: f"{side} {name}" for bit, name in field.features(path, extremes)}
        return names


class Catalogue:
    """Give it each step, and then ask for the names. Bits mean something only within their route."""

    def __init__(self, headers: HeaderChoice) -> None:
        self.masks: list[int] = []
        self.routes: list[str] = []
        """These two have an entry for each step."""
        self._headers = headers
        self._roles: set[str] = set()
        self._routes: dict[str, _Route] = {}

    def add(self, step: Step, role: str = "", follows: str = "") -> None:
        route = self._routes.get(step.route) or self._routes.setdefault(step.route, _Route(self.masks))
        route.ledger.surrogates = step.surrogates
        self.masks.append(0)
        self.routes.append(step.route)
        if len(self._roles) < _MOST_ROLES:
            self._roles.add(role)
        role = role if role in self._roles else "in another role"
        status = str(step.exchange.response.status)
        bits = route.facts([f"status {status}", *[f"{status} {each}" for each in (role, follows) if each]])
        bits |= _asked(route, step.request) | route.body(status, step.response)
        bits |= route.facts(f"{status} {fact}" for fact in self._shown(step))
        self.masks[-1] |= bits

    def names(self, *, extremes: bool = True) -> dict[str, Names]:
        """Call it once, after the last step."""
        return {name: route.names(extremes) for name, route in self._routes.items()}

    def _shown(self, step: Step) -> Iterator[str]:
        response = selected(step.exchange.response, step.exchange.request.method, self._headers)
        yield from (f"header.{name.lower()}" for name, _ in response.headers)
        if media_type := response.header("content-type").partition(";")[0].strip().lower():
            yield media_type


def single_bits(mask: int) -> Iterator[int]:
    while mask:
        yield (bit := mask & -mask)
        mask ^= bit


def _asked(route: _Route, request: View[Request]) -> int:
    headers = request.tree["header"]
    bits = route.facts(f"sends header.{name}" for name in (*_NEGOTIATION, *_CONDITIONS) if name in headers)
    for name in _NEGOTIATION:
        if name in headers:
            bits |= route.field("sends", "header", name).see(headers[name].partition(";")[0])
    return bits | route.field("sends", "query").see(request.tree.get("query", {})) | route.body("sends", request)


def _tags(page: Value) -> set[str]:
    found: set[str] = set()
    level = [page]
    while level:
        parents = [each for each in level if isinstance(each, Element)]
        found.update(name for each in parents for name in each.order if name.isalnum())
        level = [child for each in parents for listed in each.values() if isinstance(listed, list) for child in listed]
    return found
