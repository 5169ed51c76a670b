"""Seed one small fault in each JSON response, through a proxy in front of the unchanged service.

A differ that keeps quiet by ignoring fields passes the false-alarm check and fails this one.
"""

import http.client
import itertools
import json
import random
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

ADDED_KEY = "seeded_field"
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


@dataclass(frozen=True)
class Fault:
    kind: str
    path: tuple

    def __str__(self):
        return f"{self.kind} {'.'.join(map(str, self.path))}"

    def apply(self, document):
        *parents, key = self.path
        for step in parents:
            document = document[step]
        value = document[key]
        match self.kind:
            case "remove":
                del document[key]
            case "add":
                document[ADDED_KEY] = None
            case "null":
                document[key] = None
            case "retype":
                document[key] = 7 if isinstance(value, str) else json.dumps(value)
            case "nudge":
                document[key] = nudged(value)

    def found_in(self, case):
        key = ADDED_KEY if self.kind == "add" else self.path[-1]
        return bool(case) and case["verdict"] == "fail" and any(key in d["path"] for d in case["differences"])


def nudged(value):
    """A nearby value that keeps the type and, for text, the format: a date stays a date and a hash a hash."""
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str):
        return value + 1
    for i, char in reversed(list(enumerate(value))):
        if char.isdigit():
            return value[:i] + ("2" if char == "1" else "1") + value[i + 1 :]
    return value + "x"


def leaves(node, path=()):
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(child, (*path, key))
    elif path and isinstance(path[-1], str):
        yield path, node


def plan(first, second, run):
    """Picks a fault per response from two plays of the script. Values that later requests use are left alone."""
    faults, dice = {}, random.Random(run)
    for seq, (one, two) in enumerate(zip(first.responses, second.responses, strict=True), 1):
        other = dict(leaves(getattr(two, "json", None)))
        later = unquote(" ".join(first.requests[seq:]))
        options = {}
        for path, value in leaves(getattr(one, "json", None)):
            distinctive = len(str(value)) >= 6 or path[-1].lower().endswith("id")
            used = path[-1] in ("id", "number") or (distinctive and str(value)[:10] in later)
            if used or path not in other or one.headers["Content-Encoding"]:
                continue
            kinds = ["remove", "add", "retype"]
            if value is not None:
                kinds.append("null")
                if value == other[path]:
                    kinds.append("nudge")
            for kind in kinds:
                options.setdefault(kind, []).append(path)
        if options:
            kind = "nudge" if "nudge" in options and dice.random() < 0.4 else dice.choice(sorted(options))
            faults[seq] = Fault(kind, dice.choice(options[kind]))
    return faults


@contextmanager
def proxy(port, faults):
    """Yields the proxy's port and the set of positions at which a fault went in."""
    positions, applied = itertools.count(1), set()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            seq = next(positions)
            upstream = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
            upstream.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
            for name, value in self.headers.items():
                upstream.putheader(name, value)
            upstream.endheaders(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            response = upstream.getresponse()
            behind, front = f"127.0.0.1:{port}", f"127.0.0.1:{self.server.server_port}"
            body = response.read().replace(behind.encode(), front.encode())
            upstream.close()
            with suppress(LookupError, TypeError, ValueError):
                document = json.loads(body)
                faults[seq].apply(document)
                body = json.dumps(document).encode()
                applied.add(seq)
            bodyless = self.command == "HEAD" or response.status in (204, 304)
            dropped = {"connection", "transfer-encoding"} | (set() if bodyless else {"content-length"})
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in dropped:
                    self.send_header(name, value.replace(behind, front))
            if not bodyless:
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    for method in METHODS:
        setattr(Handler, f"do_{method}", Handler.forward)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port, applied
        finally:
            server.shutdown()
