import json
import random
from pathlib import Path

import pytest

from tapedeck.storage.suite.folder import read_suite
from tests.kit import case, suite, write_suite

VALUE = {"name": "é <b>/😀", "list": [1, {}, []]}


def stored_fields(body):
    """Write a body, check that it is read back unchanged, and return its stored fields."""
    write_suite(suite(case("GET /a", body)), Path("s"))
    assert read_suite(Path("s")).cases[0].response.body == body
    fields = json.loads(Path("s/get-a.json").read_bytes())["cases"][0]["response"]
    return {name: value for name, value in fields.items() if name != "status"}


def compact(**options):
    return json.dumps(VALUE, separators=(",", ":"), **options)


@pytest.mark.parametrize(
    ("text", "style"),
    [
        (compact(ensure_ascii=False), None),
        (json.dumps(VALUE), "spaced ascii"),
        (json.dumps(VALUE, indent=4, ensure_ascii=False) + "\n", "indent-4 newline"),
        (compact(ensure_ascii=False).replace("<", "\\u003c").replace(">", "\\u003e") + "\n", "html newline"),
        (compact().replace("/", "\\/"), "ascii slashes"),
        (compact().replace("e9", "E9"), None),
    ],
)
def test_json_is_stored_as_json(text, style):
    fields = stored_fields(text.encode())
    assert (fields["json"], fields.get("style")) == (VALUE, style)


def test_numbers_keep_their_spelling():
    assert "json" in stored_fields(b'{"a":[12.90,1E+400,-0,123456789012345678901234567890],"a":null}')
    assert "12.90," in Path("s/get-a.json").read_text()


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        (b"", {}),
        (b"null", {"text": "null"}),
        (b'{ "a" :1}', {"text": '{ "a" :1}'}),
        (b'["\\ud83d"]', {"text": '["\\ud83d"]'}),
        (b"a\r\nb\n", {"text": ["a\r", "b", ""]}),
        (b"caf\xe9", {"base64": "Y2Fm6Q=="}),
        (b"\x00\x01", {"base64": "AAE="}),
    ],
)
def test_other_bodies_are_text_or_base64(body, fields):
    assert stored_fields(body) == fields


@pytest.mark.parametrize("depth", [200, 200_000])
def test_deep_json_is_text(depth):
    assert "text" in stored_fields(b"[" * depth + b"]" * depth)


def test_any_body_comes_back_byte_for_byte():
    draw = random.Random(1)
    pieces = [
        "é",
        "\\u00e9",
        "\\\\",
        "u00e9",
        "/",
        "\\/",
        "<",
        "\\u003c",
        "\\u2028",
        '\\"',
        "\\n",
        "\ufdd0dc80",
        "\\u007f",
    ]

    def body():
        text = "".join(draw.choices(pieces, k=3))
        return draw.choice(['["%s"]', '{"a": "%s"}\n', '[\n  "%s"\n]', '["%s"', "%s"]) % text

    written = suite(*(case("GET /a", body(), seq=n) for n in range(1000)))
    write_suite(written, Path("s"))
    assert read_suite(Path("s")) == written
