"""The ports at which a service's calls arrive: one for each dependency, and a proxy for a service with fixed URLs."""

import os
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from msgspec.structs import replace

from tapedeck.content.call_messages import swap_url
from tapedeck.content.service_origins import port_of
from tapedeck.dependencies.forwarding import bad_gateway, pass_on
from tapedeck.dependencies.urls import find_dependency_of, has_host, settings_by_name, variable_of
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Dependency, Message, Request, Response
from tapedeck.model.rules import DependencySetting
from tapedeck.service.proxy_variables import ca_variables, proxy_variables
from tapedeck.transport.server import serve_concurrently

type CallHandler = Callable[[Dependency, Request], Response]
"""Is called on many threads. In both messages the dependency goes by its stored URL."""

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_CONNECT_SECONDS = 10


class Listeners:
    def __init__(self, dependencies: Sequence[Dependency], handle: CallHandler, *, passes_others: bool) -> None:
        """With `passes_others`, the proxy lets the service reach hosts that are no dependency. Otherwise it refuses."""
        self._dependencies, self._handle, self._passes_others = dependencies, handle, passes_others
        self._own: dict[str, Dependency] = {}
        self._bases: dict[str, str] = {}
        self._context_for: Callable[[str], ssl.SSLContext] | None = None
        self.variables: dict[str, str] = {}
        """The environment that leads a service here."""
        self.other_hosts: set[str] = set()
        """The hosts that the service asked the proxy for, and that are no dependency."""

    @contextmanager
    def listen(self, settings: Iterable[DependencySetting], *, starts_service: bool) -> Iterator[None]:
        """Open the ports for the length of the block.

        A service that tapedeck does not start gets no variables, so each dependency then needs a fixed port.
        """
        known = settings_by_name(settings)
        with ExitStack() as stack:
            for each in self._dependencies:
                setting = known.get(each.name, DependencySetting(name=each.name))
                if not setting.port and not starts_service:
                    hint = f'pass --start, or add a [[dependency]] with name = "{each.name}" and a fixed port'
                    raise UsageError(f"the service cannot be told where to find its dependency {each.name}", hint)
                hint = f"stop what listens there, or give the [[dependency]] {each.name} another port"
                server = serve_concurrently(partial(self._at_own_port, each), setting.port, setting.listen, hint)
                url = stack.enter_context(server).replace("//0.0.0.0:", "//127.0.0.1:").replace("[::]", "[::1]")
                self._own[url], self._bases[url], self.variables[variable_of(each.name)] = each, each.url, url
            if starts_service and self._dependencies:
                self._start_proxy(stack)
            yield

    def with_stored_urls[M: Message](self, message: M) -> M:
        """Replace the URLs by which the service knows its dependencies, since their ports differ from run to run."""
        for base, stored in list(self._bases.items()):
            if urlsplit(base).netloc.rpartition(":")[2].encode() in message.body + repr(message.headers).encode():
                message = swap_url(message, base, stored)
        return message

    def _start_proxy(self, stack: ExitStack) -> None:
        url = stack.enter_context(serve_concurrently(self._at_proxy, 0, "127.0.0.1", "", self._open_tunnel))
        encrypted = {urlsplit(each.url).hostname for each in self._dependencies if each.url.startswith("https:")}
        users = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
        direct = dict.fromkeys([*_LOOPBACK_NAMES, *map(str.strip, users.split(","))])
        self.variables |= proxy_variables(url, ",".join(host for host in direct if host and host not in encrypted))
        if encrypted:
            from tapedeck.mitm.certificates import CertificateAuthority  # slow to import

            authority = CertificateAuthority(Path(stack.enter_context(TemporaryDirectory())))
            self._context_for = authority.context_for
            self.variables |= ca_variables(authority.certificate)

    def _at_own_port(self, dependency: Dependency, request: Request) -> Response:
        own = next(url for url, each in self._own.items() if each is dependency)
        return self._call(dependency, f"http://{request.header('host')}" if request.header("host") else own, request)

    def _at_proxy(self, request: Request) -> Response:
        try:
            found = find_dependency_of(
                request.target, [*(Dependency(d.name, url) for url, d in self._own.items()), *self._dependencies]
            )
        except ValueError:
            return Response(status=400)
        if found:
            dependency = next(each for each in self._dependencies if each.name == found[0].name)
            return self._call(dependency, found[1], replace(request, target=found[2]))
        self.other_hosts.add(host := urlsplit(request.target).netloc.rpartition("@")[2])
        return pass_on(request) if self._passes_others else bad_gateway(f"this URL on {host} is no dependency")

    def _call(self, dependency: Dependency, base: str, request: Request) -> Response:
        self._bases[base] = dependency.url
        return swap_url(self._handle(dependency, self.with_stored_urls(request)), dependency.url, base)

    def _open_tunnel(self, authority: str) -> ssl.SSLContext | socket.socket | None:
        with suppress(OSError, ValueError):
            url = f"https://{authority}"
            host, port = urlsplit(url).hostname or "", port_of(url)
            if f"http://{authority}" in self._own or any(has_host(each, url) for each in self._dependencies):
                return self._context_for(host) if self._context_for else ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.other_hosts.add(authority.removesuffix(":443"))
            if self._passes_others:
                connection = socket.create_connection((host, port), _CONNECT_SECONDS)
                connection.settimeout(None)
                return connection
        return None


@contextmanager
def with_environment(variables: dict[str, str]) -> Iterator[None]:
    """Set variables for an app that runs in this process, until the block ends."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
