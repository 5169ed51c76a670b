import io
import json
import random

import pytest

from tapedeck.capture.importers.json_events import INVALID_TEXT_MARK, json_events
from tapedeck.capture.importers.stream_list_items import find_list, read_list_items
from tapedeck.capture.importers.yaml_events import yaml_events
from tapedeck.errors import FileError
from tests.content.test_json import random_json


def list_items(events, place=()):
    assert find_list(events, [place]) == place
    return list(read_list_items(events))


def from_yaml(text):
    return list_items(yaml_events(io.BytesIO(text.encode())))


@pytest.mark.parametrize("chunk", range(1, 15))
def test_escapes_survive_wherever_a_chunk_ends(monkeypatch, chunk):
    monkeypatch.setattr("tapedeck.capture.importers.json_events._CHUNK_SIZE", chunk)
    whole = ["😀😀", "\\ud800\\\\", 'a"\n', "\\"]
    text = json.dumps([*whole, "\ud800x\udcff", "\n"])
    assert list_items(json_events(io.StringIO(text))) == [*whole, f"{INVALID_TEXT_MARK}x{INVALID_TEXT_MARK}", "\n"]


@pytest.mark.parametrize("chunk", [1, 7, 64])
def test_json_gives_the_standard_library_s_items_and_any_cut_is_noticed(monkeypatch, chunk):
    monkeypatch.setattr("tapedeck.capture.importers.json_events._CHUNK_SIZE", chunk)
    rng = random.Random(chunk)
    for _ in range(150):
        items = " , ".join(random_json(rng) for _ in range(rng.randrange(4)))
        items = items.replace("\\ud800", "x").replace("\udc80", "y")
        text = f'{{ "a": {random_json(rng)},\r\n"log": {{"entries": [ {items} ], "b": {random_json(rng)}}} }}'
        assert list_items(json_events(io.StringIO(text)), ("log", "entries")) == json.loads(f"[{items}]")
        with pytest.raises(FileError, match="damaged or cut short"):
            list(json_events(io.StringIO(text[: rng.randrange(len(text))])))


@pytest.mark.parametrize(
    "text", ['[{"a": 1,, "b": "and much more"}]', "[1 2]", '{"a" 1}', "[1,]", "[] []", f"[{'1' * 5000}]"]
)
def test_damaged_json_is_refused(text):
    with pytest.raises(FileError, match="its JSON is damaged"):
        list(json_events(io.StringIO(text)))


def test_json_may_be_nested_up_to_the_limit():
    assert len(list_items(json_events(io.StringIO("[" * 1001 + "]" * 1001)))) == 1
    with pytest.raises(FileError, match="nested past the limit"):
        list_items(json_events(io.StringIO("[" * 1002 + "]" * 1002)))


def test_the_list_is_found_among_other_keys():
    text = '{"a": {"entries": [0]}, "log": {"pages": [{"entries": []}], "entries": [{"b": [null]}], "c": 1}}'
    assert list_items(json_events(io.StringIO(text)), ("log", "entries")) == [{"b": [None]}]


def test_yaml_scalars_stay_text_apart_from_null():
    assert from_yaml("[no, 007, 1.50, 'null', null, !!binary /w==]") == ["no", "007", "1.50", "null", None, b"\xff"]


def test_aliases_and_merges():
    first = {"a": ["1"], "b": ["1"]}
    assert from_yaml("[&x {a: &y [1], b: *y}, *x, {<<: *x, b: 2}]") == [first, first, first | {"b": "2"}]


def test_aliases_that_multiply_are_refused(monkeypatch):
    monkeypatch.setattr("tapedeck.capture.importers.yaml_events.ALIAS_BYTES", 2**20)
    levels = "".join(f"- &a{level + 1} [{f'*a{level}, ' * 9}]\n" for level in range(12))
    with pytest.raises(FileError, match="aliases repeat more than the limit"):
        from_yaml("- &a0 [x]\n" + levels)
