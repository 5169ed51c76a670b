import io
import os
import pty
import subprocess
import sys

import pytest


@pytest.fixture
def red(project):
    def change(answer):
        answer["body"].pop("opened")
        answer["body"].update(fee=2, city="York")

    project.alter_answers(change, "GET /about")
    assert list(project.findings()) == [("$.opened", "removed"), ("$.fee", "value"), ("$.city", "added")]
    return project


def review(project, monkeypatch, typed, *argv):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    return project.cli("review", "suite", *argv)


def test_reject_accept_and_skip(red, monkeypatch):
    outcome = review(red, monkeypatch, "\nwhat\nR\nd\na\n\nfees went up\ns\n")
    assert outcome.code == 0
    assert all(part in outcome.stdout for part in ("[3/3]", "- $.fee  1.5", "+ $.fee  2", '$.name  "library"'))
    assert "\\n" not in outcome.stdout
    assert "$.fee: fees went up" in red.cli("verify", "suite", "--log").stdout
    assert red.accept().code == 0
    assert list(red.findings()) == [("$.opened", "removed")]


@pytest.mark.parametrize("typed", ["q\n", "", "\n\n", "a\n"])
def test_nothing_is_accepted_by_enter_or_without_a_reason(red, monkeypatch, typed):
    before = red.files
    assert "no golden was changed" in review(red, monkeypatch, typed).stdout
    assert red.files == before


def test_quitting_keeps_what_was_decided_on_a_real_terminal(red):
    ours, theirs = pty.openpty()
    os.write(ours, b"a\nq\n")
    argv = [sys.executable, "-m", "tapedeck", "review", "suite", "--reason", "nobody reads it"]
    try:
        done = subprocess.run(argv, stdin=theirs, capture_output=True, timeout=60)
    finally:
        os.close(ours)
        os.close(theirs)
    assert (done.returncode, b"2 findings still waiting" in done.stdout) == (0, True), done
    assert list(red.findings()) == [("$.fee", "value"), ("$.city", "added")]
