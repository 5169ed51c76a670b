import gzip

import pytest

from tapedeck.capture.importers import goreplay
from tapedeck.errors import FileError
from tapedeck.model.capture_events import NO_RESPONSE, SkippedEntry
from tests.capture.importers.capture_builders import SEPARATOR, payload, read
from tests.kit import NOW

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n"
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


def request_payload(id, line=b"GET /", rest=b"\r\n"):
    return payload(1, id, line + b" HTTP/1.1\r\nHost: shop.test:8000\r\n" + rest)


@pytest.mark.parametrize("interim", [CONTINUE, CONTINUE + SEPARATOR + b"2 a 1772357400000000000 0\n"])
def test_responses_are_paired_by_id_and_decoded(interim):
    packed = gzip.compress(b"hello")
    head = b"HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\nContent-Encoding: gzip\r\n\r\n"
    chunks = b"3;x=y\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (packed[:3], len(packed) - 3, packed[3:])
    post = request_payload("a", b"POST /a", b"Content-Length: 2\r\n\r\nhi")
    b, a, c = read(
        post
        + request_payload("c")
        + payload(2, "b", OK)
        + request_payload("b", b"GET /b")
        + payload(2, "a", interim + head + chunks)
    )
    assert (a.origin, a.request.body, a.response.status, a.response.body) == (
        "http://shop.test:8000",
        b"hi",
        201,
        b"hello",
    )
    assert (b.request.target, b.response.body, b.started) == ("/b", b"ok\n", NOW)
    assert c == NO_RESPONSE


def test_head_has_no_body_and_a_cut_body_is_incomplete():
    head, cut = read(
        request_payload("a", b"HEAD /") + payload(2, "a", OK[:-3]) + request_payload("b") + payload(2, "b", OK[:-1])
    )
    assert (head.response.body, head.response.flaw) == (b"", None)
    assert (cut.response.body, cut.response.flaw) == (b"ok", "incomplete")


def test_a_last_payload_without_its_separator_is_whole():
    assert read(request_payload("a") + payload(2, "a", OK).removesuffix(SEPARATOR))[0].response.body == b"ok\n"


def test_early_files_give_the_round_trip_time():
    assert read(request_payload("a") + payload(2, "a", OK, 250_000_000))[0].ended == NOW + 0.25


def test_a_request_to_a_proxy_names_its_origin():
    (entry,) = read(request_payload("a", b"GET https://other.test/x?y") + payload(2, "a", OK))
    assert (entry.origin, entry.request.target) == ("https://other.test", "/x?y")


def test_payloads_that_give_no_exchange_are_counted():
    upgrade = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"
    content = payload(3, "a", OK) + request_payload("b") + payload(2, "b", b"\x16\x03")
    content += b"junk" + SEPARATOR + payload(2, "c", OK)
    assert [entry.reason for entry in read(content + request_payload("d") + payload(2, "d", upgrade))] == [
        "a response to GoReplay's own replay",
        "not valid HTTP/1",
        "no GoReplay header line",
        "a WebSocket",
        "a response without its request",
    ]


def test_the_oldest_unpaired_payload_is_dropped_past_the_limit(monkeypatch):
    monkeypatch.setattr(goreplay, "_MAX_UNPAIRED_BYTES", 100)
    entries = read(
        request_payload("z")
        + payload(2, "z", OK)
        + request_payload("a")
        + request_payload("b")
        + request_payload("c")
        + payload(2, "c", OK)
        + payload(2, "a", OK)
    )
    assert [isinstance(entry, SkippedEntry) for entry in entries] == [False, True, False, True, True]


def test_changed_line_ends_are_refused():
    with pytest.raises(FileError, match="CRLF"):
        read((request_payload("a") + payload(2, "a", OK)).replace(b"\n", b"\r\n"))
