"""A call as it reaches tapedeck: the bytes that may be forwarded, and the copy that is judged and stored."""

from typing import NamedTuple

from tapedeck.effects.calls.url_swap import swap_url
from tapedeck.model.exchange import Dependency, Request, Response
from tapedeck.transport.server import without_coding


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
        return without_coding(swap_url(stored, self.dependency.url, self.base))
