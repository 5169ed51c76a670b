"""A service under a path prefix, a capture of requests alone, and writes that overlapped."""

import json
from pathlib import Path

import pytest

import tapedeck
from tapedeck.content.path_prefix import with_prefix, without_prefix
from tapedeck.curate.reduce.overlapping_exchanges import in_replay_order
from tests.capture.importers.capture_builders import payload
from tests.curate.calibrate.kit import replayed
from tests.kit import NOW, ORIGIN, request, response, sanitized, serve
from tests.real.rig import Client


def mounted(prefix, name="tea"):
    def answer(asked):
        if asked.target == f"{prefix}/items":
            return response(
                {"first": f"{prefix}/items/1", "shop": "/shopping"}, 200, {"Set-Cookie": f"a=b; Path={prefix or '/'}"}
            )
        return {"name": name} if asked.target == f"{prefix}/items/1" else response({}, 404)

    return answer


@pytest.mark.parametrize(("recorded", "replayed_on"), [("", "/shop"), ("/shop", ""), ("/shop", "/v2/shop")])
def test_a_suite_holds_for_any_mount(cli, recorded, replayed_on):
    with serve(mounted(recorded)) as server, tapedeck.recording("t.tape", target=server.url + recorded) as url:
        call = Client(url.removesuffix(recorded))
        call("GET", call("GET", f"{recorded}/items").json["first"])
    assert [each.request.target for each in tapedeck.read_tape("t.tape")] == ["/items", "/items/1"]
    assert cli("reduce", "t.tape", "-o", "suite").code == 0
    with serve(mounted(replayed_on)) as server:
        assert replayed(cli, f"{server.url}{replayed_on}/", "--ready", "/items") == (0, [])
    with serve(mounted(replayed_on, "mug")) as server:
        assert replayed(cli, server.url + replayed_on)[0] == 1
    failed = json.loads(Path("report.json").read_text())["cases"][1]
    assert failed["curl"].endswith(f"{server.url}{replayed_on}/items/1") and server.url + replayed_on in failed["rerun"]


def test_the_prefix_goes_only_where_a_path_of_the_service_begins():
    body = f'["{ORIGIN}/shop/a", "\\/shop\\/b", "/shop", "/shops/c", "/x/shop/d", "http://b.test/shop/e"]'
    bare = f'["{ORIGIN}/a", "\\/b", "/", "/shops/c", "/x/shop/d", "http://b.test/shop/e"]'
    assert without_prefix(response(body), ORIGIN, "/shop").body.decode() == bare
    sent = with_prefix(request("GET /a", headers={"Origin": ORIGIN, "Referer": f"{ORIGIN}/b"}), ORIGIN, "/shop")
    assert (sent.target, sent.headers) == ("/shop/a", (("Origin", ORIGIN), ("Referer", f"{ORIGIN}/shop/b")))


def test_requests_alone_get_their_goldens_from_the_baseline(cli):
    asked = (f"GET {path} HTTP/1.1\r\nHost: a.test\r\n\r\n".encode() for path in ("/items", "/items/1", "/gone"))
    Path("a.gor").write_bytes(b"".join(payload(1, f"id{number}", each) for number, each in enumerate(asked)))
    assert cli("import", "a.gor", "-o", "t.tape").code == 0 and cli("reduce", "t.tape", "-o", "suite").code == 0
    with serve(mounted("")) as old, serve(mounted("", "mug")) as new:
        assert {verdict for _, verdict, _ in replayed(cli, old.url)[1]} == {"blocked"}
        outcome = cli("calibrate", "suite", "--target", old.url)
        assert outcome.code == 0 and "the baseline refuses them" in outcome.stdout
        assert replayed(cli, old.url) == (0, [])
        assert replayed(cli, new.url) == (1, [("GET /items/{id}", "fail", ["$.name"])])


@pytest.mark.parametrize(
    ("first_answered", "started", "moves"),
    [
        (("POST /orders", response({"id": 7}, 200)), 1, True),
        (("POST /orders", response({}, 409)), 1, True),
        (("GET /orders", response([{"id": 7}])), 1, True),
        (("GET /orders", response([{"id": 70}])), 1, False),
        (("POST /orders", response({"id": 7}, 200)), -5, False),
    ],
)
def test_a_slow_write_goes_before_what_saw_its_effect(first_answered, started, moves):
    other = sanitized(*first_answered, started=NOW + started)
    write = sanitized("POST /orders", response({"id": 7}, 201), ended=NOW + 2)
    assert [each for _, each in in_replay_order(enumerate([other, write]))] == (
        [write, other] if moves else [other, write]
    )
