"""A value that a client sends back is bound whatever it looks like, and one that is gone blocks little."""

import base64
import hashlib
import random
import string
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tapedeck.model.suite import Link
from tapedeck.storage.suite.folder import read_suite
from tapedeck.verdict.values.requests.cookie_jar import with_current_jar
from tests import kit
from tests.verdict.values.trial import body

DRAW = random.Random(1)


def letters(count=12):
    return "".join(DRAW.choices(string.ascii_lowercase, k=count))


def query(request):
    return dict(parse_qsl(urlsplit(request.target).query))


def cookies(request):
    return dict(pair.strip().split("=") for pair in request.header("cookie").split(";") if pair)


@pytest.mark.parametrize(
    ("make", "shown", "sent"),
    [
        (letters, "media://files/{}".format, str),
        (time.time, float, str),
        (letters, str, lambda text: hashlib.sha256(text.encode()).hexdigest()),
    ],
    ids=["letters in a URI", "a float", "a digest"],
)
def test_a_value_is_bound_by_evidence(trial, make, shown, sent):
    def service(request, state):
        if request.method == "POST":
            state["value"] = make()
            return {"place": shown(state["value"])}
        return {"found": query(request)["at"] == sent(state["value"]) and state["build"] != "new"}

    def client(call):
        call(f"GET /files?at={sent(str(body(call('POST /files', {}))['place']).rpartition('/')[2])}")

    trial.calibrate(service, client)
    assert trial.failures() == []
    assert trial.failures("new") == ["GET /files $.found"]


def test_a_word_that_a_request_only_shares_with_an_answer_is_no_link(trial):
    def service(request, state):
        return (
            {"sort": "oldest" if state["build"] == "new" else "newest"}
            if request.target == "/options"
            else query(request)
        )

    trial.calibrate(service, lambda call: (call("GET /options"), call("GET /posts?sort=newest")))
    assert trial.failures("new") == ["GET /options $.sort"]


def test_a_word_that_a_request_shares_with_the_steady_part_of_an_id_is_no_link(trial):
    def service(request, state):
        if request.target == "/mounts":
            return {"accessor": f"identity_{DRAW.randbytes(4).hex()}"}
        return kit.response({}, 200 if request.target == "/identity/entities" else 404)

    trial.calibrate(service, lambda call: (call("GET /mounts"), call("GET /identity/entities")))
    assert [case.links for case in read_suite(Path("suite")).cases] == [(), ()]
    assert trial.failures() == []


def test_a_cursor_in_a_next_link_is_bound_on_other_data(trial):
    def service(request, state):
        rows = range(700, 704) if state["build"] == "staging" else range(30, 34)
        after = int(query(request).get("after", 0)) if state["build"] != "new" else 0
        page = [row for row in rows if row > after][:2]
        return {"rows": page, "next": f"/rows?after={page[-1]}"} if page else kit.response(status=404)

    trial.calibrate(service, lambda call: call(f"GET {body(call('GET /rows'))['next']}"))
    assert trial.failures() == []
    assert [failure.split()[1] for failure in trial.failures("new")] == ["/rows"]


def test_a_link_into_a_list_that_is_shorter_on_the_baseline_holds_in_every_run(trial):
    def service(request, state):
        state["ids"] = state["ids"] or [
            DRAW.randbytes(12).hex() for _ in range(4 if state["build"] == "staging" else 2)
        ]
        if request.target == "/notes":
            return [{"id": each, "title": f"note {n}"} for n, each in enumerate(reversed(state["ids"]))][::-1]
        return kit.response({}, 200 if request.target.rpartition("/")[2] in state["ids"] else 404)

    trial.calibrate(service, lambda call: call(f"GET /notes/{body(call('GET /notes'))[-1]['id']}"))
    assert trial.failures() == []


def test_a_token_is_found_again_after_the_page_around_it_changed(trial):
    def service(request, state):
        if request.method == "POST":
            return kit.response({}, 200 if request.body.decode() == f"csrf={state['csrf']}" else 403)
        state["csrf"] = DRAW.randbytes(16).hex()
        form = f'<form><input type="hidden" name="csrf" value="{state["csrf"]}"></form>'
        page = f'<form><input name="q" value="tea"></form><main>{form}</main>' if state["build"] == "new" else form
        return kit.response(f"<html><body>{page}</body></html>", headers={"Content-Type": "text/html"})

    def client(call):
        token = call("GET /edit").body.decode().split('value="')[1][:32]
        call("POST /edit", f"csrf={token}", {"Content-Type": "application/x-www-form-urlencoded"})

    trial.calibrate(service, client)
    assert [failure[:9] for failure in trial.failures("new")] == ["GET /edit"]


def test_a_token_is_bound_inside_a_credential_that_the_client_builds(trial):
    def wrap(token):
        return base64.b64encode(f"kim:{token}".encode()).decode()

    def service(request, state):
        if request.method == "POST":
            state["token"] = DRAW.randbytes(16).hex()
            return {"token": state["token"]}
        return kit.response({}, 200 if request.header("x-auth") == wrap(state["token"]) else 401)

    trial.calibrate(service, lambda call: call("GET /me", headers={"X-Auth": wrap(body(call("POST /login"))["token"])}))
    assert trial.failures() == []


@pytest.mark.parametrize(
    ("staging", "old", "new", "failures"),
    [
        ("balancer session", "balancer session", "session", ["POST /login header.set-cookie[0]"]),
        ("balancer session", "session", "session", []),
        ("session", "guard session", "guard session", []),
        ("session", "session", "guard session", ["POST /login header.set-cookie[0]"]),
    ],
    ids=["dropped", "only on staging", "not on staging", "added"],
)
def test_requests_carry_the_cookies_that_the_service_sets(trial, staging, old, new, failures):
    def service(request, state):
        if request.method == "POST":
            names = {"staging": staging, "old": old, "new": new}[state["build"]].split()
            state["jar"] = {name: DRAW.randbytes(16).hex() for name in names}
            return kit.response({}, headers=[("Set-Cookie", "=".join(pair)) for pair in state["jar"].items()])
        return kit.response({}, 200 if cookies(request) == state["jar"] else 401)

    def client(call):
        jar = [value for name, value in call("POST /login").headers if name == "Set-Cookie"]
        call("GET /me", headers={"Cookie": "; ".join(jar)})

    trial.calibrate(service, client)
    assert trial.failures("new") == failures


def test_an_object_keyed_by_ids_does_not_differ_from_its_tape(trial):
    def service(request, state):
        if request.method == "POST":
            state["id"] = DRAW.randbytes(12).hex()
            return {"id": state["id"]}
        return {"rooms": {state["id"]: {"name": "Hall", "load": DRAW.randrange(10**6)}}}

    printed = trial.calibrate(service, lambda call: (call("POST /rooms"), call("GET /overview")))
    assert "tape's" not in printed
    assert "lost" not in printed


def test_a_cookie_that_is_gone_takes_no_other_with_it_whose_value_holds_its_own():
    link = Link("header.cookie(cookies)[0].value", "en", "case-1", "header.set-cookie[0](cookie).value")
    asked = kit.case(kit.request(headers={"Cookie": "lang=en; theme=green"}), seq=2)
    assert with_current_jar(asked, [link], {}).request.header("cookie") == "theme=green"
