import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tapedeck.builds.readiness import accepts_connections
from tapedeck.model.settings import Settings
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.replay.single_pass import check_before_sending
from tests.kit import case, free_port, serve, suite, write_suite


def stored(*cases):
    write_suite(suite(*cases), Path("suite"))
    return "suite"


def closed_port():
    return f"http://127.0.0.1:{free_port()}"


@pytest.mark.parametrize(
    ("cases", "flags", "counts"),
    [
        ((), [], "0 in the suite, 0 selected"),
        ((case(),), ["--route", "/none"], "1 in the suite, 0 selected"),
        ((case(),), ["--tag", "none"], "1 in the suite, 0 selected"),
        ((case(skip="gone"),), [], "1 selected, 1 skipped"),
    ],
)
def test_nothing_to_judge_is_no_pass(cli, cases, flags, counts):
    outcome = cli("replay", stored(*cases), "--target", closed_port(), *flags)
    assert outcome.code == 2 and counts in outcome.stderr


@pytest.mark.parametrize("flags", [[], ["--ready", "/up"], ["--concurrency", "4"]])
def test_a_target_that_is_down_ends_the_run_with_one_message(cli, flags):
    outcome = cli("replay", stored(case(), case(seq=2)), "--target", closed_port(), *flags)
    assert outcome.code == 3 and outcome.stderr.count("cannot be reached: connection refused") == 1


def test_a_start_that_exits_shows_its_output(cli):
    outcome = cli("replay", stored(case()), "--target", closed_port(), "--start", "echo no database; exit 1")
    assert outcome.code == 3 and "no database" in outcome.stderr


def test_after_a_reset_the_target_is_waited_for(cli, monkeypatch):
    monkeypatch.setenv("TAPEDECK_START_TIMEOUT", "0.1")
    outcome = cli("replay", stored(case()), "--target", closed_port(), "--ready", "/up", "--reset", "true")
    assert outcome.code == 3 and "not ready after 0.1 s" in outcome.stderr


def test_writes_to_another_machine_are_refused_before_anything_is_resolved_or_run(cli, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a name was resolved"))
    flags = "--target", "http://shop.invalid", "--ready", "/up", "--reset", "touch ran"
    outcome = cli("replay", stored(case(), case("POST /", seq=2)), *flags)
    assert outcome.code == 2 and "--allow-writes" in outcome.stderr and not Path("ran").exists()


@pytest.mark.parametrize(("line", "allowed"), [("GET /", False), ("POST /", True)])
def test_reads_and_allowed_writes_pass_the_check(line, allowed):
    cases = [case(line)]
    assert (
        check_before_sending(
            cases, Settings(target="http://shop.invalid", allow_writes=allowed).for_replay(), RunSecrets(suite())
        )
        is None
    )


def test_the_connection_flags_reach_calibrate_as_well(cli):
    with serve(lambda _: "") as server:
        assert cli("calibrate", stored(case()), "--target", server.url, "-H", "X-Env: ci").code == 0
    assert {each.header("x-env") for each in server.requests} == {"ci"}
    assert "X-Env" not in "".join(file.read_text() for file in Path("suite").glob("*.json"))


HANGS = """
import socket, sys, time
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    peer = server.accept()[0]
    while asked := peer.recv(9999):
        if b"/crash" in asked:
            sys.exit("out of tea")
        if b"/hang" in asked:
            open("hanging", "w").close()
            time.sleep(30)
        peer.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
"""


def started():
    port = free_port()
    return f"http://127.0.0.1:{port}", shlex.join([sys.executable, "-Sc", HANGS, str(port)])


def test_a_service_that_dies_midway_shows_its_output_and_keeps_the_verdicts(cli):
    target, start = started()
    path = stored(case(), case("GET /crash", seq=2), case(seq=3))
    outcome = cli("replay", path, "--target", target, "--start", start)
    assert outcome.code == 3 and "1 passed" in outcome.stdout and "    out of tea" in outcome.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_service_and_writes_the_partial_report(number):
    target, start = started()
    argv = ["replay", stored(case(), case("GET /hang", seq=2)), "--target", target, "--start", start]
    with subprocess.Popen(
        [sys.executable, "-m", "tapedeck", *argv, "--report-json", "r.json"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    ) as process:
        while not Path("hanging").exists() and process.poll() is None:
            time.sleep(0.02)
        os.kill(process.pid, number)
        assert b"Traceback" not in process.communicate(timeout=20)[1]
    report = json.loads(Path("r.json").read_bytes())
    assert process.returncode == report["summary"]["exit_code"] == 130 and not accepts_connections(target)
    assert [each["verdict"] for each in report["cases"]] == ["pass", "skipped"]


@pytest.mark.parametrize("line", ["DELETE /series?query=%7Bapp%7D", "PUT /saved", "POST /alerts"])
def test_a_write_that_a_suite_stores_as_a_read_is_still_guarded(cli, monkeypatch, line):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a name was resolved"))
    outcome = cli("replay", stored(case(line, writes=False)), "--target", "http://shop.invalid")
    assert outcome.code == 2 and "--allow-writes" in outcome.stderr


def test_a_password_under_a_column_name_that_has_not_changed_reaches_no_report(cli):
    golden, password = {"columns": ["id", "password"], "rows": []}, "Tr0ub4dor-horse9"
    path = stored(case("GET /users", golden, calibrated=True))
    with serve(lambda _: golden | {"rows": [[1, password]]}) as server:
        outcome = cli("replay", path, "--target", server.url, "--report-json", "r.json", "--report-html", "r.html")
    assert outcome.code == 1 and "$.rows[0]" in outcome.stdout
    assert password not in outcome.stdout + Path("r.json").read_text() + Path("r.html").read_text()
