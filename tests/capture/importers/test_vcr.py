import gzip
import io
import json
from pathlib import Path

import pytest
import yaml

from tapedeck.model.capture_events import SkippedEntry
from tests.capture.importers.capture_builders import read
from tests.kit import NOW


def interaction(request=(), response=(), date="Sun, 01 Mar 2026 09:30:00 GMT"):
    headers = {"Date": [date]} if date else {}
    return {
        "request": {"method": "GET", "uri": "http://shop.test/a", "body": None, "headers": {}} | dict(request),
        "response": {"status": {"code": 200}, "headers": headers, "body": {"string": "ok"}} | dict(response),
    }


def cassette(*interactions, dump=yaml.dump):
    return dump({"interactions": list(interactions), "version": 1})


def test_yaml_and_json_give_the_same_exchange():
    stored = interaction(
        {"method": "POST", "body": "null", "headers": {"a": ["no", "007"]}}, {"body": {"string": "1.50"}}
    )
    (entry,) = read(cassette(stored))
    assert read(cassette(stored, dump=json.dumps)) == [entry]
    assert (entry.request.body, entry.response.body) == (b"null", b"1.50")
    assert entry.request.headers == (("a", "no"), ("a", "007"))


def test_the_layout_from_before_version_1():
    (entry,) = read(r"""
- request: !!python/object:vcr.request.Request
    body: null
    headers: !!python/object/apply:__builtin__.frozenset
    - - !!python/tuple [accept, '*/*']
    host: shop.test
    method: GET
    path: /a?b=1
    port: 443
    protocol: https
  response:
    body: {string: !!python/unicode "caf\xE9"}
    headers: [!!python/unicode "etag: a:b\r\n"]
    status: {code: 200, message: OK}
""")
    assert (entry.origin, entry.request.target) == ("https://shop.test", "/a?b=1")
    assert (entry.request.headers, entry.response.headers) == ((("accept", "*/*"),), (("etag", "a:b"),))
    assert entry.response.body == "café".encode()


def test_headers_as_tuples_and_the_old_httpx_layout():
    stored = interaction() | {"response": {"status_code": 201, "content": "made", "headers": [("a", ["1", "2"])]}}
    response = read(cassette(stored))[0].response
    assert (response.status, response.body, response.headers) == (201, b"made", (("a", "1"), ("a", "2")))


def test_no_tag_builds_an_object():
    text = cassette(interaction({"body": "BODY"})).replace("BODY", "!!python/object/apply:os.mkdir [built]")
    assert read(text)[0].request.flaw == "unknown"
    assert not Path("built").exists()


@pytest.mark.parametrize(
    "body", [b"a\xff", io.BytesIO(b"a\xff"), iter([b"a", b"\xff"])], ids=["bytes", "file", "chunks"]
)
def test_request_bodies_that_are_not_text(body):
    assert read(cassette(interaction({"body": body})))[0].request.body == b"a\xff"


@pytest.mark.parametrize("stored", [gzip.compress(b"hello"), "hello"], ids=["coded", "decoded"])
def test_a_body_is_stored_with_or_without_its_coding(stored):
    answer = {"headers": {"Content-Encoding": ["gzip"]}, "body": {"string": stored}}
    assert read(cassette(interaction(response=answer)))[0].response.body == b"hello"


def test_times_come_from_date_headers_and_never_go_back():
    dates = [None, "Sun, 01 Mar 2026 09:30:00 GMT", "Sun, 01 Mar 2020 09:30:00 GMT", "soon", "1 Mar 2026 09:30:07 GMT"]
    assert [entry.started - NOW for entry in read(cassette(*(interaction(date=d) for d in dates)))] == [0, 0, 0, 0, 7]
    assert read(cassette(interaction(date=None)))[0].started == 0


@pytest.mark.parametrize("headers", ["text", ["no colon"], {"a": [{"b": "c"}]}])
def test_one_bad_interaction_is_skipped(headers):
    skipped, kept = read(cassette(interaction({"headers": headers}), interaction()))
    assert (skipped, kept.response.body) == (SkippedEntry("an invalid header"), b"ok")


RUBY = """\
---
http_interactions:
- request:
    method: post
    uri: http://shop.test/a
    body: {encoding: US-ASCII, string: ''}
    headers: {}
  response:
    status: {code: 201, message: Created}
    headers:
      !binary "RVRhZw==":
      - !binary |-
        YQ==
    body: BODY
    http_version:
  recorded_at: Sun, 01 Mar 2026 09:30:00 GMT
recorded_with: VCR 6.3.1
"""


@pytest.mark.parametrize(
    ("stored", "body"),
    [
        ("{encoding: UTF-8, string: é}", "é".encode()),
        ("{encoding: ASCII-8BIT, string: é}", "é".encode()),
        ("{encoding: US-ASCII, string: é}", "é".encode()),
        ("{encoding: ISO-8859-1, string: é}", b"\xe9"),
        ("{encoding: ASCII-8BIT, string: !binary /w==}", b"\xff"),
        ('{encoding: ASCII-8BIT, base64_string: "/w==\\n"}', b"\xff"),
        ("{encoding: null, base64_string: /w==, string: ''}", b"\xff"),
    ],
)
def test_ruby_vcr(stored, body):
    (entry,) = read(RUBY.replace("BODY", stored))
    assert (entry.request.method, entry.request.flaw, entry.started) == ("POST", None, NOW)
    assert (entry.response.status, entry.response.headers, entry.response.body) == (201, (("ETag", "a"),), body)


def test_ruby_vcr_1():
    (entry,) = read("""\
- !ruby/struct:VCR::HTTPInteraction
  request: !ruby/struct:VCR::Request {method: ":put", uri: "http://shop.test:80/a", body: x}
  response: !ruby/struct:VCR::Response {status: {code: 200}, body: ok}
""")
    assert (entry.request.method, entry.origin, entry.response.body) == ("PUT", "http://shop.test", b"ok")


def test_go_vcr():
    sent = {"url": "https://shop.test/a?b=1", "host": "shop.test", "method": "POST", "content_length": 3, "body": "a=1"}
    received = {"body": b"\xff", "content_length": -1, "status": "404 Not Found", "code": 404, "duration": "1.5ms"}
    whole, unsaved = read(cassette(*({"request": r, "response": received} for r in (sent, sent | {"body": ""}))))
    assert (whole.origin, whole.request.target, whole.request.body) == ("https://shop.test", "/a?b=1", b"a=1")
    assert (whole.response.status, whole.response.body, unsaved.request.flaw) == (404, b"\xff", "unknown")


@pytest.mark.parametrize(
    ("media_type", "stored", "body"),
    [
        ("application/x-www-form-urlencoded", "", b"a=%C3%A9+%26&b=1&b=2"),
        ("application/x-www-form-urlencoded", "b=1", b"b=1"),
        ("application/json", "", b""),
    ],
)
def test_a_form_that_go_vcr_keeps_in_place_of_a_body_is_rebuilt(media_type, stored, body):
    form, headers = {"b": ["1", "2"], "a": ["é &"]}, {"Content-Type": [media_type]}
    sent = {"url": "http://shop.test/a", "method": "POST", "headers": headers, "body": stored, "form": form}
    (entry,) = read(cassette({"request": sent, "response": {"body": "", "code": 200}}))
    assert (entry.request.body, entry.request.flaw) == (body, None)
