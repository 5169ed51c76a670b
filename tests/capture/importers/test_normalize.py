import base64

import pytest

from tapedeck.capture.importers import normalize
from tapedeck.capture.importers.normalize import normalize_exchange
from tapedeck.model.capture_events import SkippedEntry
from tests.kit import exchange, request, response


@pytest.mark.parametrize(
    ("spelled", "origin"),
    [
        ("HTTPS://Shop.Test:443", "https://shop.test"),
        ("http://shop.test:443", "http://shop.test:443"),
        ("http://[::1]:80", "http://[::1]"),
        ("http://bücher.test", "http://xn--bcher-kva.test"),
    ],
)
def test_one_spelling_of_an_origin(spelled, origin):
    assert normalize_exchange(exchange(origin=spelled)).origin == origin


def test_userinfo_becomes_basic_auth():
    normalized = normalize_exchange(
        exchange(request(headers={"Host": "kim:p%40ss@shop.test"}), origin="http://kim:p%40ss@shop.test")
    )
    login = base64.b64encode(b"kim:p@ss").decode()
    assert normalized.origin == "http://shop.test"
    assert normalized.request.headers == (("Host", "shop.test"), ("Authorization", f"Basic {login}"))


def test_userinfo_gives_way_to_the_header_that_was_sent():
    sent = request(headers={"authorization": "Bearer x"})
    assert normalize_exchange(exchange(sent, origin="http://kim:pass@shop.test")).request == sent


def test_a_target_is_escaped_only_where_it_could_not_be_sent():
    assert normalize_exchange(exchange("GET /é b?c=[1]|%2f")).request.target == "/%C3%A9%20b?c=[1]|%2f"


def test_cookies_that_http2_split_are_joined():
    sent = request(headers=[("cookie", "a=1"), ("cookie", "b=2")])
    assert normalize_exchange(exchange(sent)).request.headers == (("cookie", "a=1; b=2"),)


def test_a_body_over_the_limit_is_marked(monkeypatch):
    monkeypatch.setattr(normalize, "BODY_BYTES", 3)
    assert normalize_exchange(exchange("GET /", b"four")).response == response(flaw="over-limit")


@pytest.mark.parametrize(
    ("unreplayable", "reason"),
    [
        (exchange("GET /", response(status=101)), "a WebSocket"),
        (exchange("CONNECT /"), "not an HTTP request"),
        (exchange(request("POST /", headers={"content-type": "application/grpc"})), "a gRPC call"),
        (exchange(request(headers={"a": "b\r\nc: d"})), "an invalid header"),
        (exchange(origin="http://\x1b[2J"), "no valid host in the URL"),
        (exchange(started=float("nan")), "an invalid time"),
    ],
)
def test_what_cannot_be_replayed_is_skipped(unreplayable, reason):
    assert normalize_exchange(unreplayable) == SkippedEntry(reason)
