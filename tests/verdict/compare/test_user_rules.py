from decimal import Decimal

import pytest

from tapedeck.errors import ConfigError
from tapedeck.model.rules import Allow, Band, Exact, HeaderChoice, Ignore, Latency, Unordered
from tapedeck.model.verdict import Result
from tapedeck.verdict.compare.latency import apply_latency_bounds, measure_latencies
from tests import kit
from tests.verdict.compare.judge_responses import differences, judge_of, typed

CENT = Decimal("0.01")


def test_d3_a_band_is_decimal_and_includes_its_bound():
    judge = judge_of(band=(Band(path="$..total", abs=CENT),))
    assert differences('{"total": 19.99}', '{"total": 20.00}', judge=judge) == []
    assert differences('{"total": 19.99}', '{"total": 20.001}', judge=judge) == [("$.total", "band")]
    assert [(use.values, use.used) for use in judge.rule_matcher.band_uses()] == [(1, 1)]
    assert judge.tally.band == 1


def test_a_value_passes_within_either_bound():
    band = (Band(path="$.n", abs=CENT, rel=CENT),)
    assert differences({"n": 1000}, {"n": 1010}, band=band) == []
    assert differences({"n": 1000}, {"n": 1011}, band=band) == [("$.n", "band")]
    assert differences({"n": 1000}, {"n": "1000"}, band=band) == [("$.n", "type")]


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("//item/@price", lambda n: typed(f'<o><item price="{n}"/></o>', "text/xml")),
        ("/o/price", lambda n: typed(f'<o xmlns="urn:x"><price>{n}</price></o>', "text/xml")),
        ("$..price", lambda n: typed(f"<o><price>{n}</price></o>", "text/xml")),
        ("$.rows[*].price", lambda n: typed(f"sku,price\ntea,{n}\n", "text/csv")),
        ("header.X-Price", lambda n: kit.response(headers={"x-price": n})),
        ("$.items[?@.cost > 1.5].price", lambda n: f'{{"items": [{{"cost": 2.5, "price": {n}}}]}}'),
        ("$.unit-price", lambda n: f'{{"unit-price": {n}}}'),
        ("line 1", lambda n: n),
    ],
)
def test_bands_hold_for_numbers_anywhere(path, answer):
    band = (Band(path=path, abs=CENT),)
    assert differences(answer("2.50"), answer("2.51"), band=band) == []
    assert [kind for _, kind in differences(answer("2.50"), answer("2.52"), band=band)] == ["band"]


def test_a_band_in_seconds_applies_to_times():
    band = (Band(path="$.at", seconds=Decimal(60)),)
    assert differences({"at": "2031-03-01T09:00:00Z"}, {"at": "2031-03-01T09:01:00Z"}, band=band) == []
    assert differences({"at": "2031-03-01T09:00:00Z"}, {"at": "2031-03-01T09:01:01Z"}, band=band) == [("$.at", "band")]


def test_a_rule_applies_only_to_its_route():
    assert differences({"n": 1}, {"n": 2}, band=(Band(path="$.n", abs=Decimal(1), route="get /th*"),)) == []
    assert differences({"n": 1}, {"n": 2}, band=(Band(path="$.n", abs=Decimal(1), route="POST /*"),)) != []


def test_d5_an_unordered_list_still_counts_its_elements():
    unordered = (Unordered(path="$"),)
    assert differences(["x", "x", "y"], ["y", "x"], unordered=unordered) == [("$[1]", "removed")]
    assert differences([{"n": 1}, {"n": 2}], [{"n": 2}, {"n": 1}], unordered=unordered) == []


def test_elements_are_paired_by_their_key():
    rule = (Unordered(path="$.items", key="sku"),)
    golden = {"items": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]}
    swapped = {"items": [{"sku": "b", "n": 1}, {"sku": "a", "n": 2}]}
    assert differences(golden, swapped, unordered=rule) == [("$.items[0].n", "value"), ("$.items[1].n", "value")]
    other = {"items": [{"sku": "c", "n": 2}, {"sku": "a", "n": 1}]}
    assert differences(golden, other, unordered=rule) == [("$.items[1]", "removed"), ("$.items[0]", "added")]


def test_xml_elements_can_be_unordered():
    golden, live = (typed(f'<o><i k="{a}"/><i k="{b}"/></o>', "text/xml") for a, b in ("ab", "ba"))
    assert differences(golden, live) == [("/o/i[*]", "order")]
    assert differences(golden, live, unordered=(Unordered(path="/o/i", key="k"),)) == []


def test_d6_an_ignore_hides_only_its_own_values_and_an_unused_rule_is_reported():
    unused_rule = Ignore(path="$.nothing", reason="unused")
    judge = judge_of(ignore=(Ignore(path="$[*].at", reason="a clock"), unused_rule))
    assert differences([{"at": 1, "price": 5}], [{"at": 2, "price": 6}], judge=judge) == [("$[0].price", "value")]
    assert judge.tally.ignored == 1
    assert judge.rule_matcher.unused() == (unused_rule,)


def test_d9_no_rule_excuses_a_status():
    rules = {"band": (Band(path="$", abs=Decimal(999)),), "ignore": (Ignore(path="$", reason="all of it"),)}
    assert differences(kit.response({}, 404), kit.response({}), **rules) == [("status", "value")]


def test_null_may_equal_absent():
    allow = (Allow(null_as_absent=True),)
    assert differences({"a": None, "o": {}}, {"o": {"b": None}}, allow=allow) == []
    assert differences({"a": 0}, {}, allow=allow) == [("$.a", "removed")]


def test_added_fields_may_be_allowed_but_not_added_elements():
    allow = (Allow(path="$.o", added=True),)
    assert differences({"o": {"l": [{}]}}, {"o": {"l": [{"b": 1}], "c": 2}}, allow=allow) == []
    assert differences({"o": {"l": []}}, {"o": {"l": [1]}, "d": 1}, allow=allow) == [
        ("$.o.l[0]", "added"),
        ("$.d", "added"),
    ]


def test_a_body_can_be_exact():
    assert differences('{"a": 1.0}', '{"a":1.0}', exact=(Exact(),)) == [("body", "format")]


def test_headers_can_be_selected():
    golden, live = (kit.response(headers={"Server": name, "X-Node": name}) for name in "ab")
    choice = HeaderChoice(include=("Server",), exclude=("x-n*",))
    assert differences(golden, live, headers=choice) == [("header.server", "value")]


@pytest.mark.parametrize("path", ["$.a[", "total", "status", "header."])
def test_a_bad_path_names_its_rule(path):
    with pytest.raises(ConfigError, match=r"\[\[ignore\]\]"):
        judge_of(ignore=(Ignore(path=path, reason="why"),))


def test_latency_gates_only_on_request_and_by_its_95th_percentile():
    def results(slow):
        lives = [kit.sanitized(ended=kit.NOW + (0.5 if n < slow else 0.01)) for n in range(20)]
        return [Result(kit.case("GET /a", seq=n), "pass", live=live) for n, live in enumerate(lives)]

    def failed(slow, *rules):
        return sum(
            result.verdict == "fail"
            for result in apply_latency_bounds(results(slow), measure_latencies(results(slow), rules))
        )

    assert (failed(20), failed(1, Latency(p95_ms=100)), failed(2, Latency(p95_ms=100))) == (0, 0, 2)
