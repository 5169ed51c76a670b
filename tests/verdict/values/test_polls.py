"""A poll waits for its state, and a pause is kept, however fast the service is."""

import time
from pathlib import Path

from tapedeck.storage.suite.folder import read_suite
from tests import kit
from tests.verdict.values.trial import body

SECONDS = {"staging": 0.5, "old": 2, "slow": 8, "failing": 2}


def jobs(request, state):
    if request.method == "POST":
        state["due"] = time.time() + SECONDS[state["build"]]
        return {}
    is_done = time.time() >= state["due"]
    if request.target == "/jobs/last":
        return {"state": "running" if not is_done else "failed" if state["build"] == "failing" else "done"}
    return kit.response({}, 200 if is_done or request.target == "/health" else 404)


def test_a_poll_is_one_case_that_waits_only_through_states_that_pass(trial, skip_time):
    def client(call):
        call("POST /jobs")
        while body(call("GET /jobs/last"))["state"] != "done":
            call("GET /health", headers={"Authorization": "Bearer another-sender"})
            skip_time(0.2)
        call("GET /result")

    trial.calibrate(jobs, client)
    assert [case.route for case in read_suite(Path("suite")).cases].count("GET /jobs/last") == 1
    assert trial.failures("slow") == []
    assert trial.failures("failing") == ["GET /jobs/last $.state"]


def test_a_pause_holds_before_calibration_and_with_another_sender_in_between(trial, skip_time):
    def client(call):
        call("POST /jobs")
        for _ in range(20):
            skip_time(0.04)
            call("GET /health", headers={"Authorization": "Bearer another-sender"})
        call("GET /result")

    trial.record(jobs, client)
    assert trial.failures("staging") == []
