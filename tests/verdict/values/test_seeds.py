import json

from tapedeck.model.rules import Seed
from tapedeck.model.suite import Link
from tapedeck.verdict.values.requests.seed_ids import seed_ids
from tests.kit import case, request

ASKED = request("POST /teas/41/blends/41?limit=41", {"tea_id": 41, "grams": 41, "with": "earl-grey"})


def sent(*rules, **fields):
    (mapped,) = seed_ids([case(ASKED, **fields)], rules)
    return mapped.request.target, *json.loads(mapped.request.body).values()


def test_a_number_is_mapped_only_where_it_is_an_id_of_that_resource():
    assert sent(Seed(recorded=41, seeded=7, resource="teas")) == ("/teas/7/blends/41?limit=41", 7, 41, "earl-grey")
    assert sent(Seed(recorded="41", seeded="7")) == ("/teas/7/blends/7?limit=41", 7, 41, "earl-grey")


def test_a_slug_is_mapped_once_even_if_rules_form_a_chain():
    rules = Seed(recorded="earl-grey", seeded="chai"), Seed(recorded="chai", seeded="mate")
    assert sent(*rules)[-1] == "chai"
    assert sent(*rules, calibrated=True)[-1] == "earl-grey"


def test_an_id_from_a_list_loses_its_link_and_one_that_a_write_made_keeps_it():
    def after(producer):
        user = case("GET /teas/41", seq=2, links=(Link("path[1]", "41", "case-1", "$.id"),))
        mapped = seed_ids([case(producer), user], [Seed(recorded=41, seeded=7)])[1]
        return mapped.request.target, len(mapped.links)

    assert after("GET /teas") == ("/teas/7", 0)
    assert after("POST /teas") == ("/teas/41", 1)


def test_in_a_list_of_ids_each_is_mapped_once_and_only_as_a_whole_number():
    rules = Seed(recorded=1, seeded=5), Seed(recorded=5, seeded=9)
    (mapped,) = seed_ids([case("GET /teas?ids=1,12,5")], rules)
    assert mapped.request.target == "/teas?ids=5,12,9"
