"""Orders of 2 KB behind nginx on loopback, and their goldens in the form that each tool reads."""

import json
import resource
import shlex
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from mitmproxy import connection, http, io

from tapedeck.content.headers import select_headers
from tapedeck.model.rules import HeaderChoice
from tapedeck.model.settings import Settings
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.parts.timeline import utc_offset
from tests.kit import case, free_port, request, response, started_service, suite, write_suite

ID, TIME = "0" * 32, "2026-03-01T09:30:00+00:00"
NOISE = {"$.id": (Noise("id", shape="hex"),), "$.created": (Noise("time"),)}
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off; default_type application/json; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:PORT;
        location /steady/ { alias orders/; }
        location /noisy/ {
            alias orders/; sub_filter_types *; sub_filter ID $request_id; sub_filter TIME $time_iso8601;
        }
    }
}
"""


def order(number):
    items = [
        {"sku": f"tea-{number}-{n}", "title": "Second flush, loose leaf", "quantity": n, "price": 4.5 + n, "gift": None}
        for n in range(19)
    ]
    return {"id": ID, "created": TIME, "number": number, "state": "open", "items": items}


@contextmanager
def nginx(folder, count):
    """Yields its URL. Under `/noisy/`, each answer has a new id and the present time."""
    port = free_port()
    (folder / "orders").mkdir()
    for number in range(count):
        (folder / "orders" / str(number)).write_text(json.dumps(order(number)))
    (folder / "nginx.conf").write_text(CONFIG.replace("PORT", str(port)).replace("ID", ID).replace("TIME", TIME))
    start = shlex.join(["nginx", "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"])
    with started_service(settings := Settings(target=f"http://127.0.0.1:{port}", start=start)):
        yield settings.target


def record_cases(url, kind, count):
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        for number in range(count):
            started, path = time.time(), f"/{kind}/{number}"
            connection.request("GET", path)
            answer = connection.getresponse()
            golden = select_headers(response(answer.read(), answer.status, answer.getheaders()), "GET", HeaderChoice())
            asked = request(f"GET {path}", headers={"Accept": "application/json"})
            fields = {"route": f"GET /{kind}/{{id}}", "noise": NOISE if kind == "noisy" else {}, "calibrated": True}
            yield case(asked, golden, number + 1, started=started, elapsed=0.001, **fields)


def write_goldens(url, cases, path):
    """Write a suite to the path, and the same goldens beside it as a JSON list for the other tools."""
    write_suite(suite(*cases, origins=(url,), utc_offset=utc_offset(time.time())), path)
    goldens = [{"path": each.request.target, "body": json.loads(each.response.body)} for each in cases]
    Path(f"{path}.json").write_text(json.dumps(goldens))


def write_flows(url, cases, path):
    with path.open("wb") as file:
        for each in cases:
            client = connection.Client(peername=("127.0.0.1", 1), sockname=("127.0.0.1", 2), timestamp_start=0)
            flow = http.HTTPFlow(client, connection.Server(address=None))
            flow.request = http.Request.make("GET", url + each.request.target, headers={"Host": url[7:]})
            flow.response = http.Response.make(200, each.response.body, dict(each.response.headers))
            io.FlowWriter(file).add(flow)


def cpu_seconds(*argv):
    """The CPU seconds of a command from start to exit. It must succeed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=1200, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, (argv, done.stdout[-2000:], done.stderr[-2000:])
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
