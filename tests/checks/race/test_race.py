"""Copies of a write, in turn and at once, on a real server."""

import json
import threading
import time
import uuid
from contextlib import nullcontext
from pathlib import Path

import pytest

import tapedeck
from tests.kit import case, request, response, serve, suite, write_suite

PROBE = '[[probe]]\nname = "stock"\nroute = "POST /tickets"\nget = "/stock"\n'


class Theatre:
    """A seat can be booked once, and a ticket with a known key is sold once."""

    def __init__(self):
        self.trait, self.lock, self.resetting = "", threading.Lock(), threading.Lock()
        self.reset()

    def reset(self):
        self.is_booked, self.tickets, self.stock = False, {}, 100

    def __call__(self, received):
        with self.resetting:
            if Path("reset").exists():
                Path("reset").unlink()
                self.reset()
        if received.target == "/stock":
            return {"left": self.stock, "at": time.time()}
        if received.method == "GET":
            return {}
        if self.trait in ("conflicts", "crashes") and self.lock.locked():
            return response({}, 409 if self.trait == "conflicts" else 500)
        with nullcontext() if self.trait.startswith("racy") else self.lock:
            return self.book() if received.target == "/seat" else self.sell(received.header("idempotency-key"))

    def book(self):
        if self.is_booked:
            return response({"error": "taken"}, 409)
        time.sleep(0.1)
        self.is_booked = True
        return response({"token": uuid.uuid4().hex}, 201)

    def sell(self, key):
        if key not in self.tickets:
            time.sleep(0.1)
            with self.lock if self.trait.startswith("racy") else nullcontext():
                self.stock -= 1
                new = str(uuid.uuid4())
                self.tickets[key] = self.tickets.get(key, new) if self.trait == "racy-unseen" else new
                return response({"id": self.tickets[key]}, 201)
        return response({"id": self.tickets[key]}, 201)


@pytest.fixture
def theatre(skip_time):
    cases = (
        case("POST /seat", response({"token": uuid.uuid4().hex}, 201)),
        case("POST /seat", response({"error": "taken"}, 409), seq=2),
        case(request("POST /tickets", {}, {"Idempotency-Key": "k"}), response({"id": str(uuid.uuid4())}, 201), seq=3),
    )
    write_suite(suite(*cases), Path("s"))
    with serve(service := Theatre()) as server:
        Path("tapedeck.toml").write_text(f'target = "{server.url}"\nreset = "touch reset"\n{PROBE}')
        tapedeck.calibrate_suite("s", runs=3)
        server.requests.clear()
        service.requests = server.requests
        yield service


def races(report):
    return {
        each.route: [row.address for row in each.rows if row.mark == "changed"] for each in report.cases if each.rows
    }


@pytest.mark.parametrize("trait", ["", "conflicts"])
def test_a_lock_or_a_refusal_is_no_race(theatre, trait):
    theatre.trait = trait
    report = tapedeck.find_races("s")
    assert [(each.route, each.verdict) for each in report.cases] == [("POST /seat", "pass"), ("POST /tickets", "pass")]
    assert sum(each.target == "/tickets" for each in theatre.requests) == 16


def test_more_successes_and_more_ids_are_races(theatre, cli):
    theatre.trait = "racy"
    outcome = cli("race", "s", "--report-json", "r.json")
    assert (outcome.code, "in turn  at once" in outcome.stdout) == (1, True)
    seat, tickets = (each["differences"][0] for each in json.loads(Path("r.json").read_text())["cases"])
    assert seat["expected"]["copies answered 201"] == 1 < seat["actual"]["copies answered 201"]
    assert tickets["expected"]["distinct ids at $.id"] == 1 < tickets["actual"]["distinct ids at $.id"]


def test_a_probe_shows_a_race_that_no_answer_does(theatre):
    theatre.trait = "racy-unseen"
    report = tapedeck.find_races("s", tapedeck.CaseSelection(routes=["/tickets"]))
    assert races(report) == {"POST /tickets": ["probe stock: change in $.left"]}


def test_a_5xx_that_shows_only_at_once_is_a_race(theatre):
    theatre.trait = "crashes"
    assert list(races(tapedeck.find_races("s")).values()) == [["copies with a 5xx or no answer"]] * 2


def test_a_known_race_is_left_out_and_still_replayed(theatre):
    theatre.trait = "racy"
    with Path("tapedeck.toml").open("a") as file:
        file.write('[[exclude]]\nroute = "POST /seat"\nrace_only = true\nreason = "known"')
    assert [(each.verdict, each.reason) for each in tapedeck.find_races("s").cases] == [
        ("skipped", "known"),
        ("fail", ""),
    ]
    assert {each.verdict for each in tapedeck.replay_suite("s").cases} == {"pass"}


def test_shards_divide_the_routes(theatre):
    shards = (tapedeck.find_races("s", tapedeck.CaseSelection(shard=f"{n}/2")) for n in (1, 2))
    assert sorted(each.route for report in shards for each in report.cases) == ["POST /seat", "POST /tickets"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--target", "http://shop.invalid"], "--allow-writes"),
        (["--reset", ""], "each round of copies needs fresh state"),
        (["--case", "case-2"], "there is nothing to race"),
    ],
)
def test_nothing_is_sent_where_that_is_not_safe_or_shows_nothing(theatre, cli, words, message):
    outcome = cli("race", "s", *words)
    assert (outcome.code, message in outcome.stderr, theatre.requests) == (2, True, [])
