"""The proxy for a service with fixed URLs. It picks out the calls to dependencies, and passes or refuses the rest."""

import socket
import ssl
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import ClassVar
from urllib.parse import urlsplit

from tapedeck.builds.no_proxy import covers, direct_entries, may_cover
from tapedeck.builds.proxy_variables import proxy_variables
from tapedeck.builds.trusted_cas import ca_variables
from tapedeck.content.service_origins import port_of
from tapedeck.effects.calls.forwarding import Forwarder, Passage, bad_gateway
from tapedeck.effects.calls.urls import Address, UrlMatch, best_matches, has_host
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Request, Response
from tapedeck.transport.server import serve_concurrently

type MatchHandler = Callable[[Request, Sequence[UrlMatch]], Response]
"""Answers a call, given the dependencies that its URL fits equally well."""

_CONNECT_SECONDS = 10


class DependencyProxy:
    _usual_port: ClassVar[int] = 0

    def __init__(
        self,
        addresses: Sequence[Address],
        handle: MatchHandler,
        forwarders: Mapping[str, Forwarder],
        *,
        passes_others: bool,
    ) -> None:
        """With `passes_others`, any other host may be reached. Otherwise only those may that `NO_PROXY` lists."""
        self._addresses = addresses
        self._handle = handle
        self._forwarders = forwarders
        self._passes_others = passes_others
        self._direct = direct_entries()
        self._passage = Passage()
        self._context_for: Callable[[str], ssl.SSLContext] | None = None
        self.other_hosts: set[str] = set()
        """The hosts that the service asked for, and that a replay refuses."""
        self.refusing: set[str] = set()
        """The dependencies for which the service said that it does not trust the certificate."""
        self.hanging_up: set[str] = set()
        """The dependencies for which it hung up on seeing the certificate, which is all that some clients do."""

    @contextmanager
    def listen(self, taken_ports: Container[int]) -> Iterator[dict[str, str]]:
        """Serve for the length of the block, and yield the variables that lead a service here."""
        with ExitStack() as stack:
            origin = self._serve(stack, taken_ports)
            variables = proxy_variables(origin, ",".join(self._safe_direct_entries()))
            if any(address.url.startswith("https:") for address in self._addresses):
                from tapedeck.transport.mitm.certificates import authority_of_this_process  # slow to import

                authority = authority_of_this_process()
                self._context_for = authority.context_for
                variables |= ca_variables(authority.certificate)
            yield variables

    def _serve(self, stack: ExitStack, taken_ports: Container[int]) -> str:
        """Take the first run's port if it is free. A client in this process may have kept it, as `urlopen` does."""
        serve = partial(serve_concurrently, self._respond, address="127.0.0.1", port_hint="", tunnels=self)
        if self._usual_port and self._usual_port not in taken_ports:
            with suppress(UsageError):
                return stack.enter_context(serve(self._usual_port))
        origin = stack.enter_context(serve(0, taken_ports=taken_ports))
        DependencyProxy._usual_port = self._usual_port or port_of(origin)
        return origin

    def open_tunnel(self, authority: str) -> ssl.SSLContext | socket.socket | None:
        url = f"https://{authority}"
        try:
            host = urlsplit(url).hostname or ""
            if self._dependencies_at(url):
                return self._context_for(host) if self._context_for else ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            if not self._may_pass(url):
                return None
            connection = socket.create_connection((host, port_of(url)), _CONNECT_SECONDS)
        except (OSError, ValueError):
            return None
        connection.settimeout(None)
        return connection

    def note_unused_tunnel(self, authority: str, *, was_refused: bool) -> None:
        names = self._dependencies_at(f"https://{authority}")
        if was_refused:
            self.refusing.update(names)
        else:
            self.hanging_up.update(names)

    def _safe_direct_entries(self) -> list[str]:
        """`NO_PROXY` without what may cover a dependency. The other hosts of such an entry are passed on here."""
        hosts = [urlsplit(each.url).hostname or "" for each in self._addresses if not each.is_own_port]
        entries = []
        for entry in self._direct:
            if not any(may_cover(entry, host) for host in hosts):
                entries.append(entry)
        if "127.0.0.1" not in entries:
            entries += [urlsplit(each.url).netloc for each in self._addresses if each.is_own_port]
        return entries

    def _respond(self, request: Request) -> Response:
        url = request.target
        try:
            if not url.startswith(("http://", "https://")):
                return Response(status=400)
            matches = best_matches(url, self._addresses)
        except ValueError:
            return Response(status=400)
        if matches:
            return self._handle(request, matches)
        if not self._may_pass(url):
            return bad_gateway(f"this URL on {urlsplit(url).hostname} is no dependency")
        for name in self._dependencies_at(url):
            if name in self._forwarders:
                return self._passage.send(request, self._forwarders[name].tls)
        return self._passage.send(request)

    def _may_pass(self, url: str) -> bool:
        """Whether to pass on a request that is no call. If a replay would refuse it, its host is noted."""
        host, port = urlsplit(url).hostname or "", port_of(url)
        if not self._dependencies_at(url) and any(covers(entry, host, port) for entry in self._direct):
            return True
        self.other_hosts.add(urlsplit(url).netloc.rpartition("@")[2].removesuffix(":443"))
        return self._passes_others

    def _dependencies_at(self, url: str) -> list[str]:
        """The names of the dependencies that have this host and port."""
        return [address.dependency.name for address in self._addresses if has_host(address.url, url)]
