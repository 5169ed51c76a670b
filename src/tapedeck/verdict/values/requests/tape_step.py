"""An exchange of a tape, with the values that it could share with other exchanges."""

from dataclasses import dataclass
from functools import cached_property

from tapedeck.content.address import BODY_ROOTS, ValuePath, format_address
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Response, Sanitized
from tapedeck.model.suite import Case
from tapedeck.redact.sanitizer import case_to_exchange
from tapedeck.verdict.values.parts.candidates import Candidate
from tapedeck.verdict.values.requests.message_parts import MessagePart, sent_jwts, split_message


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
        return View(self.exchange.request, sealed=sent_jwts(self.exchange.surrogates))

    @cached_property
    def response(self) -> View[Response]:
        return View(self.exchange.response)

    @cached_property
    def uses(self) -> list[Candidate]:
        """The values in the request that could have come from elsewhere."""
        parts = split_message(self.exchange.request, self.route, self.exchange.surrogates)
        found = [each for part in parts for each in part.candidates]
        for part in parts:
            found += part.ids_in_keys
        return [use for use in found if not self.is_signed_anew(use.leaf.path)] if self.exchange.signatures else found

    @cached_property
    def response_parts(self) -> list[MessagePart]:
        return split_message(self.exchange.response, self.route, self.exchange.surrogates)

    @cached_property
    def offers(self) -> list[Candidate]:
        """The values in the response that a later request could use."""
        return [each for part in self.response_parts for each in part.candidates]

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
