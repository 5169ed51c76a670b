import pytest

from tapedeck.content.stream_records import first_records, record_ends, without_partial_record
from tests.kit import response


@pytest.mark.parametrize(
    ("media_type", "records", "rest"),
    [
        ("text/event-stream", [b"id: 1\ndata: a\n\n", b": ping\n\ndata: b\r\n\r\n"], b"data: c\n"),
        ("text/plain", [b"data: a\n\n", b": ping\n\ndata: b\n\n"], b": ping\n\n"),
        ("application/x-ndjson", [b'{"a":1}\n', b'\r\n{"a":"\xc3\xa9"}\r\n', b"not JSON\n"], b'{"a'),
        ("application/json-seq", [b'\x1e{"a":1}\n', b"\x1e2\n"], b"\x1e"),
        ("application/json", [b'{\n "a": "}"\n}\n', b'{\n "a": 2\n}\n'], b'{\n "a": 3\n'),
        ("application/json", [b'{"a":1}', b'{"a":2}'], b'{"a":'),
        ("application/json", [], b'{\n "rows": [\n  1,\n'),
        ("text/plain", [b"one\n", b"\n two\n"], b"thr"),
        ("image/png", [], b"\x89PNG\r\n\x1a\n\0\0"),
    ],
)
def test_a_stream_is_cut_after_whole_records(media_type, records, rest):
    stream = response(b"".join(records) + rest, 200, {"Content-Type": media_type}, flaw="incomplete")
    assert record_ends(stream) == [len(b"".join(records[: n + 1])) for n in range(len(records))]
    assert first_records(stream, 1).body == b"".join(records[:1])
    assert without_partial_record(stream).body == (b"".join(records) or rest)


def test_a_whole_body_keeps_its_last_line():
    assert without_partial_record(response("a\nb")).body == b"a\nb"
