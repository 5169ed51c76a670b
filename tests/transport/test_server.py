import socket

import httpx
import pytest

from tapedeck.transport.server import serve_http
from tests import kit


def test_the_server_listens_on_an_ipv6_address():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with serve_http(lambda _: kit.response("hello"), 0, "::1") as url:
        assert url.startswith("http://[::1]:") and httpx.get(url, trust_env=False).text == "hello"
