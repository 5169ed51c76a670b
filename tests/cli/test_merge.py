import json
from itertools import count
from pathlib import Path

import pytest

from tapedeck.model.suite import Link, Noise
from tests.kit import case, free_port, serve, suite, write_suite

SHARDS = ["1.json", "2.json", "3.json"]


def scenario(n):
    made = case("POST /orders", {"id": n}, 3 * n, noise={"$.id": (Noise("id", shape="digits"),)})
    link = Link("path[1]", str(n), made.id, "$.id")
    read = case(f"GET /orders/{n}", {"total": 1.5}, 3 * n + 1, links=(link,), route="GET /orders/{id}")
    return made, read, case("GET /count", {"count": n}, 3 * n + 2)


def careless():
    """Its third order gets no id, and its totals have moved."""
    made = []

    def answer(asked, ids=count(70)):  # noqa: B008
        if asked.method == "POST":
            made.append(next(ids))
            return {"id": made[-1]} if len(made) != 3 else {}
        return {"count": len(made)} if asked.target == "/count" else {"total": 1.5 + int(asked.target[8:]) % 2}

    return answer


@pytest.fixture
def replay(cli):
    write_suite(suite(*(each for n in range(1, 5) for each in scenario(n))), Path("suite"))

    def run(file, *flags):
        with serve(careless()) as server:
            return cli("replay", "suite", "--target", server.url, "--report-json", file, *flags)

    for number, file in enumerate(SHARDS, 1):
        run(file, "--shard", f"{number}/3")
    return run


def comparable_parts(file):
    report = json.loads(Path(file).read_bytes())
    summary = {name: value for name, value in report["summary"].items() if name not in ("seconds", "target")}
    return summary, report["findings"], [(c["id"], c["verdict"], c["differences"]) for c in report["cases"]]


def test_merged_shards_say_what_the_whole_run_says(cli, replay):
    assert replay("whole.json").code == cli("merge", *reversed(SHARDS), "--report-json", "merged.json").code == 1
    assert comparable_parts("merged.json") == comparable_parts("whole.json")
    assert {verdict for _, verdict, _ in comparable_parts("whole.json")[2]} == {"pass", "fail", "blocked"}


def test_anything_but_every_shard_once_is_refused(cli, replay):
    replay("whole.json")
    replay("other.json", "--shard", "2/3", "--route", "/count")
    Path("copy.json").write_bytes(Path("1.json").read_bytes())
    for files, code, message in [
        (["1.json", "3.json"], 3, "no report of shard 2/3"),
        (["1.json", "1.json", "3.json"], 3, "no report of shard 2/3"),
        (["1.json", "other.json", "3.json"], 2, "shards of different runs"),
        ([*SHARDS, "copy.json"], 2, "both shard 1/3"),
        (["whole.json"], 2, "not the report of a shard"),
        (["suite/suite.json"], 2, "not a JSON report"),
        (["shard-*.json"], 2, "No such file"),
    ]:
        outcome = cli("merge", *files)
        assert outcome.code == code and message in outcome.stderr, files


def test_a_run_without_a_verdict_replaces_the_reports_of_an_earlier_one(cli, replay):
    files = ("--report-json", "2.json", "--report-junit", "r.xml", "--report-html", "h", "--report-markdown", "m")
    assert cli("replay", "suite", "--target", f"http://127.0.0.1:{free_port()}", "--shard", "2/3", *files).code == 3
    assert all("cannot be reached" in Path(file).read_text() for file in files[1::2])
    assert 'errors="1"' in Path("r.xml").read_text()
    outcome = cli("merge", *SHARDS)
    assert (outcome.code, "2.json: its run judged nothing" in outcome.stderr) == (3, True)


def test_a_place_that_cannot_hold_a_report_is_refused_before_the_run(replay):
    for outcome in (replay("suite"), replay("r", "--report-html", "r")):
        assert (outcome.code, outcome.stdout) == (2, "")
