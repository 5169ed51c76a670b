"""Signatures are learnt from a recording under one secret, and made again for a service that has another."""

import base64
import hashlib
import hmac
import json
import secrets
import shlex
import sys
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from msgspec.structs import replace

from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.model.settings import RedactRules
from tapedeck.storage.suite.folder import read_suite
from tapedeck.storage.tape.file import Tape
from tests.kit import NOW, exchange, request, response, serve

RECORDED, LIVE, FORGED = ("whsec_" + base64.b64encode(word * 4).decode() for word in (b"stagin", b"ci-key", b"forged"))
VARIABLE = "TAPEDECK_SECRET_HOOK"


def mac(secret, message, algorithm="sha256"):
    return hmac.digest(secret.encode() if isinstance(secret, str) else secret, message, algorithm)


def b64(data):
    return base64.b64encode(data).decode()


SCHEMES = {
    "github": lambda key, t, body: {
        "X-Hub-Signature": f"sha1={mac(key, body, 'sha1').hex()}",
        "X-Hub-Signature-256": f"sha256={mac(key, body).hex()}",
    },
    "shopify": lambda key, t, body: {"X-Shopify-Hmac-Sha256": b64(mac(key, body))},
    "stripe": lambda key, t, body: {"Stripe-Signature": f"t={t},v1={mac(key, b'%d.%s' % (t, body)).hex()}"},
    "slack": lambda key, t, body: {
        "X-Slack-Request-Timestamp": str(t),
        "X-Slack-Signature": f"v0={mac(key, b'v0:%d:%s' % (t, body)).hex()}",
    },
    "standard": lambda key, t, body: {
        "webhook-id": "msg_1",
        "webhook-timestamp": str(t),
        "webhook-signature": "v1," + b64(mac(base64.b64decode(key[6:]), b"msg_1.%d.%s" % (t, body))),
    },
    "bland": lambda key, t, body: {
        "X-Sent": f"{t}000",
        "X-Check": mac(key, b"%s%d000" % (body, t), "sha512").hex().upper(),
    },
    "authorization": lambda key, t, body: {"Authorization": f"HMAC t={t},sig={b64(mac(key, b'%d:%s' % (t, body)))}"},
}


def receiver(sign, key, clock):
    """A service that hands out charges, and takes signed events about them."""
    charges = set()

    def answer(asked):
        now, status = int(clock()), 200
        if asked.target == "/charges":
            charges.add(charge := f"ch_{secrets.token_hex(12)}")
            body = {"id": charge}
        else:
            expected = ((t, sign(key, t, asked.body).items()) for t in range(now + 1, now - 700, -1))
            signed = next((t for t, headers in expected if all(asked.header(k.lower()) == v for k, v in headers)), None)
            problem = "wrong" if signed is None else "stale" if now - signed > 300 else ""
            status = 400 if problem else 200 if json.loads(asked.body)["charge"] in charges else 404
            body = {"problem": problem}
        return response(body, status, {"Date": formatdate(now, usegmt=True)})

    return answer


def record(cli, exchanges):
    with TapeBuilder(Path("t.tape"), RedactRules()) as builder:
        for each in exchanges:
            builder.add(each)
        builder.seal()
    assert cli("reduce", "t.tape", "-o", "suite", "--keep-all").code == 0


def record_events(cli, monkeypatch, sign):
    """Record a tampered event first, then a good, a forged and a stale one. Return the headers that were sent."""
    monkeypatch.setenv(VARIABLE, RECORDED)
    service = receiver(sign, RECORDED, lambda: NOW)
    made = service(request("POST /charges"))
    event = {"charge": json.loads(made.body)["id"], "email": "kim.lund@corp-mail.de"}
    body, now = json.dumps(event).encode(), int(NOW)
    sent = [sign(RECORDED, now, b"{}"), sign(RECORDED, now, body), sign(FORGED, now, body)]
    sent.append(sign(RECORDED, now - 600, body))
    asked = [request("POST /hooks", event, headers) for headers in sent]
    record(cli, [exchange("POST /charges", made), *(exchange(each, service(each)) for each in asked)])
    monkeypatch.setenv(VARIABLE, LIVE)
    return sent


def stored_text(*paths):
    files = [file for path in map(Path, paths) for file in (path, *path.rglob("*")) if file.is_file()]
    return "".join(file.read_bytes().decode("latin-1") for file in files)


@pytest.mark.parametrize("name", SCHEMES)
def test_replay_signs_the_bound_and_sanitized_request_by_the_clock_of_the_service(cli, monkeypatch, name):
    sent = record_events(cli, monkeypatch, SCHEMES[name])
    assert [each.signatures[0].valid for each in list(Tape(Path("t.tape")))[1:]] == [False, True, False, True]
    assert cli("scan", "t.tape", "suite").code == 0
    with serve(receiver(SCHEMES[name], LIVE, lambda: time.time() + 7200)) as server:
        outcome = cli("replay", "suite", "--target", server.url)
    assert outcome.code == 0, outcome
    with serve(lambda asked: {"id": "ch_" + "3f" * 12, "saw": asked.headers}) as echo:
        assert cli("replay", "suite", "--target", echo.url, "--report-json", "r.json").code == 1
    real = [value for headers in (*sent, dict(echo.requests[2].headers)) for value in headers.values()]
    stored = stored_text("t.tape", "suite", "r.json")
    assert [value for value in real if len(value) > 40 and value[-24:] in stored] == []


def test_a_calibrated_suite_keeps_its_signatures(cli, monkeypatch):
    record_events(cli, monkeypatch, SCHEMES["stripe"])
    before = [case.signatures for case in read_suite(Path("suite")).cases]
    with serve(receiver(SCHEMES["stripe"], LIVE, time.time)) as server:
        for command in ("calibrate", "replay"):
            assert cli(command, "suite", "--target", server.url, "--reset", "true").code == 0
    assert [case.signatures for case in read_suite(Path("suite")).cases if case.calibrated] == before


def test_the_secret_is_demanded_before_anything_is_sent(cli, monkeypatch):
    record_events(cli, monkeypatch, SCHEMES["standard"])
    assert [secret.name for secret in read_suite(Path("suite")).secrets if secret.name] == ["HOOK"]
    assert json.loads(Path("suite/suite.json").read_text())["format"] == 3
    with serve(lambda asked: {"id": "ch_" + "3f" * 12}) as server:
        monkeypatch.delenv(VARIABLE)
        outcome = cli("replay", "suite", "--target", server.url)
        assert (outcome.code, VARIABLE in outcome.stderr, server.requests) == (2, True, [])
        monkeypatch.setenv(VARIABLE, "not base64!")
        assert f"{VARIABLE} is not base64" in cli("replay", "suite", "--target", server.url).stderr


@pytest.mark.parametrize("sign", [SCHEMES["slack"], lambda *_: {}], ids=["another scheme", "unchecked"])
def test_a_build_that_checks_signatures_differently_fails(cli, monkeypatch, sign):
    record_events(cli, monkeypatch, SCHEMES["stripe"])
    with serve(receiver(sign, LIVE, time.time)) as server:
        assert cli("replay", "suite", "--target", server.url).code == 1


def test_a_wrong_signature_gets_a_fresh_timestamp_and_keeps_its_layout(cli, monkeypatch):
    record_events(cli, monkeypatch, SCHEMES["stripe"])
    with serve(receiver(SCHEMES["stripe"], LIVE, time.time)) as server:
        cli("replay", "suite", "--target", server.url)
    parts = [dict(p.split("=") for p in asked.header("stripe-signature").split(",")) for asked in server.requests[1:]]
    assert [round((time.time() - int(part["t"])) / 100) for part in parts] == [0, 0, 0, 6]
    assert {len(bytes.fromhex(part["v1"])) for part in parts} == {32}


def digest_service(secret):
    expected = base64.urlsafe_b64encode(hashlib.sha256(secret.encode()).digest()).decode().rstrip("=")
    asked = request(f"GET /in?proof={expected}", headers={"X-Proof": hashlib.sha1(secret.encode()).hexdigest()})
    return asked, lambda got: {"in": (got.target, got.header("x-proof")) == (asked.target, asked.header("x-proof"))}


@pytest.mark.parametrize("recorded", ["hunter2", "a-long-secret-9917"])
def test_a_digest_of_a_named_secret_is_made_from_the_supplied_value(cli, monkeypatch, recorded):
    monkeypatch.setenv(VARIABLE, recorded)
    asked, _ = digest_service(recorded)
    record(cli, [exchange(asked, {"in": True})])
    assert asked.header("x-proof") not in stored_text("t.tape", "suite")
    monkeypatch.setenv(VARIABLE, "another-secret-4410")
    with serve(digest_service("another-secret-4410")[1]) as server:
        assert cli("replay", "suite", "--target", server.url).code == 0


SIGN_SCRIPT = """
import hmac, os, sys
line = " ".join(os.environ["TAPEDECK_SIGN_" + name] for name in ("METHOD", "TARGET", "TIME"))
mac = hmac.digest(os.environ["TAPEDECK_SECRET_HOOK"].encode(), line.encode() + sys.stdin.buffer.read(), "sha384")
print("x-check:", mac.hex(), end="\\r\\n\\r\\n")
print("X-Sent:", os.environ["TAPEDECK_SIGN_TIME"])
"""


def checks_custom_scheme(asked):
    message = f"{asked.method} {asked.target} {asked.header('x-sent')}".encode() + asked.body
    is_valid = asked.header("x-check") == mac(LIVE, message, "sha384").hex()
    return response({"ok": is_valid}, 200 if is_valid else 401)


@pytest.fixture
def sign_with(cli, monkeypatch):
    asked = request("POST /pay?a=1", {"n": 1}, {"X-Check": "old", "X-Api-Key": "Zq81-live-key-77aa"})
    refused = exchange(asked, response({"ok": False}, 401))
    record(cli, [exchange(asked, {"ok": True}), refused, replace(refused, request=request("GET /other"))])
    monkeypatch.setenv(VARIABLE, LIVE)

    def replay(command, service=checks_custom_scheme, *flags):
        Path("tapedeck.toml").write_text(f'[[sign]]\nroute = "POST /pay"\ncommand = {json.dumps(command)}\n')
        with serve(service) as server:
            return cli("replay", "suite", "--target", server.url, "--report-json", "r.json", *flags), server.requests

    return replay


def test_a_command_signs_the_matching_cases_that_were_not_refused(sign_with):
    outcome, got = sign_with(shlex.join([sys.executable, "-c", SIGN_SCRIPT]))
    assert outcome.code == 0, outcome
    assert [len(asked.header("x-check")) for asked in got] == [96, 3, 0]


def test_what_a_command_prints_reaches_no_report(sign_with):
    outcome, got = sign_with(shlex.join([sys.executable, "-c", SIGN_SCRIPT]), lambda a: {"saw": a.header("x-check")})
    assert outcome.code == 1
    assert got[0].header("x-check") not in outcome.stdout + stored_text("r.json")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"echo no luck with ${VARIABLE} and 9f2c41d07be3a6558c1e >&2; exit 3", "exited with 3\n  no luck with"),
        ("echo 9f2c41d07be3a6558c1e", "line 1 that the command for signing POST /pay printed is not a header"),
        ("exec sleep 20", "took more than 1 s"),
    ],
)
def test_a_failing_command_ends_the_run_with_one_scrubbed_error(sign_with, command, message):
    outcome, got = sign_with(command, checks_custom_scheme, "--timeout", "1")
    assert (outcome.code, got) == (2, [])
    assert message in outcome.stderr
    assert [text for text in (LIVE, "9f2c41d07be3a6558c1e") if text in outcome.stdout + outcome.stderr] == []
