import io
import json

import pytest

from tapedeck.errors import FileError
from tapedeck.importers import json_yaml_stream
from tapedeck.importers.json_yaml_stream import INVALID_TEXT_MARK, find_list, json_events, read_list_items, yaml_events


def list_items(events, place=()):
    assert find_list(events, [place]) == place
    return list(read_list_items(events))


def from_yaml(text):
    return list_items(yaml_events(io.BytesIO(text.encode())))


@pytest.mark.parametrize("chunk", range(1, 15))
def test_escapes_survive_wherever_a_chunk_ends(monkeypatch, chunk):
    monkeypatch.setattr(json_yaml_stream, "_CHUNK_SIZE", chunk)
    whole = ["😀😀", "\\ud800\\\\", 'a"\n', "\\"]
    text = json.dumps([*whole, "\ud800x\udcff", "\n"])
    assert list_items(json_events(io.StringIO(text))) == [*whole, f"{INVALID_TEXT_MARK}x{INVALID_TEXT_MARK}", "\n"]


def test_the_list_is_found_among_other_keys():
    text = '{"a": {"entries": [0]}, "log": {"pages": [{"entries": []}], "entries": [{"b": [null]}], "c": 1}}'
    assert list_items(json_events(io.StringIO(text)), ("log", "entries")) == [{"b": [None]}]


def test_yaml_scalars_stay_text_apart_from_null():
    assert from_yaml("[no, 007, 1.50, 'null', null, !!binary /w==]") == ["no", "007", "1.50", "null", None, b"\xff"]


def test_aliases_and_merges():
    first = {"a": ["1"], "b": ["1"]}
    assert from_yaml("[&x {a: &y [1], b: *y}, *x, {<<: *x, b: 2}]") == [first, first, first | {"b": "2"}]


def test_aliases_that_multiply_are_refused(monkeypatch):
    monkeypatch.setattr(json_yaml_stream, "ALIAS_BYTES", 2**20)
    levels = "".join(f"- &a{level + 1} [{f'*a{level}, ' * 9}]\n" for level in range(12))
    with pytest.raises(FileError, match="aliases repeat more than the limit"):
        from_yaml("- &a0 [x]\n" + levels)
