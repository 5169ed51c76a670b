from pathlib import Path

import pytest
from msgspec.structs import replace

from tapedeck.curate.review.merge_suites import insert_cases
from tapedeck.curate.review.parse_curl import read_curl
from tapedeck.errors import UsageError
from tapedeck.model.golden import goldens_with_results
from tests import kit
from tests.curate.review.library import record, stamp


def goldens(project):
    return {case.id: replace(case, seq=0) for case in project.suite.cases}


def test_a_merge_keeps_the_labels_and_adds_only_what_is_new(project):
    words = [
        "--name",
        "Hours",
        "--note",
        "opens late",
        "--tag",
        "a",
        "--tag",
        "b",
        "--provenance",
        "known-bug",
        "--pin",
    ]
    assert project.cli("case", "set", "suite", "11", *words).code == 0
    assert project.cli("case", "set", "suite", "11", "--untag", "a").code == 0
    assert project.cli("case", "retire", "suite", "4", "--reason", "no shelves").code == 0
    case = project.case(11)
    assert (case.name, case.note, case.tags, case.provenance) == ("Hours", "opens late", ("b",), "known-bug")
    assert "opens late" in project.cli("explain", "suite", "11").stdout
    before, files = goldens(project), project.files
    record("again.tape")
    assert "merged 0 new cases" in project.cli("reduce", "again.tape", "-o", "suite", "--append").stdout
    assert project.files == files
    record("more.tape", more=True)
    assert project.cli("reduce", "more.tape", "-o", "suite", "--append").code == 0
    new = [case.route for case in project.suite.cases if case.id not in before]
    assert new == ["GET /books/{id}/cover", "POST /login", "POST /books/{id}/renew"]
    project.assert_sound()
    assert "calibrated 3 new cases" in project("calibrate").stdout
    assert before.items() <= goldens(project).items()
    project.assert_sound("--strict")
    project.alter_answers(lambda a: a["body"].update(id=project.library.new_id(), due=stamp(86400)), "POST /books/")
    assert set(project.findings()) == {("$.id", "value"), ("$.due", "value")}


def test_new_cases_are_not_calibrated_on_a_build_that_changed(project):
    record("more.tape", more=True)
    project.cli("reduce", "more.tape", "-o", "suite", "--append")
    before = project.files
    for change in (lambda answer: answer["body"].update(fee=0), lambda answer: answer.update(status=500)):
        project.alter_answers(change, "GET /hours")
        outcome = project("calibrate", "--reason", "trust me")
        assert (outcome.code, "tapedeck review" in outcome.stderr, project.files) == (1, True, before), outcome


def test_a_boundary_case_gets_its_answer_from_the_baseline_and_survives_reduction(project):
    before = goldens(project)
    outcome = project(
        "case add", "--like", "6", "--name", "No title", "--", "curl", "--json", '{"title": ""}', "/books"
    )
    assert (outcome.code, "answers 422" in outcome.stdout) == (0, True), outcome
    seen = project.case(9).request
    line = f"curl -s https://old.example{seen.target}/cover -H 'Authorization: {seen.header('authorization')}'"
    outcome = project("case add", "--after", "9", "--", line)
    assert (outcome.code, "answers 200" in outcome.stdout) == (0, True), outcome
    assert before.items() <= goldens(project).items()
    project.assert_sound("--strict")
    project.cli("case", "set", "suite", "1", "--pin", "--note", "kept")
    assert "kept 3 pinned cases" in project.cli("reduce", "day.tape", "-o", "suite", "--force", "--keep-all").stdout
    pinned = [(case.response.status, case.name or case.note) for case in project.suite.cases if case.pinned]
    assert sorted(pinned) == [(200, ""), (200, "kept"), (422, "No title")]
    assert (outcome := project("calibrate")).code == 0, outcome
    project.assert_sound()


def test_a_write_that_disturbs_later_cases_is_not_added(project):
    before, write = project.files, ["--", "--json", '{"title": "Kim"}', "/books"]
    outcome = project("case add", "--like", "6", *write)
    assert (outcome.code, "--after a later case" in outcome.stdout, project.files) == (1, True, before)
    assert project("case add", "--like", "6", "--after", "13", *write).code == 0
    project.assert_sound()


def test_a_typed_secret_is_not_stored(project):
    outcome = project("case add", "--", "/about?api_key=k9zqTx1CanaryValue77", "-u", "kim:CanaryPassword9")
    assert outcome.code == 0, outcome
    assert "Canary" not in outcome.stdout + "".join(file.read_text() for file in Path("suite").rglob("*.json"))


def test_a_retired_case_is_not_judged_but_still_serves_others(project):
    project.alter_answers(lambda answer: answer["body"].update(new=1), "POST /login")
    assert project.cli("case", "retire", "suite", "5").code == 2
    assert project.cli("case", "retire", "suite", "5", "--reason", "being rewritten").code == 0
    project.assert_sound()
    assert "being rewritten" in project("replay", "--case", "5").stderr
    assert project.cli("case", "restore", "suite", "5", "--reason", "done").code == 0
    assert project("replay").code == 1


FORM, JSON = {"Content-Type": "application/x-www-form-urlencoded"}, {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("words", "asked"),
    [
        (["curl localhost:80/a?b=1 \\\r\n -sS -X delete"], kit.request("DELETE /a?b=1")),
        (["-I", "http://h"], kit.request("HEAD /")),
        (["/a b/é"], None),
        (["--url", "/a b/é"], kit.request("GET /a%20b/%C3%A9")),
        (["/a", "-d", "x=1", "--data-urlencode", "y=a b"], kit.request("POST /a", "x=1&y=a%20b", FORM)),
        (["/a?w=0", "-G", "-d", "x=1"], kit.request("GET /a?w=0&x=1")),
        (["/a", "-H", "Content-Type: application/json", "--data-raw", "@x"], kit.request("POST /a", "@x", JSON)),
        (["/a", "-u", "a:b"], kit.request("GET /a", headers={"Authorization": "Basic YTpi"})),
        (["/a", "-H", "X: 1\r\nY: 2"], None),
        (["/a", "-F", "x=1"], None),
        (["/a", "-b", "jar.txt"], None),
        (
            ["/a", "--json", "[1,", "--json", "2]"],
            kit.request("POST /a", "[1,2]", JSON | {"Accept": "application/json"}),
        ),
        (["curl '/a"], None),
    ],
)
def test_a_curl_command_is_parsed_into_a_request(words, asked):
    if asked:
        assert read_curl(words) == asked
    else:
        with pytest.raises(UsageError, match="the request"):
            read_curl(words)


def test_data_to_encode_is_read_from_a_file_unless_it_follows_an_equals_sign():
    Path("note.txt").write_text("a b\n")
    words = ["/a", *(f"--data-urlencode={each}" for each in ("x@note.txt", "@note.txt", "y=kim@note.txt", "z z"))]
    assert read_curl(words).body == b"x=a%20b%0A&a%20b%0A&y=kim%40note.txt&z%20z"


def ids_and_seqs(cases):
    return [(golden.id, case.seq) for case in cases for golden in goldens_with_results(case)]


def test_a_new_case_does_not_come_between_a_case_and_its_probe():
    old = [kit.case("POST /a", effects=(kit.probe("row"),)), kit.case(seq=2), kit.case(seq=9)]
    assert ids_and_seqs(insert_cases(old, {1: [kit.case(id="new")]})) == [
        ("case-1", 1), ("case-1+row", 1), ("new", 2), ("case-2", 3), ("case-9", 9),
    ]  # fmt: skip


def test_an_added_case_gets_its_probes(project):
    Path("tapedeck.toml").write_text('[[probe]]\nname = "about"\nroute = "GET /hours"\nget = "/about"\n')
    assert project("calibrate").code == 0
    hours = next(case for case in project.suite.cases if case.route == "GET /hours")
    assert project("case add", "--like", hours.id, "--", "curl", "/hours?day=0").code == 0
    ids = [name for name, seq in ids_and_seqs(project.suite.cases) if seq in (hours.seq, hours.seq + 1)]
    assert ids == [hours.id, f"{hours.id}+about", ids[2], f"{ids[2]}+about"]
    project.assert_sound()
