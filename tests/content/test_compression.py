import random
import tracemalloc
import zlib

import brotli
import pytest

from tapedeck.content import compression
from tapedeck.content.compression import compress_body, decompress_message, has_no_body
from tests.kit import response

TEXT = random.Random(1).randbytes(20_000).hex().encode()

each_coding = pytest.mark.parametrize("name", ["gzip", "deflate", "br", "zstd"])


def labelled(name, body, **fields):
    return response(body, headers={"Content-Encoding": name}, **fields)


def packed(name, body=TEXT):
    return compress_body(labelled(name, body))


@pytest.mark.parametrize("name", ["gzip", "deflate", "br", "zstd", "X-GZIP", "gzip, br", "identity"])
def test_decoding_undoes_encoding(name):
    assert decompress_message(labelled(name, packed(name))) == labelled(name, TEXT)


def test_deflate_may_lack_its_header():
    assert decompress_message(labelled("deflate", zlib.compress(TEXT, wbits=-15))).body == TEXT


@pytest.mark.parametrize("name", ["gzip", "zstd"])
def test_t3_several_streams_are_one_body(name):
    assert decompress_message(labelled(name, packed(name) + packed(name, b"end"))).body == TEXT + b"end"


@each_coding
@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data + b"more", lambda _: b"not packed"])
def test_t3_a_damaged_body_is_dropped_and_marked(name, damage):
    assert decompress_message(labelled(name, damage(packed(name)))) == labelled(name, b"", flaw="damaged")


def test_an_unknown_coding_is_not_passed_off_as_plain():
    assert decompress_message(labelled("compress", b"\x1f\x9d")).flaw == "damaged"


def test_a_body_known_to_be_incomplete_keeps_its_start():
    message = decompress_message(labelled("gzip", packed("gzip")[:5000], flaw="incomplete"))
    assert message.flaw == "incomplete"
    assert message.body and TEXT.startswith(message.body)


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_t4_no_body_is_not_a_damaged_one(method, status):
    message = response(status=status, headers={"Content-Encoding": "gzip", "Content-Length": "40"})
    assert has_no_body(method, message)
    assert decompress_message(message) == message
    assert compress_body(message) == b""


@each_coding
def test_t9_a_body_that_inflates_past_the_limit_is_marked(name, monkeypatch):
    monkeypatch.setattr(compression, "BODY_BYTES", 100_000)
    assert decompress_message(labelled(name, packed(name, bytes(100_000)))).body == bytes(100_000)
    assert decompress_message(labelled(name, packed(name, bytes(100_001)))) == labelled(name, b"", flaw="over-limit")


def test_t9_a_bomb_is_not_inflated_to_find_its_size(monkeypatch):
    monkeypatch.setattr(compression, "BODY_BYTES", 100_000)
    bomb = labelled("br", brotli.compress(bytes(30_000_000), quality=2))
    tracemalloc.start()
    try:
        assert decompress_message(bomb).flaw == "over-limit"
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()
