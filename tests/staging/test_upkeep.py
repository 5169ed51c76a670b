"""A suite over months: more tapes, accepted changes, and either build."""

from pathlib import Path

import pytest

from tests.curate.calibrate.kit import FRESH, Resettable
from tests.kit import serve
from tests.staging.garage import ACCOUNTS, Garage


def review(call):
    call("POST", "/reviews", 400, {"stars": 9})


def files():
    return {path: path.read_bytes() for path in Path("suite").rglob("*.json")}


def test_the_same_tape_or_the_same_traffic_adds_nothing(calibrated):
    before = files()
    assert "none shows anything new" in calibrated.reduce("--append").stdout
    calibrated.record("again.tape")
    calibrated.reduce("--append", tape="again.tape")
    assert files() == before


def test_a_later_tape_adds_what_is_new_and_leaves_the_old_cases_alone(calibrated):
    old = calibrated.cases
    calibrated.record("later.tape", review)
    calibrated.reduce("--append", tape="later.tape")
    assert calibrated.calibrate().code == 0
    assert calibrated.cases[: len(old)] == old
    assert calibrated.cases[-1].route == "POST /reviews" and len(calibrated.cases) < 2 * len(old)
    assert calibrated.replay() == (0, [])


@pytest.mark.parametrize("baseline", ["", "status_422"])
def test_after_an_accepted_change_new_cases_calibrate_on_either_build(calibrated, baseline):
    assert calibrated.replay(fault="status_422")[0] == 1
    assert calibrated.cli("accept", "suite", "--all", "--reason", "422 is meant").code == 0
    calibrated.record("later.tape", review)
    calibrated.reduce("--append", tape="later.tape")
    assert calibrated.calibrate("--reason", "month two", fault=baseline).code == 0
    assert calibrated.replay(fault="status_422") == (0, [])
    assert calibrated.calibrate(fault="status_422").code == 0
    assert (calibrated.cases[-1].response.status, calibrated.cases[-1].allowed) == (422, ())
    assert ("POST /bookings", "fail", ["status"]) in calibrated.replay()[1]


def test_a_build_with_a_change_that_nobody_accepted_is_no_baseline(calibrated):
    calibrated.record("later.tape", review)
    calibrated.reduce("--append", tape="later.tape")
    assert calibrated.calibrate(fault="any_car").code == 1
    assert not calibrated.cases[-1].calibrated


def test_the_holdout_names_an_accepted_change_and_still_warns_of_another(team):
    team.record(more=lambda call: [review(call) for _ in range(3)])
    team.reduce("--keep-all", "--holdout")
    assert team.calibrate().code == 0
    team.replay(fault="status_422")
    assert team.cli("accept", "suite", "--all", "--reason", "422 is meant").code == 0
    assert team.replay("--split", "all", fault="status_422")[0] == 1
    report = Path("report.json").read_text()
    assert "accepted in the canary (422 is meant)" in report and "Revert" not in report


def test_a_new_probe_costs_one_whole_replay_and_then_only_what_it_needs(calibrated):
    Path("tapedeck.toml").write_text(
        ACCOUNTS + '[[probe]]\nname = "left"\nroute = "GET /cars"\nget = "/services?page=9"\n'
    )
    assert calibrated.calibrate().code == 0
    by_id = [each for each in calibrated.requests if each.target.startswith("/cars/")]
    assert len(by_id) == sum(case.route == "GET /cars/{id}" for case in calibrated.cases) > 0
    assert calibrated.replay() == (0, [])


def test_a_contract_from_staging_holds_on_the_thin_data_of_ci(calibrated):
    assert calibrated.cli("contract", "build", "staging.tape", "-o", "contracts").code == 0
    Path("tapedeck.toml").write_text(ACCOUNTS + '[[exclude]]\nroute = "GET /services"\nreason = "slow"\n')
    with serve(Resettable(lambda: Garage("ci"))) as server:
        assert (
            calibrated.cli("contract", "check", "contracts", "--suite", "suite", "--target", server.url, *FRESH).code
            == 0
        )
