"""The CPU of an audit against that of a replay, on 1,000 cases of 2 KB: `python -m tests.bench.audit_cpu`."""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tapedeck.model.suite import Noise
from tests.kit import case, serve, suite, write_suite

CASES = 1000
NOISE = {"$.id": (Noise("id"),), "$.took": (Noise("number"),)}
RULES = '[[band]]\npath = "$..price"\nabs = 0.01\n[[ignore]]\npath = "$.debug"\nreason = "a trace"\n'


def nested(n):
    items = [{"sku": f"sku-{n}-{k}", "name": f"Item {k} of {n}", "price": k + 0.25, "stock": n + k} for k in range(26)]
    return {"id": f"o_{n:08}", "took": 3, "items": items, "debug": {"node": "a", "pass": n}}


def flat(n):
    return {"id": f"o_{n:08}", "took": 3} | {f"field_{k}_of": f"value {n + k}" for k in range(73)}


def cpu_seconds(folder, *argv):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "tapedeck", *argv], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(body, routes, rules):
    cases = [
        case(f"GET /{n}", body(n), n + 1, route=f"GET /r{n % routes}/{{id}}", noise=NOISE, calibrated=True)
        for n in range(CASES)
    ]
    with TemporaryDirectory() as folder, serve(lambda asked: body(int(asked.target[1:]))) as server:
        write_suite(suite(*cases), Path(folder, "suite"))
        Path(folder, "tapedeck.toml").write_text(rules)
        replay = cpu_seconds(folder, "replay", "suite", "--target", server.url)
        audit = cpu_seconds(folder, "audit", "suite")
    shape = f"{body.__name__}, {len(cases[-1].response.body):,} bytes, {routes:,} routes, {'' if rules else 'no '}rules"
    print(f"{shape:46} replay {replay:5.2f} s   audit {audit:5.2f} s   {audit / replay:4.1f}x")


if __name__ == "__main__":
    for shape in ((nested, 20, ""), (nested, 20, RULES), (flat, 20, ""), (nested, CASES, RULES), (flat, CASES, "")):
        measure(*shape)
