"""Inputs on which a careless pattern takes quadratic time: minutes or hours at this size, against milliseconds."""

import signal

import pytest

from tapedeck.content.view import View
from tests.content.sample_messages import body
from tests.kit import request, response

SIZE = 300_000
HANG_SECONDS = 30

INPUTS = {
    "open declarations": lambda: body("<p>" + "<!" * SIZE, "text/html"),
    "open brackets": lambda: body("<p>" + "<![" * SIZE, "text/html"),
    "open comments": lambda: body("<p>" + "<!--" * SIZE, "text/html"),
    "a part's header without a colon": lambda: body("--a\r\n" + "a" * SIZE + "\r\n--a--", "multipart/form-data"),
    "spaces after a boundary": lambda: body("--a" + " " * SIZE + "x", "multipart/form-data"),
    "open quotes in a table": lambda: body('a\n"' + '""' * SIZE, "text/csv"),
    "open links": lambda: response(headers={"Link": "<" * SIZE}),
    "spaces in a list": lambda: response(headers={"Vary": "a" + " " * SIZE + "b"}),
    "spaces in a cookie's name": lambda: request(headers={"Cookie": "a" + " " * SIZE + "b"}),
    "escaped quotes in a query": lambda: request("POST /", {"query": "{a " + '\\"' * SIZE + "}"}),
}


@pytest.fixture(autouse=True)
def fail_on_hang():
    """Turn a hang into a failure. The limit is far above any normal run, and does not test speed."""
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {HANG_SECONDS} s"))
    signal.alarm(HANG_SECONDS)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("make", INPUTS.values(), ids=INPUTS)
def test_pathological_text_is_read_and_spliced_back_unchanged(make):
    message = make()
    view = View(message)
    assert view.leaves
    assert view.splice({leaf.path: leaf.value for leaf in view.leaves}) == message
