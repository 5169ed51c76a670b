import threading
import time

import pytest

from tapedeck.model.rules import Pause, Read
from tapedeck.model.suite import Link, Noise
from tests.kit import ORIGIN, case, request, response
from tests.replay.replay_on_server import lines, paths, replayed, verdicts

ID = {"$.id": (Noise("id", shape="digits", scope="order"),)}


def numbered(*asked):
    return [case(line, seq=n) for n, line in enumerate(asked, 1)]


def order_cases(producer="POST /orders"):
    link = Link("path[1]", "41", "case-1", "$.id")
    return (
        case(producer, {"id": 41, "state": "new"}, noise=ID),
        case(request("GET /orders/41"), "", 2, links=(link,)),
        case("GET /other", "", 3),
    )


def test_one_connection_keeps_the_recorded_order():
    asked = [f"GET /{n}" for n in range(20)]
    assert lines(replayed(lambda _: "", *numbered(*asked))[1]) == asked


@pytest.mark.parametrize(
    "barrier",
    [
        case("POST /barrier", seq=4),
        case("GET /barrier", response("", 200, {"Set-Cookie": "a=1"}), 4),
        case("GET /barrier", seq=4, pause=0.01, calibrated=True),
    ],
    ids=["write", "cookie", "pause"],
)
def test_reads_are_sent_concurrently_and_a_barrier_alone(barrier):
    together, log = threading.Barrier(3, timeout=5), []

    def handler(asked):
        log.append(asked.target)
        if asked.target == "/barrier":
            time.sleep(0.05)
        else:
            together.wait()
        log.append(asked.target)
        return barrier.response if asked.target == "/barrier" else ""

    reads = [case(f"GET /{'before' if n < 4 else 'after'}", seq=n) for n in (1, 2, 3, 5, 6, 7)]
    run, _ = replayed(handler, *reads[:3], barrier, *reads[3:], concurrency=8)
    assert run.exit_code == 0 and log == ["/before"] * 6 + ["/barrier"] * 2 + ["/after"] * 6


def test_a_rule_lets_posts_be_sent_concurrently():
    together = threading.Barrier(2, timeout=5)
    run, _ = replayed(
        lambda _: "" * together.wait(), *numbered("POST /q", "POST /q"), concurrency=2, read=(Read(route="/q"),)
    )
    assert run.exit_code == 0


def test_a_read_waits_for_its_producer_and_gets_the_live_value():
    def handler(asked):
        time.sleep(0.05 if asked.target == "/latest" else 0)
        return {"id": 77, "state": "new"} if asked.target == "/latest" else ""

    run, sent = replayed(handler, *order_cases("GET /latest"), concurrency=4)
    assert run.exit_code == 0 and "GET /orders/77" in lines(sent)


def test_a_missing_value_blocks_its_dependants_and_nothing_else():
    run, sent = replayed(lambda r: response({}, 500) if r.method == "POST" else "", *order_cases())
    assert verdicts(run) == ["fail", "blocked", "pass"] and run.exit_code == 1
    assert run.results[1].reason == "needs $.id from case-1" and lines(sent) == ["POST /orders", "GET /other"]


def test_a_producer_that_differs_in_another_way_blocks_nothing():
    run, _ = replayed(lambda r: {"id": 77, "state": "odd"} if r.method == "POST" else "", *order_cases())
    assert verdicts(run) == ["fail", "pass", "pass"] and paths(run) == ["$.state"]


def test_a_request_that_names_the_recorded_origin_names_the_target():
    run, (sent,) = replayed(lambda _: "", case(request("GET /", headers={"Referer": f"{ORIGIN}/a"})))
    assert sent.header("referer") == f"{run.target}/a"


@pytest.mark.parametrize("settings", [{"rate": 40, "concurrency": 8}, {"pause": (Pause(seconds=0.025),)}])
def test_a_rate_or_a_pause_spaces_the_requests(settings):
    run, _ = replayed(lambda _: "", *numbered(*["GET /"] * 6), **settings)
    assert max(result.live.started for result in run.results) - run.results[0].live.started >= 0.1


def test_fail_fast_sends_nothing_after_the_first_failure():
    run, sent = replayed(
        lambda r: "x" if r.target == "/b" else "", *numbered("GET /a", "GET /b", "POST /c"), fail_fast=True
    )
    assert verdicts(run) == ["pass", "fail", "skipped"] and run.exit_code == 1 and len(sent) == 2
