import gc
import gzip
import socket
import threading
import tracemalloc
from http.client import HTTPResponse

import pytest
from mitmproxy import http

from tapedeck.model.record_options import RecordFilter
from tapedeck.transport.mitm import messages
from tapedeck.transport.mitm.capture import CaptureAddon
from tests.capture.record.recorder_setup import ask, connect, recording
from tests.early_refusals import REFUSALS, UPLOAD, refusing_uploads
from tests.kit import response, serve
from tests.sloppy_responses import AMBIGUOUS, SLOPPY

EVENTS = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"


@pytest.fixture
def release():
    """Holds a handler's response open until the test ends or sets it."""
    event = threading.Event()
    yield event
    event.set()


def test_the_target_and_header_bytes_pass_and_are_recorded_as_they_are():
    target, cookies = "/f/a%2Fb/../c?t=b&t=a&t=a&flag&e=", [("Set-Cookie", "a=1"), ("set-cookie", "b=2")]
    with serve(lambda _: response(b"caf\xe9", headers=cookies)) as service, recording(service.url) as run:
        answer = ask(run, f"GET {target}", headers={"X-Drink": "caf\xe9"})
    [exchange] = run.exchanges
    assert service.requests[0].target == exchange.request.target == target
    assert exchange.request.header("x-drink") == "caf\xe9"
    assert answer.body == exchange.response.body == b"caf\xe9"
    assert answer.headers == exchange.response.headers == (*cookies, ("Content-Length", "4"))
    assert (exchange.origin, exchange.via) == (service.url, run.url)


def test_the_service_sees_its_own_name_wherever_the_client_named_the_proxy():
    with serve(lambda _: "") as service, recording(service.url) as run:
        ask(run, "POST /", headers={"Host": "rec:1", "Origin": "http://rec:1", "Referer": "http://rec:1/form?a"})
        ask(run, "POST /", headers={"Host": "rec:1", "Origin": "http://rec:12"})
    own, foreign = service.requests
    assert f"http://{own.header('host')}" == own.header("origin") == service.url
    assert own.header("referer") == f"{service.url}/form?a"
    assert foreign.header("origin") == "http://rec:12"
    assert run.exchanges[0].via == "http://rec:1"


def test_the_client_gets_the_compressed_body_and_the_tape_the_decoded_one():
    compressed = gzip.compress(b'{"access_token":"CANARY-12345678"}')
    headers = {"Content-Encoding": "gzip"}
    with serve(lambda _: response(compressed, headers=headers)) as service, recording(service.url) as run:
        assert ask(run, "POST /", compressed, headers).body == compressed
        ask(run, "HEAD /")
    post, head = run.exchanges
    assert post.request.body == post.response.body
    assert post.response.body.startswith(b'{"access_token":"') and b"CANARY" not in post.response.body
    assert (head.response.body, head.response.flaw) == (b"", None)


def test_an_open_stream_passes_at_once_and_is_recorded_before_the_requests_it_caused(release):
    def handler(request):
        yield EVENTS + b"data: 1\n\n" if request.target == "/events" else b"HTTP/1.1 204 No Content\r\n\r\n"
        if request.target == "/events":
            release.wait(10)

    with serve(handler) as service, recording(service.url) as run:
        stream = socket.create_connection(("127.0.0.1", run.port), 5)
        stream.sendall(b"GET /events HTTP/1.1\r\nHost: x\r\n\r\n")
        assert b"data: 1\n" in iter(stream.makefile("rb").readline, b"")
        ask(run, "POST /reply")
    stream.close()
    first, second = run.exchanges
    assert (first.request.target, first.response.body, first.response.flaw) == ("/events", b"data: 1\n\n", "incomplete")
    assert second.request.target == "/reply"


def test_a_large_body_passes_before_it_ends(release):
    def handler(_):
        yield b"HTTP/1.1 200 OK\r\nContent-Length: 100005\r\n\r\nfirst"
        release.wait(10)
        yield b" " * 100_000

    with serve(handler) as service, recording(service.url) as run, connect(run) as connection:
        connection.request("POST", "/", b"." * 200_000)
        answer = connection.getresponse()
        assert answer.read(5) == b"first"
        release.set()
        answer.read()
    [exchange] = run.exchanges
    assert (len(exchange.request.body), len(exchange.response.body)) == (200_000, 100_005)
    assert exchange.request.flaw is exchange.response.flaw is None


def test_past_the_limits_the_client_gets_all_and_the_tape_a_mark(monkeypatch):
    monkeypatch.setattr(messages, "BODY_BYTES", 80_000)
    monkeypatch.setattr(messages, "STREAM_BYTES", 18)
    answers = {"/big": b"." * 80_001, "/events": iter([EVENTS, b"data: 1\n\n" * 3])}
    with serve(lambda request: answers[request.target]) as service, recording(service.url) as run:
        assert [len(ask(run, f"GET {path}").body) for path in answers] == [80_001, 27]
    recorded = [(each.response.body, each.response.flaw) for each in run.exchanges]
    assert recorded == [(b"", "over-limit"), (b"data: 1\n\n" * 2, "incomplete")]


def test_a_request_without_a_response_is_counted_and_not_recorded():
    with serve(lambda _: iter([b"CANARY-12345678\r\n"])) as service, recording(service.url) as run:
        assert [ask(run).status, ask(run).status] == [502, 502]
    assert (run.exchanges, run.recorded.skipped) == ([], {"unanswered": 2})
    assert run.warnings == [f"a request to {service.url} got no response: unexpected server response."]


def test_the_services_own_interim_responses_are_skipped():
    pieces = [b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"]
    with serve(lambda _: iter(pieces)) as service, recording(service.url) as run:
        assert ask(run).body == b"ok"
    assert [each.response.status for each in run.exchanges] == [200]


def test_a_body_with_trailers_ends():
    pieces = [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nServer-Timing: db\r\n\r\n"]
    with serve(lambda _: iter(pieces)) as service, recording(service.url) as run:
        assert ask(run).body == b"ok"
    assert [(each.response.body, each.response.flaw) for each in run.exchanges] == [(b"ok", None)]


@pytest.mark.parametrize(
    ("opening", "reply", "why"),
    [
        (
            b"GET /ws HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
            b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
            "WebSocket",
        ),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x00\x00\x00\x04\x00\x00\x00\x00\x00", "cleartext HTTP/2"),
    ],
    ids=["websocket", "h2c"],
)
def test_other_protocols_pass_through_and_are_counted(opening, reply, why):
    with socket.create_server(("127.0.0.1", 0)) as service:
        with recording(f"http://127.0.0.1:{service.getsockname()[1]}") as run:
            service.accept()[0].close()  # the check that the target is up
            with socket.create_connection(("127.0.0.1", run.port), 5) as client:
                client.sendall(opening)
                with service.accept()[0] as peer:
                    assert peer.recv(999).startswith(opening[:14])
                    peer.sendall(reply)
                    assert client.recv(999) == reply
                    client.sendall(b"\x81\x02hi")
                    assert peer.recv(999) == b"\x81\x02hi"
                    peer.sendall(b"\x81\x02ho")
                    assert client.recv(999) == b"\x81\x02ho"
        assert (run.exchanges, run.recorded.skipped) == ([], {why: 1})


def test_a_fault_in_a_hook_is_logged_and_the_client_is_answered(monkeypatch, caplog):
    monkeypatch.setattr(CaptureAddon, "request", lambda *_: 1 / 0)
    with serve(lambda _: "tea") as service, recording(service.url) as run:
        assert ask(run).body == b"tea"
    assert caplog.text.count("Addon error: division by zero") == len(run.exchanges) == 1


def test_sloppy_answers_reach_the_client_and_the_tape():
    raws = [raw for raw, _, _ in SLOPPY.values()] + [AMBIGUOUS]
    with serve(lambda asked: iter([raws[int(asked.target[1:])]])) as service, recording(service.url) as run:
        *answers, ambiguous = [ask(run, f"GET /{number}") for number in range(len(raws))]
    meant = [(status, body) for _, status, body in SLOPPY.values()]
    assert [(each.status, each.body) for each in answers] == meant
    assert [(each.response.status, each.response.body) for each in run.exchanges] == meant
    assert ambiguous.status == 502


@pytest.mark.parametrize("name", ["chunked 204", "chunked 304"])
def test_nothing_follows_the_head_of_an_answer_without_a_body(name):
    with serve(lambda _: iter([SLOPPY[name][0]])) as service, recording(service.url) as run, connect(run) as connection:
        connection.send(b"GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
        received = b"".join(iter(lambda: connection.sock.recv(999), b""))
    assert received.partition(b"\r\n\r\n")[1:] == (b"\r\n\r\n", b"")


def test_an_upload_with_trailers_ends(release):
    def handler(_):
        yield b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
        release.wait(10)

    head = b"PUT / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
    with serve(handler) as service, recording(service.url) as run, connect(run) as connection:
        connection.send(head + b"1\r\na\r\n0\r\nA: 1\r\n\r\n")
        assert connection.sock.recv(12) == b"HTTP/1.1 200"
    assert [(each.request.body, each.request.flaw) for each in run.exchanges] == [(b"a", None)]


@pytest.mark.parametrize("framing", REFUSALS)
def test_an_early_refusal_reaches_a_client_that_reads_only_after_its_upload(framing, caplog):
    with refusing_uploads(REFUSALS[framing]) as port, recording(f"http://127.0.0.1:{port}") as run:
        answers = [ask(run, "PUT /", UPLOAD, {"Content-Type": "image/png"}) for _ in range(2)]
    answers += [each.response for each in run.exchanges]
    assert [(each.status, each.body) for each in answers] == [(413, b"big")] * 4
    assert not caplog.text


@pytest.mark.parametrize("framing", REFUSALS)
def test_an_early_refusal_ends_for_a_client_that_gives_up_its_upload(framing):
    head = b"PUT / HTTP/1.1\r\nHost: x\r\nContent-Type: image/png\r\nContent-Length: 9000000\r\n\r\n"
    with (
        refusing_uploads(REFUSALS[framing]) as port,
        recording(f"http://127.0.0.1:{port}") as run,
        socket.create_connection(("127.0.0.1", run.port), 5) as client,
        HTTPResponse(client) as answer,
    ):
        client.sendall(head + UPLOAD[:1000])
        answer.begin()
        assert (answer.status, answer.read()) == (413, b"big")
    assert [(each.request.flaw, each.response.status) for each in run.exchanges] == [("incomplete", 413)]


def test_a_body_under_a_compressing_transfer_coding_is_withheld():
    raw = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n" + gzip.compress(b'{"token":"CANARY-12345678"}')
    with serve(lambda _: iter([raw])) as service, recording(service.url) as run:
        assert b"CANARY" in gzip.decompress(ask(run).body)
    assert [(each.response.body, each.response.flaw) for each in run.exchanges] == [(b"", "withheld")]


@pytest.mark.parametrize(("limit", "records"), [(1000, 3), (70, 1)])
def test_an_open_stream_is_cut_at_a_record_and_sanitized(release, monkeypatch, limit, records):
    monkeypatch.setattr(messages, "BODY_BYTES", limit)
    monkeypatch.setattr(messages, "STREAM_BYTES", 40)

    def handler(_):
        yield b"HTTP/1.1 200 OK\r\n\r\n" + b'{"last_name":"Canaryson"}\n' * 3 + b'{"last_name":"Canary'
        release.wait(10)

    with serve(handler) as service, recording(service.url) as run, connect(run) as connection:
        connection.request("GET", "/")
        connection.getresponse().read(98)
    [answer] = [each.response for each in run.exchanges]
    assert (answer.flaw, answer.body.count(b"{"), answer.body.count(b"}\n")) == ("incomplete", records, records)
    assert b"Canary" not in answer.body


def test_large_bodies_are_freed_without_the_garbage_collector():
    body = b"." * 2**20
    with serve(lambda _: body) as service, recording(service.url, RecordFilter(exclude=("/*",))) as run:
        gc.disable()
        tracemalloc.start()
        try:
            for _ in range(20):
                ask(run, "POST /", body)
            held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, messages.__file__)])
        finally:
            tracemalloc.stop()
            gc.enable()
    assert sum(trace.size for trace in held.traces) < 30 * len(body)  # 40 passed, and the queue holds up to 16


def test_mitmproxy_checks_types_again_after_a_recording():
    with serve(lambda _: "") as service, recording(service.url):
        pass
    with pytest.raises(TypeError):
        http.Response.make(status_code="200")
