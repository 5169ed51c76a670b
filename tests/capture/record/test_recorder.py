import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tapedeck.capture.record.recorder import client_label
from tapedeck.model.record_options import RecordFilter, RotationLimits
from tapedeck.storage.tape.file import Tape
from tests.capture.record.recorder_setup import ask, recording
from tests.kit import request, serve


@pytest.fixture(scope="module")
def service():
    with serve(lambda sent: {"at": sent.target}) as server:
        yield server


def lines(exchanges):
    return [f"{each.request.method} {each.request.target}" for each in exchanges]


def test_filters_choose_what_is_recorded_and_all_is_served(service):
    selection = RecordFilter(include=("/api/*",), exclude=("get /api/health", "DELETE *"))
    sent = ["GET /api/a?x=1", "GET /api/health?deep", "POST /api/health", "DELETE /api/a", "GET /logo.png"]
    with recording(service.url, selection) as run:
        assert {ask(run, line).status for line in sent} == {200}
    assert lines(run.exchanges) == ["GET /api/a?x=1", "POST /api/health"]
    assert run.recorded.skipped == {"filtered out": 3}


def test_a_sample_keeps_concurrent_clients_whole_and_each_in_order(service):
    def client(number):
        for step in range(3):
            ask(run, f"GET /{step}", headers={"X-Consumer": f"app-{number}"})

    selection = RecordFilter(sample=0.5, consumer_header="X-Consumer")
    with recording(service.url, selection) as run, ThreadPoolExecutor(8) as pool:
        list(pool.map(client, range(24)))
    kept = {each.client for each in run.exchanges}
    assert 6 <= len(kept) <= 18
    for name in kept:
        assert lines(each for each in run.exchanges if each.client == name) == ["GET /0", "GET /1", "GET /2"]


def test_a_consumer_header_that_is_a_secret_does_not_reach_the_tape(service):
    with recording(service.url, RecordFilter(consumer_header="x-api-key")) as run:
        ask(run, headers={"X-Api-Key": "CANARY-12345678"})
    assert run.exchanges[0].client == run.exchanges[0].request.header("x-api-key")
    assert b"CANARY" not in Path("t.tape").read_bytes()


def test_labels_tell_clients_apart_without_naming_them():
    def label(address, **headers):
        return client_label(
            request(headers={k.replace("_", "-"): v for k, v in headers.items()}), address, "x-app", b"k"
        )

    assert label("10.0.0.1") == label("10.0.0.9", x_forwarded_for="10.0.0.1, 10.0.0.8")
    assert len({label("10.0.0.1"), label("10.0.0.2"), label("10.0.0.1", user_agent="curl")}) == 3
    assert "10.0" not in label("10.0.0.1")


def test_links_around_the_proxy_are_left_alone_and_warned_of_once():
    with serve(lambda _: f"{own.url}/next") as own, recording(own.url) as run:
        assert ask(run).body == ask(run).body == f"{own.url}/next".encode()
    [warning] = run.warnings
    assert f"absolute links to {own.url}" in warning


def test_rotation_by_size_loses_nothing(service):
    with recording(service.url, rotation=RotationLimits(size=1000)) as run:
        for number in range(12):
            ask(run, f"GET /{number}")
    assert lines(run.exchanges) == [f"GET /{number}" for number in range(12)]
    assert 3 <= len(run.recorded.sealed.tapes) <= 6
    assert sorted(Path().glob("*.tape")) == run.recorded.sealed.tapes


def test_rotation_by_time_seals_a_part_while_the_recording_goes_on(service, monkeypatch):
    monkeypatch.setattr("tapedeck.capture.record.run._GRACE_SECONDS", 0)
    first, deadline = Path("t-0001.tape"), time.monotonic() + 10
    with recording(service.url, rotation=RotationLimits(seconds=0.01)) as run:
        ask(run, "GET /a")
        while not first.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert lines(Tape(first)) == ["GET /a"]
        ask(run, "GET /b")
    assert lines(Tape(Path("t-0002.tape"))) == ["GET /b"]


def test_an_excluded_exchange_still_reveals_which_values_are_secrets(service):
    with recording(service.url, RecordFilter(exclude=("/login",))) as run:
        ask(run, "POST /login", '{"token": "CANARY-12345678"}')
        ask(run, "GET /files/CANARY-12345678")
    assert len(run.exchanges) == 1
    assert b"CANARY" not in Path("t.tape").read_bytes()
