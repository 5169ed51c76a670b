"""What held still is pinned, and what varies keeps its spread, its relations and its distance from the clock."""

import base64
import random
import time
from datetime import UTC, datetime

import pytest

from tapedeck.verdict.values.noise.explanations import clock
from tests import kit
from tests.verdict.values.trial import body, reads

DAY = 86400
MONTHS = [
    "Jänner",
    "Februar",
    "März",
    "Ostermond",
    "Mai",
    "Juni",
    "Juli",
    "Ernting",
    "Scheiding",
    "Oktober",
    "Nebelung",
    "Dezember",
]


@pytest.fixture
def draw():
    return random.Random(5)


@pytest.mark.parametrize("factor", [10, 0.1, 0])
def test_an_amount_that_barely_varies_keeps_its_size(trial, draw, factor):
    def service(_, state):
        return {"total": round((108 + draw.random() / 10) * (factor if state["build"] == "new" else 1), 4)}

    trial.calibrate(service, reads("/a"))
    assert (trial.failures(), trial.failures("new")) == ([], ["GET /a $.total"])


def test_the_age_of_the_service_has_no_bound(trial):
    def service(request, state):
        state.setdefault("began", time.time() - (DAY if state["build"] == "running" else 40))
        return {"up": round(time.time() - state["began"], 2)} if request.target == "/a" else {}

    trial.calibrate(service, reads("/first", "/a"))
    assert trial.failures("running") == []


@pytest.mark.parametrize(
    "formula", [lambda a, b: a + b, lambda a, b: 2000 - a, lambda a, b: a * 0.19, lambda a, b: a - b]
)
def test_a_number_keeps_its_relation_to_its_neighbours(trial, draw, formula):
    def service(_, state):
        net, fee = round(draw.uniform(500, 900), 2), round(draw.uniform(50, 90), 2)
        return {"net": net, "fee": fee, "due": round(formula(net, fee) + (state["build"] == "new"), 2)}

    trial.calibrate(service, reads("/a"))
    assert (trial.failures(), trial.failures("new")) == ([], ["GET /a $.due"])


@pytest.mark.parametrize("key", ["score", "shelf"])
def test_a_list_whose_elements_move_stays_sorted(trial, draw, key):
    def service(_, state):
        rows = [{"name": name, "shelf": n // 2, "score": draw.random()} for n, name in enumerate("abcde")]
        draw.shuffle(rows)
        return sorted(rows, key=lambda row: row[key], reverse=state["build"] == "new")

    trial.calibrate(service, reads("/a"))
    assert (trial.failures(), trial.failures("new")) == ([], ["GET /a $"])


def test_a_stopwatch_at_zero_may_move_if_its_name_is_a_stopwatch_elsewhere(trial, draw, skip_time):
    def service(request, state):
        took = draw.randrange(4) if request.target == "/large" else 9 * (state["build"] == "slow")
        skip_time(took / 1000)
        return {"zork": took, "errors": 9 * (state["build"] == "new")}

    trial.calibrate(service, reads("/large", "/small"))
    assert trial.failures("slow") == []
    assert len(trial.failures("new")) == 2


def test_a_tracing_header_that_was_always_there_must_stay(trial, draw, cli):
    def service(_, state):
        headers = {"X-Request-Id": draw.randbytes(8).hex(), "X-Runtime": "0.1" if state["build"] == "old" else "7"}
        return kit.response({}, headers={} if state["build"] == "new" else headers)

    trial.calibrate(service, reads("/a"))
    assert (trial.failures("slow"), trial.failures("new")) == ([], ["GET /a header.x-request-id"])
    assert cli("accept", "suite", "--all", "--reason", "the gateway adds them").code == 0
    assert trial.failures("new") == []


@pytest.mark.parametrize(
    "encode",
    [
        lambda seconds: f"{seconds:x}",
        lambda seconds: base64.urlsafe_b64encode(seconds.to_bytes(4)).decode().rstrip("="),
        lambda seconds: f"{seconds * 1000:x}",
    ],
)
def test_a_time_inside_a_token_keeps_its_distance(trial, draw, skip_time, encode):
    def service(_, state):
        until = int(time.time()) + (7200 if state["build"] == "new" else 600)
        return {"link": f"Open ticket {draw.randbytes(8).hex()}.{encode(until)}.{draw.randbytes(8).hex()} now"}

    trial.calibrate(service, reads("/a"))
    skip_time(40 * DAY)
    assert (trial.failures(), trial.failures("new")) == ([], ["GET /a $.link"])


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: f"Fällig am {day.day}. {MONTHS[day.month - 1]} {day.year}.",
        lambda day: f"{day.year}年{day.month}月{day.day}日",
    ],
)
@pytest.mark.parametrize("days", [1, 45])
def test_a_date_in_any_words_turns_with_the_calendar(trial, skip_time, spell, days):
    skip_time(DAY * 1.5 - time.time() % DAY)

    def service(_, state):
        return {"due": spell(datetime.fromtimestamp(time.time() + DAY * (21 if state["build"] == "new" else 14), UTC))}

    trial.calibrate(service, reads("/a"))
    skip_time(days * DAY)
    assert (trial.failures(), trial.failures("new")) == ([], ["GET /a $.due"])


@pytest.mark.parametrize("spell", [lambda when: int(when * 1000), lambda when: time.strftime("%T", time.gmtime(when))])
def test_a_time_from_just_before_the_first_request_may_be_older(trial, spell):
    def service(_, state):
        state.setdefault("began", time.time() - (900 if state["build"] == "running" else 1.2))
        return {"since": spell(state["began"])}

    trial.calibrate(service, reads("/a"))
    assert trial.failures("running") == []


def test_a_time_in_the_basic_format_is_no_id_before_calibration(trial, skip_time):
    def service(_, state):
        skip_time(1 if state["build"] == "slow" else 0)
        return {"at": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time()))}

    skip_time(1.01 - time.time() % 1)
    trial.record(service, lambda call: (call("POST /a"), call("POST /b")))
    assert trial.failures("slow") == []


@pytest.mark.parametrize("age", [2000 * DAY, 3 * DAY])
def test_an_accepted_fixture_keeps_its_date_beside_rows_that_follow_the_clock(trial, cli, skip_time, age):
    fixture = {"title": "Old", "at": datetime.fromtimestamp(time.time() - age, UTC).isoformat()}

    def service(request, state):
        if request.method == "POST":
            state["rows"].append(body(request) | {"at": datetime.fromtimestamp(time.time(), UTC).isoformat()})
        return [fixture] * (state["build"] == "more") + state["rows"]

    trial.calibrate(service, lambda call: (call("POST /a", {"title": "New"}), call("GET /a")))
    skip_time(100)
    assert trial.failures("more")
    assert cli("accept", "suite", "--all", "--reason", "one more fixture").code == 0
    skip_time(100)
    assert trial.failures("more") == []


@pytest.mark.parametrize(("started", "is_new"), [(1798891255.8444, True), (1798891255.846, False)])
def test_a_time_that_only_rounding_puts_before_its_exchange_was_read_during_it(started, is_new):
    assert clock._is_of_this_exchange(started - 1798891255.843, 0.0005) is is_new
