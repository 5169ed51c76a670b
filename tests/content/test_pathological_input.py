"""Inputs on which a careless pattern takes quadratic time: minutes or hours at this size, against milliseconds."""

import pytest

from tapedeck.content.view import View
from tests.content.sample_messages import body
from tests.kit import request, response

SIZE = 300_000

HOSTILE = {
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


@pytest.mark.parametrize("make", HOSTILE.values(), ids=HOSTILE)
def test_hostile_text_is_read_and_kept(make):
    message = make()
    view = View(message)
    assert view.leaves
    assert view.splice({leaf.path: leaf.value for leaf in view.leaves}) == message
