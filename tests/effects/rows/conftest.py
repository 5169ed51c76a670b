import os
import shutil
import tempfile
from contextlib import chdir
from itertools import count
from unittest.mock import patch

import pytest

import tapedeck
from tests.database_servers import ENGINES, database_server, is_installed
from tests.effects.rows import club
from tests.kit import NO_SYSTEM_CAS

_NUMBERS = count()


@pytest.fixture(scope="module", params=ENGINES)
def server(request):
    """Each engine in turn. CI requires them all."""
    if not is_installed(request.param):
        give_up = pytest.fail if os.environ.get("REQUIRE_DATABASE_SERVERS") else pytest.skip
        give_up(f"no {request.param} server is installed")
    with database_server(request.param) as running, patch.dict(os.environ, NO_SYSTEM_CAS):
        yield running


@pytest.fixture(scope="module", autouse=True)
def patience_for_a_busy_machine():
    """The club's job takes 0.05 s. Beside other tests, it can take longer than a first run waits for it."""
    with patch("tapedeck.effects.rows.waiting._QUIET_SECONDS_AFTER_UNKNOWN_WRITE", 0.7):
        yield


@pytest.fixture
def fixtures(server):
    """The URL of a new, empty database."""
    return server.create(f"fixtures_{next(_NUMBERS)}")


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    """Copies of SQLite files go there, so no test sees another's."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))


@pytest.fixture(scope="module")
def calibrated(server, tmp_path_factory):
    """The folder with the suite, and the URL of the fixtures."""
    folder = tmp_path_factory.mktemp("club")
    fixtures = club.fill(server.create("fixtures"))
    with chdir(folder):
        club.make_suite(club.fill(server.create("staging")))
        tapedeck.calibrate_suite("suite", runs=3, database_idle=1, **club.build(fixtures))
    return folder, fixtures


@pytest.fixture
def on(calibrated):
    """Gives the options for a build with some traits. The test has a suite of its own."""
    folder, fixtures = calibrated
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    return lambda *traits: club.build(fixtures, *traits)
