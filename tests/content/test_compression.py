import gzip
import random
import tracemalloc
import zlib

import brotli
import pytest

from tapedeck.content import compression
from tapedeck.content.compression import compress_body, decompress_message, has_no_body
from tests import kit
from tests.kit import response

TEXT = random.Random(1).randbytes(20_000).hex().encode()

each_coding = pytest.mark.parametrize("name", ["gzip", "deflate", "br", "zstd"])


def encoded_response(name, body, **fields):
    return response(body, headers={"Content-Encoding": name}, **fields)


def compress(name, body=TEXT):
    return compress_body(encoded_response(name, body))


@pytest.mark.parametrize("name", ["gzip", "deflate", "br", "zstd", "X-GZIP", "gzip, br", "identity"])
def test_decoding_undoes_encoding(name):
    assert decompress_message(encoded_response(name, compress(name))) == encoded_response(name, TEXT)


def test_deflate_may_lack_its_header():
    assert decompress_message(encoded_response("deflate", zlib.compress(TEXT, wbits=-15))).body == TEXT


@pytest.mark.parametrize("name", ["gzip", "zstd"])
def test_t3_several_streams_are_one_body(name):
    assert decompress_message(encoded_response(name, compress(name) + compress(name, b"end"))).body == TEXT + b"end"


@each_coding
@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data + b"more", lambda _: b"not packed"])
def test_t3_a_damaged_body_is_dropped_and_marked(name, damage):
    assert decompress_message(encoded_response(name, damage(compress(name)))) == encoded_response(
        name, b"", flaw="damaged"
    )


def test_an_unknown_coding_marks_the_body_as_damaged():
    assert decompress_message(encoded_response("compress", b"\x1f\x9d")).flaw == "damaged"


def test_a_body_known_to_be_incomplete_keeps_its_start():
    message = decompress_message(encoded_response("gzip", compress("gzip")[:5000], flaw="incomplete"))
    assert message.flaw == "incomplete"
    assert message.body and TEXT.startswith(message.body)


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_t4_an_absent_body_is_not_damaged(method, status):
    message = response(status=status, headers={"Content-Encoding": "gzip", "Content-Length": "40"})
    assert has_no_body(method, message)
    assert decompress_message(message) == message
    assert compress_body(message) == b""


@each_coding
def test_t9_a_body_that_inflates_past_the_limit_is_marked(name, monkeypatch):
    monkeypatch.setattr(compression, "BODY_BYTES", 100_000)
    assert decompress_message(encoded_response(name, compress(name, bytes(100_000)))).body == bytes(100_000)
    assert decompress_message(encoded_response(name, compress(name, bytes(100_001)))) == encoded_response(
        name, b"", flaw="over-limit"
    )


def test_t9_a_bomb_is_not_inflated_to_find_its_size(monkeypatch):
    monkeypatch.setattr(compression, "BODY_BYTES", 100_000)
    bomb = encoded_response("br", brotli.compress(bytes(30_000_000), quality=2))
    tracemalloc.start()
    try:
        assert decompress_message(bomb).flaw == "over-limit"
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "sent"), [("UTF-8", TEXT), ("gzip, none", compress("gzip"))], ids=["alone", "gzip"])
def test_text_under_an_unknown_coding_is_kept(name, sent):
    message = decompress_message(encoded_response(name, sent))
    assert message == encoded_response(name, TEXT)
    assert compress_body(message) == sent


def test_other_bytes_under_an_unknown_coding_leave_only_a_digest():
    one, other = (decompress_message(encoded_response("lz4", b"\x04\x22M\x18" + end)) for end in (TEXT, TEXT + b"!"))
    assert (one.flaw, len(one.body)) == ("damaged", 37)
    assert one.body != other.body


@pytest.mark.parametrize(("tail", "flaw"), [(b"\n", None), (b"\r\n\0", None), (b"more", "damaged")])
def test_blank_bytes_after_a_gzip_stream_are_no_damage(tail, flaw):
    decoded = decompress_message(kit.response(gzip.compress(b"hello") + tail, headers={"Content-Encoding": "gzip"}))
    assert (decoded.body, decoded.flaw) == (b"" if flaw else b"hello", flaw)
