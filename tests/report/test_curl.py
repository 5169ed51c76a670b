"""Each line is run by a real shell and a real curl, and the server must get the request that replay sent."""

import base64
import os
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

import pytest

from tapedeck.content.view import View
from tapedeck.redact.sanitizer import Sanitizer
from tapedeck.report.text.curl import curl_line
from tests.kit import exchange, request, serve
from tests.report.runs import AWKWARD

SECRET = "k/9 zq+Tx1&$x'7"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def resent(asked):
    with serve(lambda _: "ok") as server:
        line = curl_line(Sanitizer(b"k" * 32, {"API": SECRET}).sanitize(exchange(asked, origin=server.url)))
        assert line.isprintable()
        assert "zq" not in line
        environment = {"PATH": os.environ["PATH"], "TAPEDECK_SECRET_API": SECRET}
        subprocess.run(["bash", "-c", line], env=environment, check=True, capture_output=True, timeout=10)
    assert not list(Path().iterdir())
    return server.requests[0]


@pytest.mark.parametrize(
    "asked",
    [
        request("GET /a?b=1&b=2&flag"),
        request("HEAD /a"),
        request("POST /empty"),
        request("DELETE /f/a%2Fb/../c[1]?q={x}"),
        request("POST /json", {"text": AWKWARD, "n": 1}),
        request("PUT /text", AWKWARD, {"Content-Type": "text/plain"}),
        request("POST /at", "@/etc/hostname"),
        request("POST /form", "a=1+2&b=%26", FORM),
        request("POST /bytes", bytes(range(256)), {"Content-Type": "application/octet-stream"}),
        request("GET /headers", headers={"X-Empty": "", "X-Odd": "a 'b' \"c\" $d `e` !f", "X-Latin": "caf\xe9"}),
        request("GET /bearer", headers={"Authorization": f"Bearer {SECRET}"}),
        request(
            "GET /basic", headers={"Authorization": f"Basic {base64.b64encode(f'kim:{SECRET}'.encode()).decode()}"}
        ),
        request("POST /login", {"user": "kim", "password": SECRET}),
        request("GET /slot", headers={"X-Odd": "tapedeck0HOME0slot"}),
    ],
    ids=lambda asked: asked.target,
)
def test_the_server_gets_the_same_request(asked):
    got = resent(asked)
    assert (got.method, got.target, got.body) == (asked.method, asked.target, asked.body)
    assert View(got).tree["header"].items() >= View(asked).tree["header"].items()
    assert got.header("content-type") == asked.header("content-type")


def test_a_secret_in_a_query_is_escaped_by_curl():
    got = resent(request(f"GET /q?page=2&api_key={quote(SECRET, safe='')}"))
    assert dict(parse_qsl(urlsplit(got.target).query)) == {"page": "2", "api_key": SECRET}


def test_a_secret_in_a_form_is_escaped_by_curl():
    got = resent(request("POST /login", f"user=a+b&password={quote(SECRET, safe='')}", FORM))
    assert parse_qsl(got.body.decode()) == [("user", "a b"), ("password", SECRET)]
