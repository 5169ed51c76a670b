"""`extend` from the command line, on a service with users, ownership and bounds."""

import base64
import json
import secrets
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from msgspec.structs import replace

import tapedeck
from tapedeck.storage.suite.folder import open_suite
from tests.curate.calibrate.kit import FRESH, record
from tests.curate.extend import desk
from tests.curate.extend.conftest import files, statuses, stored
from tests.kit import response, serve
from tests.verdict.values.trial import body


def test_derived_cases_catch_what_the_recorded_ones_miss(trial, extend, cli):
    trial.calibrate(desk.service, desk.client)
    recorded = stored().cases
    assert [build for build in desk.REGRESSIONS if trial.failures(build)] == []
    assert trial.failures("old") == []
    audit = cli("audit", "suite")
    assert audit.stdout.startswith("No case asks these")
    assert "who may ask" in audit.stdout.split("GET /tickets/{id} ")[1].splitlines()[0]
    assert "tapedeck extend suite --target URL --start COMMAND" in audit.stderr

    printed = extend().stdout

    assert tuple(stored().recorded_cases) == recorded
    assert {case.tags for case in stored().cases if case.derived_from} == {("derived",)}
    expected = {"hours is 72": 201, "hours is 73": 400, "hours is 0": 400, "subject has 41 characters": 400}
    expected |= {"note is null": 201, "subject is omitted": 400, "as nobody": 401, "the body is cut short": 400}
    assert expected.items() <= statuses("POST /tickets").items()
    assert statuses("POST /users")["password has 7 characters"] == 400
    assert statuses("GET /tickets/{id}")["as another user"] == 403
    assert statuses("POST /tickets/{id}/close")["sent twice"] == 409
    assert 'with a 5xx\n  GET /tickets   limit is "x"' in printed
    assert trial.failures("old") == trial.failures("with another traceback") == []
    for build, failure in desk.REGRESSIONS.items():
        assert any(each.startswith(failure) for each in trial.failures(build)), build

    assert [entry.action for entry in open_suite(Path("suite")).read_ledger()][-1] == "extend"
    assert cli("verify", "suite").code == cli("scan", "suite").code == 0
    assert "No case asks" not in cli("audit", "suite").stdout
    assert not [secret for user in desk.USERS for secret in user if secret.encode() in b"".join(files().values())]


def number_service(request, state):
    """It takes a number from 1 to 9 on any path."""
    text = request.target.partition("n=")[2]
    return {"n": text} if text in set("123456789") else response({"error": "n"}, 400)


def test_a_second_run_adds_none_and_an_append_adds_only_its_own(trial, extend, cli):
    trial.calibrate(number_service, lambda call: call("GET /squares?n=3"))
    extend()
    first = files()
    sent = len(trial.server.requests)
    assert "added no case" in extend().stdout
    assert (files(), len(trial.server.requests)) == (first, sent)

    old = stored().cases
    Path("traffic.tape").unlink()
    record(trial.server.url, lambda call: [call("GET /squares?n=3"), call("GET /cubes?n=3")])
    assert cli("reduce", "traffic.tape", "-o", "suite", "--append").code == 0
    assert "calibrate" in extend(code=2).stderr
    trial.calibrate_recorded()
    extend()
    kept = [replace(case, seq=0, step=0) for case in stored().cases if case.route == "GET /squares"]
    assert kept == [replace(case, seq=0, step=0) for case in old]
    assert statuses("GET /cubes")["n is 10"] == 400
    assert (trial.failures(), cli("verify", "suite").code) == ([], 0)


def test_the_bound_says_what_it_left_out_and_a_later_run_goes_on(trial, extend):
    trial.calibrate(number_service, lambda call: [call("GET /squares?n=3"), call("GET /cubes?n=3")])
    printed = extend("--max-requests", "4").stdout
    assert "in 4 derived requests" in printed
    assert "Left out for --max-requests" in printed
    assert len(statuses("GET /squares")) == len(statuses("GET /cubes")) > 0
    assert "Left out" not in extend().stdout
    assert statuses("GET /cubes")["n is 9"] == 200


def test_a_hang_or_a_dropped_connection_costs_only_its_request(trial, extend):
    def service(request, state):
        if request.target.endswith("n=0"):
            return iter(())
        if request.target.endswith("n=-1"):
            time.sleep(1.5)
        return number_service(request, state)

    trial.calibrate(service, lambda call: call("GET /squares?n=3"))
    printed = extend("--timeout", "0.5").stdout
    assert "crashes, hangs or is very slow" in printed
    assert "n is -1, n is 0" in printed
    assert not {"n is 0", "n is -1"} & statuses("GET /squares").keys()
    assert statuses("GET /squares")["n is 10"] == 400
    assert trial.failures() == []


def test_a_variation_that_locks_an_account_does_not_stand_before_its_login(trial, extend):
    def service(request, state):
        if request.target.startswith("/me"):
            return {"locked": bool(state["failures"])}
        if request.target.partition("door=")[2] != "front":
            state["failures"].append(1)
        return response({"error": "locked"}, 423) if state["failures"] else {"welcome": True}

    trial.calibrate(service, lambda call: [call("GET /me"), call("GET /unlock?door=front"), call("GET /me")])
    recorded = stored().cases
    extend()
    assert stored().cases[:3] == recorded
    assert trial.failures() == []


def test_a_route_that_serves_a_stranger_or_nobody_is_named(trial, extend):
    def careless(request, state):
        if request.method == "GET":
            state["sessions"][""] = next(iter(state["users"])) if request.target.startswith("/tickets?") else None
            return desk.service(request, {**state, "build": "anyone reads"})
        state.setdefault("sessions", {}).pop("", None)
        return desk.service(request, state)

    trial.calibrate(careless, desk.client)
    printed = extend().stdout
    assert "what another has made\n  GET /tickets/{id}   as another user\n" in printed
    assert "every client sent one\n  GET /tickets   as nobody\n" in printed


def test_cases_derived_from_the_holdout_are_in_it_and_are_not_shown(trial, extend, cli):
    trial.record(number_service, lambda call: [call(f"GET /{name}?n=3") for name in "abcdefghijkl"])
    assert cli("reduce", "traffic.tape", "-o", "suite", "--force", "--keep-all", "--holdout").code == 0
    trial.calibrate_recorded()
    printed = extend().stdout
    closed = {case.route for case in stored().recorded_cases if case.split == "holdout"}
    assert len(closed) == 4
    assert not [route for route in closed if f"{route} " in printed]
    splits = {case.id: case.split for case in stored().cases}
    derived = [case for case in stored().cases if case.derived_from]
    assert {case.split for case in derived} == {"canary", "holdout"}
    assert all(case.split == splits[case.derived_from] for case in derived)


def test_nothing_is_sent_or_stored_without_a_fresh_local_baseline(trial, extend, cli, monkeypatch):
    trial.record(lambda request, state: {"build": state["build"]}, lambda call: call("GET /build?n=3"))
    assert "calibrate" in extend(code=2).stderr
    trial.calibrate_recorded()
    before, sent = files(), len(trial.server.requests)
    assert "fresh state" in cli("extend", "suite", "--target", trial.server.url).stderr
    with monkeypatch.context() as patch:
        patch.setattr("tapedeck.replay.write_guard.is_loopback", lambda _: False)
        assert "--allow-writes" in extend(code=2).stderr
    assert len(trial.server.requests) == sent
    trial.failures("new")
    assert "calibrated on" in extend(code=1).stdout
    assert files() == before


@pytest.mark.parametrize("doing", ["replaying", "asking the baseline", "learning the noise"])
def test_an_interruption_stores_nothing(trial, doing):
    trial.calibrate(number_service, lambda call: call("GET /squares?n=3"))
    before = files()

    def interrupt(progress):
        if doing in progress.doing:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tapedeck.extend_suite("suite", target=trial.server.url, reset=FRESH[1], on_progress=interrupt)
    assert files() == before


def test_an_openapi_file_shows_the_fields_that_no_client_sent(trial, extend):
    def service(request, state):
        if request.method == "GET":
            return response({}, 400) if "order=x" in request.target else ["b", "a"]
        size = body(request).get("size", 1) if request.body.endswith(b"}") else None
        return response({}, 201 if type(size) is int and size <= 5 else 422)

    order = {"name": "order", "in": "query", "schema": {"enum": ["new", "old"], "default": "new"}}
    box = {"content": {"application/json": {"schema": {"properties": {"size": {"type": "integer"}}}}}}
    paths = {"/boxes": {"get": {"parameters": [order]}, "post": {"requestBody": box}}}
    Path("openapi.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    trial.calibrate(service, lambda call: [call("GET /boxes"), call("POST /boxes", {})])
    extend("--openapi", "openapi.json")
    assert "/boxes?order=old" in {case.request.target for case in stored().cases}
    assert {"size is 5": 201, "size is 6": 422}.items() <= statuses("POST /boxes").items()


def test_compare_extends_on_the_way(trial, cli):
    def service(request, state):
        is_new = request.header("host").startswith("localhost")
        return {"n": "9"} if is_new and request.target.endswith("n=10") else number_service(request, state)

    trial.record(service, lambda call: call("GET /squares?n=3"))
    builds = ["--baseline", trial.server.url, "--candidate", trial.server.url.replace("127.0.0.1", "localhost")]
    builds += ["--baseline-reset", "true", "--candidate-reset", "true"]
    assert cli("compare", "traffic.tape", *builds).code == 0
    outcome = cli("compare", "traffic.tape", *builds, "--extend")
    assert (outcome.code, "n-is-10" in outcome.stdout) == (1, True)


def test_a_stub_serves_only_the_recorded_cases(trial, extend):
    trial.calibrate(number_service, lambda call: call("GET /squares?n=3"))
    extend()
    with tapedeck.serving("suite") as stub:
        assert stub.cases == 1


def test_a_usual_parameter_counts_only_if_it_changes_the_answer_and_a_refusal_names_its_values(trial, extend):
    def service(request, state):
        query = dict(parse_qsl(urlsplit(request.target).query))
        if query.get("order", "up") not in ("up", "down"):
            return response({"error": "Sorry, order must be 'up' or 'down'"}, 400)
        items = [{"n": n} for n in sorted(range(3), reverse=query.get("order") == "down")]
        return {"items": items, "self": request.target, "request": secrets.token_hex(12)}

    trial.calibrate(service, lambda call: call("GET /items"))
    extend()
    assert {name.split()[0] for name in statuses("GET /items")} == {"order"}
    assert {'order is "down"': 200, 'order is "up"': 200}.items() <= statuses("GET /items").items()


def test_an_edit_gets_the_fields_of_a_creation_and_a_write_comes_from_another_address(trial, extend):
    def service(request, state):
        if request.method == "POST":
            state["notes"].append({"id": len(state["notes"]) + 1, "by": request.header("x-forwarded-for")})
        number = len(state["notes"]) if request.method == "POST" else int(request.target.partition("/n/")[2] or 0)
        note = state["notes"][number - 1]
        if note.get("is_edited"):
            return response({}, 409)
        note |= {name: text for name, text in body(request).items() if name in ("text", "title")}
        note["is_edited"] = request.method == "PUT"
        return note

    def careful(request, state):
        try:
            return service(request, state)
        except (ValueError, IndexError):
            return response({}, 400)

    writes = {"POST /new": {"text": "tea", "title": "Drinks"}, "PUT /n/1": {"text": "coffee"}}
    trial.calibrate(careful, lambda call: [call(line, sent) for line, sent in writes.items()])
    extend()
    (edit_route,) = {case.route for case in stored().cases if case.request.method == "PUT"}
    assert statuses(edit_route)["title is null"] == 200
    (moved,) = (case for case in stored().cases if (case.route, case.name) == ("POST /new", "from another address"))
    assert body(moved.response)["by"] == "192.0.2.7"
    assert trial.failures() == []


def test_a_link_that_logs_out_costs_no_other_variation_its_session(trial, extend):
    def service(request, state):
        if request.target == "/login":
            state["sessions"].append(f"sid={secrets.token_hex(16)}")
            return response(status=204, headers={"Set-Cookie": state["sessions"][-1]})
        if request.header("cookie") not in state["sessions"]:
            return response({}, 401)
        if "do=leave" in request.target:
            state["sessions"].clear()
            return response({}, headers={"Set-Cookie": "sid=; Max-Age=0"})
        return {"logout": "/home?do=leave"} if request.target.startswith("/home") else number_service(request, state)

    def client(call):
        cookie = {"Cookie": call("GET /login").header("set-cookie")}
        return call("GET /home", headers=cookie), call("GET /squares?n=3", headers=cookie)

    trial.calibrate(service, client)
    extend()
    assert {"n is 9": 200, "n is 10": 400}.items() <= statuses("GET /squares").items()
    assert trial.failures() == []


def test_a_new_golden_has_the_suites_origin_also_in_base64(trial, cli):
    def service(request, _):
        manifest = json.dumps({"start_url": f"http://{request.header('host')}/", "name": "The help desk"})
        return {"manifest": base64.b64encode(manifest.encode()).decode()}

    trial.calibrate(service, lambda call: call("GET /page?n=3"))
    with serve(lambda request: service(request, None)) as other:
        assert cli("extend", "suite", "--target", other.url, "--reset", "true").code == 0
    assert statuses("GET /page")
    assert trial.failures() == []
