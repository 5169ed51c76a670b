"""The CPU of `import` and `reduce` beside that of an earlier commit, on a HAR of a busy shop.

Run as `python -m tests.bench.import_against_release [EXCHANGES [COMMIT]]`, in a git checkout. Each exchange has a new
token. It fails if today's code takes more than half of the commit's CPU.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from tests.bench.nginx_shop import cpu_seconds
from tests.reduce.shop_traffic import traffic

MAX_RATIO = 0.5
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
    command = ["env", f"PYTHONPATH={source}", sys.executable, "-m", "tapedeck"]
    importing = cpu_seconds(*command, "import", "shop.har", "-o", f"{name}.tape")
    reducing = cpu_seconds(*command, "reduce", f"{name}.tape", "-o", name)
    print(f"{name:8} import {importing:6.1f} s, reduce {reducing:6.1f} s", flush=True)
    return importing + reducing


def main(count="100000", commit="1190e46"):
    subprocess.run(["git", "-C", ROOT, "archive", "-o", Path("release.tar").resolve(), commit, "src"], check=True)
    subprocess.run(["tar", "xf", "release.tar"], check=True)
    Path("shop.har").write_text(json.dumps({"log": {"entries": list(map(har_entry, traffic(int(count))))}}))
    ratio = measure("today", ROOT / "src") / measure("release", Path("src").resolve())
    print(f"today / {commit}: {ratio:.2f}x, at most {MAX_RATIO}x{'' if ratio <= MAX_RATIO else '  MISSED'}")
    return ratio > MAX_RATIO


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.exit(main(*sys.argv[1:]))
