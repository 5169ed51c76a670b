import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import tapedeck
from tapedeck.curate.review.ledger import find_unrecorded_edits, replace_all_goldens, save_change
from tapedeck.storage.suite.folder import open_destination, open_suite, read_suite
from tapedeck.storage.suite.ledger import case_digest
from tests import kit


def git(*argv):
    subprocess.run(["git", *argv], check=True, capture_output=True)


def edit(name, old, new):
    file = Path("suite", name)
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_reduced_suite_verifies_and_has_the_same_bytes_each_time(project):
    for argv in (["one"], ["two"], ["two", "--force"]):
        assert project.cli("reduce", "day.tape", "-o", *argv).code == 0
    one, two = ({file.name: file.read_bytes() for file in Path(name).rglob("*.json")} for name in ("one", "two"))
    assert one == two
    assert project.cli("verify", "one").code == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [('"from": 9', '"from": 8'), ('"calibrated": true', '"calibrated": true, "skip": "red"'),
     ('"calibrated": true', '"calibrated": true, "noise": {"$.days": "varies"}')],
)  # fmt: skip
def test_an_edit_by_hand_fails_until_it_is_in_the_ledger(project, old, new):
    edit("get-hours.json", old, new)
    outcome = project.cli("verify", "suite")
    assert (outcome.code, "changed without an entry   suite/get-hours.json:" in outcome.stdout) == (1, True)
    assert project.accept("--edits").code == 0
    assert project.cli("verify", "suite").code == 0


def test_a_removed_case_and_a_removed_ledger_fail(project):
    Path("suite/get-hours.json").unlink()
    outcome = project.cli("verify", "suite")
    assert (outcome.code, "removed without an entry" in outcome.stdout) == (1, True)
    shutil.rmtree("suite/ledger")
    assert project.cli("verify", "suite").code == 1


def test_notes_and_line_endings_may_change_without_an_entry(project):
    edit("get-hours.json", '"calibrated": true', '"calibrated": true, "note": "see the door"')
    for file in Path("suite").rglob("*.json"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert project.cli("verify", "suite").code == 0


def test_accepting_does_not_hide_an_earlier_edit_by_hand(project):
    edit("get-hours.json", '"first"', '"second"')
    project.alter_answers(lambda answer: answer["body"].update(new=1), "GET /hours")
    assert project.accept("--finding", project.findings()["$.new", "added"]).code == 0
    assert project.cli("verify", "suite").code == 1


def test_a_value_may_change_back(project):
    for change in (lambda answer: answer["body"].update(new=1), lambda answer: None):
        project.alter_answers(change, "GET /hours")
        project("replay")
        assert project.accept().code == 0
        project.assert_sound()


def test_two_branches_merge_cleanly_and_the_ledger_says_who_and_why(project):
    git("init", "-b", "main")
    for name, value in (("user.name", "Tester"), ("user.email", "t@example.com"), ("commit.gpgsign", "false")):
        git("config", name, value)
    git("add", "suite")
    git("commit", "-m", "suite")
    for route in ("hours", "about"):
        git("checkout", "-b", route, "main")
        project.alter_answers(lambda answer: answer["body"].update(new=1), f"GET /{route}")
        project("replay")
        assert project.cli("accept", "suite", "--all", "--reason", f"more {route}").code == 0
        git("add", "suite")
        git("commit", "-m", route)
    git("merge", "hours", "-m", "both")
    project.library.alter_answers = lambda line, a: (
        a["body"].update(new=1) if line in ("GET /hours", "GET /about") else None
    )
    project.assert_sound()
    entry = open_suite(Path("suite")).read_ledger()[-2]
    assert (entry.who, entry.why, entry.changes[0].what) == ("Tester", "more hours", ("$.new  absent → 1",))
    assert entry.when


def test_the_format_of_entries_and_digests_is_frozen(cli):
    shutil.copytree(Path(__file__).parent / "format-1", "suite")
    assert cli("verify", "suite", "--log").code == 0
    assert case_digest(kit.case("GET /a", {"n": 2})) == open_suite(Path("suite")).read_ledger()[-1].changes[0].after
    [*_, file] = sorted(Path("suite/ledger").iterdir())
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 4}))
    outcome = cli("verify", "suite")
    assert (outcome.code, "upgrade" in outcome.stderr) == (2, True)


@pytest.mark.parametrize("argv", [["replay"], ["replay", "--case", "1"], ["budget", "--max", "60"], ["calibrate"]])
def test_a_suite_that_lost_a_case_is_not_run_until_the_ledger_says_why(project, argv):
    Path("suite/get-hours.json").unlink()
    outcome = project(*argv)
    assert (outcome.code, "that its ledger lists: get-hours" in outcome.stderr) == (2, True)
    assert (project.cli("audit", "suite").code, project.server.requests) == (2, [])
    assert project.accept("--edits").code == 0
    project.assert_sound()


@pytest.mark.parametrize("failure", [KeyboardInterrupt, SystemExit])
def test_goldens_and_their_entry_are_written_together_wherever_the_write_stops(monkeypatch, failure):
    old, new = (kit.suite(kit.case("GET /a", {"n": n}), kit.case("GET /b", {"n": n}, 2)) for n in (1, 2))
    real_replace, outcomes = Path.replace, set()
    for stop in range(8):
        path, calls = Path(f"suite-{stop}"), iter(range(stop, -99, -1))
        replace_all_goldens(open_destination(path), old, "reduce", "")

        def stop_once(source, target, calls=calls):
            if next(calls) == 0:
                raise failure
            return real_replace(source, target)

        with monkeypatch.context() as patch, suppress(failure):
            patch.setattr(Path, "replace", stop_once)
            save_change(open_suite(path), new, "accept", "meant")
        assert failure is SystemExit or not list(path.glob(".*"))
        stored = read_suite(path)
        assert find_unrecorded_edits(open_suite(path)) == []
        outcomes.add((stored == new, len(open_suite(path).read_ledger())))
    assert outcomes == {(False, 1), (True, 2)}


@pytest.mark.parametrize("error", [KeyError, OSError])
def test_a_user_without_any_name_can_change_a_suite(project, monkeypatch, error):
    def no_name():
        raise error

    monkeypatch.setattr("getpass.getuser", no_name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)
    tapedeck.retire_cases("suite", ["5"], "being rewritten")
    assert tapedeck.verify_ledger("suite").entries[-1].who == "unknown"
