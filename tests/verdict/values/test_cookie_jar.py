import random

import pytest

from tapedeck.model.suite import Link
from tests.kit import case, request, response
from tests.replay.replay_on_server import replayed
from tests.verdict.values.trial import body

DRAW = random.Random(3)
SESSION = "sid=k7Qw2ZpX9mTb4LcV"
LINK = Link("header.cookie(cookies)[0].value", SESSION[4:], "case-1", "header.set-cookie[0](cookie).value")
DATE = ("Date", "Fri, 01 Jan 2100 00:00:10 GMT")


def setting(*cookies):
    return response(headers=[DATE, *(("Set-Cookie", each) for each in cookies)])


def cookies_sent(golden, answers, paths):
    """The cookies that each path gets, after a login at `/shop/login`. `answers` has the cookies that a path sets."""
    cases = [case("GET /shop/login", setting(golden))]
    for number, path in enumerate(paths, 2):
        cases.append(case(request(f"GET {path}", headers={"Cookie": SESSION}), seq=number, links=(LINK,)))
    _, sent = replayed(lambda asked: setting(*answers.get(asked.target, ())), *cases)
    return [each.header("cookie") for each in sent[1:]]


@pytest.mark.parametrize(
    ("attributes", "is_sent"),
    [
        ("", True),
        ("; path=/shop/", True),
        ("; Path=/shop/cart", True),
        ("; Path=/shop/car", False),
        ("; Path=/auth", False),
        ("; Max-Age=0", False),
        ("; max-age=-1", False),
        ("; Max-Age=soon", True),
        ("; Expires=Fri, 01-Jan-2100 00:00:09 GMT", False),
        ("; Expires=Thu, 01 Jan 1970 00:00:00 GMT; Max-Age=60", True),
        ("; Expires=Fri, 01 Jan 2100 01:00:00 GMT", True),
    ],
)
def test_a_cookie_goes_where_and_while_a_browser_would_send_it(attributes, is_sent):
    def sent(*cookies):
        return cookies_sent(f"{SESSION}; Path=/", {"/shop/login": cookies}, ["/shop/cart?a"])

    assert sent(f"{SESSION}; Path=/", f"new=1{attributes}") == [f"{SESSION}; new=1" if is_sent else SESSION]
    assert sent(SESSION + attributes) == [SESSION if is_sent else ""]


def test_a_new_cookie_without_a_path_stays_in_its_folder():
    sent = cookies_sent(f"{SESSION}; Path=/", {"/shop/login": [f"{SESSION}; Path=/", "new=1"]}, ["/shop", "/me"])
    assert sent == [f"{SESSION}; new=1", SESSION]


def test_a_client_that_ignored_the_path_still_does():
    assert cookies_sent(f"{SESSION}; Path=/auth", {"/shop/login": [f"{SESSION}; Path=/auth"]}, ["/me"]) == [SESSION]


def test_a_new_cookie_that_a_later_answer_deletes_is_gone():
    answers = {"/shop/login": [SESSION, "flash=hello"], "/shop/a": ["flash=; Max-Age=0"]}
    assert cookies_sent(SESSION, answers, ["/shop/a", "/shop/b"]) == [f"{SESSION}; flash=hello", SESSION]


@pytest.mark.parametrize("attribute", ["; Path=/rooms/{}", ""])
def test_a_cookie_whose_path_holds_an_id_follows_the_live_id(trial, attribute):
    def service(asked, state):
        if asked.target == "/rooms":
            state["id"], state["cookie"] = DRAW.randbytes(12).hex(), f"sid={DRAW.randbytes(16).hex()}"
            return {"id": state["id"]}
        if asked.method == "POST":
            return response({}, headers={"Set-Cookie": state["cookie"] + attribute.format(state["id"])})
        return response({}, 200 if asked.header("cookie") == state["cookie"] else 401)

    def client(call):
        room = body(call("POST /rooms"))["id"]
        cookie = call(f"POST /rooms/{room}/join").header("set-cookie").partition(";")[0]
        call(f"GET /rooms/{room}/me", headers={"Cookie": cookie})

    trial.calibrate(service, client)
    assert trial.failures() == []
