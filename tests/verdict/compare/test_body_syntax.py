import zipfile

import pytest

from tapedeck.content.compression import decompress_message
from tapedeck.model.rules import Ignore
from tapedeck.model.suite import Noise
from tests import kit
from tests.content.sample_messages import zip_of
from tests.verdict.compare.judge_responses import differences, judge_pair, typed

JSON, PARTS = "application/json", "--b\r\n\r\ntea\r\n--b--\r\n"


@pytest.mark.parametrize(
    ("media_type", "golden", "live"),
    [
        (JSON, "[[1], [2]]", "[1]\n[2]\n"),
        (JSON, "[1]", "\ufeff[1]"),
        (JSON, "\ufeff[1]", "[1]".encode("utf-16")),
        (JSON, '{"n": 1}', '{"n": 2, "n": 1}'),
        (JSON, r'["{\"n\": 1}"]', r'["{\"n\": 1, \"n\": 1}"]'),
        ("application/x-ndjson", '{"n": 1}\n', '{"n": 2, "n": 1}\n'),
        ("application/json-seq", "\x1e[1]\n", "[1]\n"),
        ("application/msgpack", b"\x91\x01", "[1]"),
        ("text/csv", "a,b\n1,2\n", "a;b\n1;2\n"),
        ("text/csv", "\ufeffa,b\n1,2\n", "a,b\n1,2\n"),
        ("text/xml", '<?xml version="1.0"?><n/>', ' <?xml version="1.0"?><n/>'),
        ("text/event-stream", "data: 1\r\n\r\n", "data: 1\r\n"),
        ("multipart/mixed; boundary=b", PARTS, PARTS.replace("--b", "--c")),
        ("multipart/mixed; boundary=b", PARTS, PARTS.replace("\r", "")),
        ("application/zip", zip_of({"a.csv": "a,b\n"}), zip_of({"a.csv": "a\tb\n"})),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_another_syntax_for_the_same_values_is_a_difference(media_type, golden, live):
    assert differences(typed(golden, media_type), typed(live, media_type)) == [("body", "format")]


@pytest.mark.parametrize(
    ("media_type", "golden", "live"),
    [
        (JSON, '{"n": 1, "n": 1}', '{"n":1,"n":1}'),
        ("text/csv", "a,b\n", '"a","b"\r\n'),
        ("text/xml", "<n>é</n>", b'<?xml version="1.0" encoding="ISO-8859-1"?><n>\xe9</n>'),
        ("text/event-stream", "data: 1\n\n", "data: 1\n\n: bye\n"),
        ("application/zip", zip_of({"a": "1", "b": "2"}), zip_of({"b": "2", "a": "1"}, zipfile.ZIP_STORED, 2030)),
    ],
    ids=["json", "csv", "xml", "events", "zip"],
)
def test_a_spelling_that_every_parser_accepts_passes(media_type, golden, live):
    assert differences(typed(golden, media_type), typed(live, media_type)) == []


def test_an_ignored_body_may_change_its_syntax():
    assert differences(typed("[1]", JSON), typed("\ufeff[1]", JSON), ignore=(Ignore(path="$", reason="unread"),)) == []


@pytest.mark.parametrize(
    ("name", "golden", "live", "differs"),
    [
        ("Allow", "GET, PUT", "PUT,GET", False),
        ("Allow", "GET, PUT", "get, put", True),
        ("Clear-Site-Data", '"cache"', '"Cache"', True),
        ("Vary", "Origin", "origin", False),
        ("Set-Cookie", "a=b", 'a="b"', True),
        ("Set-Cookie", "a=b; Path=/x", 'a=b; Path="/x"', True),
        ("Content-Type", "text/plain; charset=utf-8", 'text/plain; charset="UTF-8"', False),
        ("Content-Disposition", 'inline; filename="a.txt"', "inline; filename=a.txt", False),
        ("Content-Disposition", 'inline; filename="a 1.txt"', "inline; filename=a 1.txt", True),
        ("Content-Disposition", 'inline; filename="a, 1.txt"', 'inline; filename="a,1.txt"', True),
        ("Content-Disposition", "inline; filename*=UTF-8''a", "inline; filename*=\"UTF-8''a\"", True),
    ],
)
def test_case_and_quotes_count_where_they_have_meaning(name, golden, live, differs):
    found = differences(kit.response(headers={name: golden}), kit.response(headers={name: live}))
    assert len(found) == differs


def test_a_changed_member_differs_unless_the_whole_archive_is_known_to_vary():
    golden, live = (typed(zip_of({"s.xml": f"<c>{n}</c>"}), "application/zip") for n in (1, 2))
    assert differences(golden, live) == [("body", "value")]
    assert '["s.xml"].data at c[0]' in judge_pair(golden, live).differences[0].note
    assert differences(golden, live, noise={"body": Noise("varies", shape="504b0304")}) == []


def encoded(content, **fields):
    return decompress_message(kit.response(content, headers={"Content-Encoding": "lz4"}, **fields))


def test_an_unreadable_body_is_compared_by_its_digest():
    assert differences(encoded(b"\x04same 1"), encoded(b"\x04same 1")) == []
    assert differences(encoded(b"\x04same 1"), encoded(b"\x04same 2")) == [("body", "value")]
