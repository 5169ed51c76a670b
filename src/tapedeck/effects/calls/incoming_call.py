"""A call as it reaches tapedeck: the bytes that may be forwarded, and the copy that is judged and stored."""

from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.content.compression import without_aws_chunks
from tapedeck.effects.calls.answer_notes import without_notes
from tapedeck.effects.calls.derived_values import derive_again
from tapedeck.effects.calls.stand_in import for_stand_in
from tapedeck.effects.calls.url_swap import swap_url
from tapedeck.model.exchange import Dependency, Request, Response


class IncomingCall(NamedTuple):
    dependency: Dependency
    base: str
    """The URL by which the service addressed the dependency: the real one, or a port of tapedeck's."""
    sent: Request
    """The request as it was sent, with its body still coded. Its target is the whole URL."""
    request: Request
    """A decoded copy. Its target is relative to the dependency, and it names dependencies by their stored URLs."""

    def reply(self, stored: Response) -> Response:
        """What to send to the service for an answer that is decoded, and names the dependency by its stored URL."""
        answer = swap_url(stored, self.dependency.url, self.base)
        answer = for_stand_in(answer, self.dependency.url, self.base)
        derived = derive_again(answer, self.request, without_aws_chunks(self.sent).body)
        return replace(without_notes(derived.answer), body=derived.coded_body)
