import gzip

import pytest
from mitmproxy import version
from mitmproxy.io import tnetstring
from mitmproxy.proxy.mode_specs import ProxyMode
from mitmproxy.test import tflow

from tapedeck.errors import FileError
from tapedeck.model.capture_events import CUT_SHORT, NO_RESPONSE, NOT_HTTP, SkippedEntry
from tests.capture.importers.capture_builders import CANARY, read


def dump_flow(flow=None, **changes):
    return tnetstring.dumps((flow or tflow.tflow(resp=True)).get_state() | changes)


def test_a_flow_becomes_a_decoded_exchange():
    flow = tflow.tflow(resp=True)
    flow.request.url = "https://shop.test/a%2Fb?c"
    flow.response.headers.fields = ((b"Content-Encoding", b"gzip"), (b"X-Name", b"caf\xe9"))
    flow.response.raw_content = gzip.compress(b"hello")
    (entry,) = read(dump_flow(flow))
    assert (entry.origin, entry.request.target, entry.via) == ("https://shop.test", "/a%2Fb?c", "")
    assert (entry.response.body, entry.response.header("x-name")) == (b"hello", "café")
    assert (entry.started, entry.ended) == (flow.request.timestamp_start, flow.response.timestamp_end)


def test_a_reverse_proxy_is_the_origin_that_the_client_addressed():
    flow = tflow.tflow(resp=True)
    flow.request.url = "http://shop.test:9000/"
    flow.client_conn.proxy_mode = ProxyMode.parse("reverse:http://shop.test:9000")
    flow.client_conn.sockname = ("::ffff:127.0.0.1", 8080, 0, 0)
    (entry,) = read(dump_flow(flow))
    assert (entry.origin, entry.via) == ("http://shop.test:9000", "http://127.0.0.1:8080")


def test_a_streamed_body_is_unknown():
    flow = tflow.tflow(resp=True)
    flow.response.raw_content = None
    assert read(dump_flow(flow))[0].response.flaw == "unknown"


def test_flows_that_give_no_exchange_do_not_affect_the_others():
    bad = dump_flow(tflow.tflow(err=True)) + dump_flow(tflow.ttcpflow()) + dump_flow(request=CANARY)
    *skipped, kept, last = read(bad + dump_flow() + dump_flow()[:-9])
    assert (*skipped, last) == (NO_RESPONSE, NOT_HTTP, SkippedEntry("a damaged flow"), CUT_SHORT)
    assert kept.response.status == 200


@pytest.mark.parametrize(("found", "words"), [(99, "99 is too new"), ([0, 10, 1], "0.10 is too old")])
def test_a_format_that_cannot_be_read_names_both_versions(found, words):
    with pytest.raises(FileError, match=f"{words}: mitmproxy {version.VERSION}.* {version.FLOW_FORMAT_VERSION}"):
        read(dump_flow(version=found))


def test_other_bytes_between_flows_are_refused():
    with pytest.raises(FileError, match="after entry 1: no flow starts here"):
        read(dump_flow() + CANARY.encode() + dump_flow())
