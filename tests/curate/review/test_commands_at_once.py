"""Any two commands may run at once on one suite. Each stores its whole change, or says that it stored nothing."""

import io
import multiprocessing
import random
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest

import tapedeck
from tapedeck.cli.app import run_command
from tapedeck.errors import FileError
from tests.curate.review.library import Library, record
from tests.kit import serve

PAIRS = 40
REFUSAL = "the suite was changed while this command ran"


class Command(NamedTuple):
    words: list[str]
    has_effect: Callable = lambda suite: True
    """Whether a suite shows what the command stores."""


class SeparateLibrary:
    """A library with a reset command of its own, so that two commands can each use one."""

    def __init__(self, name):
        self.marker, self.library = Path(name), Library()

    def __call__(self, asked):
        if self.marker.exists():
            self.marker.unlink()
            self.library = Library()
        return self.library(asked)


def run_at(moment, words):
    output = io.StringIO()
    time.sleep(max(moment - time.time(), 0))
    with redirect_stdout(output), redirect_stderr(output):
        return run_command(words), output.getvalue()


def quick_commands(mark, case):
    """`mark` is a word that no other command uses, and `case` the id of a case."""

    def is_tagged(suite):
        return any(mark in each.tags for each in suite.cases)

    def is_in_ledger(_):
        return any(entry.why == mark for entry in tapedeck.verify_ledger("suite").entries)

    return [
        Command(["case", "set", "suite", case, "--tag", mark], is_tagged),
        Command(["case", "retire", "suite", case, "--reason", mark], is_in_ledger),
        Command(["reduce", "more.tape", "-o", "suite", "--append"], lambda suite: len(suite.cases) > 14),
        Command(["verify", "suite"]),
        Command(["scan", "suite"]),
        Command(["explain", "suite", case]),
    ]


def commands_with_service(mark, server):
    service = ["--target", server.url, "--reset", f"touch {server.handler.marker}"]

    def has_new_case(suite):
        return any(case.request.target == f"/hours?for={mark}" for case in suite.cases)

    return [
        Command(["replay", "suite", *service]),
        Command(["calibrate", "suite", *service, "--reason", mark]),
        Command(["case", "add", "suite", *service, "--", "curl", f"/hours?for={mark}"], has_new_case),
    ]


def test_random_pairs_of_commands_lose_nothing(project):
    chance = random.Random(21)
    record("more.tape", more=True)
    first_cases = [case.id for case in project.suite.cases]
    stored = []
    with (
        serve(SeparateLibrary("one")) as one,
        serve(SeparateLibrary("two")) as two,
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool,
    ):
        for number in range(PAIRS):
            active = [case.id for case in project.suite.cases if not case.retired]
            pair = []
            for server, case in zip((one, two), chance.sample(active, 2), strict=True):
                mark = f"m{number}{server.handler.marker}"
                choices = quick_commands(mark, case)
                if chance.random() < 0.1:
                    choices = commands_with_service(mark, server)
                if len(active) < 8:
                    choices = [each for each in choices if "retire" not in each.words]
                pair.append(chance.choice(choices))
            moments = [time.time() + 0.01 + chance.random() / 100 for _ in pair]
            outcomes = list(pool.map(run_at, moments, [command.words for command in pair]))
            for command, (code, output) in zip(pair, outcomes, strict=True):
                assert code == 0 or REFUSAL in output, (pair, output)
                if code == 0:
                    stored.append(command)
            assert any(code == 0 for code, _ in outcomes)
            suite = project.suite
            assert [command.words for command in stored if not command.has_effect(suite)] == [], pair
            assert {case.id for case in suite.cases} >= set(first_cases)
    project.assert_sound()


def test_a_long_command_does_not_store_over_a_change_that_came_meanwhile(project):
    record("more.tape", more=True)
    appended = []

    def append_once(progress):
        if not appended:
            tapedeck.reduce_tapes("more.tape", "suite", append=True)
            appended.append(project.files)

    with pytest.raises(FileError, match=REFUSAL):
        options = {"target": project.server.url, "reset": "touch reset", "on_progress": append_once}
        tapedeck.add_case("suite", "curl /hours?day=1", **options)
    assert project.files == appended[0]


@pytest.mark.parametrize("damaged", ["get-hours.json", "suite.json"])
def test_force_keeps_a_suite_whose_pins_it_cannot_read(project, damaged):
    assert project.cli("case", "set", "suite", "1", "--pin").code == 0
    file = Path("suite", damaged)
    file.write_text("<<<<<<< ours\n" + file.read_text())
    before = project.files
    outcome = project.cli("reduce", "day.tape", "-o", "suite", "--force")
    assert (outcome.code, damaged in outcome.stderr, project.files) == (2, True, before)
