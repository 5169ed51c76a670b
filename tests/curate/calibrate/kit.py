"""Record a client against a service in this process, and go from there to verdicts through the command line."""

import http.client
import json
import time
from pathlib import Path

from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.content.compression import compress_body, decompress_message
from tapedeck.model.exchange import Exchange, Response
from tapedeck.model.settings import RedactRules
from tests import kit

FRESH = ("--reset", ": >fresh")


class Resettable:
    """A handler that makes a new service whenever the reset command has run."""

    def __init__(self, make):
        self.make, self.service, self._flag = make, make(), Path("fresh").resolve()

    def __call__(self, request):
        if self._flag.exists():
            self._flag.unlink()
            self.service = self.make()
        return self.service(request)


def record(url, client):
    """Write `traffic.tape` from what `client(call)` sends."""

    def call(line, body=b"", headers=()):
        request, started = kit.request(line, body, headers), time.time()
        connection = http.client.HTTPConnection(url.removeprefix("http://"))
        connection.request(request.method, request.target, compress_body(request) or None, dict(request.headers))
        answer = connection.getresponse()
        response = decompress_message(
            Response(status=answer.status, headers=tuple(answer.getheaders()), body=answer.read())
        )
        connection.close()
        builder.add(Exchange(origin=url, request=request, response=response, started=started, ended=time.time()))
        return response

    with TapeBuilder(Path("traffic.tape"), RedactRules()) as builder:
        client(call)
        builder.seal()


def replayed(cli, url, *flags):
    """The exit code, and each case that did not pass as (route, verdict, paths)."""
    outcome = cli("replay", "suite", "--target", url, *FRESH, "--report-json", "report.json", *flags)
    cases = json.loads(Path("report.json").read_text())["cases"]
    others = [
        (c["route"], c["verdict"], [d["path"] for d in c["differences"]]) for c in cases if c["verdict"] != "pass"
    ]
    return outcome.code, others
