"""Every test runs in a folder of its own, with none of the settings of whoever runs it."""

import gc
import os
import time
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from tapedeck.cli import _ALLOCATIONS_PER_COLLECTION
from tapedeck.cli.app import COMMANDS, build_command_tree, run_command
from tests.verdict.values.trial import Trial

_CLEARED = ("CI", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "COLUMNS")
_FIRST_TO_START = (
    "tests/test_docs", "tests/effects/rows/test_verdicts", "tests/effects/calls/test_gate",
    "tests/effects/mail/test_replay", "tests/effects/rows/test_commands", "tests/curate/extend/test_run",
    "tests/cli/test_demo", "tests/effects/calls/test_re", "tests/verdict/values/test_made_up_services",
    "tests/staging/", "tests/effects/", "tests/checks/race/", "tests/checks/gate/", "tests/curate/",
    "tests/report/test_html_report", "tests/storage/suite/test_released_suites", "tests/test_",
    "tests/redact/test_prefilter", "tests/verdict/values/", "tests/transport/",
)  # fmt: skip
_COMMAND_NAMES = {name for name, _, _ in COMMANDS}
_trees = {}


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Calibrations wait for the clock to move and for late calls, so one worker cannot keep a core busy."""
    return 6 * os.cpu_count()


def pytest_configure():
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


def pytest_collection_finish():
    """The libraries and the collected tests stay to the end, so the garbage collector need not go through them."""
    gc.freeze()


def pytest_sessionfinish():
    """The same goes for all that is left when the process ends."""
    gc.freeze()


def pytest_collection_modifyitems(items):
    """Start the files that last longest first, so that the quick tests run during their waits."""
    items.sort(key=lambda item: [not item.nodeid.startswith(start) for start in _FIRST_TO_START])


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # only a power cut could tell, and each call waits for the disk
    for name in list(os.environ):
        if name.startswith("TAPEDECK_") or name in _CLEARED:
            monkeypatch.delenv(name)


def _tree_built_once(argv):
    """A real process builds the flags of its command once too."""
    if argv[0] not in _COMMAND_NAMES:
        return build_command_tree(argv)
    if argv[0] not in _trees:
        _trees[argv[0]] = build_command_tree(argv)
    return _trees[argv[0]]


@pytest.fixture
def cli(capfd, monkeypatch):
    """Run `tapedeck` in this process: `cli("show", tape)`. An unexpected exception propagates to the test."""
    monkeypatch.setattr("tapedeck.cli.app.build_command_tree", _tree_built_once)

    def invoke(*argv):
        capfd.readouterr()
        code = run_command([str(word) for word in argv])
        return Outcome(code, *capfd.readouterr())

    return invoke


@pytest.fixture
def skip_time(monkeypatch):
    """A function that moves the clock on. A pause before a case moves it too, and so takes no time.

    Only this process sees that clock, so a service that shows times must run in it.
    """
    real_time, skipped = time.time, [0.0]

    def skip(seconds):
        skipped[0] += seconds

    async def sleep(seconds):
        skip(seconds)

    monkeypatch.setattr("time.time", lambda: real_time() + skipped[0])
    monkeypatch.setattr("tapedeck.replay.sender.sleep", sleep)
    return skip


@pytest.fixture
def trial(cli, skip_time):
    with ExitStack() as stack:
        yield Trial(cli, stack)
