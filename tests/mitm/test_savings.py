import pytest
from mitmproxy import http

from tapedeck.mitm.capture import CaptureAddon
from tests.kit import serve
from tests.record.recorder_setup import ask, recording


def test_a_fault_in_a_hook_is_logged_and_the_client_is_answered(monkeypatch, caplog):
    monkeypatch.setattr(CaptureAddon, "request", lambda *_: 1 / 0)
    with serve(lambda _: "tea") as service, recording(service.url) as run:
        assert ask(run).body == b"tea"
    assert caplog.text.count("Addon error: division by zero") == len(run.exchanges) == 1


def test_mitmproxy_checks_types_again_after_a_recording():
    with serve(lambda _: "") as service, recording(service.url):
        pass
    with pytest.raises(TypeError):
        http.Response.make(status_code="200")
