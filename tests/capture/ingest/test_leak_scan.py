import base64
import json
from pathlib import Path

import pytest

import tapedeck
from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.model.exchange import TapeHeader
from tapedeck.model.progress import finish
from tapedeck.model.settings import RedactRules
from tapedeck.redact.sanitizer import restore_sanitized
from tapedeck.storage.suite.folder import read_suite
from tapedeck.storage.tape.file import write_tape
from tests import kit
from tests.kit import exchange, request, response, sanitized, write_suite
from tests.redact import labelled_traffic, people_traffic, sample_traffic
from tests.redact.sample_traffic import build_exchange

PASTED = "Zq8fK2mXw91LbT4vRn7c"
CLAIMS = base64.urlsafe_b64encode(b'{"sub":"kim","email":"kim@corp.io","roles":["admin"]}').decode().rstrip("=")
JWT = f"eyJhbGciOiJIUzI1NiJ9.{CLAIMS}.c2lnbmF0dXJlLTEyMw"
TRAFFIC = [
    exchange(
        request("POST /login", {"user": "kim@corp.io", "password": "hunter2"}),
        response({"token": "t0Kq7Zx9Lm2Vb8Nc4Rd6", "pin": "4711"}, headers={"Set-Cookie": "sid=a81kd92mz; Path=/"}),
    ),
    exchange(
        request("GET /me", headers={"Authorization": "Bearer t0Kq7Zx9Lm2Vb8Nc4Rd6", "Cookie": "sid=a81kd92mz"}),
        {"first_name": "Kim", "phone": "+44 20 7946 0958", "boss": "lee@corp.io", "by": {"max@corp.io": 1}, "n": "tea"},
    ),
    exchange(request("GET /echo", headers={"Authorization": f"Bearer {JWT}"}), {"note": f"you sent {JWT}"}),
]


@pytest.fixture(autouse=True)
def recorded(cli, monkeypatch):
    with TapeBuilder(Path("t.tape"), RedactRules()) as builder:
        for each in TRAFFIC:
            builder.add(each)
        builder.seal()
    assert cli("reduce", "t.tape", "-o", "suite", "--keep-all").code == 0
    monkeypatch.setenv("TAPEDECK_KEY", "not-the-key")


def edit(name, old, new):
    file = Path("suite", name)
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    return file


def test_surrogates_are_no_leak_in_a_folder_or_file_by_file(cli):
    files = [Path("t.tape"), *Path("suite").rglob("*.json")]
    assert cli("scan", ".")[:2] == (0, f"no leak in {len(files)} files\n")
    for file in files:
        assert cli("scan", file)[:2] == (0, "no leak in 1 file\n")


@pytest.mark.parametrize(
    ("old", "new", "address"),
    [
        ('"n": "tea"', f'"api_key": "{PASTED}"', "$.api_key"),
        ('"n": "tea"', '"password": "Zq8fK2m"', "$.password"),
        ('"tea"', f'"see ghp_{PASTED}{PASTED}"', "$.n"),
        ('"tea"', f'"{base64.b64encode(json.dumps({"secret": PASTED}).encode()).decode()}"', "(json).secret"),
        ('"n": "tea"', '"Zq8fK2m@corp.io": {"phone": "020 7946 0000"}', '$["*"].phone'),
        ('"seq": 2', f'"seq": 2, "skip": "try ghp_{PASTED}{PASTED}"', "a credential"),
    ],
)
def test_a_pasted_secret_is_located_but_not_shown(cli, old, new, address):
    file = edit("get-me.json", old, new)
    code, out, err = cli("scan", file)
    assert code == 1 and f"{file}:" in out and address in out and "Zq8fK2m" not in out + err
    assert cli("scan", "suite/post-login.json").code == 0


def test_a_surrogate_that_was_replaced_in_every_file_is_a_leak(cli):
    surrogate = json.loads(read_suite(Path("suite")).cases[0].response.body)["token"]
    for name in ("get-me.json", "post-login.json"):
        edit(name, surrogate, PASTED)
    out = cli("scan", "suite").stdout
    assert "in the response, at $.token" in out and "in the request, at header.authorization" in out


def test_a_named_secret_is_a_leak_anywhere(cli, monkeypatch):
    edit("get-me.json", '"tea"', '"plain words"')
    monkeypatch.setenv("TAPEDECK_SECRET_DB", "plain words")
    code, out, _ = cli("scan", "suite")
    assert code == 1 and "TAPEDECK_SECRET_DB" in out and "plain words" not in out


def test_a_rule_keeps_a_value(cli):
    edit("get-me.json", '"n": "tea"', f'"share_token": "{PASTED}"')
    Path("tapedeck.toml").write_text('[[keep]]\nfield = "share_token"\nreason = "public"\n')
    assert cli("scan", "suite").code == 0


def test_a_tape_that_holds_a_secret_is_a_leak(cli):
    header = TapeHeader(key_fingerprint="", utc_offset=0)
    finish(write_tape(Path("raw.tape"), header, [sanitized(), sanitized(f"GET /a?api_key={PASTED}")], 2))
    code, out, _ = cli("scan", "raw.tape")
    assert code == 1 and "raw.tape: seq 2  a credential in the request, at query.api_key" in out


def test_other_files_are_skipped_and_a_missing_one_is_an_error(cli):
    Path("package.json").write_text("{}")
    code, out, _ = cli("scan", "package.json")
    assert code == 0 and "skipped package.json" in out
    assert cli("scan", "gone").code == 2


def test_secrets_lists_what_replay_takes_and_no_value(cli, monkeypatch):
    monkeypatch.setenv("TAPEDECK_SECRET_ADMIN_TOKEN_1", PASTED)
    code, out, _ = cli("secrets", "suite")
    assert code == 0 and PASTED not in out
    assert "TAPEDECK_SECRET_ADMIN_TOKEN_1  from TAPEDECK_SECRET_ADMIN_TOKEN_1" in out and "roles admin" in out
    assert "TAPEDECK_SECRET_USER_1_PASSWORD  optional" in out and "2 secrets, 1 principal, 0 missing" in out


STREAM = "".join(f"data: {json.dumps({'delta': piece})}\n\n" for piece in ("to pa", "t@ma", "ilbox", ".io now"))
SAMPLES = [
    *map(build_exchange, (sample_traffic.SECRET | labelled_traffic.SECRET | people_traffic.SECRET).values()),
    exchange("GET /a", response(headers={"Set-Cookie": f"connect.sid=s%3A{PASTED}.Hq7d%2FLsg52KyTY%2BE81v"})),
    exchange(request("POST /a", {"password": "kim.okafor@corporation.io"})),
    exchange(request("POST /login", {"device_id": PASTED[::-1]}), {"token": "hunter2x9"}),
    exchange("GET /a", {f"ghp_{PASTED}{PASTED}": 1}),
    exchange("GET /chat", response(STREAM, headers={"Content-Type": "text/event-stream"})),
    exchange(request("POST /mail", {"raw": base64.encodebytes(b"." * 50 + b" lee@mailbox.io").decode() + "\nbye"})),
]


def test_all_that_the_sanitizer_replaces_is_found(cli):
    header = TapeHeader(key_fingerprint="", utc_offset=0)
    finish(write_tape(Path("raw.tape"), header, map(restore_sanitized, SAMPLES), len(SAMPLES)))
    out = cli("scan", "raw.tape").stdout
    assert [each for seq, each in enumerate(SAMPLES, 1) if f"seq {seq} " not in out] == []


def test_no_surrogate_is_reported(cli):
    wrapped = base64.b64encode(base64.b64encode(b"kim:hunter2x9")).decode()
    with TapeBuilder(Path("all.tape"), RedactRules()) as builder:
        for each in (*SAMPLES, exchange(request(headers={"X-Shop-Auth": wrapped}))):
            builder.add(each)
        builder.seal()
    assert cli("reduce", "all.tape", "-o", "all", "--keep-all").code == 0
    outcome = cli("scan", "all.tape", "all")
    assert outcome.code == 0, outcome.stdout


@pytest.mark.parametrize("field", ["name", "note", "skip", "retired"])
def test_a_named_secret_is_found_in_what_people_wrote_about_a_case(field, monkeypatch):
    monkeypatch.setenv("TAPEDECK_SECRET_PW", "correct-horse-battery")
    write_suite(kit.suite(kit.case(**{field: "log in with correct-horse-battery"})), Path("noted"))
    (leak,) = tapedeck.scan_files("noted").leaks
    assert leak.place.startswith("noted/get.json:") and "TAPEDECK_SECRET_PW" in leak.what
