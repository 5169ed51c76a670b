import pytest

from tapedeck.capture.record.proxy_setup import validate_proxy_options
from tapedeck.errors import UsageError
from tapedeck.model.record_options import ProxyOptions


@pytest.mark.parametrize("listen", ["0.0.0.0", "::", ""])
def test_a_forward_proxy_beyond_loopback_needs_a_password(listen):
    with pytest.raises(UsageError, match="would relay for anyone"):
        validate_proxy_options(ProxyOptions(hosts=("localhost",), listen=listen))
    assert validate_proxy_options(ProxyOptions(hosts=("localhost",), listen=listen, password="p")).listen == listen


def test_hosts_and_targets_are_taken_as_people_type_them():
    assert validate_proxy_options(ProxyOptions(hosts=(" https://API.test:8443/", "*.test"))).hosts == (
        "api.test:8443",
        "*.test",
    )
    assert validate_proxy_options(ProxyOptions(target="HTTP://Localhost:8000/")).target == "http://localhost:8000"
