"""How the CPU of each stage grows with ten times one body, one list, or the number of sessions.

Run as `python -m tests.bench.stage_scaling [SHAPE...]`. The stages run in this process, so that no start-up hides their
growth, and the service's answers are made before the clock starts. Recording is the sanitizer and the seal, without the
proxy. The sizes alternate, and the medians are shown. It fails if a ratio is over 13.
"""

import contextlib
import gc
import json
import secrets
import sys
import tempfile
import time
import uuid
from functools import cache
from statistics import median

import tapedeck
from tests import kit
from tests.curate.calibrate.kit import Resettable, record

MAX_RATIO, ROUNDS = 13, 3
STAGES = ("record", "reduce", "calibrate", "replay")
ROWS = {
    "json": ("application/json", "[{}]", ",", '{{"sku": "tea-{0}", "title": "Second flush", "price": {0}.5}}'),
    "html": ("text/html", "<html><body><ul>{}</ul></body></html>", "", '<li><a href="/teas/{0}">Tea {0}</a></li>'),
    "text": ("text/plain", "{}", "\n", "Tea {0} is a second flush, and costs {0}.50"),
}


@cache
def rows(syntax, count):
    _, whole, separator, row = ROWS[syntax]
    return whole.format(separator.join(map(row.format, range(count))))


class Shop:
    """Its ids and tokens are new in each run, and so is one row of each large body."""

    def __init__(self, count):
        self.count, self.orders, self.run = count, [str(uuid.uuid4()) for _ in range(count)], uuid.uuid4()

    def __call__(self, request):
        match request.target.split("/")[1:]:
            case ["teas", syntax]:
                body = rows(syntax, self.count).replace("flush", str(self.run), 1).replace("Tea 0", str(self.run), 1)
                return kit.response(body.encode(), headers={"Content-Type": ROWS[syntax][0]})
            case ["orders"]:
                return {"orders": [{"id": each} for each in self.orders]}
            case ["orders", order]:
                return {"id": order, "state": "paid"}
            case ["sessions"]:
                return {"access_token": secrets.token_hex(20)}
        return {"is_signed_in": bool(request.header("authorization"))}


def read_each_order(call, _):
    for order in json.loads(call("GET /orders").body)["orders"]:
        call(f"GET /orders/{order['id']}")


def open_sessions(call, count):
    for _ in range(count):
        token = json.loads(call("POST /sessions").body)["access_token"]
        call("GET /me", headers={"Authorization": f"Bearer {token}"})


SHAPES = {
    **{syntax: (lambda call, _, syntax=syntax: call(f"GET /teas/{syntax}"), 2000) for syntax in ROWS},
    "list": (read_each_order, 150),
    "sessions": (open_sessions, 75),
}


def seconds_by_stage(client, count):
    """The service has threads of its own, so only this thread's CPU is counted."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        kit.serve(Resettable(lambda: Shop(count))) as server,
    ):
        service = {"target": server.url, "reset": "touch fresh"}
        return [
            seconds_of(lambda: record(server.url, lambda call: client(call, count))),
            seconds_of(lambda: tapedeck.reduce_tapes("traffic.tape", "suite", keep_all=True)),
            seconds_of(lambda: tapedeck.calibrate_suite("suite", **service)),
            seconds_of(lambda: tapedeck.assert_passed(tapedeck.replay_suite("suite", **service))),
        ]


def seconds_of(stage):
    """Each stage begins as a command does: with empty caches, and without the garbage of the one before."""
    kit.clear_caches()
    gc.collect()
    start = time.thread_time()
    stage()
    return time.thread_time() - start


def main(shapes):
    seconds_by_stage(open_sessions, 2)  # pays for the imports
    ratios = []
    for shape in shapes:
        client, count = SHAPES[shape]
        runs = [seconds_by_stage(client, size) for size in [count, 10 * count] * ROUNDS + [count]]
        small, large = (map(median, zip(*runs[first::2], strict=True)) for first in (0, 1))
        for stage, tenth, whole in zip(STAGES, small, large, strict=True):
            ratios.append(whole / tenth)
            missed = "" if ratios[-1] <= MAX_RATIO else "  MISSED"
            print(f"{shape:9} {stage:10} {tenth:6.2f} s {whole:7.2f} s {ratios[-1]:5.1f}x{missed}", flush=True)
    return max(ratios) > MAX_RATIO


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SHAPES))
