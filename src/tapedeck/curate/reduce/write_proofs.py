"""Find the proof of a write: the first later exchange that shows a value which it set, or gets in with that value.

A write may answer well and store nothing. So its proof is a feature, once for each route and field.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from tapedeck.content.address import BODY_ROOTS, format_address
from tapedeck.curate.reduce.actors import is_login, sent_credentials
from tapedeck.verdict.values.requests.links import short_key
from tapedeck.verdict.values.requests.tape_step import TapeLink, TapeStep

_SHORTEST_VALUE = 4
"""A shorter value shows up in answers by chance."""
_MOST_REMEMBERED = 20_000
"""A proof comes soon after its write, so only the latest values are kept."""
_MOST_FIELDS = 40
"""A route with more fields names them after its data."""


class Proof(NamedTuple):
    write: int
    """The number of the write's step, from 0."""
    route: str
    field: str

    @property
    def feature(self) -> str:
        return f"shows that {self.route} set {self.field}"


def texts_echoed(step: TapeStep, wanted: Container[str]) -> list[str]:
    """The whole values in the answer to a read that some request holds too."""
    if step.writes or not step.exchange.response.body:
        return []
    return [each.text for each in step.body_offers if short_key(each.text) in wanted and each.whole]


class WriteProofs:
    """Call `add` for each step in order."""

    def __init__(self) -> None:
        self._values: OrderedDict[str, Proof | None] = OrderedDict()
        """Each value that was seen, with what it would prove. That is None if it is not new, or has been shown."""
        self._proving_routes: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By the route of a write and a field, the one route whose exchanges count as its proof."""

    def add(self, step: TapeStep, links: Iterable[TapeLink], echoed: Iterable[str]) -> list[Proof]:
        """Return what the step proves, and remember what it sets."""
        if step.exchange.response.status >= 400:
            return []
        credentials = [surrogate.text for surrogate in sent_credentials(step.exchange)]
        proofs = []
        for text in (*echoed, *credentials):
            proof = self._values.get(text)
            if proof and proof.route != step.route and self._counts_on(step.route, proof):
                proofs.append(proof)
            if proof or not step.writes:
                self._remember(text, None)
        if step.writes and not is_login(step):
            self._remember_written(step, {link.text for link in links})
        return proofs

    def _counts_on(self, route: str, proof: Proof) -> bool:
        routes = self._proving_routes[proof.route]
        if len(routes) < _MOST_FIELDS:
            routes.setdefault(proof.field, route)
        return routes.get(proof.field) == route

    def _remember_written(self, step: TapeStep, linked: Container[str]) -> None:
        for use in step.uses:
            is_value = use.leaf.path[0] in BODY_ROOTS and use.whole and len(use.text) >= _SHORTEST_VALUE
            if is_value and use.text not in self._values and use.text not in linked:
                field = format_address(use.leaf.path, general=True)
                self._remember(use.text, Proof(step.seq - 1, step.route, field))

    def _remember(self, text: str, proof: Proof | None) -> None:
        self._values[text] = proof
        if len(self._values) > _MOST_REMEMBERED:
            self._values.popitem(last=False)
