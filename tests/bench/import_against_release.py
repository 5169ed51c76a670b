"""The CPU of `import` and `reduce` beside that of an earlier commit, on a HAR of a busy shop.

Run as `python -m tests.bench.import_against_release [EXCHANGES [COMMIT]]`, in a git checkout on idle cores. A sixth of
the exchanges bring a new token. Today's code runs before and after the commit's, since a machine's speed drifts. It
fails if today's takes more than half of the commit's CPU, or keeps too little of a second core busy. Then it
measures a fifth as many exchanges of traffic that seldom repeats.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

from tests.bench import varied_traffic
from tests.bench.nginx_shop import cpu_seconds
from tests.curate.reduce import shop_traffic

MAX_RATIO, MIN_CORES = 0.5, 1.2
ROOT = Path(__file__).resolve().parents[2]


def har_message(message):
    return {"headers": [{"name": name, "value": value} for name, value in message.headers]}


def har_entry(exchange):
    request, response = exchange.request, exchange.response
    asked, answered = ({"mimeType": "application/json", "text": each.body.decode()} for each in (request, response))
    return {
        "startedDateTime": datetime.fromtimestamp(exchange.started, UTC).isoformat(),
        "time": 10,
        "request": har_message(request)
        | {"method": request.method, "url": f"http://shop.test{request.target}"}
        | ({"postData": asked} if request.body else {}),
        "response": har_message(response) | {"status": response.status, "content": answered},
    }


def measure(name, source):
    """The CPU seconds of both commands, with those of their workers, and the seconds that they took."""
    command, cpu, elapsed = ["env", f"PYTHONPATH={source}", sys.executable, "-m", "tapedeck"], [], []
    for words in (["import", "shop.har", "-o", f"{name}.tape"], ["reduce", f"{name}.tape", "-o", name]):
        began = time.monotonic()
        cpu.append(cpu_seconds(*command, *words))
        elapsed.append(time.monotonic() - began)
        print(f"{name:8} {words[0]}: {cpu[-1]:6.1f} s of CPU in {elapsed[-1]:6.1f} s", flush=True)
    return sum(cpu), sum(elapsed)


def compare(title, exchanges):
    """Today's CPU as a share of the commit's, and the cores that today's code kept busy."""
    print(title)
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
        Path("shop.har").write_text(json.dumps({"log": {"entries": list(map(har_entry, exchanges))}}))
        before = measure("today", ROOT / "src")
        release_cpu, release_elapsed = measure("release", Path("../src").resolve())
        cpu, elapsed = map(mean, zip(before, measure("again", ROOT / "src"), strict=True))
    ratio, cores = cpu / release_cpu, cpu / elapsed
    print(f"{ratio:.2f} of the commit's CPU and {elapsed / release_elapsed:.2f} of its time, on {cores:.2f} cores")
    return ratio, cores


def main(count="100000", commit="1190e46"):
    subprocess.run(["git", "-C", ROOT, "archive", "-o", Path("release.tar").resolve(), commit, "src"], check=True)
    subprocess.run(["tar", "xf", "release.tar"], check=True)
    ratio, cores = compare("the shop", shop_traffic.traffic(int(count)))
    is_met = ratio <= MAX_RATIO and cores >= MIN_CORES
    print(f"the goal is at most {MAX_RATIO} of the CPU, on at least {MIN_CORES} cores{'' if is_met else '  MISSED'}")
    compare("varied traffic, which has no goal", varied_traffic.traffic(int(count) // 5))
    return not is_met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.exit(main(*sys.argv[1:]))
