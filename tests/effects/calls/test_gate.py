"""Calls in review, in the ledger, in added cases, in the audit and in contracts."""

import json
import secrets
from pathlib import Path

import pytest

import tapedeck
from tapedeck.storage.suite.folder import read_suite
from tests.effects.calls import rentals
from tests.effects.calls.conftest import changes, record, replay
from tests.effects.calls.scenario import Scenario, json_of
from tests.kit import response, serve


@pytest.mark.parametrize("trait", ["one-cent-more", "more-query", "points", "ledger-first"])
def test_an_accepted_call_passes_on_the_new_build(suite, trait):
    replay(trait)
    accepted = tapedeck.accept_findings(suite, "meant", everything=True)
    assert (accepted.waiting, accepted.has_new_calls) == (0, trait == "points")
    tapedeck.assert_passed(replay(trait))
    assert bool(changes(replay())) == (trait != "ledger-first")  # without a pinned order, both orders pass
    assert not tapedeck.verify_ledger(suite).unrecorded


def test_a_missing_call_that_stopped_the_run_is_accepted_first_and_then_those_of_the_other_cases(suite):
    for verdicts in (["fail", "skipped", "skipped", "skipped"], ["pass", "pass", "fail", "pass"]):
        assert [case.verdict for case in replay("no-webhook").cases] == verdicts
        assert tapedeck.accept_findings(suite, "meant", everything=True).waiting == 0
    tapedeck.assert_passed(replay("no-webhook"))
    assert {kind for _, kind in changes(replay())} == {"added"}
    assert not tapedeck.verify_ledger(suite).unrecorded


def test_accepting_one_call_leaves_the_others(suite):
    cents = next(each for each in replay("one-cent-more", "points").findings if each.path.endswith("cents"))
    tapedeck.accept_findings(suite, "the new price", findings=[cents.id])
    assert changes(replay("one-cent-more", "points")) == {("call.PAY[3]", "added")}


def test_a_sandbox_gives_an_accepted_call_its_real_answer(suite):
    replay("points")
    tapedeck.accept_findings(suite, "meant", everything=True)
    with serve(rentals.Parties()) as parties:
        options = {"dependencies": [f"PAY={parties.url}"], "app_factory": lambda: rentals.Rentals("points")}
        tapedeck.calibrate_suite(suite, reason="take its answer", **options)
    calls = [call for case in read_suite(suite).cases for call in case.calls if call.route == "POST /v1/points"]
    assert [call.response.status for call in calls] == [200, 200]
    tapedeck.assert_passed(replay("points"))


def test_an_edited_call_is_an_unrecorded_edit_and_a_pasted_secret_is_a_leak(suite):
    file = suite / "post-rentals.json"
    file.write_text(file.read_text().replace('"cents": 500', '"password": "Tr0ub4dor-and-3-horses"', 1))
    assert [edit.what for edit in tapedeck.verify_ledger(suite).unrecorded] == ["changed"]
    assert [leak.place.rpartition(", ")[2] for leak in tapedeck.scan_files(suite).leaks] == ["a call to PAY"]


@pytest.mark.parametrize(("failure", "status"), [("503", 503), ("timeout", 0)])
def test_a_failing_dependency_pins_the_retries_and_the_answer(suite, monkeypatch, failure, status):
    if not status:
        monkeypatch.setenv("PATIENCE", "0.3")
    new = tapedeck.add_case(suite, like="3", fail=[f"pay={failure}"], app_factory=rentals.Rentals)
    assert (new.response.status, [call.response.status for call in new.calls]) == (503, [status] * 3)
    tapedeck.assert_passed(replay())
    assert changes(replay("no-retry")) == {("call.PAY[1]", "removed"), ("call.PAY[2]", "removed")}
    assert {path for path, _ in changes(replay("new-key"))} == {f"call.PAY[{n}].header.idempotency-key" for n in (1, 2)}


def test_a_failing_copy_that_would_change_later_answers_stands_before_the_logout(monkeypatch, skip_time):
    monkeypatch.setattr("tapedeck.effects.calls.responder.CALL_SECONDS", 0.1)  # this shop makes no late call
    orders_by_token = {}

    def shop(asked, call):
        if asked.path == "/login":
            token = secrets.token_hex(16)
            orders_by_token[token] = []
            return {"access_token": token}
        token = asked.header("authorization").removeprefix("Bearer ")
        if token not in orders_by_token:
            return response({"error": "log in first"}, 401)
        if asked.path == "/logout":
            del orders_by_token[token]
            return {}
        orders_by_token[token].append("paid" if call("POST /charges", {"cents": 5}).status == 200 else "unpaid")
        return {"orders": orders_by_token[token]}

    def customer(ask):
        login = {"Authorization": "Bearer " + json_of(ask("POST /login"))["access_token"]}
        ask("POST /orders", headers=login)
        ask("POST /logout", headers=login)

    scenario = Scenario(shop)
    scenario.record(lambda _: {"charged": True}, customer)
    scenario.calibrate()
    with scenario.serving(shop) as target:
        new = tapedeck.add_case("suite", like="2", fail=["DEP=503"], target=target, reset="true")
    assert json_of(new.response) == {"orders": ["paid", "unpaid"]}
    assert read_suite(Path("suite")).cases[-2].id == new.id
    assert not scenario.differences()


@pytest.mark.parametrize(
    ("like", "flag", "message"),
    [
        ("1", "MAIL=503", "the suite has no dependency MAIL"),
        ("1", "PAY=200", "cannot be read"),
        ("2", "HOOKS=503", "makes no call to HOOKS"),
        ("", "PAY=503", "there is no request to add"),
    ],
)
def test_a_failure_that_cannot_happen_is_refused(suite, like, flag, message):
    with pytest.raises(tapedeck.TapedeckError, match=message):
        tapedeck.add_case(suite, like=like, fail=[flag], app_factory=rentals.Rentals)


def test_a_typed_case_borrows_answers_and_leaves_those_of_the_others_alone(suite):
    body = json.dumps({"hours": 9, "email": "a@b.test"})
    curl = ["curl", "/rentals", "--json", body, "-H", "Idempotency-Key: typed"]
    new = tapedeck.add_case(suite, curl, after="1", app_factory=rentals.Rentals)
    assert (new.response.status, len(new.calls), json.loads(new.calls[0].response.body)["cents"]) == (201, 4, 2250)
    assert len({json.loads(case.response.body)["hold"] for case in read_suite(suite).cases}) == 3
    tapedeck.assert_passed(replay())


def test_appended_cases_bring_their_calls(suite):
    with serve(rentals.Parties()) as parties:
        record("more.tape", f"PAY={parties.url}", f"HOOKS={parties.url}/hooks", hours=(0.5,))
    tapedeck.reduce_tapes("more.tape", suite, append=True)
    assert tapedeck.calibrate_suite(suite, app_factory=rentals.Rentals).new
    assert len(read_suite(suite).shared_calls) == 1
    tapedeck.assert_passed(replay())


def test_explain_show_and_audit_know_calls(suite, cli):
    explained = cli("explain", suite, 1).stdout
    assert "call.PAY[2]  POST /v1/ledger → 200 · writes · must follow call.PAY[1]" in explained
    assert "call.PAY[0].$.reference  an id" in explained
    shown = [json.loads(line) for line in cli("show", "t.tape", "--calls", "--json").stdout.splitlines()]
    assert [each["dependency"] for each in shown].count("HOOKS") == 2
    Path("tapedeck.toml").write_text('[[ignore]]\npath = "call.PAY.$.cents"\nreason = "prices move"')
    assert "prices move" in next(line for line in cli("audit", suite).stdout.splitlines() if "$.cents" in line)


def test_a_contract_shows_the_drift_of_a_provider(suite, cli):
    assert cli("contract", "build", "t.tape", "-o", "pay", "--dependency", "PAY").code == 0
    assert cli("contract", "check", "pay", "--tape", "t.tape", "--dependency", "PAY").code == 0
    parties = rentals.Parties()
    with serve(lambda request: {k: str(v) if k == "at" else v for k, v in parties(request).items()}) as drifted:
        record("later.tape", f"PAY={drifted.url}")
    outcome = cli("contract", "check", "pay", "--tape", "later.tape", "--dependency", "PAY")
    assert (outcome.code, "$.at" in outcome.stdout) == (1, True)
    assert "no dependency MAIL" in cli("contract", "build", "t.tape", "-o", "mail", "--dependency", "mail").stderr
