import random

import pytest

from tapedeck.content.address import Layer, format_address, outermost_path, parse_address


@pytest.mark.parametrize(
    ("address", "path"),
    [
        ("status", ("status",)),
        ("header.x-request-id", ("header", "x-request-id")),
        ("path[2]", ("path", 2)),
        ("$", ("$",)),
        ("$.items[0].price", ("$", "items", 0, "price")),
        ('$["a.b"]["0"][""]', ("$", "a.b", "0", "")),
        ("$.event(json).id", ("$", "event", Layer("json"), "id")),
        ("/", ("/",)),
        ("/order/item[2]/@sku", ("/", "order", 0, "item", 1, "@sku")),
        ("/order/item[*]", ("/", "order", 0, "item")),
        ("/a/text()(json).id", ("/", "a", 0, "text()", 0, Layer("json"), "id")),
        ("line 3", ("line", 2)),
    ],
)
def test_addresses_and_paths_convert_both_ways(address, path):
    assert parse_address(address) == path
    assert format_address(path) == address


def test_any_key_survives_a_round_trip():
    rng = random.Random(1)
    for _ in range(500):
        keys = ["".join(rng.choices('a1.-_[]()"\\/@*é \n\udc80', k=rng.randint(0, 4))) for _ in range(3)]
        for path in (("$", keys[0], 3, keys[1], Layer("json"), keys[2]), ("/", f"a{keys[0]}", 2, f"@{keys[1]}")):
            assert parse_address(format_address(path)) == path


@pytest.mark.parametrize("text", ["", "$.", "$..a", "$[a]", "$[-1]", '$["\\x"]', "line 0", "/a/", "$.a b"])
def test_an_invalid_address_is_refused(text):
    with pytest.raises(ValueError, match=r"not an address|escape"):
        parse_address(text)


def test_a_general_address_stands_for_every_position():
    assert format_address(parse_address("$.items[3].id"), general=True) == "$.items[*].id"
    assert format_address(parse_address("/a/b[3]/@c"), general=True) == "/a/b/@c"


def test_the_outermost_path_ends_before_the_first_layer():
    assert outermost_path(parse_address("$.a(json).b(base64)")) == ("$", "a")
