"""A tape from staging, calibrated on CI's data with nothing but the accounts."""

import json
from pathlib import Path

import pytest

from tapedeck.model.rules import Account
from tapedeck.model.suite import Mapped, Secret
from tapedeck.verdict.values.requests.accounts import assign_accounts
from tapedeck.verdict.values.requests.password_logins import Login
from tests.staging.garage import ACCOUNTS, DECLINED, STAGING_USERS


def test_the_suite_is_green_on_the_baseline_and_still_knows_who_may_see_what(calibrated):
    assert [case.id for case in calibrated.cases if case.skip] == []
    assert calibrated.replay() == (0, [])
    assert calibrated.replay(fault="any_car") == (
        1,
        [("GET /cars/{id}", "fail", ["status", "$.error", "$.id", "$.state"])],
    )
    assert calibrated.cli("scan", "suite").code == 0


def test_each_user_has_one_account_and_a_wrong_password_stays_wrong(team):
    team.record()
    team.reduce("--keep-all")
    assert team.calibrate().code == 0
    logins = [
        (json.loads(case.request.body)["email"], case.response.status) for case in team.cases if "login" in case.id
    ]
    assert logins == [("one@ci.test", 401), ("one@ci.test", 200), ("two@ci.test", 401), ("two@ci.test", 200)]
    assert not any(each in file.read_text() for file in Path("suite").glob("*.json") for each in ("ci-pass", "Stg-"))


def test_ids_are_mapped_by_owner_and_state_and_one_that_was_never_served_stays(team):
    team.record()
    team.reduce("--keep-all")
    assert team.calibrate().code == 0
    cars = [(case.request.target, case.response.status) for case in team.cases if case.route == "GET /cars/{id}"]
    (own, _), (others, _), never = cars[:3]
    assert cars[3:] == [(others, 200), (own, 404), never] and never == ("/cars/999999", 404)
    booked = [json.loads(case.request.body) for case in team.cases if case.response.status == 201]
    assert [each["car_id"] for each in booked] == [3, 4]
    assert len({each["service_id"] for each in booked}) == 2
    assert team.replay() == (0, [])
    bookmark = next(case for case in team.cases if case.request.target == own)
    assert f"car {own[-1]} of the baseline, for the recorded 7001" in team.cli("explain", "suite", bookmark.id).stdout


def test_a_name_in_a_path_that_came_from_a_list_is_mapped_too(team):
    team.record(more=lambda call: call("GET", f"/shelves/{call('GET', '/shelves').json[1]['name']}/parts"))
    team.reduce()
    assert team.calibrate().code == 0
    assert team.cases[-1].request.target == "/shelves/fixture/parts"
    assert team.replay() == (0, [])


def test_a_seed_rule_comes_before_the_mapping(team):
    Path("tapedeck.toml").write_text(ACCOUNTS + "[[seed]]\nrecorded = 7001\nseeded = 5\n")
    team.record()
    team.reduce("--keep-all")
    assert team.calibrate(cars_each=4).code == 0
    assert next(case for case in team.cases if case.route == "GET /cars/{id}").request.target == "/cars/5"


def test_a_future_date_follows_the_clock_of_the_service_and_a_past_one_stays(calibrated):
    assert calibrated.replay(days_ahead=30) == (0, [])
    days = {json.loads(case.request.body)["day"]: case.moving_dates for case in calibrated.cases if "book" in case.id}
    assert days.pop("2020-01-01") == () and set(days.values()) == {("$.day",)}
    Path("tapedeck.toml").write_text(ACCOUNTS + '[[shift]]\npath = "$.day"\nfixed = true\n')
    assert calibrated.replay(days_ahead=30)[0] == 1


def test_a_published_test_card_is_kept_with_its_outcome(calibrated):
    (declined,) = (case for case in calibrated.cases if case.response.status == 402)
    assert DECLINED.encode() in declined.request.body


def test_a_token_is_left_to_expire(team, skip_time):
    def use_a_short_token(call):
        email, password = next(iter(STAGING_USERS.items()))
        token = call("POST", "/login", 200, {"email": email, "password": password, "ttl": 1}).json["token"]
        skip_time(1.2)
        call("GET", "/cars", 401, headers={"Authorization": f"Bearer {token}"})

    team.record(more=use_a_short_token)
    team.reduce()
    assert team.calibrate().code == 0
    assert team.replay() == (0, [])
    assert [route for route, _, _ in team.replay(fault="no_expiry")[1]] == ["GET /cars"]


def test_all_that_cannot_be_mapped_is_listed_at_once_or_skipped(team):
    Path("tapedeck.toml").write_text(ACCOUNTS.rpartition("[[account]]")[0])
    team.record(more=lambda call: call("GET", "/archive"))
    team.reduce("--keep-all")
    outcome = team.calibrate()
    text = " ".join((outcome.stdout + outcome.stderr).split())
    assert outcome.code == 1 and not any(case.calibrated for case in team.cases)
    assert "no [[account]] is left for this user" in text and 'the service said: {"error": "wrong login"}' in text
    assert '[[account]] login = "…" secret = "CI_PASSWORD"' in text and "credential is refused" not in text
    assert team.calibrate("--skip-unmatched").code == 0
    assert any("no [[account]] is left" in case.skip for case in team.cases)
    code, others = team.replay()
    assert code == 0 and {verdict for _, verdict, _ in others} == {"skipped"}


def test_skipping_never_leaves_an_empty_suite(team, monkeypatch):
    monkeypatch.setenv("TAPEDECK_SECRET_CI_PASSWORD", "not-the-one")
    team.record()
    team.reduce()
    Path("tapedeck.toml").write_text(
        ACCOUNTS
        + "".join(f'[[exclude]]\ncase = "{c.id}"\nreason = "r"\n' for c in team.cases if c.response.status == 401)
    )
    outcome = team.calibrate("--skip-unmatched")
    assert outcome.code == 1 and "the baseline refuses the account one@ci.test" in outcome.stdout + outcome.stderr


def test_a_refusal_of_something_that_the_baseline_lacks_has_lost_its_point(team):
    team.record()
    team.reduce()
    outcome = team.calibrate("--skip-unmatched", cars_each=0)
    assert outcome.code == 0 and "lost the point" in outcome.stdout
    assert "no case creates car" in outcome.stdout and "[[seed]]" in outcome.stdout


def test_without_accounts_the_replaced_address_is_named_and_init_lists_the_users(team):
    Path("tapedeck.toml").unlink()
    team.record()
    reduced = team.reduce("--keep-all")
    assert "the logins of 2 users were replaced" in reduced.stdout and "next: tapedeck init suite" in reduced.stderr
    outcome = team.calibrate()
    assert outcome.code == 2 and "e-mail address" in outcome.stderr and "USER_1_PASSWORD" in outcome.stderr
    assert team.cli("init", "suite").code == 0
    assert Path("tapedeck.toml").read_text().count("# [[account]]") == 2


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ((), {"ann": "plain", "bob": "boss", "cy": "cy"}),
        ((Mapped("login", "dan", "plain"),), {"bob": "boss", "cy": "cy", "dan": "plain"}),
    ],
)
def test_accounts_go_by_name_by_what_the_suite_stored_and_by_role(stored, expected):
    roles = {"ann": (), "bob": ("Admin",), "cy": ("Admin",), "dan": ()}
    logins = [Login(name, Secret("x", "credential"), each, False) for name, each in roles.items()]
    accounts = [
        Account(login=name, secret="S", role=role) for name, role in (("plain", ""), ("boss", "admin"), ("cy", ""))
    ]
    assigned = assign_accounts(logins, accounts, stored)
    assert {login.name: account.login for login, account in assigned.items()} == expected
