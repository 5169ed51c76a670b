from pathlib import Path

import pytest

import tapedeck
from tapedeck.storage.suite.folder import read_suite
from tests.curate.calibrate.kit import FRESH, Resettable, replayed
from tests.kit import serve
from tests.real.rig import Client
from tests.staging.garage import ACCOUNTS, Garage, drive


class Team:
    """Records the garage on staging's data, and runs every other command on CI's."""

    def __init__(self, cli):
        self.cli, self.requests = cli, []

    def record(self, tape="staging.tape", more=lambda _: None):
        with serve(Garage("staging")) as server, tapedeck.recording(tape, target=server.url) as url:
            drive(Client(url), more)

    def reduce(self, *flags, tape="staging.tape"):
        outcome = self.cli("reduce", tape, "-o", "suite", *flags)
        assert outcome.code == 0, outcome
        return outcome

    def calibrate(self, *flags, **how):
        with serve(Resettable(lambda: Garage("ci", **how))) as server:
            self.requests = server.requests
            return self.cli("calibrate", "suite", "--target", server.url, *FRESH, "--runs", 3, *flags)

    def replay(self, *flags, **how):
        with serve(Resettable(lambda: Garage("ci", **how))) as server:
            return replayed(self.cli, server.url, *flags)

    @property
    def cases(self):
        return read_suite(Path("suite")).cases


@pytest.fixture
def team(cli, monkeypatch, skip_time):
    Path("tapedeck.toml").write_text(ACCOUNTS)
    monkeypatch.setenv("TAPEDECK_SECRET_CI_PASSWORD", "ci-pass-0001")
    return Team(cli)


@pytest.fixture
def calibrated(team):
    team.record()
    team.reduce()
    outcome = team.calibrate()
    assert outcome.code == 0, outcome
    return team
