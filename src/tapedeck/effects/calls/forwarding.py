"""Send a call on to the real dependency. Only `record` and `calibrate --dependency` do so.

The bytes are forwarded, and a copy is decoded (RFC 9110, 7.7). They change only where the service has addressed a
stand-in, such as a port of tapedeck's: that address means nothing to the dependency, so the real one takes its place.
"""

import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from tapedeck.builds.readiness import why_unreachable
from tapedeck.builds.trusted_cas import context_trusting_users_cas
from tapedeck.content.compression import decompress_message, without_aws_chunks
from tapedeck.content.headers import basic_authorization, with_headers, without_headers
from tapedeck.effects.calls.answer_notes import CallAndAnswer, with_notes
from tapedeck.effects.calls.derived_values import find_derived
from tapedeck.effects.calls.incoming_call import IncomingCall
from tapedeck.effects.calls.stand_in import for_stand_in
from tapedeck.effects.calls.token_notes import TokenWatch
from tapedeck.effects.calls.url_swap import swap_url, swap_url_in_coded
from tapedeck.effects.calls.urls import match_url, origin_of, real_url, secrets_in, split_origin, to_stored
from tapedeck.errors import IncompleteError
from tapedeck.model.exchange import Request, Response
from tapedeck.model.rules import DependencySetting
from tapedeck.model.settings import Target
from tapedeck.transport.connection_options import tls_context
from tapedeck.transport.http import relay
from tapedeck.transport.interface import TransportError
from tapedeck.transport.server import client_has_left

_FOR_THE_PROXY = ("proxy-connection", "proxy-authorization")
_OFFER_TO_UPGRADE = ("upgrade", "http2-settings", "connection")
_CONNECT_SECONDS = 10
_PASS_ON_SECONDS = 60
_POLL_SECONDS = 0.01
"""How often to look whether the service still waits for an answer."""
_UNANSWERED = Response(status=0)


class ForwardedAnswer(NamedTuple):
    reply: Response
    """What the service is to get."""
    copy: Response
    """It is decoded, and names the dependency by its stored URL."""


class Forwarder:
    """Sends calls to one real dependency."""

    def __init__(self, setting: DependencySetting, timeout: float) -> None:
        self.dependency = to_stored(setting)
        self.target = Target(url=origin_of(setting), timeout=timeout, ca=setting.ca)
        self.url = real_url(setting)
        self.tls = tls_context(self.target)
        if self.url.startswith("https:") and not setting.ca:
            self.tls = context_trusting_users_cas()
        self._given = urlsplit(setting.url.strip())
        self.base = self.target.url + self._given.path.rstrip("/")
        """The real URL without its query and login."""
        self.secrets = secrets_in(setting.url)
        """The parts of its URL that must be hidden wherever they show."""
        self.failure = ""
        """Why the last call that failed got no answer."""
        self._tokens = TokenWatch()

    def check_is_up(self) -> None:
        if why := why_unreachable(self.target.url, _CONNECT_SECONDS):
            name, url = self.dependency.name, self.dependency.url
            raise IncompleteError(
                f"the dependency {name} cannot be reached at {url}: {why}", "start it, or check its URL"
            )

    def send(self, call: IncomingCall) -> ForwardedAnswer:
        """The dependency's answer, or a 502 if it gives none. If the service gives up first, the status is 0."""
        is_at_real_url = match_url(call.sent.target, self.url) is not None
        request = call.sent if is_at_real_url else self._readdress(call)
        try:
            reply = _unless_given_up(lambda: _send_to_its_url(request, self.tls, self.target.timeout))
        except TransportError as error:
            self.failure = str(error)
            for secret in self.secrets:
                self.failure = self.failure.replace(secret, "*")
            reply = bad_gateway(f"the dependency {self.dependency.name} gave no answer")
        decoded = decompress_message(reply)
        messages = CallAndAnswer(call.request, decoded)
        notes = find_derived(messages, without_aws_chunks(request).body, reply.body)
        notes = replace(notes, jwts=tuple(self._tokens.notes_on(messages)))
        copy = with_notes(swap_url(decoded, self.base, self.dependency.url), notes)
        if is_at_real_url:
            return ForwardedAnswer(reply, copy)
        swapped = for_stand_in(swap_url_in_coded(reply, self.base, call.base), self.base, call.base)
        if (swapped.body, request.body) != (reply.body, call.sent.body) and not copy.flaw:
            swapped = call.reply(copy)  # the dependency's checksums are those of other bytes
        return ForwardedAnswer(swapped, copy)

    def _readdress(self, call: IncomingCall) -> Request:
        """The call to a stand-in, sent to the real URL. The stand-in includes that URL's path, query and login."""
        given = self._given
        path, _, query = call.request.target.partition("?")
        if path == "/":
            path = given.path or "/"
        else:
            path = given.path.rstrip("/") + path
        missing = [field for field in given.query.split("&") if field not in query.split("&")]
        query = "&".join(filter(None, (*missing, query)))
        request = replace(call.sent, target=self.target.url + path + (f"?{query}" if query else ""))
        request = swap_url_in_coded(request, call.base, self.base)
        request = with_headers(request, (("Host", urlsplit(self.target.url).netloc),))
        if given.username is None or request.header("authorization"):
            return request
        login = unquote(f"{given.username}:{given.password or ''}").encode()
        return with_headers(request, (("Authorization", basic_authorization(login)),))


class Passage:
    """Sends on the requests that are no calls to a dependency, as any proxy would."""

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return context_trusting_users_cas()

    def send(self, request: Request, tls: ssl.SSLContext | None = None) -> Response:
        if request.target.startswith("https:"):
            tls = tls or self._tls
        try:
            return _send_to_its_url(request, tls, _PASS_ON_SECONDS)
        except TransportError as error:
            return bad_gateway(f"{urlsplit(request.target).hostname} gave no answer: {error}")


def bad_gateway(why: str) -> Response:
    return Response(status=502, headers=(("Content-Type", "text/plain"),), body=f"tapedeck: {why}\n".encode())


def _unless_given_up(send: Callable[[], Response]) -> Response:
    """The answer, unless the service hangs up before it comes. The dependency gets its whole call all the same.

    A client that has closed its side from the start may still be reading, and one that is not does not need the answer.
    """
    answer: Future[Response] = Future()

    def run() -> None:
        try:
            answer.set_result(send())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if wait([answer], _POLL_SECONDS).done or client_has_left():
        return answer.result()
    while True:
        is_done = wait([answer], _POLL_SECONDS).done
        if client_has_left():
            return _UNANSWERED
        if is_done:
            return answer.result()


def _send_to_its_url(request: Request, tls: ssl.SSLContext | None, timeout: float) -> Response:
    """Send a request whose target is a whole URL. An offer to change protocols is dropped: only HTTP/1.1 is relayed."""
    origin, target = split_origin(request.target)
    request = without_headers(replace(request, target=target), _FOR_THE_PROXY)
    if request.header("upgrade"):
        request = without_headers(request, _OFFER_TO_UPGRADE)
    server = Target(url=origin, timeout=timeout)
    return relay(server, tls or tls_context(server), request)
