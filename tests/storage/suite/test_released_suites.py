"""Suites of the rentals service that earlier releases calibrated, with calls, probes and an accepted change.

The verdicts here are those that each release gave on the same builds.
"""

import json
import shutil
from pathlib import Path

import pytest

import tapedeck
from tapedeck.storage.suite.folder import read_suite
from tests.effects.calls import rentals
from tests.kit import serve

PROBES = """
[[probe]]
name = "again"
route = "POST /rentals"
get = "/rentals/{ID}"
values = { ID = "$.id" }

[[probe]]
name = "row"
route = "POST /rentals"
run = 'printf "%s\\n" "$ID" "$HOURS hours"; cat state'
values = { ID = "$.id", HOURS = "request.$.hours" }
"""
ROUTES = ["POST /rentals", "PROBE /again", "PROBE /row", "GET /rentals/{id}"] * 2
CHANGED = {
    1: [[], [], ["line 3"], []] * 2,
    2: [["call.PAY[0].$.cents"], ["call.PAY[0].query.locale"], ["line 3"], ["call.PAY[0].query.locale"]] * 2,
}


@pytest.fixture(params=[1, 2])
def version(request, monkeypatch):
    shutil.copytree(Path(__file__).with_name(f"format-{request.param}-rentals"), "suite")
    Path("tapedeck.toml").write_text(PROBES)
    Path("state").write_text("rented\n")
    with serve(rentals.Parties()) as parties:
        monkeypatch.setenv("DEPENDENCY_PAY_URL", parties.url)  # format 1 had no calls
        yield request.param


def differences(*traits):
    report = tapedeck.replay_suite("suite", app_factory=lambda: rentals.Rentals(*traits))
    assert [case.route for case in report.cases] == ROUTES
    assert {case.verdict for case in report.cases} <= {"pass", "fail"}
    return [[difference.path for difference in case.differences] for case in report.cases]


def stored_format():
    return json.loads(Path("suite/suite.json").read_bytes())["format"]


@pytest.mark.parametrize("is_stored_anew", [False, True])
def test_an_old_suite_verifies_and_gives_its_old_verdicts(version, is_stored_anew):
    ledger = tapedeck.verify_ledger("suite").entries
    if is_stored_anew:
        tapedeck.describe_cases("suite", ["1"], tags=["kept"])
    assert stored_format() == (3 if is_stored_anew else version)
    check = tapedeck.verify_ledger("suite")
    assert (check.unrecorded, [entry for entry in check.entries if entry.action != "migrate"]) == ([], ledger)
    assert read_suite(Path("suite")).cases[0].note == "probe row: read from the file"
    assert differences() == [[]] * 8
    Path("state").write_text("lost\n")
    assert differences("one-cent-more", "more-query") == CHANGED[version]


def test_an_old_suite_takes_an_accepted_change_and_a_calibration(version):
    Path("state").write_text("lost\n")
    differences("more-query")
    tapedeck.accept_findings("suite", "meant", everything=True)
    assert differences("more-query") == [[]] * 8
    tapedeck.calibrate_suite("suite", reason="again", app_factory=lambda: rentals.Rentals("more-query"))
    assert differences("more-query") == [[]] * 8
    assert tapedeck.verify_ledger("suite").unrecorded == []


@pytest.mark.parametrize(("file", "old"), [("probe-row.json", "2 hours"), ("post-rentals.json", '"status": 201')])
def test_an_edit_by_hand_stays_unrecorded_through_the_migration(version, file, old):
    path = Path("suite", file)
    path.write_text(path.read_text().replace(old, old.replace("2", "3"), 1))
    for _ in range(2):
        assert [(edit.case, edit.what) for edit in tapedeck.verify_ledger("suite").unrecorded] == [
            ("post-rentals-3958", "changed")
        ]
        tapedeck.describe_cases("suite", ["2"], tags=["other"])
    tapedeck.accept_edits("suite", "by hand")
    assert tapedeck.verify_ledger("suite").unrecorded == []


def test_a_lost_file_of_probes_is_still_noticed(version):
    Path("suite/probe-row.json").unlink()
    with pytest.raises(tapedeck.TapedeckError, match="missing 2 cases"):
        differences()
