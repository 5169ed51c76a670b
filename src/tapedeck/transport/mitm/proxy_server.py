"""An embedded mitmproxy with only the addons that recording needs, on a thread of its own."""

import asyncio
import errno
import os
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import certifi
from mitmproxy import http, master, options
from mitmproxy.addons.next_layer import NextLayer
from mitmproxy.addons.proxyauth import ProxyAuth
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig

from tapedeck.errors import UsageError
from tapedeck.model.record_options import ProxyOptions
from tapedeck.transport.mitm.capture import CaptureAddon
from tapedeck.transport.mitm.speedups import InlineHooks, without_type_checks

PROXY_USER = "tapedeck"
CA_CERT_FILE = f"{options.CONF_BASENAME}-ca-cert.pem"

_IDLE_SECONDS = 24 * 3600
"""Long enough that the proxy does not close an idle WebSocket or event stream."""
_SHUTDOWN_SECONDS = 1.0
"""How long exchanges under way get to end, once the proxy is told to stop."""
_SHUTDOWN_POLL_SECONDS = 0.001


class _ReleaseUploads:
    """Frees a buffered request body once it is captured. Its flow is in a reference cycle, and is collected late."""

    def response(self, flow: http.HTTPFlow) -> None:
        flow.request.raw_content = None

    error = response


@contextmanager
def run_proxy(proxy: ProxyOptions, addon: CaptureAddon, ca_folder: Path) -> Iterator[int]:
    """Run the proxy during the block, and yield its port. `ca_folder` holds the proxy's own CA."""
    started: Future[int] = Future()
    stop: Future[None] = Future()

    def run() -> None:
        try:
            with without_type_checks():
                asyncio.run(_serve(proxy, addon, ca_folder, started, stop))
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=run, name="proxy", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        stop.set_result(None)
        thread.join()


async def _serve(
    proxy: ProxyOptions, addon: CaptureAddon, ca_folder: Path, started: Future[int], stop: Future[None]
) -> None:
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)  # hooks then run in their event's turn
    server = Proxyserver()  # type: ignore[no-untyped-call]
    core = master.Master(options.Options())
    addons: list[object] = [server]
    if proxy.password:
        addons.append(ProxyAuth())
    if proxy.tls or not proxy.target.startswith("http:"):  # it makes a CA, which a plain recording has no use for
        addons.append(TlsConfig())
    addons += [NextLayer(), addon, _ReleaseUploads()]
    core.addons.add(*addons, InlineHooks(server, addons))  # type: ignore[no-untyped-call]
    try:
        core.options.update(**_mitmproxy_options(proxy, ca_folder))  # type: ignore[no-untyped-call]
        if not await server.setup_servers():
            listener = next(iter(server.servers))
            raise _listen_error(proxy, listener.last_exception)
        await core.running()
        _host, port, *_ = server.listen_addrs()[0]
        started.set_result(port)
        await asyncio.wrap_future(stop)
        await server.servers.update([])
        await _wait_while(lambda: addon.has_pending_exchanges)
    finally:
        addon.done()
        for handler in list(server.connections.values()):
            await handler.on_timeout()  # closes the connection
        await _wait_while(lambda: server.connections)
        await core.done()


async def _wait_while(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + _SHUTDOWN_SECONDS
    while condition() and time.monotonic() < deadline:
        await asyncio.sleep(_SHUTDOWN_POLL_SECONDS)


def _mitmproxy_options(proxy: ProxyOptions, ca_folder: Path) -> dict[str, Any]:
    mode = f"reverse:{proxy.target}" if proxy.target else "regular"
    values = {
        "mode": [mode],
        "listen_host": proxy.listen,
        "listen_port": proxy.port,
        "allow_hosts": proxy.host_patterns,
        "confdir": str(ca_folder),
        "certs": [f"*={proxy.cert}"] if proxy.cert else [],
        "client_certs": str(proxy.client_cert) if proxy.client_cert else None,
        "tcp_timeout": _IDLE_SECONDS,
        **_trust_options(proxy),
        **CaptureAddon.OPTIONS,
    }
    if proxy.password:
        values["proxyauth"] = f"{PROXY_USER}:{proxy.password}"
    return values


def _trust_options(proxy: ProxyOptions) -> dict[str, str | None]:
    """Trust the CAs of `--ca` alone, or else those of `SSL_CERT_FILE` and `SSL_CERT_DIR`, with the usual defaults."""
    if proxy.ca:
        return {"ssl_verify_upstream_trusted_ca": str(proxy.ca)}
    paths = ssl.get_default_verify_paths()
    named_file = paths.cafile if "SSL_CERT_FILE" in os.environ else None
    return {
        "ssl_verify_upstream_trusted_ca": named_file or certifi.where(),
        "ssl_verify_upstream_trusted_confdir": os.environ.get("SSL_CERT_DIR") or paths.capath,
    }


def _listen_error(proxy: ProxyOptions, error: Exception | None) -> UsageError:
    if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
        return UsageError(f"port {proxy.port} is taken", "choose another with --port")
    reason: BaseException | None = error
    if error and error.__cause__:
        reason = error.__cause__
    return UsageError(f"cannot listen on {proxy.listen}, port {proxy.port}: {reason}", "check --listen and --port")
