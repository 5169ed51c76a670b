"""Noise and links that format 1 stored still find their values, and its cases keep their verdicts."""

import pytest

from tapedeck.model.suite import Link, Noise
from tapedeck.storage.suite.old_formats.format1 import from_format1
from tests import kit
from tests.verdict.compare.judge_responses import judge_of

PAGE = "<html><body><p>Jobs<ul><li>{}</li><li>{}</li></ul></body></html>"
XML = "<Result><JobId>{}</JobId><State>{}</State></Result>"
STREAM = '{{"id":"{}"}}\n{{"state":"{}"}}\n{{"sta'


@pytest.mark.parametrize(
    ("media_type", "body", "address", "noise", "flaw"),
    [
        ("text/html", PAGE, "/html/body/p/ul/li[1]/text()", Noise("id"), None),
        ("text/html", XML, "/result/jobid/text()", Noise("id"), None),
        ("application/x-ndjson", STREAM, "line 1", Noise("id", "9f86d081"), "incomplete"),
    ],
)
def test_noise_moves_to_its_value_and_to_no_other(media_type, body, address, noise, flaw):
    def answer(*values):
        return kit.response(body.format(*values), headers={"Content-Type": media_type}, flaw=flaw)

    stored = kit.case("GET /", answer("9f86d081", "done"), noise={address: (noise,)}, calibrated=True)
    (case,) = from_format1([stored], {stored.id})
    assert judge_of().judge(case, kit.sanitized("GET /", answer("2c26b46b", "done"))).verdict == "pass"
    assert judge_of().judge(case, kit.sanitized("GET /", answer("2c26b46b", "lost"))).verdict == "fail"


def test_a_link_moves_with_its_value():
    producer = kit.case(
        "POST /jobs", kit.response(XML.format("9f86d081", "new"), headers={"Content-Type": "text/html"})
    )
    link = Link(at="path[1]", text="9f86d081", producer=producer.id, address="/result/jobid/text()")
    _, user = from_format1([producer, kit.case("GET /jobs/9f86d081", seq=2, links=(link,))], {producer.id})
    assert user.links[0].address == "/Result/JobId/text()"


def differences_after_upgrade(stored, live):
    (case,) = from_format1([stored], {stored.id})
    return [each.path for each in judge_of().judge(case, kit.sanitized("GET /", live, ended=kit.NOW + 1)).differences]


@pytest.mark.parametrize(
    ("live", "found"),
    [([{"n": 2}, {"n": 3}], []), ([], []), ([{"n": 2}, {"n": "3"}], ["$[0].n"]), ([{"n": 2, "m": 1}], ["$[0].m"])],
)
def test_a_varying_list_keeps_the_fields_of_its_elements(live, found):
    stored = kit.case("GET /", [{"n": 1}], noise={"$": (Noise("varies", shape="uniform"),)}, calibrated=True)
    assert differences_after_upgrade(stored, live) == found


def test_a_stopwatch_that_held_still_may_vary_and_another_number_may_not():
    stored = kit.case("GET /", {"took": 40, "count": 40}, calibrated=True, elapsed=0.05)
    assert differences_after_upgrade(stored, {"took": 45, "count": 45}) == ["$.count"]


@pytest.mark.parametrize("flaw", [None, "damaged"])
def test_a_body_that_was_dropped_for_its_coding_is_not_compared(flaw):
    coding = {"Content-Encoding": "compress"}
    stored = kit.case("GET /", kit.response(headers=coding, flaw="damaged"), calibrated=True)
    assert differences_after_upgrade(stored, kit.response("any", headers=coding, flaw=flaw)) == []
