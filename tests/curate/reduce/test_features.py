import random

import pytest

from tests.curate.reduce.shop_traffic import jwt
from tests.curate.reduce.tape_and_reduce import call, kept, reduced

USUAL = {"note": "Brew it hot", "state": "open", "count": 3, "tags": ["a", "b"], "gift": False}


def answers(bodies):
    return [call(f"GET /orders/{number}", answer=body) for number, body in enumerate(bodies, 1)]


@pytest.mark.parametrize("at", [0, 20])
@pytest.mark.parametrize(
    ("odd", "feature"),
    [
        (USUAL | {"note": None}, "$.note is null"),
        (USUAL | {"note": ""}, "$.note is empty"),
        (USUAL | {"note": "Thé"}, "$.note is a string beyond ASCII"),
        ({key: value for key, value in USUAL.items() if key != "note"}, "$.note is absent"),
        (USUAL | {"state": "held"}, '$.state is "held"'),
        (USUAL | {"count": 0}, "$.count is zero"),
        (USUAL | {"count": -1}, "$.count is negative"),
        (USUAL | {"count": 900}, "$.count is at its greatest"),
        (USUAL | {"count": 2}, "$.count is at its least"),
        (USUAL | {"tags": []}, "$.tags is a list of none"),
        (USUAL | {"gift": True}, "$.gift is true"),
    ],
)
def test_a_one_off_is_kept_and_says_what_it_protects(odd, feature, at):
    cases = reduced(answers([*[USUAL] * at, odd, *[USUAL] * 4])).suite.cases
    assert len(cases) == 2
    assert f"200 {feature}" in next(case for case in cases if case.seq == at + 1).protects


def test_names_ids_and_times_are_not_features():
    bodies = ({"id": n, "name": f"Tea no. {n}", "at": 1772357400 + n, "on": f"2026-03-{n:02}"} for n in range(1, 29))
    assert len(kept(answers(bodies))) == 1


def test_of_an_enum_with_many_values_only_the_rare_one_is_a_feature():
    countries = [a + b for a in "ABCDE" for b in "FGHIJK"]
    bodies = [[{"country": country} for country in countries * 3]] * 10 + [[{"country": "ZZ"}] * 1]
    (first, rare) = reduced(answers(bodies)).suite.cases
    assert '200 $[*].country is "ZZ"' in rare.protects
    assert not any('"' in feature for feature in first.protects)


@pytest.mark.parametrize("key", ["{}", "item-{}", "{}-x"])
def test_the_keys_of_a_map_collapse_and_a_one_off_below_them_is_kept(key):
    rng = random.Random(1)
    names = [key.format(n if key == "{}" else "".join(rng.choices("abcdefgh", k=7))) for n in range(100)]
    bodies = [{"unit": "kg", name: {"left": None if n == 10 else True}} for n, name in enumerate(names)]
    seqs = kept(answers(bodies))
    assert 11 in seqs
    assert len(seqs) <= 3


def test_numbers_in_xml_have_states():
    bodies = [f"<order><total>{total}</total></order>" for total in ("5.5", "5.5", "-1.5", "5.5")]
    assert kept(answers(bodies)) == [1, 3]


def test_the_features_of_a_page_are_its_tags():
    pages = [f"<html><body>{inner}</body></html>" for inner in ("<p>one</p>", "<p>two</p>", "<p>a</p><form></form>")]
    assert kept(answers(pages)) == [3]


def test_the_shape_of_the_request_counts_and_its_token_does_not():
    def list_teas(query="", role="clerk", sub="1", **headers):
        return call(f"GET /teas{query}", answer=[], token=jwt(sub=sub, role=role), headers=headers)

    traffic = [
        list_teas(),
        list_teas(sub="2"),
        list_teas(role="admin"),
        list_teas("?sort=name"),
        list_teas(Accept="text/csv"),
    ]
    assert kept(traffic) == [3, 4, 5]


def test_per_user_roles_do_not_keep_every_user():
    assert len(kept([call("GET /me", token=jwt(sub=str(n), groups=[f"team {n}"])) for n in range(60)])) <= 33


def test_headers_that_are_not_compared_are_not_features():
    headers = [{}, {"X-Request-Id": "1", "Via": "edge"}, {}]
    assert kept([call("GET /a", answer_headers=each) for each in headers]) == [1]
    assert kept([call("GET /a", answer_headers=each) for each in ({}, {"Deprecation": "true"})]) == [2]


def test_feature_digests_are_those_that_released_suites_hold():
    """An append knows the features of an old suite only by these digests."""
    bodies = [USUAL, USUAL | {"note": None, "count": -1.5, "tags": []}, {"state": "held", "stock": {"17": [0]}}]
    features = reduced(answers(bodies)).suite.features
    released = """
        05af25 0aee30 0d711d 116a97 132fae 181c2f 2463ec 35f58d 415823 44ce82 463c58 47d4cc 4e6978 55a2cd 5914bb
        63e544 69191f 694eae 6c658d 78f299 84994a 852ba9 857682 8c93ce 9e47a0 beb02c c8f1bd d12630 ed18cd fb00b3
    """
    assert features == {"GET /orders/{id}": set(released.split())}
