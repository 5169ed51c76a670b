import base64
import gzip
import json

import brotli
import pytest

from tapedeck.content.formats.multipart import MULTIPART
from tapedeck.model.capture_events import NO_RESPONSE, SkippedEntry
from tests.capture.importers.capture_builders import CANARY, har, har_entry, pairs, read
from tests.kit import NOW


def read_entry(*args, **fields):
    (entry,) = read(har(har_entry(*args, **fields)))
    return entry


def read_request(post_data, headers=(), **fields):
    return read_entry(request={"method": "POST", "postData": post_data, "headers": pairs(headers), **fields}).request


def read_response(content, headers=(), **fields):
    return read_entry(response={"content": content, "headers": pairs(headers), **fields}).response


def in_base64(data):
    return {"text": base64.b64encode(data).decode(), "encoding": "base64"}


def test_an_entry_keeps_its_exact_target_and_its_times():
    entry = read_entry("http://shop.test/f/a%2Fb/../c?t=b&t=a&flag&e=#top")
    assert (entry.origin, entry.request.target) == ("http://shop.test", "/f/a%2Fb/../c?t=b&t=a&flag&e=")
    assert (entry.started, entry.ended, entry.response.body) == (NOW, NOW + 0.25, b"ok")


@pytest.mark.parametrize("time", ["2026-03-01T10:30:00+01:00", "2026-03-01T09:30:00.0000000Z", "2026-03-01 09:30:00"])
def test_spellings_of_the_time(time):
    assert read_entry(startedDateTime=time).started == NOW


def test_numbers_with_a_point_or_in_quotes():
    assert read_entry(response={"status": 200.0, "bodySize": "2"}, time="250") == read_entry()


@pytest.mark.parametrize("version", ["h3", "", None])
def test_pseudo_headers_are_dropped(version):
    headers = pairs({":authority": "shop.test", ":path": "/a", "accept": "*/*"})
    assert read_entry(request={"headers": headers, "httpVersion": version}).request.headers == (("accept", "*/*"),)


def test_headers_as_lists_as_numbers_joined_by_line_breaks_and_beyond_ascii():
    headers = [["a", "é"], *pairs({"Age": 5, "Set-Cookie": "a=1; Expires=Sun, 01 Mar 2026\nb=2"})]
    assert read_entry(response={"headers": headers}).response.headers == (
        ("a", "\xc3\xa9"),
        ("Age", "5"),
        ("Set-Cookie", "a=1; Expires=Sun, 01 Mar 2026"),
        ("Set-Cookie", "b=2"),
    )


def test_query_and_cookies_that_are_only_listed_apart():
    listed = {"queryString": pairs({"q": "a b"}), "cookies": pairs({"a": "1", "b": "2"})}
    request = read_entry(request=listed).request
    assert (request.target, request.header("cookie")) == ("/a?q=a%20b", "a=1; b=2")
    request = read_entry("http://shop.test/?q=c", request=listed | {"headers": pairs({"cookie": "c=3"})}).request
    assert (request.target, request.headers) == ("/?q=c", (("cookie", "c=3"),))


def test_a_form_is_rebuilt_from_params():
    request = read_request({"mimeType": "application/x-www-form-urlencoded", "params": pairs({"a": "1 &", "b": "é"})})
    assert request.body == b"a=1+%26&b=%C3%A9"
    assert request.header("content-type") == "application/x-www-form-urlencoded"


@pytest.mark.parametrize("label", ["multipart/form-data", 'multipart/form-data; boundary="xyz"'])
def test_multipart_is_rebuilt_from_params(label):
    params = [{"name": "a", "value": "1"}, {"name": "f", "fileName": "f.txt", "value": "hi"}]
    request = read_request({"mimeType": label, "params": params})
    tree = MULTIPART.read(request.body.decode()).tree
    assert (tree["a"], tree["f"]["content"]) == ("1", "hi")
    assert request.body.split()[0][2:].decode() in request.header("content-type")


def test_base64_is_decoded_and_text_wins_over_params():
    assert read_request(in_base64(b"\xff\x00")).body == b"\xff\x00"
    assert read_request({"text": "a=1", "params": []}).body == b"a=1"
    assert read_request({"text": "a=1", "params": pairs({"a": "2"})}).body == b"a=1"


def test_a_request_body_that_the_browser_left_out_is_unknown():
    empty_upload = '--b\r\nContent-Disposition: form-data; name="f"; filename="a.png"\r\n\r\n\r\n--b--\r\n'
    assert read_request({"text": empty_upload}, {"Content-Length": "9000"}).flaw == "unknown"
    assert read_request({"text": empty_upload}, {"Content-Length": str(len(empty_upload))}).flaw is None
    assert read_request({"params": [{"name": "f", "fileName": "a.png"}]}).flaw == "unknown"
    assert read_request({"mimeType": "image/png", "params": []}, bodySize=0).flaw == "unknown"
    assert read_request(None, bodySize=10).flaw == "unknown"
    assert read_request(None, bodySize=0).flaw is None


@pytest.mark.parametrize("status", [0, -1, None])
def test_an_entry_without_a_status_is_unanswered(status):
    assert read_entry(response={"status": status}) == NO_RESPONSE


@pytest.mark.parametrize(
    ("content", "flaw"),
    [({"size": 9}, "unknown"), ({"size": 9, "text": ""}, "unknown"), ({}, "unknown"), ({"size": 0}, None)],
)
def test_a_body_that_was_not_saved_is_unknown_and_not_empty(content, flaw):
    assert read_response(content).flaw == flaw


def test_decoded_text_with_a_content_encoding_is_kept_and_its_length_recomputed():
    response = read_response({"text": "café"}, {"Content-Encoding": "gzip", "Content-Length": "31"})
    assert (response.body, response.flaw, response.header("content-length")) == ("café".encode(), None, "5")


@pytest.mark.parametrize(
    ("coding", "stored", "body", "flaw"),
    [
        ("gzip", gzip.compress(b"hello"), b"hello", None),
        ("br", brotli.compress(b"hello"), b"hello", None),
        ("gzip", b"hello", b"hello", None),
        ("br", b"3", b"3", None),
        ("gzip", gzip.compress(b"hello")[:-5], b"", "damaged"),
        ("br", b"\x01\x02\x03\xff", b"", "damaged"),
    ],
    ids=range(6),
)
def test_base64_content_may_be_compressed_or_not(coding, stored, body, flaw):
    response = read_response(in_base64(stored), {"Content-Encoding": coding, "Content-Type": "text/plain"})
    assert (response.body, response.flaw) == (body, flaw)


def test_text_goes_back_into_its_charset():
    assert read_response({"text": "café"}, {"Content-Type": "text/plain; charset=ISO-8859-1"}).body == b"caf\xe9"
    assert read_response({"text": "café", "size": 5}).body == b"caf\xc3\xa9"
    assert read_response({"text": "café"}, {"Content-Type": "text/plain; charset=nonsense"}).body == b"caf\xc3\xa9"
    assert read_response({"text": "caf\xc3\xa9", "size": 25, "compression": -20}).body == b"caf\xc3\xa9"
    assert read_request({"text": "\xff\x00"}, bodySize=2).body == b"\xff\x00"


def test_a_size_in_characters_does_not_make_text_latin_1():
    assert read_response({"text": "café", "size": 4}, {"Content-Type": "text/html"}).body == b"caf\xc3\xa9"


@pytest.mark.parametrize(
    "content",
    [{"text": "a\udcffb"}, {"text": "a\ud800"}, {"text": "\ufffd", "size": 1}, {"text": "%", "encoding": "base64"}],
)
def test_a_body_that_lost_bytes_is_unknown(content):
    assert read_response(content).flaw == "unknown"


def test_a_304_has_no_body_although_the_browser_shows_the_cached_one():
    response = read_response({"size": 6, "text": "cached"}, {"Content-Length": "6"}, status=304)
    assert (response.body, response.flaw, response.header("content-length")) == (b"", None, "6")


@pytest.mark.parametrize(
    "bad",
    [
        CANARY,
        None,
        {"request": CANARY},
        har_entry(startedDateTime=CANARY),
        har_entry(response={"status": CANARY}),
        har_entry(request={"headers": {CANARY: {CANARY: CANARY}}}),
        har_entry(request={"headers": pairs({f"a {CANARY}": "b"})}),
        har_entry(f"http://shop.test:{CANARY}/"),
        har_entry(f"data:text/plain,{CANARY}"),
        har_entry(f"/{CANARY}"),
        har_entry(_fromCache="disk"),
        har_entry(response={"content": {"mimeType": "image/png"}}, time=0),
    ],
)
def test_one_bad_entry_is_skipped_without_being_quoted(bad):
    before, skipped, after = read(har(har_entry(), bad, har_entry()))
    assert before == after == read_entry()
    assert isinstance(skipped, SkippedEntry)
    assert CANARY.lower() not in skipped.reason.lower()


@pytest.mark.parametrize(
    "headers",
    [
        pairs({"a": ["1", "true"]}),
        pairs([("a", 1), ("a", True)]),
        {"a": ["1", "true"]},
        {"name": "a", "value": "1\ntrue"},
    ],
)
def test_other_forms_of_headers(headers):
    assert read_entry(request={"headers": headers}).request.headers == (("a", "1"), ("a", "true"))


@pytest.mark.parametrize("odd", ["", "n/a", {}, [], [[]], None, False])
def test_an_odd_value_in_a_field_of_no_importance_keeps_the_entry(odd):
    fields = dict.fromkeys(("cookies", "queryString", "bodySize"), odd)
    entry = read_entry(request=fields, response=fields | {"content": {"text": "ok", "size": odd}}, time=odd)
    assert (entry.request, entry.response) == (read_entry().request, read_entry().response)


def test_other_forms_of_cookies_params_and_post_data():
    assert read_entry(request={"cookies": {"name": "a", "value": "1"}}).request.header("cookie") == "a=1"
    assert read_request({"params": {"a": ["1", "2"]}}).body == read_request("a=1&a=2").body == b"a=1&a=2"
    assert read_request({"text": {"a": 1}}).flaw == read_request({"params": [{"a": 1}]}).flaw == "unknown"
    assert read_request([]).flaw is None


@pytest.mark.parametrize(
    ("text", "label", "size", "body"),
    [
        ("5 €", "text/plain; charset=latin1", 0, b"5 \x80"),
        ("“a”", "text/plain; charset=us-ascii", 3, b"\x93a\x94"),
        ("①", "text/plain; charset=Shift_JIS", 0, b"\x87\x40"),
        ("café", "text/plain; charset=iso-8859-1", 5, "café".encode()),
        ("â‚¬", "text/plain", 3, "€".encode()),
        ("a,b", "text/csv", 6, b"\xef\xbb\xbfa,b"),
        ("<meta charset=latin1>é", "text/html", 0, b"<meta charset=latin1>\xe9"),
        ("a\ufffd", "text/plain", 4, "a\ufffd".encode()),
        ("iVBORw==", "image/png", 4, b"\x89PNG"),
        ("89504e47", "image/png", 4, b"\x89PNG"),
        ("89504e47", "text/plain", 8, b"89504e47"),
        ('{"key": "edited"}', "application/json", 90, b'{"key": "edited"}'),
    ],
)
def test_the_label_and_the_size_choose_the_bytes(text, label, size, body):
    assert read_response({"text": text, "size": size}, {"Content-Type": label}).body == body


def test_plain_text_that_is_labelled_base64():
    assert read_response({"text": "a: b!", "size": 5, "encoding": "base64"}).body == b"a: b!"


@pytest.mark.parametrize("label", [{"encoding": "base64"}, {"_isBinary": True}])
@pytest.mark.parametrize("text", ['{"id": 1}', '[{"id": 1}]', '["a b", "c!"]', "[]", "<p>café</p>", "Not found."])
def test_a_body_that_a_hook_of_polly_decoded_is_kept(text, label):
    headers = {"Content-Encoding": "gzip", "Content-Length": 68}
    response = read_response({"text": text, "size": 68} | label, headers)
    assert (response.body, response.flaw) == (text.encode(), None)


@pytest.mark.parametrize("text", ['["H4sIAAAAAAAAA6tWyk', "H4sIAAAAAAAAA6tWyk... (cut)"])
def test_encoded_text_that_was_cut_is_not_taken_for_the_body(text):
    assert (
        read_response({"text": text, "size": 68, "encoding": "base64"}, {"Content-Encoding": "gzip"}).flaw == "unknown"
    )


def test_an_empty_body_in_the_chunks_of_polly_is_empty():
    chunks = json.dumps([in_base64(brotli.compress(b""))["text"]])
    assert read_response({"text": chunks, "encoding": "base64"}, {"Content-Encoding": "br"}).body == b""


def test_json_that_a_hook_of_polly_parsed_is_written_again():
    response = read_response({"text": {"a": [1.5, None]}, "size": 68}, {"Content-Type": "application/json"})
    assert response.body == b'{"a":[1.5,null]}'


def test_a_compressed_size_says_nothing_of_the_text():
    for size in (5, 25):
        headers = {"Content-Encoding": "gzip", "Content-Length": size}
        assert read_response({"text": "ok", "size": size}, headers).body == b"ok"


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        ({"text": '{"items": [1, 2', "size": 2000}, {}),
        (in_base64(b"\x89PNG") | {"size": 2000}, {}),
        ({"text": "caf\ufffd", "size": 4}, {"Content-Encoding": "gzip"}),
        ({"text": "\ufffdPNG\x1a", "size": 7}, {}),
        ({"text": "日本", "size": 2}, {"Content-Type": "text/plain; charset=iso-8859-1"}),
    ],
)
def test_a_body_that_the_tool_cut_or_garbled_is_unknown(content, headers):
    response = read_response(content, headers)
    assert (response.body, response.flaw) == (b"", "unknown")


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("br", brotli.compress)])
@pytest.mark.parametrize(
    ("encode", "label"),
    [
        (bytes.hex, {}),
        (bytes.hex, {"_isBinary": True}),
        (bytes.hex, {"encoding": "hex"}),
        (lambda chunk: base64.b64encode(chunk).decode(), {"encoding": "base64"}),
    ],
)
def test_the_chunk_lists_of_polly(coding, compress, encode, label):
    data = compress(b"hello")
    text = json.dumps([encode(data[:4]), encode(data[4:])])
    assert read_response({"text": text, "size": len(text)} | label, {"Content-Encoding": coding}).body == b"hello"


def test_a_json_list_of_hex_strings_is_no_chunk_list():
    assert read_response({"text": '["ab12"]'}, {"Content-Encoding": "gzip"}).body == b'["ab12"]'
