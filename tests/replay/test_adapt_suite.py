import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from tapedeck.model.rules import Exclude, Shift
from tapedeck.model.suite import Link
from tapedeck.storage.suite.folder import read_suite
from tests.kit import case, request, response, serve, suite, write_suite
from tests.replay.replay_on_server import lines, paths, replayed, verdicts

THEN = time.time() - 30 * 86400
DUE = (datetime.fromtimestamp(THEN, UTC) + timedelta(days=7)).replace(second=17, microsecond=0)
TASK = case(request("POST /tasks", {"due": DUE.isoformat()}), {"due": int(DUE.timestamp())}, started=THEN)


def tasks(asked, slip=0):
    due = datetime.fromisoformat(json.loads(asked.body)["due"]).timestamp()
    return {"due": int(due) + slip} if due > time.time() else response({"error": "past"}, 422)


def test_a_shifted_date_is_accepted_and_its_echo_is_still_exact():
    rules = (Shift(path="$.due"),)
    assert "status" in paths(replayed(tasks, TASK)[0])
    assert verdicts(replayed(tasks, TASK, shift=rules)[0]) == ["pass"]
    assert paths(replayed(lambda asked: tasks(asked, slip=1), TASK, shift=rules)[0]) == ["$.due"]


def test_what_needs_an_excluded_case_is_left_out_with_it():
    cases = [
        case("POST /exports", {"id": 4}),
        case("POST /exports/4/parts", {"id": 5}, seq=2, links=(Link("path[1]", "4", "case-1", "$.id"),)),
        case("GET /parts/5", seq=3, links=(Link("path[1]", "5", "case-2", "$.id"),)),
        case("GET /health", seq=4),
    ]
    run, sent = replayed(lambda _: b"", *cases, exclude=(Exclude(case="case-1", reason="needs the mainframe"),))
    assert (lines(sent), verdicts(run), run.exit_code) == (["GET /health"], ["skipped"] * 3 + ["pass"], 0)
    assert run.results[2].reason == "it needs case-1, which is left out: needs the mainframe"


def test_review_and_accept_see_a_real_change_and_not_the_echo(cli):
    golden = response({"due": int(DUE.timestamp()), "state": "open"})
    write_suite(suite(replace(TASK, response=golden)), Path("suite"))
    Path("tapedeck.toml").write_text('[[shift]]\npath = "$.due"\n')
    with serve(lambda asked: tasks(asked) | {"state": "new"}) as server:
        assert cli("replay", "suite", "--target", server.url).code == 1
        accepted = cli("accept", "suite", "--all", "--reason", "the state has a new name")
        assert accepted.code == 0, accepted
        assert cli("replay", "suite", "--target", server.url).code == 0
    (stored,) = read_suite(Path("suite")).cases
    assert json.loads(stored.response.body) == {"due": int(DUE.timestamp()), "state": "new"}
