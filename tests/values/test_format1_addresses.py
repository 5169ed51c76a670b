"""Noise and links that format 1 stored still find their values."""

import pytest

from tapedeck.model.suite import Link, Noise
from tapedeck.values.format1_addresses import with_current_addresses
from tests import kit
from tests.compare.judge_responses import judge_of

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
    (case,) = with_current_addresses([stored])
    assert judge_of().judge(case, kit.sanitized("GET /", answer("2c26b46b", "done"))).verdict == "pass"
    assert judge_of().judge(case, kit.sanitized("GET /", answer("2c26b46b", "lost"))).verdict == "fail"


def test_a_link_moves_with_its_value():
    producer = kit.case(
        "POST /jobs", kit.response(XML.format("9f86d081", "new"), headers={"Content-Type": "text/html"})
    )
    link = Link(at="path[1]", text="9f86d081", producer=producer.id, address="/result/jobid/text()")
    _, user = with_current_addresses([producer, kit.case("GET /jobs/9f86d081", seq=2, links=(link,))])
    assert user.links[0].address == "/Result/JobId/text()"
