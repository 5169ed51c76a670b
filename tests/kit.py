"""Builders for messages, exchanges and cases, and a real HTTP server driven by a function.

Headers may be a dict or pairs. A body may be bytes, text, or a dict or list, which is sent as JSON.
"""

import json
import os
import random
import socket
import sys
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue

from tapedeck.builds.build import build_of
from tapedeck.model.exchange import Exchange, Request, Response, Sanitized
from tapedeck.model.suite import Case, Effect, Suite
from tapedeck.storage.suite.folder import open_destination
from tapedeck.transport.server import accepting

ORIGIN = "http://127.0.0.1:8000"
NOW = 1772357400.0  # 2026-03-01T09:30:00Z
NO_SYSTEM_CAS = {"SSL_CERT_FILE": os.devnull, "SSL_CERT_DIR": os.devnull}
"""For clients that load the system's CAs for each connection, which takes longer than all else that they do."""
_PORTS_FOR_SERVERS = range(20000, 32000)
_port_claims = []


def _headers_and_body(body, headers):
    pairs = tuple(headers.items() if isinstance(headers, dict) else headers)
    if isinstance(body, dict | list):
        body = json.dumps(body)
        if not any(name.lower() == "content-type" for name, _ in pairs):
            pairs += (("Content-Type", "application/json"),)
    return {"headers": pairs, "body": body.encode() if isinstance(body, str) else body}


def request(line="GET /", body=b"", headers=(), **fields):
    method, target = line.split(" ", 1)
    return Request(method=method, target=target, **_headers_and_body(body, headers), **fields)


def response(body=b"", status=200, headers=(), **fields):
    return Response(status=status, **_headers_and_body(body, headers), **fields)


def _messages(asked, answered):
    return {
        "request": asked if isinstance(asked, Request) else request(asked),
        "response": answered if isinstance(answered, Response) else response(answered),
    }


def exchange(asked="GET /", answered=b"", kind=Exchange, **fields):
    """`exchange("GET /a", {"id": 1})`, or with a whole request or response in either place."""
    started = fields.get("started", NOW)
    return kind(**{"origin": ORIGIN, "started": started, "ended": started + 0.01} | _messages(asked, answered) | fields)


def sanitized(asked="GET /", answered=b"", **fields):
    return exchange(asked, answered, Sanitized, **fields)


def case(asked="GET /", answered=b"", seq=1, **fields):
    messages = _messages(asked, answered)
    method, path = messages["request"].method, messages["request"].target.partition("?")[0]
    usual = {"id": f"case-{seq}", "route": f"{method} {path}", "started": NOW, "writes": method not in ("GET", "HEAD")}
    return Case(seq=seq, **usual | messages | fields)


def probe(name, answered=b"", **fields):
    """The effect of a probe that runs a command."""
    route = f"PROBE /{name}"
    usual = {"channel": "probe", "name": name, "route": route, "started": NOW, "asked": True}
    return Effect(**usual | _messages(route, answered) | fields)


def suite(*cases, **fields):
    return Suite(cases=cases, **{"origins": (ORIGIN,)} | fields)


def clear_caches():
    """Forget what earlier work has cached, so that a measurement does not depend on what ran before it."""
    cached_function = type(cache(print))
    for module in [module for name, module in sys.modules.items() if name.startswith("tapedeck.")]:
        for each in vars(module).values():
            if isinstance(each, cached_function):
                each.cache_clear()


def free_port():
    """A port for a server that starts later. No other test gets it, and the system gives it to no client meanwhile.

    It lies below the ports that the system hands out. This process holds its UDP twin, which keeps other workers off.
    """
    while True:
        port = random.SystemRandom().choice(_PORTS_FOR_SERVERS)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _port_claims.append(claim)
        return port


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # the head and the body go out in one piece

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._answer
        raise AttributeError(name)

    def _answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        received = request(self.requestline.rsplit(" ", 1)[0], body, self.headers.items())
        self.server.requests.append(received)
        answer = self.server.handler(received)
        if isinstance(answer, Response | bytes | str | dict | list):
            self._send(answer if isinstance(answer, Response) else response(answer))
        else:
            self.close_connection = True
            for piece in answer:
                self.wfile.write(piece)
                self.wfile.flush()

    def _send(self, answer):
        self.send_response_only(answer.status)
        for name, value in answer.headers:
            self.send_header(name, value)
        if not answer.header("content-length") and answer.status not in (204, 304):
            self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler, port):
        self._connections, self._idle_threads = SimpleQueue(), threading.Semaphore(0)
        super().__init__(("127.0.0.1", port), _Handler)
        self.handler, self.requests = handler, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def process_request(self, *connection):
        """Each write of a replay has a connection of its own, so threads are kept for the next one."""
        self._connections.put(connection)
        if not self._idle_threads.acquire(blocking=False):
            threading.Thread(target=self._serve_connections, daemon=True).start()

    def _serve_connections(self):
        while connection := self._connections.get():
            self.process_request_thread(*connection)
            self._idle_threads.release()
        self._connections.put(None)

    def server_close(self):
        super().server_close()
        self._connections.put(None)


@contextmanager
def serve(handler, port=0):
    """A server on loopback, with its `url` and the `requests` that it got.

    The handler takes a Request. It returns a Response or a body, or yields raw bytes and then hangs up.
    """
    with _Server(handler, port) as server, accepting(server):
        yield server


def started_service(settings, scrub=str):
    """Return a context manager for the fresh service that a replay with these settings would get."""
    parts = settings.for_replay()
    return build_of(parts.target, parts.service).fresh_service(scrub)


def write_suite(suite, path, *, force=False, entry=None):
    open_destination(path, force=force).write(suite, entry)
