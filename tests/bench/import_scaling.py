"""CPU of `import` for N and for 10 N exchanges, in each format. Every exchange has a new token.

Run as `python -m tests.bench.import_scaling [N]`. It fails if a ratio is over 12.
"""

import contextlib
import hashlib
import json
import sys
import tempfile
import time
from pathlib import Path

import yaml
from mitmproxy import http
from mitmproxy.io import tnetstring
from mitmproxy.test import tflow

from tapedeck.capture.importers.run import import_onto_tape
from tapedeck.model.progress import finish
from tapedeck.model.settings import RedactRules
from tests.capture.importers.capture_builders import har, har_entry, pairs, payload, saved

MAX_RATIO = 12
JSON = {"Content-Type": "application/json"}


def traffic(count):
    for number in range(count):
        token = hashlib.sha256(b"%d" % number).hexdigest()[:40]
        body = json.dumps({"id": number, "items": [{"sku": f"tea-{n}", "price": n} for n in range(10)]})
        yield f"http://shop.test/orders/{number}", {"Authorization": f"Bearer {token}"}, body


def as_har(count):
    return har(
        *(
            har_entry(url, {"headers": pairs(headers)}, {"headers": pairs(JSON), "content": {"text": body}}, -n % 60)
            for n, (url, headers, body) in enumerate(traffic(count))
        )
    )


def as_cassette(count):
    interactions = [
        {
            "request": {"method": "GET", "uri": url, "headers": headers},
            "response": {"status": {"code": 200}, "headers": JSON, "body": {"string": body}},
        }
        for url, headers, body in traffic(count)
    ]
    return yaml.dump({"interactions": interactions}, Dumper=yaml.CSafeDumper)


def as_goreplay(count):
    return b"".join(
        payload(1, str(n), f"GET {url} HTTP/1.0\r\nAuthorization: {headers['Authorization']}\r\n\r\n".encode())
        + payload(2, str(n), f"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{body}".encode())
        for n, (url, headers, body) in enumerate(traffic(count))
    )


def as_flows(count):
    flows = (
        tflow.tflow(req=http.Request.make("GET", url, b"", headers), resp=http.Response.make(200, body, JSON))
        for url, headers, body in traffic(count)
    )
    return b"".join(tnetstring.dumps(flow.get_state()) for flow in flows)


def cpu_seconds(write, count):
    file = saved(write(count))
    start = time.process_time()
    result = finish(import_onto_tape([file], Path("out.tape"), RedactRules(), force=True))
    assert (result.sealed.exchanges, result.sealed.withheld) == (count, 0)
    return time.process_time() - start


def main(count):
    ratios = []
    for write in (as_har, as_cassette, as_goreplay, as_flows):
        cpu_seconds(write, 10)  # warms up the imports
        times = [cpu_seconds(write, size) for size in (*[count] * 5, 10 * count, *[count] * 5)]
        large = times.pop(5)
        small = sum(times) / len(times)  # over as long a time as the large run, since a machine's speed drifts
        ratios.append(large / small)
        print(f"{write.__name__[3:]:<9} {small:6.2f} s {large:6.2f} s {ratios[-1]:5.1f}x", flush=True)
    return max(ratios) > MAX_RATIO


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 500))
