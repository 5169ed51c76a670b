import pytest

from tapedeck.content.malformed_responses import ResponseRepairer
from tests.sloppy_responses import CHUNKS, OK, SLOPPY

CLEAN = [
    OK + b"set-cookie: a=1\r\ncontent-length: 4\r\nSet-Cookie: b=caf\xe9\r\n\r\n\n\n\r\n",
    OK + b"Transfer-Encoding: chunked\r\n\r\n" + CHUNKS,
    b"HTTP/1.0 200 OK\r\n\r\nHTTP/1.1 100 Continue\n\n",
    b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n\r\n\x81",
    b"SSH-2.0-OpenSSH\r\n",
]


@pytest.mark.parametrize("raw", CLEAN)
def test_what_needs_no_repair_or_is_not_http_passes_unchanged(raw):
    repairer = ResponseRepairer("GET")
    assert repairer.feed(raw) == raw and not repairer.overran


@pytest.mark.parametrize("raw", [*CLEAN, *(raw for raw, _, _ in SLOPPY.values())])
def test_the_result_does_not_depend_on_how_the_bytes_arrive(raw):
    repairer = ResponseRepairer("GET")
    assert b"".join(repairer.feed(bytes([byte])) for byte in raw) == ResponseRepairer("GET").feed(raw)


def test_header_lines_are_mended_or_left_out():
    raw = OK + b"A : 1\r\nB: 2\r\n\t3\r\nno colon\r\nC D: 4\r\n\r\n"
    assert ResponseRepairer("GET").feed(raw) == OK + b"A: 1\r\nB: 2 3\r\n\r\n"


def test_the_answer_to_head_keeps_its_length():
    raw = OK + b"Transfer-Encoding: chunked\r\nContent-Length: 7\r\n\r\n"
    assert ResponseRepairer("HEAD").feed(raw) == OK + b"Content-Length: 7\r\n\r\n"
