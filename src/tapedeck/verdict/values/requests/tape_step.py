"""An exchange of a tape, with the values that it could share with other exchanges."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from tapedeck.content import jwt
from tapedeck.content.address import BODY_ROOTS, ValuePath, format_address
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Response, Sanitized, Side
from tapedeck.model.suite import Case
from tapedeck.redact.sanitizer import case_to_exchange
from tapedeck.verdict.values.parts.candidates import Candidate, find_candidates, find_ids_in_keys

_SHORTEST_INSIDE = 8
"""A shorter surrogate could be a part of another value by chance."""


class TapeLink(Struct, frozen=True, gc=False):
    """A link, before cases have ids."""

    at: str
    text: str
    producer: int
    address: str
    tentative: bool = False
    derivation: str = ""


@dataclass
class TapeStep:
    """An exchange, with what reduction knows of it. Each of its messages is parsed once, when first asked for."""

    seq: int
    route: str
    writes: bool
    exchange: Sanitized

    def __post_init__(self) -> None:
        self.path = self.exchange.request.path
        self.surrogates = {each.text for each in self.exchange.surrogates}

    @cached_property
    def request(self) -> View[Request]:
        """A JWT is sent whole, so nothing inside one is read."""
        sent = [mark.text for mark in self.exchange.surrogates if mark.side == "request"]
        return View(self.exchange.request, sealed=frozenset(filter(jwt.PATTERN.fullmatch, sent)))

    @cached_property
    def response(self) -> View[Response]:
        return View(self.exchange.response)

    @cached_property
    def uses(self) -> list[Candidate]:
        """The values in the request that could have come from elsewhere."""
        found = self._with_secrets(find_candidates(self.request, self.route), "request")
        if self.exchange.request.body or "?" in self.exchange.request.target:
            found += find_ids_in_keys(self.request)
        return [use for use in found if not self.is_signed_anew(use.leaf.path)] if self.exchange.signatures else found

    @cached_property
    def offers(self) -> list[Candidate]:
        """The values in the response that a later request could use, without their `wanted_pieces`."""
        return self._with_secrets(find_candidates(self.response, self.route, with_pieces=False), "response")

    @cached_property
    def body_offers(self) -> list[Candidate]:
        return [each for each in self.offers if each.leaf.path[0] != "header"]

    def _with_secrets(self, found: Iterable[Candidate], side: Side) -> list[Candidate]:
        """The candidates, plus each surrogate inside one. No pattern finds a token's ends, so the marks give them."""
        by_address: defaultdict[str, set[str]] = defaultdict(set)
        for mark in self.exchange.surrogates:
            if mark.side == side and len(mark.text) >= _SHORTEST_INSIDE:
                by_address[mark.address].add(mark.text)
        if not by_address:
            return list(found)
        extended = []
        for each in found:
            extended.append(each)
            if len(each.text) <= _SHORTEST_INSIDE or each.leaf.holds_document or not each.whole:
                continue
            for text in sorted(by_address.get(format_address(each.leaf.path), ())):
                if text != each.text and text in each.text:
                    extended.append(Candidate(each.leaf, text))
        return extended

    def credentials_sent(self) -> Iterator[tuple[str, str]]:
        """The address and the text of each credential in the request. A code may be too short to be among `uses`."""
        for mark in self.exchange.surrogates:
            if mark.side == "request" and mark.kind == "credential" and mark.address:
                yield mark.address, mark.text

    def is_signed_anew(self, path: ValuePath) -> bool:
        """Whether the value is a signature's timestamp, which a replay writes itself."""
        stamps = (each.timestamp for each in self.exchange.signatures if each.timestamp)
        return any(each.text in str(self.request.get(path)) and _lies_in(path, each.field) for each in stamps)

    def is_clients_personal_value(self, path: ValuePath, text: str) -> bool:
        """Whether a write's body sends it as a personal value other than an e-mail. That is the client's own."""
        is_stored = self.writes and path[0] in BODY_ROOTS and "@" not in text and text in self.surrogates
        return is_stored and any(each.kind == "personal" and each.text == text for each in self.exchange.surrogates)

    @property
    def is_successful_write(self) -> bool:
        return self.writes and self.exchange.response.status < 400


def _lies_in(path: ValuePath, field: str) -> bool:
    return format_address(path).startswith(field.partition("#")[0])


def case_to_step(case: Case) -> TapeStep:
    return TapeStep(case.seq, case.route, case.writes, case_to_exchange(case))
