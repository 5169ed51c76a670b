"""Every command knows rows. What is checked here does not depend on the engine."""

import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

import tapedeck
from tapedeck.storage.suite.folder import read_suite
from tests import kit
from tests.effects.rows import club
from tests.effects.rows.club import findings

pytestmark = pytest.mark.parametrize("server", ["sqlite"], indirect=True)


def test_a_rule_can_ignore_a_table_or_a_column(on):
    rules = [f'[[ignore]]\npath = "{path}"\nreason = "known"\n' for path in ("rows.log", "rows.members.$.changed")]
    Path("tapedeck.toml").write_text("".join(rules))
    assert findings(tapedeck.replay_suite("suite", **on("logs twice", "reads write", "stale stamp"))) == []
    assert findings(tapedeck.replay_suite("suite", **on("no cascade"))) == [("rows.seats[*]", 1)]


def test_accepted_rows_are_added_changed_and_removed(on):
    changed = on("logs twice", "reads write", "stale stamp", "no cascade")
    assert tapedeck.replay_suite("suite", **changed).summary.exit_code == 1
    tapedeck.accept_findings("suite", "it is meant", everything=True)
    assert findings(tapedeck.replay_suite("suite", **changed)) == []
    assert not tapedeck.verify_ledger("suite").unrecorded


def test_a_row_that_a_job_no_longer_writes_fails_only_the_cases_of_that_job(on, monkeypatch):
    monkeypatch.setattr("tapedeck.effects.rows.waiting.CALL_SECONDS", 0.5)
    assert findings(tapedeck.replay_suite("suite", **on("job lost"))) == [("rows.trips[0].$.state", 2)]


def test_the_reports_name_the_table_the_column_and_the_row(on):
    report = tapedeck.replay_suite("suite", **on("password not stored"))
    (finding,) = report.findings
    assert (finding.path, finding.example.note) == ("rows.members[0].$.password", "the row with id 1")
    (case,) = [case for case in report.cases if case.verdict == "fail"]
    assert [row.address for row in case.rows if row.mark == "changed"] == [finding.path]
    file, _, line = finding.place.rpartition(":")
    assert '"password"' in Path(file).read_text().splitlines()[int(line) - 1]


def test_explain_and_the_audit_show_rows(on, cli):
    explained = cli("explain", "suite", "5").stdout
    assert "rows.members[0]  UPDATE id, password, changed" in explained
    audited = cli("audit", "suite", "--path", "rows.trips.$.state")
    assert audited.code == 0, audited.stderr
    assert "100" in audited.stdout


def test_a_single_case_is_judged_with_its_rows(on):
    assert findings(tapedeck.replay_suite("suite", cases=["6"], **on())) == []
    assert findings(tapedeck.replay_suite("suite", cases=["6"], **on("no cascade"))) == [("rows.seats[*]", 1)]


def test_a_new_case_gets_its_rows(on):
    like = read_suite(Path("suite")).cases[3]
    new = tapedeck.add_case("suite", """curl localhost/trips --json '{"member": 1, "boat": 2}'""", **on())
    assert [effect.route for effect in new.effects] == [effect.route for effect in like.effects]
    assert findings(tapedeck.replay_suite("suite", **on())) == []


def test_race_finds_a_lost_update_that_only_the_rows_show(on):
    only_trips = tapedeck.CaseSelection(routes=["POST /trips"])
    with kit.serve(None) as service:

        def race(*traits):
            database = on()["database"].replace("fixtures", "shared")
            reset = f"cp {on()['database'].removeprefix('sqlite:///')} {database.removeprefix('sqlite:///')}"
            subprocess.check_call(reset, shell=True)
            service.handler = club.Club(database, *traits)
            service.handler.close()
            return tapedeck.find_races("suite", only_trips, target=service.url, reset=reset, database=database)

        assert race().findings == []
        (finding,) = race("reads then writes").findings
    assert finding.example.words.startswith("change in trips of the updated boats: 7 in turn, ")


def test_calibrate_adds_rows_to_a_suite_that_has_none(server, fixtures):
    club.make_suite(club.fill(server.create("recorded")))
    club.fill(fixtures)

    numbers = count()

    def on_a_database_of_its_own():
        service = club.Club(club.fill(server.create(f"own_{next(numbers)}")))
        service.close()
        return service.wsgi

    tapedeck.calibrate_suite("suite", runs=3, app_factory=on_a_database_of_its_own)

    unjudged = tapedeck.replay_suite("suite", **club.build(fixtures, "no cascade"))
    assert (unjudged.summary.exit_code, "calibrate adds them" in unjudged.notes[0]) == (0, True)
    tapedeck.calibrate_suite("suite", runs=3, database_idle=1, **club.build(fixtures))
    assert findings(tapedeck.replay_suite("suite", **club.build(fixtures, "no cascade"))) == [("rows.seats[*]", 1)]


def test_pytest_fails_the_case_whose_rows_changed(on):
    Path("build.py").write_text(
        "import os\nfrom tests.effects.rows.club import Club\n"
        "def make():\n    return Club(os.environ['DATABASE_URL'], 'no cascade').wsgi\n"
    )
    flags = ["--tapedeck-app", "build:make()", "--tapedeck-database", on()["database"]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[3]), "."])}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "suite", *flags], env=environment, capture_output=True, text=True
    )
    assert "1 failed, 5 passed" in done.stdout
    assert "rows.seats" in done.stdout


def test_a_job_that_is_slower_in_later_runs_of_a_calibration_is_still_judged(server, fixtures):
    club.make_suite(club.fill(server.create("recorded_for_a_job")))
    first_run = iter(["quick job"])

    def make_club():
        return club.Club(os.environ["DATABASE_URL"], next(first_run, "slow job")).wsgi

    calibration = tapedeck.calibrate_suite(
        "suite", runs=3, database_idle=1, app_factory=make_club, database=club.fill(fixtures)
    )
    assert [table.name for table in calibration.suite.tables if table.background] == ["pulse"]
