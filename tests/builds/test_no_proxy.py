import pytest

from tapedeck.builds.no_proxy import covers, direct_entries, may_cover


@pytest.mark.parametrize(
    "entry",
    [
        "*",
        "pay.test",
        ".pay.test",
        "*.pay.test",
        "API.Pay.Test",
        "api.pay.test:8443",
        "pay.test.",
        "y.test",
        "10.0.0.0/8",
    ],
)
def test_an_entry_may_cover_a_host_if_any_client_reads_it_so(entry):
    assert may_cover(entry, "api.pay.test")


@pytest.mark.parametrize("entry", ["other.test", "pay.example", "localhost", "::1", "10.0.0.1"])
def test_an_entry_for_another_host_does_not(entry):
    assert not may_cover(entry, "api.pay.test")


def test_a_secret_label_of_a_stored_host_may_be_any_label():
    assert may_cover("x7kq2lmz8prw.hooks.test", "*.hooks.test")


def test_an_entry_with_a_port_covers_that_port_alone():
    assert [covers("[::1]:9200", "localhost", port) for port in (9200, 9201)] == [True, False]


def test_both_spellings_are_read(monkeypatch):
    monkeypatch.setenv("no_proxy", "a.test, b.test")
    monkeypatch.setenv("NO_PROXY", "c.test;localhost")
    assert direct_entries() == ["localhost", "127.0.0.1", "::1", "a.test", "b.test", "c.test"]
