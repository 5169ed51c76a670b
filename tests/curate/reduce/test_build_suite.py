from pathlib import Path

import pytest

from tapedeck.storage.suite.folder import read_suite
from tests.curate.reduce.shop_traffic import ONE_OFFS, traffic
from tests.curate.reduce.tape_and_reduce import call, kept, reduced, taped

CREATE_ORDER = call("POST /orders", {"tea_id": 12, "note": "Leave it at the door"}, {"id": 41}, 201)
READ_ORDER = call("GET /orders/41", answer={"id": 41})
OPENAPI = "openapi: 3.1.0\nservers:\n  - url: https://shop.test/v1/\npaths:\n  /teas/{slug}: {}\n"


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.json")}


def test_busy_traffic_shrinks_and_keeps_every_one_off_and_every_producer():
    one_offs = {}
    cases = reduced(traffic(400, new_tokens=True, seen=one_offs)).suite.cases
    assert one_offs.keys() == ONE_OFFS.keys()
    assert set(one_offs.values()) <= {case.seq for case in cases}
    assert len(cases) < 100
    assert len({case.route for case in cases}) == 6
    assert {link.producer for case in cases for link in case.links} <= {case.id for case in cases}
    assert all(case.protects for case in cases)


def test_an_exchange_that_must_be_kept_brings_its_producer():
    orders = [call("POST /orders", {}, {"id": n}, 201, by=str(n)) for n in (1, 2, 3)]
    reads = [call(f"GET /orders/{n}", answer={"id": n, "gift": n == 3}) for n in (1, 2, 3)]
    assert kept([*orders, *reads]) == [1, 3, 4, 6]
    assert kept([*orders, *reads], keep_all=True) == [1, 2, 3, 4, 5, 6]


def test_several_tapes_are_one_and_give_the_same_bytes_each_time(cli):
    taped([CREATE_ORDER], "a.tape"), taped([READ_ORDER], "b.tape")
    assert [cli("reduce", "a.tape", "b.tape", "-o", name).code for name in ("one", "two")] == [0, 0]
    made, shown = read_suite(Path("one")).cases
    assert [link.producer for link in shown.links] == [made.id]
    assert files("one") == files("two")


def test_the_report_gives_counts_given_ids_and_the_need_to_calibrate(cli):
    pings = [call("POST /pings", by=str(n)) for n in range(3)]
    taped([*pings, CREATE_ORDER, READ_ORDER, call("GET /teas/77"), call("GET /teas/78", status=404)])
    report = " ".join(cli("reduce", "t.tape", "-o", "suite").stdout.split())
    assert "7 exchanges in, 5 cases out" in report
    assert "the baseline lacks: tea 12, 77 the suite needs calibration: without the 2 writes" in report
    assert "POST /orders request $.note" in report


def test_a_suite_that_lost_no_write_and_expects_no_id_is_not_said_to_need_calibration(cli):
    taped([call("GET /a"), call("GET /a")])
    assert "needs calibration" not in cli("reduce", "t.tape", "-o", "suite").stdout


@pytest.mark.parametrize("text", [OPENAPI, "\ufeff" + OPENAPI.replace("\n", "\r\n")])
def test_routes_from_an_openapi_file(cli, text):
    Path("api.yaml").write_bytes(text.encode())
    taped([call("GET /v1/teas/chai"), call("GET /v1/teas/mate")])
    assert cli("reduce", "t.tape", "-o", "suite", "--openapi", "api.yaml").code == 0
    assert [case.route for case in read_suite(Path("suite")).cases] == ["GET /v1/teas/{slug}"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("openapi: 3.1.0\npaths: [\n", "api.yaml:3:"),
        ('{"openapi": "3.1.0",\n"paths": }', "api.yaml:2:"),
        ("name: tea\n", "not an OpenAPI file"),
        ("swagger: '2.0'\n", 'no "paths"'),
    ],
)
def test_a_bad_openapi_file_gives_one_error_with_its_location(cli, text, message):
    Path("api.yaml").write_text(text)
    taped([READ_ORDER])
    outcome = cli("reduce", "t.tape", "-o", "suite", "--openapi", "api.yaml")
    assert (outcome.code, Path("suite").exists()) == (2, False)
    assert message in outcome.stderr


def test_tapes_that_do_not_go_together_are_refused(cli, monkeypatch):
    taped([READ_ORDER], "a.tape"), taped([], "empty.tape")
    monkeypatch.setenv("TAPEDECK_KEY", "0123456789abcdef" * 4)
    taped([READ_ORDER], "b.tape")
    for tapes, message in (("a b", "different keys"), ("a a", "named twice"), ("empty", "no exchange")):
        outcome = cli("reduce", *(f"{name}.tape" for name in tapes.split()), "-o", "suite")
        assert outcome.code == 2
        assert message in outcome.stderr


def test_the_headers_of_an_http2_upgrade_are_not_replayed():
    upgrade = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk", "Accept": "*/*"}
    (case,) = reduced([call("GET /a", headers=upgrade)]).suite.cases
    assert case.request.headers == (("Accept", "*/*"),)
