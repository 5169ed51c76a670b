"""Learning signatures, and digests that follow their secrets."""

import base64
import hashlib
import hmac
import json
from pathlib import Path
from urllib.parse import parse_qs, quote

import pytest

from tapedeck.capture.ingest.seal import seal_leftovers
from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.model.exchange import SigningScheme, Timestamp
from tapedeck.model.progress import finish
from tapedeck.model.settings import RedactRules
from tapedeck.redact import request_signatures
from tapedeck.storage.tape.file import Tape
from tests.kit import NOW, exchange, request, response

TAPE = Path("t.tape")
SECRET = "a-signing-secret-5521"


def record(*exchanges, crash=False, **flags):
    with TapeBuilder(TAPE, RedactRules(), durable=True, **flags) as builder:
        for each in exchanges:
            builder.add(each)
        if not crash:
            builder.seal()
    if crash:
        finish(seal_leftovers(TAPE, RedactRules()))
    return list(Tape(TAPE))


def sign(message):
    return hmac.digest(SECRET.encode(), message.encode(), "sha256").hex()


@pytest.fixture
def named(monkeypatch):
    monkeypatch.setenv("TAPEDECK_SECRET_OTHER", "another-secret-0042")
    monkeypatch.setenv("TAPEDECK_SECRET_HOOK", SECRET)


def test_the_example_in_the_github_docs(monkeypatch):
    monkeypatch.setenv("TAPEDECK_SECRET_HOOK", "It's a Secret to Everybody")
    header = {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    (clean,) = record(exchange(request("POST /hooks", "Hello, World!", header)))
    assert clean.signatures[0].scheme == SigningScheme("HOOK", "text", "sha256", "hex", ("body",))
    assert clean.request.header("x-hub-signature-256") == f"sha256={clean.signatures[0].text}"


def test_the_example_of_standard_webhooks_from_a_service_whose_clock_differs(monkeypatch):
    monkeypatch.setenv("TAPEDECK_SECRET_HOOK", "whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    headers = {
        "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "webhook-timestamp": "1614265330",
        "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    }
    answer = response(headers={"Date": "Thu, 25 Feb 2021 15:02:20 GMT"})
    (signature,) = record(exchange(request("POST /hooks", '{"test": 2432232314}', headers), answer))[0].signatures
    parts = ("header.webhook-id", "header.webhook-timestamp", "body")
    assert signature.scheme == SigningScheme("HOOK", "base64", "sha256", "base64", parts, ".")
    assert signature.timestamp == Timestamp("header.webhook-timestamp", "1614265330", 10)


def test_a_signature_in_the_query_over_an_id_in_the_body_is_learnt_and_its_echo_is_replaced(named):
    made = sign('77|{"id": 77}')
    (clean,) = record(exchange(request(f"POST /hooks?check={made}", {"id": 77}), {"saw": made}))
    assert clean.signatures[0].scheme.parts == ("$.id", "body")
    assert made.encode() not in TAPE.read_bytes()


def test_the_other_values_of_a_signature_header_are_replaced(named):
    old, key_id = hashlib.sha256(b"old").hexdigest(), "Kq81zzP0aa71Lm"
    header = f"t={NOW:.0f},key={key_id},v1={old},v1={sign(f'{NOW:.0f}.hi')}"
    (clean,) = record(exchange(request("POST /hooks", "hi", {"X-Signature": header})))
    assert [each.valid for each in clean.signatures] == [False, True]
    kept = clean.request.header("x-signature")
    assert [part.partition("=")[0] for part in kept.split(",")] == ["t", "key", "v1", "v1"]
    assert (old in kept, key_id in kept) == (False, False)


def test_a_token_of_the_size_of_a_signature_is_not_one(named):
    signed = request("POST /hooks", "hi", {"Authorization": f"HMAC {sign('hi')}"})
    bearer = request("GET /me", headers={"Authorization": f"Bearer {sign('other')}"})
    tape = record(exchange(signed), exchange(bearer, response(status=401)))
    assert [len(each.signatures) for each in tape] == [1, 0]


def test_signatures_survive_a_crash_and_an_append(named):
    signed = exchange(request("POST /hooks", "hi", {"X-Check": sign("hi")}))
    (first,) = record(signed, crash=True)
    assert first.signatures[0].valid
    assert record(signed, append=True) == [first, first]


def test_nothing_is_searched_without_a_named_secret_and_searches_that_fail_become_rare(monkeypatch):
    hashed = []
    monkeypatch.setattr(request_signatures, "compute_hmac", lambda *args: hashed.append(args[-1]) or b"")
    traffic = [exchange(request("POST /a", str(n), {"X-Trace": sign(f"trace {n}")})) for n in range(200)]
    record(*traffic)
    assert hashed == []
    monkeypatch.setenv("TAPEDECK_SECRET_HOOK", SECRET)
    record(*traffic, force=True)
    assert len(set(hashed)) == 38


SPELLINGS = {
    "hex": lambda text: hashlib.sha1(text.encode()).hexdigest(),
    "base64": lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
    "base64url": lambda text: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("="),
}


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("name", ["code_challenge", "token_hash"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_digest_that_came_first_follows_its_secret(monkeypatch, spelling, name, crash):
    monkeypatch.setenv("TAPEDECK_KEY", "fixed")
    digest, verifiers = SPELLINGS[spelling], [f"verifier-{n}-Zk81qPw7" for n in range(24)]
    first = [exchange(f"GET /authorize?{name}={quote(digest(each), safe='')}") for each in verifiers]
    tape = record(*first, *(exchange(request("POST /token", {"code_verifier": v})) for v in verifiers), crash=crash)
    challenges = [parse_qs(each.request.target.partition("?")[2])[name][0] for each in tape[:24]]
    surrogates = [json.loads(each.request.body)["code_verifier"] for each in tape[24:]]
    assert set(surrogates).isdisjoint(verifiers)
    assert challenges == list(map(digest, surrogates))
