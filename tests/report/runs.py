"""A replay through the command line, of cases that are given with their live answers."""

from pathlib import Path

from tapedeck.suite.folder import write_suite
from tests.kit import case, response, serve, suite

AWKWARD = (
    "</script><b id=made>]]> &amp; `` ` | [a](b) @team [red]x[/red] \x1b[2J\x7f\x9b\u202e\uffff"
    "\n::warning::x ##[error]y %0A $(touch made) 'q'"
)


def replay(cli, pairs, *flags, **fields):
    """Each pair is a request line, its golden answer and its live one. A live answer of None hangs up."""
    cases = [case(line, golden, n, calibrated=True, **fields) for n, (line, golden, _) in enumerate(pairs, 1)]
    write_suite(suite(*cases), Path("suite"), force=True)
    live = {line.split()[1]: answer for line, _, answer in pairs}
    with serve(lambda asked: iter(()) if live[asked.target] is None else live[asked.target]) as server:
        return cli("replay", "suite", "--target", server.url, *flags)


MIXED = [
    ("GET /same", {"a": 1}, {"a": 1}),
    ("GET /order", {"id": 1, "coupon": None}, {"id": 1}),
    ("GET /orders", {"orders": [{"id": 1, "coupon": None}]}, {"orders": [{"id": 1}]}),
    ("GET /gone", {"a": 1}, response({"error": "no"}, 404)),
    ("GET /cut", {"a": 1}, None),
]
HOSTILE = [("GET /text", {"text": "plain"}, {"text": AWKWARD, AWKWARD: 1})]
