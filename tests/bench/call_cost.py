"""What serving and judging a call adds to a case: `python -m tests.bench.call_cost [OTHER_TAPEDECK]`.

With the path of another tapedeck command, that one also replays the suite without calls.
"""

import json
import resource
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tapedeck.model.exchange import Dependency
from tapedeck.model.suite import Effect
from tests.bench.audit_cpu import nested
from tests.kit import NOW, case, free_port, request, response, serve, suite, write_suite

CASES, ROUNDS = 2000, 3
TAPEDECK = str(Path(sys.executable).with_name("tapedeck"))


def charge(n):
    return {"order": f"o_{n:08}", "cents": 100 + n, "currency": "EUR", "lines": nested(n)["items"][:3]}


def write(folder, *, has_dependency, has_calls, port):
    def calls(n):
        asked, answer = request("POST /charges", charge(n)), response({"id": f"pay_{n:012x}", **charge(n)}, 201)
        return (Effect(channel="call", name="PAY", route="POST /charges", request=asked, response=answer, started=NOW),)

    prefix = "paid" if has_calls else "free"
    fields = {"route": f"GET /{prefix}/{{id}}", "calibrated": True}
    cases = [case(f"GET /{prefix}/{n}", nested(n), n + 1, effects=calls(n) * has_calls, **fields) for n in range(CASES)]
    write_suite(suite(*cases, dependencies=(Dependency("PAY", "http://pay.test"),) * has_dependency), folder / "suite")
    (folder / "tapedeck.toml").write_text(f'[[dependency]]\nname = "PAY"\nport = {port}' * has_dependency)
    return folder


def service(port):
    """It keeps one connection to its dependency for each that it serves."""
    local = threading.local()

    def answer(asked):
        _, kind, number = asked.target.split("/")
        if kind == "paid":
            local.pay = getattr(local, "pay", None) or HTTPConnection("127.0.0.1", port)
            local.pay.request(
                "POST", "/charges", json.dumps(charge(int(number))).encode(), {"Content-Type": "application/json"}
            )
            local.pay.getresponse().read()
        return nested(int(number))

    return answer


def microseconds_a_case(command, folder, url):
    """The CPU of tapedeck, and the time on the clock."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run([command, "replay", "suite", "--target", url], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return cpu / CASES * 1e6, (time.monotonic() - began) / CASES * 1e6


def main():
    port = free_port()
    with TemporaryDirectory() as tmp, serve(service(port)) as server:
        plain = write(Path(tmp, "a"), has_dependency=False, has_calls=False, port=port)
        runs = {
            "no dependency": (TAPEDECK, plain),
            "a dependency, no call": (
                TAPEDECK,
                write(Path(tmp, "b"), has_dependency=True, has_calls=False, port=port),
            ),
            "one call a case": (TAPEDECK, write(Path(tmp, "c"), has_dependency=True, has_calls=True, port=port)),
        } | {f"no dependency, {other}": (other, plain) for other in sys.argv[1:]}
        rounds = [[microseconds_a_case(*run, server.url) for run in runs.values()] for _ in range(ROUNDS)]
    medians = [[median(each) for each in zip(*samples, strict=True)] for samples in zip(*rounds, strict=True)]
    for name, (cpu, clock) in zip(runs, medians, strict=True):
        ratios = cpu / medians[0][0], clock / medians[0][1]
        print(f"{name:44} CPU {cpu:6.0f} µs {ratios[0]:5.2f}x   clock {clock:6.0f} µs {ratios[1]:5.2f}x")


if __name__ == "__main__":
    main()
