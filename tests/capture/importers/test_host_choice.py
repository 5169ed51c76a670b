import pytest

from tapedeck.capture.importers.host_choice import choose_origins, is_static_asset
from tapedeck.errors import UsageError
from tapedeck.results.tapes import HostCount, format_host_counts
from tests.kit import exchange, response

SHOP = "https://shop.test"
PLAIN = "http://shop.test"
ADMIN = "http://shop.test:81"
CDN = "https://cdn.test"
LOCAL = "http://[::1]:82"
ORIGINS = {SHOP: HostCount(5, 2), PLAIN: HostCount(1), ADMIN: HostCount(1), CDN: HostCount(9, 9), LOCAL: HostCount(1)}


@pytest.mark.parametrize(
    ("pattern", "chosen"),
    [
        ("Shop.Test", {SHOP, PLAIN, ADMIN}),
        ("shop.test:443", {SHOP}),
        ("http://kim:pass@shop.test:81/app", {ADMIN}),
        ("*.test", {SHOP, PLAIN, ADMIN, CDN}),
        ("[::1]:82", {LOCAL}),
        ("*", set(ORIGINS)),
    ],
)
def test_a_pattern_chooses_hosts(pattern, chosen):
    assert choose_origins(ORIGINS, [pattern], "") == chosen


def test_the_only_host_with_more_than_assets_needs_no_flag():
    assert choose_origins({origin: ORIGINS[origin] for origin in (SHOP, PLAIN, CDN)}, [], "") == {SHOP, PLAIN}
    assert choose_origins({CDN: ORIGINS[CDN]}, [], "http://127.0.0.1:8000") == {CDN}


def test_the_configured_target_needs_no_flag():
    assert choose_origins(ORIGINS, [], ADMIN) == {ADMIN}


@pytest.mark.parametrize("patterns", [[], ["shop.test", "shop.tset"]])
def test_an_ambiguous_or_unknown_host_is_an_error_that_lists_the_hosts(patterns):
    with pytest.raises(UsageError, match=r"shop.test +6  \(2 static\)\n(.*\n){2}  cdn.test +9  \(9 static\)") as caught:
        choose_origins(ORIGINS, patterns, "")
    assert "--host shop.test;" in caught.value.hint


def test_a_long_list_is_cut():
    assert format_host_counts({f"h{n}": HostCount(1) for n in range(100)})[30:] == ["  and 70 more"]


@pytest.mark.parametrize(
    ("line", "content_type", "static"),
    [
        ("GET /logo.png?v=2", "", True),
        ("GET /bundle", "application/javascript", True),
        ("GET /app.js.map", "application/json", True),
        ("GET /packages/chart.js", "application/json", False),
        ("PUT /logo.png", "image/png", False),
        ("GET /", "text/html", False),
    ],
)
def test_what_is_a_static_asset(line, content_type, static):
    assert is_static_asset(exchange(line, response(headers={"Content-Type": content_type}))) == static
