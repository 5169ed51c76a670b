import random

import msgpack
import pytest
from msgspec import UNSET
from msgspec.structs import replace

from tapedeck.content.address import format_address, parse_address
from tapedeck.content.path_prefix import without_prefix
from tapedeck.content.value_tree import splice
from tapedeck.content.view import View
from tapedeck.effects.calls.url_swap import swap_url
from tapedeck.redact.sanitizer import Sanitizer
from tests import kit
from tests.content.sample_messages import SAMPLES, body, multipart
from tests.kit import exchange, request, response

each_sample = pytest.mark.parametrize(("message", "values"), SAMPLES.values(), ids=SAMPLES)


def plain_leaves(message):
    return {leaf.path: leaf.value for leaf in View(message).leaves if not leaf.holds_document}


def damaged(message, seed, count=40):
    """Copies of the message with stretches of its body and headers repeated, dropped or replaced."""
    rng = random.Random(seed)

    def damage(text):
        for _ in range(rng.randint(1, 3)):
            start = rng.randint(0, len(text))
            end = start + rng.randint(0, 6)
            text = (
                text[:start] + rng.choice(["", text[start:end] * 2, rng.choice("\"'<>&=;,:%\\\r\n \xff")]) + text[end:]
            )
        return text

    for _ in range(count):
        if message.body:
            yield replace(message, body=damage(message.body.decode("latin-1")).encode("latin-1"))
        else:
            yield replace(message, headers=tuple((name, damage(value)) for name, value in message.headers))


@each_sample
def test_values_are_read_at_their_addresses(message, values):
    found = {address: View(message).get(parse_address(address)) for address in values}
    assert found == values
    assert [type(value) is bool for value in found.values()] == [type(value) is bool for value in values.values()]


@each_sample
@pytest.mark.parametrize("new", ["oolong", "a b&c<d>\"e'/é"])
def test_a_spliced_value_is_read_back_and_no_other_changes(message, values, new):
    path = parse_address(next(address for address, value in values.items() if value == "tea"))
    if path[0] == "header":
        new = new.partition("&")[0]  # a cookie has no way to escape the rest
    spliced = View(message).splice({path: new})
    assert plain_leaves(spliced) == plain_leaves(message) | {path: new}


@pytest.mark.parametrize("name", ["json-in-json", "json-lines", "xml", "html", "form", "multipart", "csv", "events"])
def test_splicing_touches_only_the_bytes_of_the_value(name):
    message, values = SAMPLES[name]
    path = parse_address(next(address for address, value in values.items() if value == "tea"))
    assert View(message).splice({path: "oolong"}).body == message.body.replace(b"tea", b"oolong")


@each_sample
def test_splicing_back_what_was_read_changes_no_byte(message, values):
    for variant in (message, *damaged(message, seed=1)):
        view = View(variant)
        assert view.splice({leaf.path: leaf.value for leaf in view.leaves}) == variant


@each_sample
def test_writing_every_value_anew_keeps_the_meaning(message, values):
    if document := View(message).body:
        spans = list(document.parsed.spans())
        edits = {span.path: View(message).get((document.format.root, *span.path)) for span in spans}
        assert document.format.read(splice(document.text, spans, edits)).tree == document.parsed.tree
    else:
        assert not message.body


@each_sample
def test_every_leaf_of_a_damaged_message_has_an_address_and_can_be_replaced(message, values):
    for variant in (message, *damaged(message, seed=2)):
        view = View(variant)
        for leaf in view.leaves:
            assert view.get(parse_address(format_address(leaf.path))) == leaf.value, (variant, leaf)
        edits = {path: "other" for path, value in plain_leaves(variant).items() if value == "tea"}
        assert "tea" not in plain_leaves(view.splice(edits)).values(), variant


def test_an_absent_value_is_not_null():
    view = View(response({"a": None}))
    assert view.get(parse_address("$.a")) is None
    assert view.get(parse_address("$.b")) is UNSET
    assert view.get(parse_address("$.a[0].c")) is UNSET


def test_a_splice_updates_content_length():
    message = response('{"a":"x"}', headers={"content-length": "9"})
    assert View(message).splice({parse_address("$.a"): "xyz"}).header("content-length") == "11"


def test_t7_the_rest_of_a_target_stays_byte_for_byte():
    spliced = View(request("GET /f/a%2Fb/../c?t=b&t=a&t=a&flag&e=")).splice({parse_address("query.t[1]"): "z"})
    assert spliced.target == "/f/a%2Fb/../c?t=b&t=z&t=a&flag&e="


def test_t5_bytes_that_are_not_utf8_are_kept_and_differ():
    one, other = (View(body(text, "text/plain")) for text in (b"caf\xe9\na", b"caf\xe8\na"))
    assert one.tree != other.tree
    assert one.splice({parse_address("line 2"): "b"}).body == b"caf\xe9\nb"


def test_t6_a_comma_does_not_split_a_cookie():
    assert len(View(SAMPLES["response-headers"][0]).get(parse_address("header.set-cookie"))) == 2


def test_r6_the_multipart_boundary_is_not_a_value():
    assert plain_leaves(multipart(b"one")) == plain_leaves(multipart(b"----WebKitFormBoundary7MA4"))


def test_d8_a_namespace_counts_and_its_prefix_does_not():
    def tree(prefix, uri):
        text = f'<{prefix}:a xmlns:{prefix}="{uri}" {prefix}:id="1"><{prefix}:b>2</{prefix}:b></{prefix}:a>'
        return View(body(text, "text/xml")).tree

    assert tree("x", "urn:one") == tree("y", "urn:one")
    assert tree("x", "urn:one") != tree("x", "urn:two")


def test_a_list_header_is_a_set():
    one, other = (response(headers={"Cache-Control": text}) for text in ("max-age = 5,Public", "public, max-age=5"))
    assert plain_leaves(one) == plain_leaves(other)


@pytest.mark.parametrize(
    ("content", "media_type", "format"),
    [
        ('{"a": 1', "application/json", "lines"),
        ('{"a": NaN}', "application/json", "lines"),
        ("[" * 5000 + "]" * 5000, "application/json", "lines"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "application/xml", "lines"),
        ("<a>" * 500 + "</a>" * 500, "application/xml", "lines"),
        (b"\x89PNG\x00\x01", "application/json", "binary"),
        (b"\x92\x01", "application/msgpack", "binary"),
    ],
    ids=["cut", "nan", "deep-json", "entity", "deep-xml", "png", "cut-msgpack"],
)
def test_a_body_that_is_not_what_its_label_says_is_still_read(content, media_type, format):
    assert View(body(content, media_type)).body.format.name == format


def test_a_url_is_opened_once():
    leaves = View(response({"at": "http://shop.test/a"})).leaves
    assert [leaf.value for leaf in leaves if leaf.path[0] == "$"] == ["http://shop.test/a", "http://shop.test", "a"]


def test_an_item_of_a_list_header_can_be_replaced_wherever_it_repeats():
    view = View(response(headers={"Content-Language": "Kim, de, kim"}))
    spliced = view.splice({parse_address("header.content-language(set)[1]"): "lee"})
    assert spliced.header("content-language") == "lee, de, lee"


@pytest.mark.parametrize("file", ["é€".encode(), b"\xff\x00"])
def test_parts_inside_a_part_are_read_without_their_boundary(file):
    def batch(inner):
        parts = b"--%s\r\nContent-ID: 1\r\n\r\n%s\r\n--%s--" % (inner, file, inner)
        content = b"--b\r\nContent-Type: multipart/mixed; boundary=%s\r\n\r\n%s\r\n--b--" % (inner, parts)
        return body(content, "multipart/mixed; boundary=b")

    assert plain_leaves(batch(b"one")) == plain_leaves(batch(b"two"))
    spliced = View(batch(b"one")).splice({parse_address("$.part.content(multipart).part.content-id"): "2"})
    assert spliced.body == batch(b"one").body.replace(b"ID: 1", b"ID: 2")


@pytest.mark.parametrize("secret", ["Kim.Larsen@fjordmail.no", "ghp_" + "a1B2c3" * 6, "token=a1B2c3D4e5F6g7H8"])
def test_a_secret_in_a_list_header_is_replaced(secret):
    message = response(headers={"Content-Language": f"en, {secret}"})
    clean = Sanitizer(b"k" * 32).sanitize(exchange("GET /", message)).response.header("content-language")
    assert clean.startswith("en, ") and secret.lower() not in clean.lower()


def test_a_url_that_is_replaced_in_msgpack_gets_its_new_length():
    body = msgpack.packb({"url": "http://h:1/api/x", "path": "/api/y", "n": 0})
    packed = kit.response(body, headers={"Content-Type": "application/msgpack"})
    exchange_without_prefix, swapped = (
        without_prefix(packed, "http://h:1", "/api"),
        swap_url(packed, "http://h:1", "http://h:12345"),
    )
    assert msgpack.unpackb(exchange_without_prefix.body) == {"url": "http://h:1/x", "path": "/y", "n": 0}
    assert msgpack.unpackb(swapped.body) == {"url": "http://h:12345/api/x", "path": "/api/y", "n": 0}
