"""A provider gets the URL, the headers and the bytes that the service sent, and the service gets the provider's."""

import gzip
import http.client
import random
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from tapedeck.capture.record.calls import CallCapture
from tapedeck.effects.calls.incoming_call import IncomingCall
from tapedeck.effects.calls.listeners import Listeners
from tapedeck.model.exchange import Dependency
from tapedeck.model.rules import DependencySetting
from tests.kit import free_port, request, response, serve

UPLOAD = random.Random(1).randbytes(2048)
ALERTS, SALES = "/services/T024BE7LD/x7Kq2LmZ8pRw4VtY", "/services/T024BE7LD/Hn3Bc9DfG5jS1uEa"


@contextmanager
def capturing(**urls):
    """Yield a recorder of calls, and the variables that a service would get."""
    capture = CallCapture([DependencySetting(name=name, url=url) for name, url in urls.items()], 5)
    with capture.listen("http://127.0.0.1:1", starts_service=True) as variables:
        yield capture, variables


def send(server, method, target, body=None, headers=()):
    """Send exactly these headers, and return the answer with its body as it came."""
    connection = http.client.HTTPConnection(urlsplit(server).netloc, timeout=10)
    connection.putrequest(method, target, skip_host=True, skip_accept_encoding=True)
    for name, value in headers:
        connection.putheader(name, value)
    connection.endheaders(body)
    with connection.getresponse() as answer:
        body = answer.read()
    connection.close()
    return answer, body


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("aws-chunked", b"800\r\n" + UPLOAD + b"\r\n0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n"),
        ("gzip", gzip.compress(UPLOAD, compresslevel=1, mtime=7)),
        ("gzip", b"not gzip at all"),
        ("identity", UPLOAD),
    ],
    ids=["aws-chunked", "gzip", "broken gzip", "plain"],
)
def test_an_upload_through_the_proxy_arrives_as_it_was_sent(coding, body):
    target = "/bucket/a%2fb//c%7E?b=2&a=%20+&flag"
    with serve(lambda _: {}) as real, capturing(S3=real.url) as (_, variables):
        headers = (
            ("host", urlsplit(real.url).netloc),
            ("X-AMZ-Date", "20270101T000000Z"),
            ("Cookie", "a=1"),
            ("Cookie", "b=2"),
            ("Accept-Encoding", "compress"),
            ("Content-Encoding", coding),
            ("Content-Length", str(len(body))),
        )
        send(variables["http_proxy"], "PUT", real.url + target, body, headers)
    (arrived,) = real.requests
    assert (arrived.method, arrived.target, arrived.headers, arrived.body) == ("PUT", target, headers, body)


def test_an_upload_in_chunks_arrives_whole_and_in_chunks():
    chunks = b"3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n"
    with socket.create_server(("127.0.0.1", 0)) as real:
        host = f"127.0.0.1:{real.getsockname()[1]}"
        with capturing(S3=f"http://{host}") as (_, variables):
            real.accept()[0].close()  # the check that the dependency is up
            with socket.create_connection(("127.0.0.1", urlsplit(variables["http_proxy"]).port)) as service:
                head = f"PUT http://{host}/a HTTP/1.1\r\nHost: {host}\r\nTransfer-Encoding: chunked\r\n\r\n"
                service.sendall(head.encode() + chunks)
                with real.accept()[0] as connection:
                    arrived = b""
                    while not arrived.endswith(b"0\r\n\r\n") or b"abc" not in arrived:
                        arrived += connection.recv(4096)
                    connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
                assert service.recv(4096).startswith(b"HTTP/1.1 204")
    assert arrived.endswith(b"Transfer-Encoding: chunked\r\n\r\n5\r\nabcde\r\n0\r\n\r\n")


def test_an_upload_that_waits_for_leave_arrives():
    with serve(lambda _: {}) as real, capturing(S3=real.url) as (_, variables):
        headers = (("Host", "s3"), ("Expect", "100-continue"), ("Content-Length", "2048"))
        answer, _ = send(variables["DEPENDENCY_S3_URL"], "PUT", "/a", UPLOAD, headers)
    assert (answer.status, real.requests[0].body) == (200, UPLOAD)


def test_the_service_gets_the_bytes_of_the_answer_and_the_tape_a_decoded_copy():
    packed = gzip.compress(b'{"ok": true}', compresslevel=1, mtime=7)
    with (
        serve(lambda _: response(packed, headers={"Content-Encoding": "gzip"})) as real,
        capturing(PAY=real.url) as (capture, variables),
    ):
        answer, body = send(variables["DEPENDENCY_PAY_URL"], "GET", "/", headers=[("Host", "pay")])
        head, _ = send(variables["DEPENDENCY_PAY_URL"], "HEAD", "/", headers=[("Host", "pay")])
    assert (answer.getheader("Content-Encoding"), body) == ("gzip", packed)
    assert head.getheader("Content-Length") == str(len(packed))
    assert [call.response.body for call in capture.take()] == [b'{"ok": true}', b""]


def test_each_call_goes_to_its_own_url_and_is_recorded_under_its_own_dependency():
    paths = ["/oauth/token", "/rest-api/orders", SALES, ALERTS]
    with serve(lambda _: {}) as real:
        urls = {"API": f"{real.url}/rest-api", "ALERTS": real.url + ALERTS, "SALES": real.url + SALES}
        with capturing(**urls) as (capture, variables):
            for path in paths:
                send(variables["http_proxy"], "GET", real.url + path, headers=[("Host", urlsplit(real.url).netloc)])
    assert [arrived.target for arrived in real.requests] == paths
    assert [call.dependency for call in capture.take()] == ["API", "SALES", "ALERTS"]


@pytest.mark.parametrize(
    ("sent", "arrives"), [("", "?key=1"), ("?monkey=12", "?key=1&monkey=12"), ("?a&key=1", "?a&key=1")]
)
def test_a_call_gets_each_parameter_of_the_dependencys_url_once(sent, arrives):
    with serve(lambda _: {}) as real, capturing(A=f"{real.url}/v1?key=1") as (_, variables):
        send(variables["DEPENDENCY_A_URL"], "GET", f"/a{sent}", headers=[("Host", "a")])
    assert [arrived.target for arrived in real.requests] == [f"/v1/a{arrives}"]


def test_a_listener_never_takes_the_port_of_a_service_that_has_yet_to_start(monkeypatch):
    """The system may hand out any free port. Here it is made to offer the service's first."""
    port = free_port()
    offers, bind = iter([port]), socket.socket.bind
    monkeypatch.setattr(socket.socket, "bind", lambda self, address: bind(self, (address[0], next(offers, 0))))
    listeners = Listeners([Dependency("PAY", "http://pay.test")], print, {}, passes_others=False)
    with listeners.listen([], f"http://127.0.0.1:{port}", starts_service=True):
        assert urlsplit(listeners.variables["DEPENDENCY_PAY_URL"]).port != port


def test_at_its_own_port_a_provider_with_a_path_keeps_its_redirects_and_cookies():
    def provider(asked):
        if asked.path == "/v1/old":
            return response(b"", 307, {"Location": "/v1/new?a=1", "Set-Cookie": "sid=abc; Path=/v1; Domain=localhost"})
        return {}

    with (
        serve(provider) as real,
        capturing(PAY=f"http://localhost:{real.server_port}/v1") as (_, variables),
        httpx.Client(trust_env=False, follow_redirects=True) as client,
    ):
        client.post(variables["DEPENDENCY_PAY_URL"] + "/old")
    arrived = [(each.target, each.header("cookie")) for each in real.requests]
    assert arrived == [("/v1/old", ""), ("/v1/new?a=1", "sid=abc")]


@pytest.mark.parametrize(
    ("stored", "given"),
    [("/v1/new", "/new"), ("/v1", "/"), ("/v1?a", "/?a"), ("/v10/new", "/v10/new"), ("new", "new")],
)
def test_a_stored_redirect_is_made_to_fit_the_port(stored, given):
    call = IncomingCall(Dependency("PAY", "https://pay.test/v1"), "http://127.0.0.1:1", request(), request())
    assert call.reply(response(b"", 307, {"Location": stored})).header("location") == given


def test_a_query_with_raw_letters_beyond_ascii_reaches_the_provider_escaped():
    with serve(lambda _: {}) as real, capturing(PAY=real.url) as (_, variables):
        port = urlsplit(variables["DEPENDENCY_PAY_URL"]).port
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall("POST /find?q=café HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\né".encode())
            assert client.recv(12) == b"HTTP/1.1 200"
    assert [(each.target, each.body) for each in real.requests] == [("/find?q=caf%C3%A9", "é".encode())]
