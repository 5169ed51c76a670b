import gzip
import random
from pathlib import Path

import pytest

from tapedeck.capture.importers import read_file
from tapedeck.capture.importers.read_file import read_entries
from tapedeck.errors import FileError
from tests.capture.importers.capture_builders import CANARY, har, har_entry, payload, read

HAR = har(har_entry(response={"content": {"text": "é"}})).replace("\\u00e9", "é")
CASSETTE = """\
interactions:
- request: {method: GET, uri: "http://shop.test/", headers: {a: [b]}}
  response:
    status: {code: 200}
    body:
      string: |
        é
"""
GOREPLAY = payload(1, "a", b"GET / HTTP/1.1\r\nHost: a\r\n\r\n") + payload(2, "a", b"HTTP/1.1 200 OK\r\n\r\nok")
WAYS_TO_SAVE = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: f"\n\n{text}\n",
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def error_message(content):
    with pytest.raises(FileError) as caught:
        read(content)
    assert CANARY not in caught.value.message + caught.value.hint
    return caught.value.message


@pytest.mark.parametrize("text", [HAR, CASSETTE], ids=["har", "cassette"])
@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_a_file_reads_the_same_however_it_was_saved(text, way):
    (clean,) = read(text)
    assert clean.response.body.strip() == "é".encode()
    assert read(WAYS_TO_SAVE[way](text)) == [clean]


def test_goreplay_files_may_be_gzipped():
    assert read(gzip.compress(GOREPLAY))[0].response.body == b"ok"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "capture: the file is empty"),
        (CANARY, "capture: not in a format"),
        ('{"log": {"entries": 3}}', "capture: not in a format"),
        ("[1, 2]", "capture: not in a format"),
        (b"\x89PNG\x00\xff", "capture: not in a format"),
        (har(har_entry(), CANARY)[:-12], "capture, after entry 1: its JSON is damaged or cut short: it ends too early"),
        (HAR + HAR, "capture, after entry 1: its JSON is damaged"),
        (f"{CASSETTE}- request: [{CANARY}}}", "capture: its YAML is damaged at line 8"),
        (f"{CASSETTE}---\n{CASSETTE}", "capture: a second YAML document"),
        (f"interactions: [*{CANARY}]", "capture: a YAML alias names no finished anchor"),
        (gzip.compress(GOREPLAY)[:-4], "capture, after entry 1: its gzip is damaged"),
        ('{"log": {"entries": [' + "[" * 10**5, "capture: nested past the limit of 1000 levels"),
        ("interactions: " + "[" * 10**4, "capture: nested past the limit of 1000 levels"),
    ],
    ids=range(13),
)
def test_a_refusal_names_the_place_and_the_cause(content, message):
    assert error_message(content).startswith(message)


@pytest.mark.parametrize(("path", "message"), [("missing.har", "No such file"), (".", "not a regular file")])
def test_a_path_that_is_no_file(path, message):
    with pytest.raises(FileError, match=message):
        list(read_entries(Path(path)))


def test_size_limits_hold_after_inflating(monkeypatch):
    monkeypatch.setattr(read_file, "ENTRY_BYTES", 2**18)
    assert len(read(har(*[har_entry(comment="x" * 2**16)] * 8))) == 8
    large = gzip.compress(har(har_entry(comment="x" * 2**19)).encode())
    assert "the entry is over the limit" in error_message(large)
    monkeypatch.setattr(read_file, "IMPORT_BYTES", 2**17)
    assert "the file inflates past the limit" in error_message(large)
    assert "the file is over the limit" in error_message(gzip.decompress(large))


@pytest.mark.parametrize("clean", [HAR.encode(), CASSETTE.encode(), GOREPLAY], ids=["har", "cassette", "goreplay"])
def test_damage_anywhere_gives_entries_or_a_refusal(clean):
    rng, outcomes = random.Random(4), set()
    for _ in range(150):
        at = rng.randrange(len(clean))
        try:
            read(clean[:at] + bytes([rng.choice(b'\0\xff\n"\\[]{}:,-&*!? 9')]) + clean[at + rng.randrange(4) :])
            outcomes.add("read")
        except FileError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("wrapper", ["%s", '{"collection": %s}'])
def test_a_postman_collection_gets_a_hint_to_record_it(wrapper):
    with pytest.raises(FileError, match="Postman collection") as caught:
        read(wrapper % '{"info": {"name": "shop"}, "item": [{"request": {"method": "GET"}}]}')
    assert "tapedeck record" in caught.value.hint and "newman run" in caught.value.hint
