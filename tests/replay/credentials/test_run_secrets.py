"""Tokens from an outside identity provider are grouped by principal, and replay is supplied with live ones."""

import base64
import json
import time
from pathlib import Path

import pytest

from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.content import jwt
from tapedeck.errors import MissingSecretError
from tapedeck.model.rules import Supply
from tapedeck.model.settings import RedactRules
from tapedeck.model.suite import Secret
from tapedeck.replay.credentials.supply_rules import fetch_token
from tapedeck.storage.suite.folder import read_suite
from tests.kit import NOW, exchange, request, response, serve


def token(sub, role, exp=NOW + 300, signature="c2lnbmVkLWJ5LXN0YWdpbmc"):
    claims = {"iss": "https://id.example", "sub": sub, "roles": [role], "scope": "read write", "exp": exp}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "RS256"}, claims))
    return b".".join(parts).decode() + "." + signature


def call(bearer, status=200, client="web", started=NOW):
    asked = request("GET /me", headers={"Authorization": f"Bearer {bearer}"})
    answer = {"note": f"you sent {bearer}"} if status == 200 else {"error": "refused"}
    return exchange(asked, response(answer, status), client=client, started=started)


def bearer_of(asked):
    return asked.header("authorization").removeprefix("Bearer ")


def api(asked):
    sent = bearer_of(asked)
    fresh = (jwt.claims(sent) or {}).get("exp", float("inf")) > time.time()
    return {"note": f"you sent {sent}"} if "LIVE" in sent and fresh else response({"error": "refused"}, 401)


@pytest.fixture
def reduced(cli):
    def reduce(exchanges):
        with TapeBuilder(Path("t.tape"), RedactRules()) as builder:
            for each in exchanges:
                builder.add(each)
            builder.seal()
        assert cli("reduce", "t.tape", "-o", "suite", "--keep-all").code == 0
        return read_suite(Path("suite"))

    return reduce


@pytest.fixture
def staging(reduced):
    people = [("kim", "admin"), ("lee", "clerk"), ("max", "clerk")]
    calls = [call(token(*people[n % 3], exp=NOW + 300 + n)) for n in range(12)]
    return reduced([*calls, call(token("kim", "admin", exp=NOW + 300), 401, started=NOW + 400)])


def test_tokens_become_one_name_for_each_principal(staging):
    assert [case.secrets for case in staging.cases[:3]] == [("ADMIN_TOKEN_1",), ("CLERK_TOKEN_1",), ("CLERK_TOKEN_2",)]
    assert len({secret.name for secret in staging.secrets}) == 3
    assert staging.cases[-1].secrets == ()


def test_subjects_that_share_a_surrogate_stay_apart(reduced):
    suite = reduced([call(token(letter, "clerk")) for letter in "abcdefghijklmnopqrstuvwxyz"])
    assert len({secret.name for secret in suite.secrets}) == 26


def test_opaque_tokens_go_by_client_when_there_are_many(reduced):
    renewed = [call(f"a7Fq{n:02}Zx9{client}Kd83", client=client) for n in range(10) for client in ("web", "app")]
    fixed = [call(f"b8Gr{n:02}Yw0tLe94", client="tests") for n in range(3)]
    names = [case.secrets[0] for case in reduced(renewed + fixed).cases]
    assert names == ["TOKEN_1", "TOKEN_2"] * 10 + ["TOKEN_3", "TOKEN_4", "TOKEN_5"]


def test_a_token_that_works_later_was_not_what_was_refused(reduced):
    suite = reduced([call(token("kim", "admin"), 401), call(token("kim", "admin")), call("forged7Fq2Zx9Kd83", 401)])
    assert [case.secrets for case in suite.cases] == [("ADMIN_TOKEN_1",), ("ADMIN_TOKEN_1",), ()]


def test_one_error_names_the_variables(staging, cli):
    with serve(api) as server:
        code, out, err = cli("replay", "suite", "--target", server.url)
    assert (code, err.count("error:")) == (2, 1)
    assert "TAPEDECK_SECRET_ADMIN_TOKEN_1" in err and "[[supply]]" in err and "refused" not in out


def test_a_name_a_role_and_all_are_served_without_the_key(staging, cli, monkeypatch):
    Path("tapedeck.toml").write_text(
        '[[supply]]\nrole = "admin"\nvariable = "BOSS"\n'
        "[[supply]]\ncommand = 'echo LIVE-$TAPEDECK_PRINCIPAL_ROLES-7Fq2Zx9'\n"
    )
    monkeypatch.setenv("TAPEDECK_KEY", "another")
    monkeypatch.setenv("BOSS", "Bearer LIVE-boss-7Fq2Zx9\n")
    monkeypatch.setenv("TAPEDECK_SECRET_CLERK_TOKEN_2", "LIVE-max-7Fq2Zx9")
    with serve(api) as server:
        code, out, err = cli("replay", "suite", "--target", server.url, "--report-json", "r.json")
    sent = [bearer_of(asked) for asked in server.requests]
    assert code == 0, out + err
    assert sent[:12] == ["LIVE-boss-7Fq2Zx9", "LIVE-clerk-7Fq2Zx9", "LIVE-max-7Fq2Zx9"] * 4
    assert jwt.SURROGATE_CLAIM in jwt.claims(sent[12])
    assert "7Fq2Zx9" not in out + err + Path("r.json").read_text()


def test_one_token_for_all_calibrates_and_replays(staging, cli, monkeypatch):
    Path("tapedeck.toml").write_text('[[supply]]\nvariable = "ANY"\n')
    with serve(api) as server:
        assert "needs ANY" in cli("replay", "suite", "--target", server.url).stderr
        assert not server.requests
        monkeypatch.setenv("ANY", "LIVE-one-7Fq2Zx9")
        assert cli("calibrate", "suite", "--target", server.url).code == 0
        monkeypatch.setenv("ANY", token("ci", "all", time.time() + 60, "LIVE7Fq2Zx9"))
        assert cli("replay", "suite", "--target", server.url).code == 0
        monkeypatch.setenv("ANY", token("ci", "all", time.time() - 60, "LIVE7Fq2Zx9"))
        code, _, err = cli("replay", "suite", "--target", server.url)
    assert code == 2 and "the token in ANY has expired" in err
    assert not any("7Fq2Zx9" in file.read_text() for file in Path("suite").rglob("*.json*"))


@pytest.mark.parametrize(("lifetime", "runs"), [(3600, 1), (0.000001, 4)])
def test_a_command_runs_again_only_on_expiry(reduced, cli, lifetime, runs):
    reduced([call(token("kim", "admin", exp=NOW + 300 + n)) for n in range(4)])
    answer = f'{{"access_token": "LIVE-%s-7Fq2Zx9", "expires_in": {lifetime}}}'
    Path("tapedeck.toml").write_text(f"[[supply]]\nsubject = 'kim'\ncommand = '''printf '{answer}' $$'''\n")
    with serve(api) as server:
        assert cli("replay", "suite", "--target", server.url).code == 0
    assert len({bearer_of(asked) for asked in server.requests}) == runs


@pytest.mark.parametrize(
    ("command", "said"),
    [("echo $$; echo denied, password=hunter2x9 >&2; exit 3", "exited with 3"), ("true", "printed nothing")],
)
def test_a_failed_command_is_one_error(staging, cli, command, said):
    Path("tapedeck.toml").write_text(f"[[supply]]\ncommand = '{command}'\n")
    with serve(api) as server:
        code, _, err = cli("replay", "suite", "--target", server.url)
    assert code == 2 and f"the command for ADMIN_TOKEN_1 {said}" in err and "hunter2x9" not in err


def fetched(output):
    return fetch_token(Supply(command=f"echo '{output}'"), Secret("x", "credential", "API"), 5, str).value


@pytest.mark.parametrize("lifetime", ["null", '"3600"', '"soon"', "60.5"])
def test_a_token_response_gives_its_token_whatever_it_says_of_the_lifetime(lifetime):
    assert fetched(f'{{"access_token": "abc123", "expires_in": {lifetime}}}') == "abc123"


@pytest.mark.parametrize("output", ['{"access_token": null}', '{"error": "invalid_client"}'])
def test_a_token_response_without_a_token_is_an_error(output):
    with pytest.raises(MissingSecretError, match="printed no token"):
        fetched(output)
