"""The Pact library reaches the target through this relay.

So its requests go out as replay's do, with the named secrets, and the sanitizer learns what its messages may quote.
"""

import asyncio
import os
import time
from collections.abc import Mapping

from tapedeck.config.keys import named_secrets
from tapedeck.errors import MissingSecretError
from tapedeck.model.exchange import Exchange, Request, Response
from tapedeck.model.rules import Settings
from tapedeck.model.suite import SECRET_PREFIX
from tapedeck.redact.reveal import Revealer
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.replay.transport import TransportError, UnreachableError, connections


class Relay:
    def __init__(self, settings: Settings, surrogates: Mapping[str, str]) -> None:
        """`surrogates` has the surrogate of each named secret that the requests hold."""
        named = named_secrets()
        if missing := [SECRET_PREFIX + name for name in surrogates if name not in named]:
            raise MissingSecretError(
                f"the pact needs {', '.join(missing)}", "set each to the value that the target accepts"
            )
        self._settings = settings
        self._revealer = Revealer({surrogate: named[name] for name, surrogate in surrogates.items()})
        self.sanitizer = Sanitizer(os.urandom(32), named, settings=settings)
        self.trouble = ""
        """Why a request got no answer. After that, no more are sent."""
        self.unreachable = False

    def respond(self, request: Request) -> Response:
        request = self._revealer.reveal(request)
        try:
            response = Response(status=502) if self.trouble else asyncio.run(self._send(request))
        except TransportError as error:
            self.trouble, response = self.sanitizer.scrub_text(str(error)), Response(status=502)
            self.unreachable = isinstance(error, UnreachableError)
        now = time.time()
        exchange = Exchange(origin=self._settings.target, request=request, response=response, started=now, ended=now)
        if self.sanitizer.sanitize(exchange).response.flaw == "withheld":
            self.trouble = "an answer could not be sanitized, so it was withheld"
            return Response(status=502)
        self.sanitizer.learn(exchange, distrust=True)
        return response

    async def _send(self, request: Request) -> Response:
        async with connections(self._settings) as (connection, *_):
            return await connection.send(request)
