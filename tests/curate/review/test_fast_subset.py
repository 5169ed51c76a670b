import itertools
import re
import time
from pathlib import Path

import yaml

HOOKS = Path(__file__).parents[3] / ".pre-commit-hooks.yaml"


def test_three_runs_within_the_budget_and_the_ten_slowest(project):
    assert project("budget").code == 2
    outcome = project("budget", "--max", "600")
    assert (outcome.code, "within the budget of 600 s" in outcome.stdout) == (0, True)
    assert len(project.server.requests) == 3 * 14
    assert sum(case.id in outcome.stdout for case in project.suite.cases) == 10


def test_over_the_budget_fails_or_warns(project):
    Path("tapedeck.toml").write_text("budget = 0.0001")
    outcomes = project("budget"), project("budget", "--warn")
    assert [(each.code, "over the budget" in each.stdout) for each in outcomes] == [(1, True), (0, True)]


def test_red_fails_at_once_even_with_warn(project):
    project.alter_answers(lambda answer: answer.update(status=500), "GET /hours")
    assert project("budget", "--max", "600", "--warn").code == 1
    assert len(project.server.requests) == 14


def test_the_fast_core_leaves_out_what_does_not_fit_and_the_hooks_run_it(project, monkeypatch):
    clock, lost = time.time, [0.0]  # the slow case moves the clock on, so that the test waits for nothing
    monkeypatch.setattr("time.time", lambda: clock() + lost[0])
    project.alter_answers(lambda answer: lost.__setitem__(0, lost[0] + 900), "GET /hours")
    outcome = project("budget", "--max", "600", "--core", "fast")
    assert outcome.stdout.splitlines()[1].endswith("GET /hours")
    routes = {case.route for case in project.suite.cases}
    assert {case.route for case in project.suite.cases if case.tags == ("fast",)} == routes - {"GET /hours"}
    Path("tapedeck.toml").write_text(f'target = "{project.server.url}"\nreset = "touch reset"')
    project.server.requests.clear()
    arguments = re.compile(r'(?:^tapedeck|exec "\$tapedeck") ([\w -]+)')
    hooks = {hook["id"]: arguments.search(hook["entry"])[1].split() for hook in yaml.safe_load(HOOKS.read_text())}
    assert [project.cli(*hooks[name], "suite").code for name in ("tapedeck-fast", "tapedeck-verify")] == [0, 0]
    assert "/hours" not in [asked.target for asked in project.server.requests]


def test_repeat_tells_flaky_from_changed(project):
    sizes = itertools.cycle("334")

    def change(line, answer):
        if line == "GET /shelf":
            answer["body"] = answer["body"].replace("3", next(sizes))
        if line == "GET /hours":
            answer["body"]["new"] = 1

    project.library.alter_answers = change
    report = project.report("--repeat", "3")
    assert {case["seq"]: case.get("flaky", False) for case in report["cases"] if case["verdict"] == "fail"} == {
        4: True,
        11: False,
    }
    outcome = project("replay", "--repeat", "3")
    assert outcome.code == 1
    assert f'flaky {project.case(4).id}: /shelf/size/text() differed in 1 of 3 runs: "3" → "4"' in outcome.stdout
    assert "1 case changed and 1 flaky" in outcome.stdout
    assert "1 difference in 1 case" in project.accept().stdout


def test_several_runs_of_writes_need_fresh_state(project):
    for argv in (["replay", "--repeat", "2"], ["budget", "--max", "9"]):
        outcome = project.cli(*argv, "suite", "--target", project.server.url)
        assert (outcome.code, "fresh state" in outcome.stderr, project.server.requests) == (2, True, [])


def test_a_core_that_would_be_empty_leaves_the_tags_alone(project):
    project.cli("case", "set", "suite", "1", "--tag", "fast")
    outcome = project("budget", "--max", "0.000001", "--core", "fast")
    assert (outcome.code, "no case fits" in outcome.stderr, project.case(1).tags) == (2, True, ("fast",))
