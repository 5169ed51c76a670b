import pytest

from tapedeck.errors import UsageError
from tapedeck.model.traffic import Proxy
from tapedeck.record.checks import checked


@pytest.mark.parametrize("listen", ["0.0.0.0", "::", ""])
def test_a_forward_proxy_beyond_loopback_needs_a_password(listen):
    with pytest.raises(UsageError, match="would relay for anyone"):
        checked(Proxy(hosts=("localhost",), listen=listen))
    assert checked(Proxy(hosts=("localhost",), listen=listen, password="p")).listen == listen


def test_hosts_and_targets_are_taken_as_people_type_them():
    assert checked(Proxy(hosts=(" https://API.test:8443/", "*.test"))).hosts == ("api.test:8443", "*.test")
    assert checked(Proxy(target="HTTP://Localhost:8000/")).target == "http://localhost:8000"
