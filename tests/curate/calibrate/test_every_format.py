"""The whole job, with no settings, on a service that makes up values in every format."""

import itertools
import time
from pathlib import Path

import pytest

from tapedeck.storage.suite.folder import read_suite
from tests import kit
from tests.curate.calibrate import depot
from tests.curate.calibrate.kit import FRESH, Resettable, record, replayed

pytestmark = pytest.mark.usefixtures("skip_time")

MONTH = 35 * 86400 + 9 * 3600

REGRESSIONS = {
    "html": "/p/text()",
    "xml": "/Envelope/Body/Order/Tea/text()",
    "csv": "$.rows[2].qty",
    "jsonl": "$[2].qty",
    "sse": "$[2].data(json).qty",
    "msgpack": "$[2].qty",
    "form": "$.qty",
    "text": "line 3",
    "binary": "body",
    "multipart": "$.part.content(json)[2].qty",
}


@pytest.fixture
def baseline(cli):
    """Its id counters start somewhere else each time, so live ids collide with other recorded numbers."""
    starts = itertools.count(1)
    with kit.serve(Resettable(lambda: depot.Depot(next(starts)))) as server:
        record(server.url, depot.client)
        assert cli("reduce", "traffic.tape", "-o", "suite", "--keep-all").code == 0
        yield server


def replay_on(cli, *flags, **build):
    with kit.serve(Resettable(lambda: depot.Depot(**build))) as server:
        return replayed(cli, server.url, *flags)


def test_a_calibrated_suite_is_green_on_the_same_build_and_red_at_each_regression(cli, baseline, monkeypatch):
    assert cli("calibrate", "suite", "--target", baseline.url, *FRESH).code == 0
    kinds = {noise.kind for case in read_suite(Path("suite")).cases for each in case.noise.values() for noise in each}
    assert kinds.isdisjoint({"varies", "any-time", "optional"})

    assert replay_on(cli, first=2) == replay_on(cli, "--concurrency", "8", first=700, regression="prefix") == (0, [])
    for regression, path in REGRESSIONS.items():
        code, others = replay_on(cli, first=40, regression=regression)
        assert (code, [paths for _, _, paths in others]) == (1, [[path]]), regression

    code, others = replay_on(cli, regression="id")
    assert others[0] == ("POST /orders", "fail", ["$.id"])
    assert ("PUT /orders/{id}", "blocked", []) in others
    assert not any(route.startswith("GET /revisions") and verdict == "blocked" for route, verdict, _ in others)

    stored = "".join(file.read_text() for file in [*Path("suite").glob("*.json"), Path("report.json")])
    assert depot.PASSWORD not in stored and depot.EMAIL not in stored

    with monkeypatch.context() as patch:  # next month, in another time zone, without the key
        real = time.time
        patch.setattr(time, "time", lambda: real() + MONTH)
        patch.setattr(
            time, "strftime", lambda form, when=None, old=time.strftime: old(form, when or time.localtime(time.time()))
        )
        patch.setenv("TZ", "NZST-12")
        patch.setenv("TAPEDECK_KEY", "another")
        time.tzset()
        later, regressed = replay_on(cli), replay_on(cli, regression="expiry")
    time.tzset()
    assert later == (0, [])
    assert regressed[1][0] == ("POST /orders", "fail", ["$.expires"])


def test_without_calibration_every_request_is_still_bound_to_its_own_resources(cli, baseline):
    with kit.serve(Resettable(lambda: depot.Depot(first=77))) as server:
        _, others = replayed(cli, server.url)
    assert [paths for _, verdict, paths in others if verdict != "fail" or "status" in paths] == []
    (put,) = (request for request in server.requests if request.method == "PUT")
    assert (put.target, put.body) == ("/orders/78", b'{"qty": 2}')
    assert any(request.target == "/orders?limit=2" for request in server.requests)
    assert not any(route.endswith(("/orders", "/orders/{id}")) for route, _, _ in others)


def test_graphql_is_routed_by_operation_and_its_queries_are_reads(baseline):
    calls = [(case.route, case.writes) for case in read_suite(Path("suite")).cases if "graphql" in case.route]
    assert calls == [("POST /graphql Add", True), ("POST /graphql note", False), ("POST /graphql node", False)]


def test_explain_tells_what_a_case_needs_and_what_may_vary(cli, baseline):
    case = next(case for case in read_suite(Path("suite")).cases if case.request.method == "PUT")
    Path("tapedeck.toml").write_text('[[band]]\npath = "$.qty"\nabs = 1\n')
    said = cli("explain", "suite", case.id).stdout
    assert "path[1]  from $.id of post-orders-" in said
    assert "$.made  follows the clock" in said
    assert "$.ref  an id" in said and "assumed from the tape" in said
    assert "$.qty  may move by ±1" in said
    unknown = cli("explain", "suite", case.id[:-1])
    assert (unknown.code, f"did you mean {case.id}?" in unknown.stderr) == (2, True)


@pytest.mark.parametrize(("source", "regression", "code"), [("traffic.tape", "", 0), ("traffic.har", "xml", 1)])
def test_compare_goes_from_traffic_to_a_verdict(cli, baseline, source, regression, code):
    cli("export", "traffic.tape", "-o", "traffic.har")
    with kit.serve(Resettable(lambda: depot.Depot(9, regression))) as new:
        sides = ("--baseline", baseline.url, "--baseline-reset", FRESH[1], "--candidate", new.url)
        outcome = cli("compare", source, *sides, "--candidate-reset", FRESH[1])
    assert (outcome.code, REGRESSIONS["xml"] in outcome.stdout) == (code, bool(regression)), outcome.stdout
