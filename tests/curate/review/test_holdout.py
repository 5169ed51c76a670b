from pathlib import Path
from xml.etree import ElementTree

from tapedeck.storage.suite.folder import read_suite
from tests.curate.reduce.tape_and_reduce import call, taped
from tests.curate.review.library import record
from tests.kit import case, suite, write_suite


def held(path="suite"):
    return [case.seq for case in read_suite(Path(path)).cases if case.split == "holdout"]


def second_book_only(answer):
    if answer["status"] == 200 and answer["body"].get("title") == "Ulysses":
        answer["body"]["title"] = "Unseen"


def test_every_third_case_is_held_out_and_a_small_suite_is_refused(project):
    assert project.cli("reduce", "day.tape", "-o", "new", "--keep-all", "--holdout").code == 0
    assert held("new") == [3, 6, 9, 12]
    assert project.cli("verify", "new").code == 0
    project.cli("case", "retire", "suite", "1", "2", "3", "--reason", "gone")
    outcome = project.cli("reduce", "day.tape", "-o", "suite", "--append", "--holdout")
    assert (outcome.code, "collect more" in outcome.stderr) == (2, True), outcome


def test_a_closed_holdout_is_sent_and_shows_nowhere(project):
    project.hold_out()

    def change(line, answer):
        if line == "POST /books" and answer["body"]["title"] == "Emma":
            answer["body"]["title"] = "Unseen"
        if line == "GET /hours":
            answer["body"]["new"] = 1

    project.library.alter_answers = change
    outcome = project("replay", "--report-json", "r.json", "--report-html", "r.html", "--report-junit", "r.xml")
    assert "the holdout is closed: 4 cases" in outcome.stdout
    assert "9 passed, 1 failed" in outcome.stdout
    assert [asked.target for asked in project.server.requests].count("/books") == 3
    [proposal] = Path(".tapedeck/proposals").iterdir()
    assert '"status": 201' in proposal.read_text()
    assert proposal.read_text().count('"status": 201') == 1
    assert "Unseen" not in outcome.stdout + outcome.stderr + "".join(file.read_text() for file in Path().glob("r.*"))
    assert "--split all" in project("replay", "--case", "6").stderr


def test_a_change_fitted_to_the_canary_is_reported_and_not_accepted(project):
    project.hold_out()
    project.alter_answers(second_book_only, "GET /books/")
    assert project("replay").code == 0
    outcome = project("replay", "--split", "all")
    assert outcome.code == 1
    assert "canary: 10 passed, 0 failed; holdout: 3 passed, 1 failed" in outcome.stdout
    assert "fitted to the visible cases. Revert" in outcome.stdout
    assert f"--case {project.case(9).id} --split all" in outcome.stdout
    report = project.report("--split", "all")
    assert report["summary"]["splits"] == {"canary": {"pass": 10}, "holdout": {"pass": 3, "fail": 1}}
    assert [report["summary"][count] for count in ("passed", "failed")] == [None, None]
    assert [case["seq"] for case in report["cases"] if case["split"] == "holdout"] == [3, 6, 9, 12]
    assert [case["seq"] for case in project.report("--split", "holdout")["cases"]] == [3, 6, 9, 12]
    before = project.files
    for choice in (["--all"], ["--case", "9"], ["--finding", report["findings"][0]["id"]]):
        outcome = project.accept(*choice)
        assert (outcome.code, "holdout" in outcome.stderr, project.files) == (2, True, before)


def test_the_holdout_changes_only_by_calibration_with_a_reason(project):
    project.hold_out()
    project.alter_answers(
        lambda answer: answer["body"].update(shelf="north") if "title" in answer["body"] else None, "GET /books/"
    )
    project("replay", "--split", "all")
    before = project.files
    outcome = project("calibrate", "--reason", "too early")
    assert (outcome.code, "does not pass the canary" in outcome.stdout, project.files) == (1, True, before)
    assert project.case(9).id not in outcome.stdout
    assert project.accept().code == 0
    accepted = project.files
    outcome = project("calibrate")
    assert (outcome.code, project.case(9).id in outcome.stdout, project.files) == (0, False, accepted)
    assert project("replay", "--split", "all").code == 1
    assert project("calibrate", "--reason", "books have a shelf").code == 0
    assert [name for name, text in project.files.items() if text != accepted[name]] == ["get-books-id.json"]
    project.assert_sound("--split", "all")
    assert "books have a shelf" in project.cli("verify", "suite", "--log").stdout


def test_an_edit_of_the_holdout_is_not_entered(project):
    project.hold_out()
    file = Path("suite/get-books-id.json")
    file.write_text(file.read_text().replace("Ulysses", "Unseen"))
    assert project.accept("--edits").code == 2
    assert project.cli("verify", "suite").code == 1


def test_the_assignment_survives_a_merge_and_extends_to_new_cases(project):
    project.hold_out()
    before = {case.id: case.split for case in project.suite.cases}
    record("more.tape", more=True)
    assert project.cli("reduce", "more.tape", "-o", "suite", "--append").code == 0
    after = {case.id: case.split for case in project.suite.cases}
    assert before.items() <= after.items()
    assert list(after.values()).count("holdout") == len(after) // 3


def test_a_check_of_contracts_leaves_the_holdout_closed(project):
    project.hold_out()
    assert project.cli("contract", "build", "day.tape", "-o", "contracts").code == 0
    project.alter_answers(
        lambda answer: answer["body"].update(title=7) if answer["body"].get("title") == "Ulysses" else 0, "GET /books/"
    )
    check = ("contract", "check", "contracts", "--suite", "suite", *project.flags)
    closed = project.cli(*check)
    assert (closed.code, "the holdout is closed: 4 cases" in closed.stdout) == (0, True), closed
    assert project.cli(*check, "--split", "all").code == 1


def test_reducing_anew_does_not_move_a_case_to_the_other_split(project):
    project.cli("case", "retire", "suite", "1", "--reason", "gone")
    project.hold_out()
    assert project.cli("reduce", "day.tape", "-o", "suite", "--keep-all", "--holdout", "--force").code == 0
    assert held() == [4, 7, 10, 13]


def test_only_all_the_shards_together_can_show_that_a_change_is_fitted_to_the_canary(project):
    project.hold_out()
    project.alter_answers(second_book_only, "GET /books/")
    shards = [project("replay", "--split", "all", "--shard", f"{n}/2", "--report-json", f"{n}.json") for n in (1, 2)]
    assert sorted((each.code, "fitted" in each.stdout) for each in shards) == [(0, False), (1, False)]
    assert "fitted" in project.cli("merge", "1.json", "2.json", "--report-junit", "r.xml").stdout
    root = ElementTree.parse("r.xml").getroot()
    assert [each.get("tests") for each in (root, *root)] == [None, "10", "4"]


def test_the_audit_scores_the_holdout_and_quotes_none_of_its_values(cli):
    cases = case("GET /a", {"word": "Seen"}), case("GET /b", {"word": "Unseen"}, 2, split="holdout")
    write_suite(suite(*cases), Path("suite"))
    said = cli("audit", "suite", "--route", "*").stdout
    assert [part in said for part in ("case-2 (holdout)", "in 2 cases", "Seen", "Unseen")] == [True, True, True, False]


def test_reducing_anew_says_that_it_drops_the_holdout(cli):
    taped(
        [
            call(f"GET /{word}", answer={word: 1})
            for word in ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "jay", "koi", "owl", "pig"]
        ]
    )
    assert cli("reduce", "t.tape", "-o", "held", "--keep-all", "--holdout").code == 0
    assert "had 4 cases in a holdout, and this one has none" in cli("reduce", "t.tape", "-o", "held", "--force").stdout
