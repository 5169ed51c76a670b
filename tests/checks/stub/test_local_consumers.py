"""The stub with consumers that make values anew, run in a browser, or keep cookies."""

from pathlib import Path

import pytest

from tapedeck.model.rules import Ignore
from tapedeck.storage.suite.folder import read_suite
from tests.checks.contract.tape_builders import tape
from tests.checks.stub.test_serve import stub_client, suite_of
from tests.kit import NOW, exchange, request, response

OLD, NEW = "3f2b8c1e-9d4a-4e6f-8a7b-1c2d3e4f5a6b", "a07c55d2-61e3-4b9f-b3c8-77d0e9a41f25"
THEN, LATER = int(NOW), int(NOW) + 9_000_000


@pytest.mark.parametrize(
    ("query", "recorded", "live", "status"),
    [
        ("_={}", f"{THEN}123", f"{LATER}999", 200),
        ("at={}", "2026-03-01T09:30:00Z", "2027-01-09T11:00:07Z", 200),
        ("r={}", "0.8317264509127", "0.11093457762315", 200),
        ("cb={}", OLD, NEW, 200),
        ("nonce={}", "41", "42", 200),
        ("_={}", f"{THEN}123", "soon", 501),
        ("since={}", "2020-03-01T09:30:00Z", "2021-03-01T09:30:00Z", 501),
        ("day={}", "2026-03-01", "2026-03-02", 501),
        ("product_id={}", OLD, NEW, 501),
        ("timeout={}", "5", "10", 501),
        ("place={}", "leeds", "york", 501),
    ],
)
def test_only_what_the_client_makes_anew_is_overlooked(query, recorded, live, status):
    with stub_client(suite_of((f"GET /a?{query.format(recorded)}", {}))) as ask:
        assert ask(f"GET /a?{query.format(live)}")[0] == status


@pytest.mark.parametrize(
    "pairs",
    [
        [(f"GET /a?q={OLD}", {"found": OLD})],
        [("GET /list", [OLD]), (f"GET /a?q={OLD}", {})],
        [(f"GET /a?q={OLD}", {"n": 1}), (f"GET /a?q={OLD[::-1]}", {"n": 2})],
    ],
)
def test_a_random_value_that_names_something_must_be_the_same(pairs):
    with stub_client(suite_of(*pairs)) as ask:
        assert [ask(f"GET /a?q={key}")[0] for key in (OLD, NEW)] == [200, 501]


def test_an_id_that_the_client_chose_is_echoed_and_can_be_read_again():
    served = suite_of((request("POST /notes", {"id": OLD, "at": THEN}), {"id": OLD}), (f"GET /notes/{OLD}", [OLD]))
    with stub_client(served) as ask:
        assert ask("POST /notes", {"id": NEW, "at": LATER}) == (200, {"id": NEW})
        assert ask(f"GET /notes/{NEW}") == (200, [NEW])


def test_a_multipart_boundary_is_overlooked():
    def upload(boundary, text):
        body = f'--{boundary}\r\nContent-Disposition: form-data; name="a"\r\n\r\n{text}\r\n--{boundary}--\r\n'
        return body, {"Content-Type": f"multipart/form-data; boundary={boundary}"}

    with stub_client(suite_of((request("POST /a", *upload("one", "tea")), {}))) as ask:
        assert [ask("POST /a", *upload("two", text))[0] for text in ("tea", "cup")] == [200, 501]


@pytest.mark.parametrize(
    "header",
    [
        'OAuth oauth_consumer_key="{key}", oauth_nonce="{n}", oauth_signature="{n}Zq8", oauth_timestamp="{t}"',
        'Hawk id="{key}", ts="{t}", nonce="{n}", mac="{n}Zq8"',
        "AWS4-HMAC-SHA256 Credential={key}/{day}/eu-west-1/s3/aws4_request, SignedHeaders=host, Signature={n}",
    ],
)
def test_a_signed_request_may_be_signed_anew_but_only_by_the_same_key(cli, header):
    def signed(key, n, t, day):
        return {"Authorization": header.format(key=key, n=n, t=t, day=day)}

    tape("t.tape", exchange(request("GET /a", headers=signed("Kq81hd72Kd91ks", "b7Tz01kWq9", THEN, 20260301)), {}))
    cli("reduce", "t.tape", "-o", "s")
    with stub_client(read_suite(Path("s"))) as ask:
        anew = [signed(key, "Hh3x88PaL2", LATER, 20260613) for key in ("Kq81hd72Kd91ks", "Other72Kd91ksX")]
        assert [ask("GET /a", None, headers)[0] for headers in anew] == [200, 501]


def test_an_ignore_rule_applies_to_requests():
    served = suite_of((request("POST /a", {"n": 1, "meta": {"run": 1}}), {}))
    with stub_client(served, Ignore(path="$.meta", reason="counted by the client")) as ask:
        assert [ask("POST /a", {"n": n, "meta": {"run": 2}})[0] for n in (1, 2)] == [200, 501]


def test_an_ignore_rule_may_name_a_query_parameter():
    with stub_client(suite_of(("GET /a?n=1&Run=1", {})), Ignore(path="query.Run", reason="a counter")) as ask:
        assert [ask(f"GET /a?{query}")[0] for query in ("n=1&Run=2", "n=1", "n=2&Run=1")] == [200, 200, 501]


def test_two_secrets_may_be_supplied_with_one_value(cli, monkeypatch):
    logins = (request("POST /login", {"user": user, "password": f"Old-{user}-81x"}) for user in ("ann", "bob"))
    tape("t.tape", *(exchange(login, {}) for login in logins))
    cli("reduce", "t.tape", "-o", "s", "--keep-all")
    served = read_suite(Path("s"))
    for secret in served.secrets:
        monkeypatch.setenv(secret.variable, "Shared-pass-1")
    with stub_client(served) as ask:
        tries = (("ann", "Shared-pass-1"), ("bob", "Shared-pass-1"), ("bob", "Wrong-pass-2"))
        assert [ask("POST /login", {"user": user, "password": word})[0] for user, word in tries] == [200, 200, 501]


def test_a_local_page_may_read_every_answer_and_another_page_gets_the_recorded_headers():
    recorded, local = "https://app.shop.test", {"Origin": "http://localhost:3000"}
    served = suite_of(("PUT /a", response({}, headers={"Access-Control-Allow-Origin": recorded})))
    preflight = local | {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "x-mode"}
    with stub_client(served) as ask:
        assert (ask("OPTIONS /a", None, preflight)[0], ask.headers["Access-Control-Allow-Headers"]) == (204, "x-mode")
        for line in ("PUT /a", "GET /missing"):
            ask(line, None, local)
            assert ask.headers.get_all("Access-Control-Allow-Origin") == [local["Origin"]]
            assert ask.headers["Access-Control-Allow-Credentials"] == "true"
        ask("PUT /a", None, {"Origin": "https://elsewhere.test"})
        assert ask.headers.get_all("Access-Control-Allow-Origin") == [recorded]


def test_cookies_come_back_to_the_stub_and_a_deletion_still_deletes():
    deletion = "old=; Expires=Thu, 01 Jan 1970 00:00:00 GMT"
    session = "sid=1; domain=.shop.test; Path=/; Secure; Expires=Mon, 02 Mar 2026 09:30:00 GMT"
    served = suite_of(("GET /a", response({}, headers=[("Set-Cookie", session), ("Set-Cookie", deletion)])))
    with stub_client(served) as ask:
        ask("GET /a")
        assert ask.headers.get_all("Set-Cookie") == ["sid=1; Path=/", deletion]
        ask("GET /a", None, {"Sec-Fetch-Site": "cross-site"})
        assert ask.headers["Set-Cookie"] == "sid=1; Path=/; Secure"


def test_a_case_without_a_body_says_so_unless_another_can_answer():
    lost = response(flaw="unknown")
    served = suite_of(("GET /a", lost), ("GET /b", lost), ("GET /b", [1]), (request("POST /c", flaw="withheld"), {}))
    with stub_client(served) as ask:
        assert ask("GET /a")[1]["error"].endswith("case-1, and its response body is unknown")
        assert ask("GET /b") == (200, [1])
        assert ask("POST /c", {"n": 1})[1]["error"].endswith("case-4, and its request body is withheld")
