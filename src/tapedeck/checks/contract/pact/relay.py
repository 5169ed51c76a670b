"""Forward the Pact library's requests.

That way they are sent as replay sends them, with the named secrets, and the sanitizer learns the values that the
library's messages may quote.
"""

import asyncio
import os
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from tapedeck.builds.service_output import START_HINT
from tapedeck.content.path_prefix import with_prefix, without_prefix
from tapedeck.errors import IncompleteError, MissingSecretError
from tapedeck.model.exchange import Exchange, Request, Response
from tapedeck.model.settings import RedactRules, Target
from tapedeck.model.suite import SECRET_PREFIX
from tapedeck.redact.replace.replace_values import SurrogateReplacer
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.storage.config.keys import named_secrets
from tapedeck.transport.http import open_transports
from tapedeck.transport.interface import TransportError, UnreachableError
from tapedeck.transport.server import serve_http


class _WaitingRequest(NamedTuple):
    target: Target
    request: Request
    answer: Future[Response]


class Relay:
    """Forwards requests to the target and the state URL, and keeps the answers in case the library must start again."""

    def __init__(self, redaction: RedactRules, surrogates: Mapping[str, str]) -> None:
        named = named_secrets()
        missing = [SECRET_PREFIX + name for name in surrogates if name not in named]
        if missing:
            hint = "set each to the value that the target accepts"
            raise MissingSecretError(f"the pact needs {', '.join(missing)}", hint)
        self._replacer = SurrogateReplacer({surrogate: named[name] for name, surrogate in surrogates.items()})
        self._answers: list[Response] = []
        self.sanitizer = Sanitizer(os.urandom(32), named, rules=redaction)
        self.failure: IncompleteError | None = None
        """Why a request got no answer. After that, no more are sent."""
        self._waiting: SimpleQueue[_WaitingRequest] = SimpleQueue()
        self.rewind()

    def rewind(self) -> None:
        """Answer the next requests from the stored answers, in order, so that none reaches the service twice."""
        self.answered = 0
        self.last_active = time.monotonic()

    @contextmanager
    def serve(self, target: Target, state_url: str) -> Iterator[tuple[str, str]]:
        """Yield the URLs that stand for the target and for `state_url`, which is a URL or a path on the target."""

        def respond(request: Request) -> Response:
            return self._respond(target, self._replacer.replace_surrogates(request))

        with serve_http(respond) as url:
            if not state_url:
                yield url, ""
            elif state_url.startswith("/"):
                yield url, url + state_url
            else:
                with self._serve_state_server(target, state_url) as relayed_state_url:
                    yield url, relayed_state_url

    @contextmanager
    def _serve_state_server(self, target: Target, state_url: str) -> Iterator[str]:
        """Yield the URL that stands for a state URL on a server of its own."""
        parts = urlsplit(state_url)
        login, at, host = parts.netloc.rpartition("@")
        # The target's headers, certificates and secrets are not for another server.
        plain = replace(target, request_headers=(), http2=False, ca="", client_cert="", insecure=False)
        state_server = replace(plain, url=f"{parts.scheme}://{host}", prefix="", app=None)
        with serve_http(partial(self._respond, state_server)) as url:
            relay_host = urlsplit(url).netloc
            yield parts._replace(scheme="http", netloc=login + at + relay_host).geturl()

    def answer_next(self, seconds: float) -> None:
        """Answer a request, if one comes within this time. So an app in this process stays on the caller's thread."""
        try:
            target, request, answer = self._waiting.get(timeout=seconds)
        except Empty:
            return
        if self.answered == len(self._answers):
            self._answers.append(self._forward(target, request))
        answer.set_result(self._answers[self.answered])
        self.answered += 1
        self.last_active = time.monotonic()

    def _respond(self, target: Target, request: Request) -> Response:
        answer: Future[Response] = Future()
        self._waiting.put(_WaitingRequest(target, request, answer))
        return answer.result()

    def _forward(self, target: Target, request: Request) -> Response:
        try:
            prefixed = with_prefix(request, target.url, target.prefix)
            response = asyncio.run(_send(target, prefixed))
            response = without_prefix(response, target.url, target.prefix)
        except TransportError as error:
            hint = START_HINT if isinstance(error, UnreachableError) else ""
            self.failure = IncompleteError(f"{target.url}: {self.sanitizer.scrub_text(str(error))}", hint)
            return Response(status=502)
        now = time.time()
        exchange = Exchange(origin=target.url, request=request, response=response, started=now, ended=now)
        if self.sanitizer.sanitize(exchange).response.flaw == "withheld":
            self.failure = IncompleteError(f"{target.url}: an answer could not be sanitized, so it was withheld")
            return Response(status=502)
        self.sanitizer.learn(exchange, distrust=True)
        return response


async def _send(target: Target, request: Request) -> Response:
    async with open_transports(target, 1) as (transport,):
        return await transport.send(request)
