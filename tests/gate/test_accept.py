import base64
import difflib
import json
import random
import secrets
import time
import uuid
from pathlib import Path

import pytest

from tests.gate.library import stamp


def books(answer):
    body = answer["body"]
    return [] if not isinstance(body, dict) else [body] if "title" in body else body.get("books", [])


def each_book(change):
    return lambda answer: [change(book) for book in books(answer)]


def changed_lines(before, after):
    lines = (line for name in after for line in difflib.ndiff(before[name].splitlines(), after[name].splitlines()))
    return [" ".join(line.split()) for line in lines if line[0] in "+-"]


def test_replay_leaves_proposals_beside_the_suite_and_none_in_ci(desk, monkeypatch):
    before = desk.files
    desk.bend(each_book(lambda book: book.update(title="x")))
    monkeypatch.setenv("CI", "true")
    assert desk("replay").code == 1
    assert not Path(".tapedeck/proposals").exists()
    assert desk.accept().code == 2
    monkeypatch.delenv("CI")
    assert "tapedeck review suite" in desk("replay").stderr
    assert len(list(Path(".tapedeck/proposals").iterdir())) == 1
    assert desk.files == before
    desk.bend(lambda answer: None)
    assert desk("replay").code == 0
    assert not list(Path(".tapedeck/proposals").iterdir())


def test_accept_needs_a_reason_and_a_choice(desk):
    before = desk.files
    desk.bend(each_book(lambda book: book.update(title="x")))
    desk("replay")
    for argv, cause in [
        (["--all"], "reason"),
        (["--all", "--reason", " "], "reason"),
        (["--reason", "r"], "say what"),
        (["--reason", "r", "--finding", "nope"], "$.title"),
        (["--reason", "r", "--case", "1"], "no such difference"),
    ]:
        outcome = desk.cli("accept", "suite", *argv)
        assert (outcome.code, cause in outcome.stderr) == (2, True), outcome
    assert desk.files == before


def test_one_decision_covers_every_case_and_changes_only_those_values(desk):
    before = desk.files
    desk.bend(each_book(lambda book: (book.update(title=book.pop("title").upper()), book.pop("due"))))
    assert desk.accept("--finding", desk.findings()["$.title", "value"]).code == 0
    assert set(changed_lines(before, desk.files)) == {
        f'{sign} "title": "{title}",'
        for sign, title in zip("-+-+", ("Emma", "EMMA", "Ulysses", "ULYSSES"), strict=True)
    }
    assert set(desk.findings()) == {("$.due", "removed")}
    assert desk.accept("--case", "6").code == 0
    assert [case["seq"] for case in desk.report()["cases"] if case["verdict"] == "fail"] == [7, 8, 9, 10, 13]
    assert desk.accept().code == 0
    desk.assert_sound()


def _rename_id(book):
    book["book_id"] = book.pop("id")


def _wrap(answer):
    answer.update(status=410, body={"error": {"id": str(uuid.uuid4()), "at": stamp()}})


def _first_in_list(answer):
    answer["body"].get("books", []).insert(0, {"id": f"b_{secrets.token_hex(8)}", "title": "Gift", "created": stamp()})


CHANGES = {
    "a new random field": (each_book(lambda book: book.update(trace=str(uuid.uuid4()))), ""),
    "a new field with an id": (each_book(lambda book: book.update(self=f"/books/{book['id']}")), ""),
    "a new clock value": (each_book(lambda book: book.update(seen=stamp(), until=stamp(7200))), ""),
    "a new secret": (each_book(lambda book: book.update(api_key=secrets.token_hex(16))), ""),
    "a new personal value": (each_book(lambda book: book.update(email="kim@example.com")), ""),
    "another offset": (each_book(lambda book: book.update(due=stamp(86400))), ""),
    "a time as a number": (each_book(lambda book: book.update(created=int(time.time()))), ""),
    "a renamed id that others need": (each_book(_rename_id), "POST /books"),
    "a renamed token": (lambda a: a["body"].update(access_token=a["body"].pop("token")), "POST /login"),
    "another status and body": (_wrap, "GET /hours"),
    "a body that is gone": (lambda a: a.update(status=204, body=b""), "GET /hours"),
    "another format": (lambda a: a.update(body=f"closed since {stamp()}\n"), "GET /hours"),
    "an element in front": (_first_in_list, "GET /books"),
    "an element less": (lambda a: a["body"].get("books", [0]).pop(0), "GET /books"),
    "another order": (lambda a: a["body"].get("books", []).reverse(), "GET /books"),
    "another location": (lambda a: a["headers"].update(Location=a["headers"]["Location"] + "?v=2"), "POST /b"),
    "a new header": (lambda a: a["headers"].update({"X-Trace": str(uuid.uuid4()), "X-Tier": "gold"}), ""),
    "a header less": (lambda a: a["headers"].pop("Location"), "POST /books"),
    "a body under an etag": (lambda a: a["body"].update(fee=2, wing={"side": "east"}), "GET /about"),
    "json in a string": (lambda a: a["body"].update(extra='{"late": true, "m": [1]}'), "GET /hours"),
    "a value in xml": (lambda a: a.update(body=a["body"].replace("3", "4")), "GET /shelf"),
    "an xml element": (lambda a: a.update(body=a["body"].replace("<tag>", f"<at>{stamp()}</at><tag>")), "GET /shelf"),
}  # fmt: skip


@pytest.mark.parametrize("name", CHANGES)
def test_the_accepted_build_is_green_and_the_old_one_red(desk, name):
    desk.bend(*CHANGES[name])
    assert desk("replay").code == 1
    outcome = desk.accept()
    assert outcome.code == 0, outcome.stderr
    desk.assert_sound()
    assert desk.server.url not in "".join(desk.files.values())
    desk.bend(lambda answer: None)
    assert desk("replay").code == 1


def test_ids_in_a_new_format_are_still_bound_and_consistent(desk):
    desk.library.new_id = lambda: str(uuid.uuid4())
    desk("replay")
    assert desk.accept().code == 0
    desk.assert_sound()
    desk.bend(each_book(lambda book: book.update(id=str(uuid.uuid4()))), "GET")
    assert desk("replay").code == 1


def test_an_accepted_id_and_time_keep_their_constraints(desk):
    desk.bend(each_book(lambda book: book.update(copy=book["id"], until=stamp(7200))))
    desk("replay")
    assert "$.until" in desk.accept().stdout
    assert desk.report()["summary"]["values"]["assumed"] > 0
    assert desk("replay", "--strict").code == 1
    desk.bend(each_book(lambda book: book.update(copy=desk.library.new_id(), until=stamp(86400))))
    assert set(desk.findings()) == {("$.copy", "value"), ("$.until", "value")}


def test_a_value_that_others_need_cannot_be_removed_by_accepting(desk):
    before = desk.files
    desk.bend(lambda answer: answer["body"].update(key=answer["body"].pop("token")), "POST /login")
    outcome = desk.accept("--finding", desk.findings()["$.token", "removed"])
    assert (outcome.code, "needs $.token" in outcome.stderr, desk.files) == (2, True, before)


def test_changes_of_structure_in_xml_are_accepted_together(desk):
    desk.bend(lambda answer: answer.update(body=answer["body"].replace("tag", "label")), "GET /shelf")
    outcome = desk.accept("--finding", next(iter(desk.findings().values())))
    assert (outcome.code, "accept them together" in outcome.stderr) == (2, True)
    assert desk.accept("--case", "4").code == 0


def test_a_new_value_that_varies_unrecognised_is_settled_by_calibration(desk):
    draws = random.Random(1)
    desk.bend(lambda answer: answer["body"].update(load=draws.random()), "GET /hours")
    desk("replay")
    assert "calibrate" in desk.accept().stdout
    before = desk.files
    outcome = desk("calibrate")
    assert (outcome.code, "$.load" in outcome.stdout, desk.files) == (1, True, before)
    assert desk("calibrate", "--reason", "the load varies").code == 0
    assert [name for name, text in desk.files.items() if text != before[name]] == ["get-hours.json"]
    desk.assert_sound()


def test_proposals_and_accepted_goldens_hold_no_live_secret(desk):
    desk.bend(lambda answer: answer["body"].update(session_token="".join(desk.library.tokens)), "GET /hours")
    seen = set()
    desk.library.tokens = type("Kept", (set,), {"add": lambda self, t: (seen.add(t), set.add(self, t))})()
    desk.cli("replay", "suite", "--target", desk.server.url)
    [proposal] = Path(".tapedeck/proposals").iterdir()
    answers = json.loads(proposal.read_bytes())["answers"]["by_case"].values()
    bodies = b"".join(base64.b64decode(each["response"].get("body", "")) for each in answers).decode()
    assert desk.accept().code == 0
    written = bodies + proposal.read_text() + "".join(file.read_text() for file in Path("suite").rglob("*.json"))
    assert "session_token" in bodies
    assert seen
    assert not any(token in written for token in seen)


def test_a_proposal_that_cannot_be_written_does_not_hide_the_verdict(desk):
    Path(".tapedeck/proposals").write_text("in the way")
    desk.bend(lambda answer: answer.update(status=500), "GET /hours")
    assert desk("replay").code == 1
