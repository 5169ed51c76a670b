from pathlib import Path

import pytest
from mitmproxy.io import read_flows_from_paths

from tapedeck.capture.importers.har_export import export_har
from tapedeck.capture.importers.read_file import read_entries
from tapedeck.model.exchange import TapeHeader
from tapedeck.model.progress import finish
from tapedeck.results.tapes import HarExportResult
from tapedeck.storage.tape.file import Tape, write_tape
from tests.kit import request, response, sanitized

HAR = Path("out.har")
BODIES = [
    (b'{"name": "caf\xc3\xa9"}', {"Content-Type": "application/json"}),
    (b"caf\xe9", {"Content-Type": "text/plain; charset=iso-8859-1"}),
    (b"caf\xe9", {"Content-Type": "text/plain"}),
    (b"caf\xc3\xa9", {"Content-Type": "text/plain"}),
    (b"caf\xc3\xa9", {"Content-Type": "text/plain; charset=iso-8859-1"}),
    (bytes(range(256)), {"Content-Type": "application/octet-stream"}),
    (b"plain", {"Content-Encoding": "gzip"}),
    (b"plain", {"Content-Encoding": "gzip, br"}),
    (b"", {"X-Name": "caf\xc3\xa9"}),
]


def export(*exchanges):
    tape = Path("in.tape")
    finish(write_tape(tape, TapeHeader(key_fingerprint="k", utc_offset=0), exchanges, len(exchanges)))
    return finish(export_har(Tape(tape), HAR))


@pytest.mark.parametrize(("body", "headers"), BODIES, ids=range(len(BODIES)))
def test_mitmproxy_and_import_both_get_the_same_bytes_back(body, headers):
    original = sanitized(request("POST /a%2Fb?c=1&c", body, headers), response(body, 201, headers))
    export(original)
    (flow,) = read_flows_from_paths([HAR])
    assert (flow.request.method, flow.request.url) == ("POST", original.origin + "/a%2Fb?c=1&c")
    assert (flow.request.content, flow.response.status_code, flow.response.content) == (body, 201, body)
    (again,) = read_entries(HAR)
    assert (again.request.body, again.response.body, again.started) == (body, body, original.started)
    assert again.response.header("x-name") == original.response.header("x-name")


def test_flaws_survive_and_markers_are_counted():
    flawed = sanitized(request("POST /", flaw="over-limit"), response(b"data: 1", flaw="incomplete"))
    assert export(flawed, sanitized("GET /", response(status=0, flaw="withheld"))) == HarExportResult(1, 1)
    (again,) = read_entries(HAR)
    assert (again.request, again.response) == (flawed.request, flawed.response)
    assert len(read_flows_from_paths([HAR])) == 1
