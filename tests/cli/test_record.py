import json
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tapedeck.storage.tape.file import Tape
from tests.capture.record.recorder_setup import ask
from tests.kit import free_port, serve

TOKEN = "9f2c41d07be35a68c1f0e7d2b4a69c35e8017fab"
FETCH = "import os, sys, urllib.request as u; u.urlopen({}); sys.exit({})"


@pytest.fixture(scope="module")
def service():
    with serve(lambda asked: {"sha1": TOKEN} if asked.target == "/grants" else {"pad": "." * 2000}) as server:
        yield server


@pytest.fixture(autouse=True)
def no_outside_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@contextmanager
def process(service, **how):
    """The recorder as a process of its own, once it listens."""
    port = free_port()
    argv = [sys.executable, "-m", "tapedeck", "record", "--target", service.url, "--port", str(port), "-o", "t.tape"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, **how) as child:
        try:
            assert f"http://127.0.0.1:{port}" in child.stderr.readline()
            yield SimpleNamespace(port=port, child=child)
        finally:
            child.kill()


def client(url="os.environ['RECORDER_URL'] + '/a'", status=0):
    return ["--", sys.executable, "-S", "-c", FETCH.format(url, status)]


def test_a_client_command_is_recorded_and_the_next_step_named(cli, service):
    code, stdout, stderr = cli("record", "--target", service.url, "--port", 0, "-o", "t.tape", *client())
    assert (code, stdout) == (0, "t.tape: 1 exchange, 0 values replaced\n")
    assert stderr.endswith("next: tapedeck reduce t.tape -o suite\n")


def test_a_failed_client_fails_the_recording_and_keeps_its_tape(cli, service):
    code, _, stderr = cli("record", "--target", service.url, "--port", 0, "-o", "t.tape", *client(status=7))
    assert code == 3 and "the client command exited with 7" in stderr
    assert len(list(Tape(Path("t.tape")))) == 1


def test_a_forward_proxy_sets_up_its_client(cli, service):
    trusting = "import os, ssl; ssl.create_default_context(cafile=os.environ['SSL_CERT_FILE']); "
    *python, script = client(repr(service.url))
    flags = ["--host", service.url, "--port", 0, "--password", "p@ss/word", "-o", "t.tape"]
    assert cli("record", *flags, *python, trusting + script).code == 0
    assert [each.origin for each in Tape(Path("t.tape"))] == [service.url]


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("", 2, "needs either --target or --host"),
        ("--target URL --host localhost", 2, "needs either --target or --host"),
        ("--target DEAD", 3, "cannot reach http://127.0.0.1:"),
        ("--target URL --port PORT", 2, "is the target's own"),
        ("--target URL -- ./no-such-client", 2, "cannot run ./no-such-client"),
        ("--target URL --sample 150%", 2, "such as 0.1 or 10%"),
        ("--target URL --rotate-size 10parsecs", 2, "such as 500kB"),
        ("--target URL --ca missing.pem", 2, "missing.pem: No such file"),
        ("--target URL --client-cert junk.pem", 2, "junk.pem: does not hold a certificate"),
        ("--host localhost/path", 2, "--host takes a name"),
    ],
)
def test_bad_input_gets_one_error_and_leaves_nothing(cli, service, flags, code, words):
    Path("junk.pem").write_text("junk")
    values = {"URL": service.url, "DEAD": f"http://127.0.0.1:{free_port()}", "PORT": service.server_port}
    outcome = cli("record", "-o", "t.tape", "--port", 0, *(values.get(word, word) for word in flags.split()))
    assert outcome.code == code
    assert words in outcome.stderr and outcome.stderr.count("error:") == outcome.stderr.count("hint:") == 1
    assert not [*Path().glob("*.tape"), *Path().glob(".tapedeck/*.spool")]


def test_a_signal_right_after_the_response_seals_it_and_exits_0(service):
    with process(service) as run:
        ask(run, "GET /last")
        run.child.send_signal(signal.SIGTERM)
        run.child.send_signal(signal.SIGINT)
        assert run.child.wait(30) == 0
    assert [each.request.target for each in Tape(Path("t.tape"))] == ["/last"]


def test_after_kill_9_seal_recovers_the_tape_without_its_late_secret(cli, service):
    with process(service) as run:
        ask(run, "POST /grants")
        ask(run, "GET /last", headers={"Authorization": f"token {TOKEN}"})
        [spool], deadline = Path(".tapedeck").glob("*.spool"), time.monotonic() + 10
        while b"/last" not in spool.read_bytes() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert "tapedeck seal t.tape" in cli("show", "t.tape").stderr
    assert cli("seal", "t.tape").code == 0
    made, used = map(json.loads, cli("show", "t.tape", "--json").stdout.splitlines())
    assert f"token {json.loads(made['response']['body'])['sha1']}" == dict(used["request"]["headers"])["Authorization"]
    assert not any(TOKEN.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limits another process, as only Linux can")
def test_a_failed_write_stops_the_recording_loudly_and_keeps_what_was_written(cli, service):
    with process(service) as run:
        resource.prlimit(run.child.pid, resource.RLIMIT_FSIZE, (9000, 9000))
        with suppress(OSError):
            for _ in range(8):
                ask(run)
        assert run.child.wait(30) == 3
        stderr = run.child.stderr.read()
    assert "error: the recording stopped: cannot write" in stderr and "tapedeck seal t.tape" in stderr
    assert cli("seal", "t.tape").stdout.startswith("t.tape: 3 exchanges")
