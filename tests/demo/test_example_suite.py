"""The tape and suite in `tapes/`, replayed without the key or the password of their recording."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tapedeck.demo.shop import PASSWORD_VARIABLE
from tapedeck.storage.suite.folder import read_suite
from tests.kit import free_port

TAPES = Path(__file__).parents[2] / "tapes"


@pytest.fixture
def replay(cli, monkeypatch):
    shutil.copytree(TAPES, ".", dirs_exist_ok=True)
    monkeypatch.setenv(PASSWORD_VARIABLE, "another-password-42")

    def run(variant):
        port = free_port()
        start = shlex.join([sys.executable, "-m", "tapedeck.demo.shop", variant, str(port)])
        return cli(
            "replay", "shop", "--target", f"http://127.0.0.1:{port}", "--start", start, "--report-json", "r.json"
        )

    return run


def differences():
    cases = json.loads(Path("r.json").read_bytes())["cases"]
    return {(found["path"].rpartition(".")[2], found["kind"]) for case in cases for found in case["differences"]}


@pytest.mark.parametrize("variant", ["baseline", "faithful"])
def test_a_build_that_behaves_the_same_passes(replay, variant):
    outcome = replay(variant)
    assert outcome.code == 0, outcome


def test_the_careless_refactor_shows_its_four_bugs_and_nothing_else(replay):
    assert replay("careless").code == 1
    assert differences() == {
        ("coupon", "removed"),
        ("total", "band"),
        ("status", "value"),
        ("cache-control", "removed"),
    }


def test_the_faithful_refactor_needs_the_band(replay):
    Path("tapedeck.toml").unlink()
    assert replay("faithful").code == 1
    assert differences() == {("total", "value")}


def test_the_password_is_demanded_by_name(replay, monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE)
    outcome = replay("baseline")
    assert outcome.code == 2
    assert PASSWORD_VARIABLE in outcome.stderr


def test_the_suite_comes_from_the_tape(cli):
    assert cli("reduce", TAPES / "shop.tape", "-o", "again").code == 0
    rebuilt, committed = (
        [(case.seq, case.route) for case in read_suite(path).cases] for path in (Path("again"), TAPES / "shop")
    )
    assert rebuilt == committed
    assert len(committed) >= 15
