"""Each test gets a copy of one calibrated suite, and its own library service on a port that the suite has not seen."""

import json
import os
import shutil
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from tapedeck.cli.app import run_command
from tapedeck.content.times import find_times, shift_time
from tapedeck.content.value_tree import replace_ranges
from tapedeck.curate.review.ledger import replace_all_goldens
from tapedeck.curate.review.store_reduction import with_holdout
from tapedeck.storage.suite.folder import open_suite, read_suite
from tests.curate.review.library import RESET, Library, record
from tests.kit import serve

_AGE = 40 * 86400


def _aged(case):
    """The case as if it had been calibrated weeks ago, so that a time taken from a later run stands out."""
    text = case.response.body.decode()
    times = (time for time in find_times(text) if time.unit == "second")
    body = replace_ranges(text, ((t.start, t.end, shift_time(text[t.start : t.end], t, -_AGE)) for t in times)).encode()
    return replace(case, started=case.started - _AGE, response=replace(case.response, body=body))


@pytest.fixture(scope="session")
def calibrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    ours = {name: value for name, value in os.environ.items() if not name.startswith("TAPEDECK_")}
    with chdir(folder), patch.dict(os.environ, ours, clear=True), serve(Library()) as server:
        record("day.tape")
        assert run_command(["reduce", "day.tape", "-o", "suite", "--keep-all"]) == 0
        assert run_command(["calibrate", "suite", "--target", server.url, "--reset", RESET]) == 0
        stored = open_suite(Path("suite"))
        aged = replace(stored.suite, cases=tuple(map(_aged, stored.suite.cases)))
        replace_all_goldens(stored, aged, "calibrate", "weeks ago")
    return folder


class Project:
    def __init__(self, cli, server):
        self.cli, self.server, self.library = cli, server, server.handler
        self.flags = ("--target", server.url, "--reset", RESET)

    def __call__(self, command, *argv):
        """Run a command on the suite and the service."""
        return self.cli(*command.split(), "suite", *self.flags, *argv)

    def alter_answers(self, change, start=""):
        self.library.alter_answers = lambda line, answer: change(answer) if line.startswith(start) else None

    def report(self, *argv):
        self("replay", "--report-json", "report.json", *argv)
        return json.loads(Path("report.json").read_bytes())

    def findings(self):
        return {(each["path"], each["kind"]): each["id"] for each in self.report()["findings"]}

    def accept(self, *argv):
        return self.cli("accept", "suite", "--reason", "meant", *(argv or ["--all"]))

    def case(self, seq):
        return next(case for case in self.suite.cases if case.seq == seq)

    def hold_out(self):
        replace_all_goldens(open_suite(Path("suite")), with_holdout(self.suite), "calibrate", "with a holdout")

    def assert_sound(self, *argv):
        for outcome in (self("replay", *argv), self.cli("verify", "suite")):
            assert outcome.code == 0, outcome.stdout + outcome.stderr

    @property
    def suite(self):
        return read_suite(Path("suite"))

    @property
    def files(self):
        return {file.name: file.read_text() for file in Path("suite").glob("*.json")}


@pytest.fixture
def project(calibrated, cli, skip_time):
    shutil.copytree(calibrated, ".", dirs_exist_ok=True)
    with serve(Library()) as server:
        yield Project(cli, server)
