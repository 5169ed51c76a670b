"""`tapedeck serve`, with real consumers."""

import gzip
import json
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tapedeck.checks.stub.responder import Stub
from tapedeck.demo.shop import PASSWORD_VARIABLE
from tapedeck.model.settings import SecretSettings
from tapedeck.storage.suite.folder import read_suite
from tapedeck.transport.server import serve_http
from tests.checks.contract.tape_builders import EXAMPLE, tape
from tests.kit import ORIGIN, case, exchange, free_port, request, response, serve, suite, write_suite


@contextmanager
def stub_client(served, *ignore):
    stub = Stub(served, lambda _: None, SecretSettings(), ignore)
    with serve_http(stub.respond) as url, closing(HTTPConnection(url[7:], timeout=5)) as http:

        def ask(line, body=None, headers=None):
            http.request(*line.split(), json.dumps(body) if isinstance(body, dict) else body, headers or {})
            answer = http.getresponse()
            ask.headers = answer.headers
            return answer.status, json.loads(answer.read() or "null")

        ask.url = url
        yield ask


def suite_of(*pairs):
    return suite(*(case(asked, answered, seq) for seq, (asked, answered) in enumerate(pairs, 1)))


@pytest.mark.parametrize("password_is_known", [True, False])
def test_the_demo_client_runs_against_the_example_suite(cli, monkeypatch, password_is_known):
    cli("reduce", EXAMPLE / "shop.tape", "-o", "shop", "--keep-all")
    if password_is_known:
        monkeypatch.setenv(PASSWORD_VARIABLE, "another-password-42")
    port = free_port()
    client = ["env", f"{PASSWORD_VARIABLE}=another-password-42", sys.executable, "-m", "tapedeck.demo.client", port]
    outcome = cli("serve", "shop", "--port", port, "--", *client)
    assert outcome.code == 0, outcome
    assert "23 requests answered, 0 matched nothing · 23 of 23 cases used" in outcome.stdout


def test_a_miss_is_shown_and_fails_the_command_at_its_end():
    shutil.copytree(EXAMPLE / "shop", "shop")
    command = [sys.executable, "-m", "tapedeck", "serve", "shop"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as stub:
        try:
            address = stub.stderr.readline().split("//")[1].split()[0]
            with closing(HTTPConnection(address, timeout=5)) as http:
                http.request("GET", "/products?api_key=Kx81mQp2Lw7zT4vb")
                answer = http.getresponse()
                body = answer.read().decode()
        finally:
            stub.send_signal(signal.SIGINT)
        shown = stub.communicate(timeout=10)[0]
    assert (answer.status, stub.returncode) == (501, 1)
    assert json.loads(body)["nearest"]["request"] == "GET /products"
    assert "query.api_key  absent →" in shown
    assert "Kx81mQp2Lw7zT4vb" not in shown + body


def test_reads_follow_the_writes_that_were_made():
    served = suite_of(
        ("GET /cart", {"n": 0}), ("POST /notes", {}), ("POST /cart", {"n": 1}), ("GET /cart", {"n": 1}),
        ("POST /cart", {"n": 2}), ("GET /cart", {"n": 2}), ("GET /job", {"n": 7}), ("GET /job", {"n": 8}),
    )  # fmt: skip
    read, write, poll = "GET /cart", "POST /cart", "GET /job"
    lines = [read, read, write, read, read, write, write, read, poll, poll, poll]
    with stub_client(served) as ask:
        assert [ask(line)[1]["n"] for line in lines] == [0, 0, 1, 1, 1, 2, 2, 2, 7, 8, 8]


def test_requests_match_by_meaning_and_a_miss_says_what_differed():
    served = suite_of(
        (request("POST /a?x=1&y=2", {"p": 1, "q": True}), {"link": f"{ORIGIN}/b"}),
        (request("GET /b", headers={"Accept": "a/one"}), {"n": 1}),
        (request("GET /b", headers={"Accept": "a/two"}), response({"n": 2}, headers={"Content-Encoding": "gzip"})),
    )
    with stub_client(served) as ask:
        chunks = iter([gzip.compress(b'{"q": true,  "p": 1.0}')])
        assert ask("POST /a?y=2&x=1", chunks, {"Content-Encoding": "gzip"}) == (200, {"link": f"{ask.url}/b"})
        assert ask("GET /b", headers={"Accept": "a/two"}) == (200, {"n": 2})
        status, body = ask("POST /a?x=1&y=2", {"p": 1, "q": 1})
        assert (status, body["differences"]) == (501, [{"path": "$.q", "kind": "type", "expected": True, "actual": 1}])
        assert [each["path"] for each in ask("DELETE /b")[1]["differences"]] == ["method"]


def test_credentials_choose_the_case(cli):
    def login(password, status):
        return exchange(
            request("POST /login", {"password": password}),
            response({"token": "Se55ion1Tk9qWm2x"} if status == 200 else {}, status),
        )

    own = exchange(request("GET /me", headers={"Authorization": "Bearer Se55ion1Tk9qWm2x"}), {})
    tape(
        "t.tape", login("Wrong-pass-81", 401), login("Right-pass-27", 200), own, exchange("GET /me", response({}, 401))
    )
    cli("reduce", "t.tape", "-o", "s", "--keep-all")
    with stub_client(read_suite(Path("s"))) as ask:
        status, body = ask("POST /login", {"password": "Right-pass-27"})
        tokens = [{}, {"Authorization": f"Bearer {body['token']}"}, {"Authorization": "Bearer Made-up-token-1"}]
        assert [status, *(ask("GET /me", headers=each)[0] for each in tokens)] == [200, 401, 200, 501]
        assert ask("POST /login", {"password": "Third-pass-55"})[0] == 501


def test_a_taken_port_and_a_failing_consumer_are_errors(cli):
    write_suite(suite_of(("GET /a", {})), Path("s"))
    with serve(lambda _: {}) as other:
        assert cli("serve", "s", "--port", other.server_port).code == 2
    assert cli("serve", "s", "--", "sh", "-c", 'test -z "$STUB_URL"').code == 3
