import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from wsgiref.validate import validator

import flask
import pytest

import tapedeck
from tests.kit import case, request, response, suite, write_suite

TEXT = [(b"content-type", b"text/plain")]
STREAM = response("data: a\n\n", 200, {"Content-Type": "text/event-stream"}, flaw="incomplete")


def replay_on_app(app, *cases, **options):
    write_suite(suite(*cases), Path("suite"))
    return [(each.verdict, each.reason) for each in tapedeck.replay_suite("suite", app=app, **options).cases]


def test_an_asgi_app_is_started_asked_exactly_and_shut_down():
    log = []

    async def app(scope, receive, send):
        while scope["type"] == "lifespan":
            log.append((await receive())["type"])
            scope["state"]["pool"] = "open"
            await send({"type": f"{log[-1]}.complete"})
        log.append((scope["raw_path"], scope["path"], scope["query_string"], scope["state"], (await receive())["body"]))
        await send({"type": "http.response.start", "status": 201, "headers": TEXT})
        await send({"type": "http.response.body", "body": b"o", "more_body": True})
        await send({"type": "http.response.body", "body": b"k"})

    asked = case(request("POST /a%2Fb/../c?t=&t", "tea"), response("ok", 201, {"Content-Type": "text/plain"}))
    assert replay_on_app(app, asked) == [("pass", "")]
    seen = (b"/a%2Fb/../c", "/a/b/../c", b"t=&t", {"pool": "open"}, b"tea")
    assert log == ["lifespan.startup", seen, "lifespan.shutdown"]


def test_an_asgi_app_that_raises_hangs_or_streams_does_not_hold_up_the_run():
    async def app(scope, receive, send):
        if scope["path"] == "/raise":
            raise ValueError("password=hunter2-x9")
        if scope["path"] == "/events":
            await send(
                {"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]}
            )
            await send({"type": "http.response.body", "body": b"data: a\n\n", "more_body": True})
        await asyncio.sleep(30)

    cases = case("GET /raise"), case("GET /hang", seq=2), case("GET /events", STREAM, 3)
    raised, hung, streamed = replay_on_app(app, *cases, timeout=0.3)
    assert raised[0] == "error" and "the app raised ValueError" in raised[1] and "hunter2" not in raised[1]
    assert hung == ("error", "no whole answer within 0.3 s") and streamed == ("pass", "")


@pytest.mark.parametrize(("seconds", "outcome"), [(0.02, "done"), (30, "cancelled")])
def test_an_asgi_app_is_shut_down_after_its_background_work_or_the_time_out(seconds, outcome):
    log = []

    async def app(scope, receive, send):
        while scope["type"] == "lifespan":
            log.append((await receive())["type"])
            await send({"type": f"{log[-1]}.complete"})
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})
        try:
            await asyncio.sleep(seconds)
            log.append("done")
        except asyncio.CancelledError:
            log.append("cancelled")

    assert replay_on_app(app, case(), timeout=0.2 if outcome == "cancelled" else 10) == [("pass", "")]
    assert log == ["lifespan.startup", outcome, "lifespan.shutdown"]


def test_an_asgi_app_that_fails_to_start_ends_the_run():
    async def app(scope, receive, send):
        await send({"type": "lifespan.startup.failed"})

    with pytest.raises(tapedeck.TapedeckError, match="failed to start"):
        replay_on_app(app, case())


@pytest.mark.filterwarnings("error::wsgiref.validate.WSGIWarning")
def test_a_wsgi_app_is_served_by_the_standard():
    app = flask.Flask("shop")
    app.post("/é/<name>")(lambda name: [name, flask.request.args["q"], flask.request.json, flask.request.cookies["b"]])
    app.get("/hang", endpoint="hang")(lambda: time.sleep(3) or "late")
    app.get("/events", endpoint="events")(
        lambda: flask.Response((time.sleep(n) or "data: a\n\n" for n in (0, 3)), content_type="text/event-stream")
    )
    asked = request("POST /%C3%A9/a%20b?q=1", {"n": 2}, [("Cookie", "a=1"), ("Cookie", "b=2")])
    cases = case(asked, ["a b", "1", {"n": 2}, "2"]), case("GET /events", STREAM, 2), case("GET /hang", seq=3)
    assert [verdict for verdict, _ in replay_on_app(validator(app), *cases, timeout=0.5)] == ["pass", "pass", "error"]


def test_a_wsgi_app_stays_on_the_thread_that_made_it_and_sees_no_event_loop():
    def app(environ, start_response):
        start_response("200 OK", [])
        asyncio.run(asyncio.sleep(0))
        yield database.execute("select 'tea'").fetchone()[0].encode()

    with closing(sqlite3.connect(":memory:")) as database:
        cases = [case("GET /", "tea", number) for number in range(1, 5)]
        assert replay_on_app(app, *cases, concurrency=2) == [("pass", "")] * 4


def test_a_wsgi_app_that_raises_or_hangs_costs_no_other_case():
    def app(environ, start_response):
        if environ["PATH_INFO"] == "/hang":
            time.sleep(30)
        start_response("200 OK", [])
        return [{"/": b""}[environ["PATH_INFO"]]]

    cases = case("GET /"), case("GET /hang", seq=2), case("GET /raise", seq=3), case("GET /", seq=4)
    assert [reason for _, reason in replay_on_app(app, *cases, timeout=0.2, concurrency=4)] == [
        "",
        "no whole answer within 0.2 s",
        "the app raised KeyError: '/raise'",
        "",
    ]
