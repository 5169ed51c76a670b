"""Send a call on to the real dependency. Only `record` and `calibrate --dependency` do so."""

from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from tapedeck.content.call_messages import swap_url
from tapedeck.content.headers import basic_authorization, with_headers, without_headers
from tapedeck.dependencies.urls import origin_of, secrets_in, to_stored
from tapedeck.errors import IncompleteError
from tapedeck.model.exchange import Request, Response
from tapedeck.model.rules import DependencySetting
from tapedeck.model.settings import Target
from tapedeck.service.readiness import why_unreachable
from tapedeck.transport.connection_options import tls_context
from tapedeck.transport.http import send_once
from tapedeck.transport.interface import TransportError

_HOP_HEADERS = ("connection", "keep-alive", "te", "upgrade", "expect", "accept-encoding")
_CONNECT_SECONDS = 10
_PASS_ON_SECONDS = 60


class Forwarder:
    """Sends calls to one real dependency, and translates between its stored URL and its real one."""

    def __init__(self, setting: DependencySetting, timeout: float) -> None:
        self.dependency = to_stored(setting)
        self.target = Target(url=origin_of(setting), timeout=timeout, ca=setting.ca)
        self._url, self._tls = urlsplit(setting.url.strip()), tls_context(self.target)
        self.secrets = list(secrets_in(setting.url))
        """The parts of its URL that must be hidden wherever they show."""
        self.failure = ""
        """Why the last call that failed got no answer. It may hold a secret."""

    def check_is_up(self) -> None:
        if why := why_unreachable(self.target.url, _CONNECT_SECONDS):
            name, url = self.dependency.name, self.dependency.url
            raise IncompleteError(
                f"the dependency {name} cannot be reached at {url}: {why}", "start it, or check its URL"
            )

    def send(self, request: Request) -> Response:
        """The dependency's answer, or a 502 if it gives none that can be passed on."""
        real, stored = self.target.url + self._url.path.rstrip("/"), self.dependency.url
        try:
            response = send_once(self.target, self._tls, self._to_real(swap_url(request, stored, real)))
            if response.flaw:
                raise TransportError(f"its answer is {response.flaw}")
        except TransportError as error:
            self.failure = str(error)
            return bad_gateway(f"the dependency {self.dependency.name} gave no answer")
        return swap_url(response, real, stored)

    def _to_real(self, request: Request) -> Request:
        path, _, query = request.target.partition("?")
        path = (self._url.path or "/") if path == "/" else self._url.path.rstrip("/") + path
        missing = (field for field in self._url.query.split("&") if field not in query.split("&"))
        query = "&".join(filter(None, (*missing, query)))
        request = replace(_without_hop_headers(request), target=f"{path}?{query}" if query else path)
        if self._url.username is None or request.header("authorization"):
            return request
        login = unquote(f"{self._url.username}:{self._url.password or ''}").encode()
        return with_headers(request, (("Authorization", basic_authorization(login)),))


def pass_on(request: Request) -> Response:
    """Send a request whose target is a whole URL, as any proxy would."""
    url = urlsplit(request.target)
    if url.scheme not in ("http", "https"):
        return Response(status=400)
    target = Target(url=f"{url.scheme}://{url.netloc}", timeout=_PASS_ON_SECONDS)
    relative = replace(_without_hop_headers(request), target=request.target[len(target.url) :] or "/")
    try:
        return send_once(target, tls_context(target), relative)
    except TransportError:
        return bad_gateway(f"{url.hostname} gave no answer")


def bad_gateway(why: str) -> Response:
    return Response(status=502, headers=(("Content-Type", "text/plain"),), body=f"tapedeck: {why}\n".encode())


def _without_hop_headers(request: Request) -> Request:
    """Drop the hop-by-hop headers, and `Accept-Encoding` so that no answer has a coding that cannot be sanitized."""
    for_proxy = (name.lower() for name, _ in request.headers if name.lower().startswith("proxy-"))
    return without_headers(request, {*_HOP_HEADERS, *for_proxy})
