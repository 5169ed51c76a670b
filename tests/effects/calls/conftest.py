"""A calibrated suite of the rentals service. The parties that it calls run only while it is recorded."""

import os
import shlex
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest

import tapedeck
from tests.effects.calls import rentals
from tests.kit import free_port, serve

HOOK_PATH = "/hooks/T0CANARY9x7Qw2Lm5Zr8Vb4N"


def started(*traits, port=None):
    """The options that run the service in a process of its own."""
    port = port or free_port()
    start = shlex.join([sys.executable, rentals.__file__, str(port), *traits])
    return {"target": f"http://127.0.0.1:{port}", "start": start}


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name}", value)]


def record(tape, *dependencies, hours=(2, 5), **options):
    with tapedeck.recording(tape, dependencies=dependencies, **options or started()) as url:
        rentals.drive(url, hours)


def replay(*traits, **options):
    return tapedeck.replay_suite("suite", app_factory=lambda: rentals.Rentals(*traits), **options)


def changes(report):
    return {(difference.path, difference.kind) for case in report.cases for difference in case.differences}


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rentals")
    clean = {name: value for name, value in os.environ.items() if not name.startswith("TAPEDECK_")}
    with chdir(folder), patch.dict(os.environ, clean | {"TAPEDECK_SECRET_HOOK": rentals.SIGNING_KEY}, clear=True):
        with serve(rentals.Parties()) as parties:
            record("t.tape", f"PAY={parties.url}", f"hooks={parties.url}{HOOK_PATH}")
        tapedeck.reduce_tapes("t.tape", "suite", keep_all=True)
        tapedeck.calibrate_suite("suite", app_factory=rentals.Rentals)
    return folder


@pytest.fixture
def suite(recorded, monkeypatch, skip_time):
    monkeypatch.setattr("tapedeck.effects.calls.responder.CALL_SECONDS", 1.0)  # the wait for a call that is missing
    shutil.copytree(recorded, ".", dirs_exist_ok=True)
    return Path("suite")
