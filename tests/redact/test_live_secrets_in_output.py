"""A live token that the candidate sends back reaches no report, proposal or log."""

import sys
from pathlib import Path

import pytest

from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.model.settings import RedactRules
from tests.kit import exchange, free_port, request, response, serve
from tests.redact.independent_leak_check import holds

TAPED, LIVE, PASSWORD = "Zq8fK2mXw91LbT4vRn7c", "Hn3cV7pYd05RsW6gEj2a", "live/pass word+9"


@pytest.fixture(autouse=True)
def recorded(cli, monkeypatch):
    monkeypatch.setenv("TAPEDECK_SECRET_LOGIN", "staging-pass-7")
    with TapeBuilder(Path("t.tape"), RedactRules()) as builder:
        builder.add(exchange(request("POST /login", {"password": "staging-pass-7"}), {"token": TAPED}))
        builder.add(exchange(request("GET /me", headers={"Authorization": f"Bearer {TAPED}"}), {"id": 1}))
        builder.seal()
    assert cli("reduce", "t.tape", "-o", "suite").code == 0
    monkeypatch.setenv("TAPEDECK_SECRET_LOGIN", PASSWORD)


def assert_nothing_shows(outcome):
    written = [file.read_text("latin-1") for file in Path().rglob("*") if file.is_file()]
    for line in "\n".join((outcome.stdout, outcome.stderr, *written)).splitlines():
        assert not holds(line, LIVE) and not holds(line, PASSWORD), line


@pytest.mark.parametrize(
    ("login", "me"),
    [
        ({"token": LIVE}, {"id": 1, "debug": f"got {LIVE} for {PASSWORD}", LIVE: 1}),
        ({"token": LIVE}, response(f"Traceback: KeyError({LIVE!r})", 500, {"X-Echo": LIVE})),
        ({"ref": LIVE}, {"id": 1}),
        ({"token": None, "ref": LIVE}, {"id": 1}),
        ({"token": {"ref": LIVE}}, {"id": 1}),
        ({"token": "", "note": f"use {LIVE} now"}, {"id": 1}),
        (response(LIVE), {"id": 1}),
    ],
    ids=["echo", "crash", "moved", "null left", "wrapped", "in a sentence", "bare"],
)
def test_a_live_token_is_in_no_output(cli, login, me):
    with serve(lambda sent: login if sent.target == "/login" else me) as server:
        outcome = cli("replay", "suite", "--target", server.url, "--report-json", "r.json")
    assert outcome.code == 1
    assert_nothing_shows(outcome)


def test_the_output_of_a_service_that_dies_is_scrubbed(cli):
    Path("dies.py").write_text(
        "import os\nprint('starting with', os.environ['TAPEDECK_SECRET_LOGIN'])\n"
        f"print('api_key=' + {LIVE[::-1]!r}[::-1])\nraise SystemExit(1)"
    )
    start = f"{sys.executable} -S dies.py"
    outcome = cli("replay", "suite", "--target", f"http://127.0.0.1:{free_port()}", "--start", start)
    assert outcome.code == 3 and "starting with" in outcome.stderr and "api_key=" in outcome.stderr
    assert_nothing_shows(outcome)
