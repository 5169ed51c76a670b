import json
import tomllib
from pathlib import Path

import msgspec
import pytest

from tapedeck.model.settings import Settings
from tapedeck.redact.sanitizer import Sanitizer
from tests.kit import exchange, request, serve

BODY = {"badge": "B-20417", "note": "see EMP-1234", "email": "kim@seed.test", "token": "Zq8fK2mXw91LbT4v"}


def changed(toml):
    settings = msgspec.convert(tomllib.loads(toml), Settings)
    done = Sanitizer(b"key", rules=settings.for_redaction()).sanitize(exchange(request("GET /staff/7?desk=d-12"), BODY))
    fields = {name for name, value in json.loads(done.response.body).items() if value != BODY[name]}
    return fields | ({"desk"} if "d-12" not in done.request.target else set())


@pytest.mark.parametrize(
    ("toml", "fields"),
    [
        ("", "email token"),
        ('[[redact]]\npath = "$..badge"', "email token badge"),
        ('[[redact]]\npath = "query.desk"', "email token desk"),
        ('[[redact]]\npath = "$"', "email token badge note"),
        ('[[redact]]\nfield = "Bad*"\nroute = "GET /staff/{id}"', "email token badge"),
        ('[[redact]]\nfield = "badge"\nroute = "/orders/*"', "email token"),
        ("[[redact]]\npattern = 'EMP-(\\d+)'", "email token note"),
        ('[[keep]]\nfield = "token"\nreason = "public"', "email"),
        ('[[keep]]\nfield = "token"\nreason = "public"\n[[redact]]\npath = "$.token"', "email token"),
        ("[[synthetic]]", "token"),
        ("[[synthetic]]\npattern = '.*@seed\\.test'", "token"),
        ("[[synthetic]]\npattern = '.*@other\\.test'", "email token"),
    ],
)
def test_a_rule_changes_what_it_names(toml, fields):
    assert changed(toml) == set(fields.split())


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ("[[redact]]", "needs a path, a field or a pattern"),
        ('[[redact]]\npattern = "("', "no regular expression"),
        ('[[redact]]\npath = "badge"', "cannot be read"),
        ('[[keep]]\nfield = "a"', '"reason"'),
        ('[[supply]]\nrole = "a"', "either a variable or a command"),
    ],
)
def test_a_bad_rule_is_one_error(cli, toml, said):
    Path("tapedeck.toml").write_text(toml)
    code, _, err = cli("scan", ".")
    assert code == 2 and said in err


def test_keeping_the_whole_body_does_not_keep_a_key_in_the_query():
    settings = msgspec.convert(tomllib.loads('[[keep]]\npath = "$"\nreason = "made up"'), Settings)
    sent = exchange(request("GET /staff?api_key=Hd73kPq0Zx5vLm28"), BODY)
    done = Sanitizer(b"key", rules=settings.for_redaction()).sanitize(sent)
    assert json.loads(done.response.body) == BODY and "Hd73kPq0Zx5vLm28" not in done.request.target


def test_rules_hold_for_imported_and_live_traffic_alike(cli, monkeypatch):
    Path("tapedeck.toml").write_text('[[redact]]\nfield = "badge"\nkind = "personal"\n[[synthetic]]')
    entry = {
        "startedDateTime": "2026-03-01T09:30:00Z",
        "time": 1,
        "request": {"method": "GET", "url": "http://shop.test/staff", "headers": []},
        "response": {
            "status": 200,
            "headers": [{"name": "Content-Type", "value": "application/json"}],
            "content": {"text": json.dumps(BODY)},
        },
    }
    Path("a.har").write_text(json.dumps({"log": {"entries": [entry]}}))
    assert cli("import", "a.har", "-o", "t.tape").code == cli("reduce", "t.tape", "-o", "suite").code == 0
    assert b"B-20417" not in Path("t.tape").read_bytes() and b"kim@seed.test" in Path("t.tape").read_bytes()
    monkeypatch.setenv("TAPEDECK_KEY", "another")
    with serve(lambda _: BODY | {"email": "lee@seed.test"}) as server:
        code, out, _ = cli("replay", "suite", "--target", server.url)
    assert code == 1 and "lee@seed.test" in out and "badge" not in out
