"""Just enough of a web framework for the shop: JSON in, JSON out."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Call:
    method: str
    path: list[str]
    query: dict[str, str]
    token: str
    body: Any


@dataclass
class Reply:
    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)


def refuse(status: int, reason: str) -> Reply:
    return Reply(status, {"error": reason})


def serve(answer: Callable[[Call], Reply], port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            try:
                reply = answer(_read(self))
            except (ValueError, LookupError, TypeError):
                reply = refuse(400, "the request is malformed")
            _write(self, reply)

        do_POST = do_DELETE = do_GET

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.serve_forever()


def _read(http: BaseHTTPRequestHandler) -> Call:
    url = urlsplit(http.path)
    body = json.loads(http.rfile.read(int(http.headers.get("Content-Length", 0))) or "{}")
    token = http.headers.get("Authorization", "").removeprefix("Bearer ")
    return Call(http.command, url.path.split("/")[1:], dict(parse_qsl(url.query)), token, body)


def _write(http: BaseHTTPRequestHandler, reply: Reply) -> None:
    body = b"" if reply.body is None else json.dumps(reply.body).encode()
    framing = {"Content-Type": "application/json", "Content-Length": str(len(body))} if body else {}
    http.send_response(reply.status)
    for name, value in (framing | reply.headers).items():
        http.send_header(name, value)
    http.end_headers()
    http.wfile.write(body)
