"""The environment variables that send a program's HTTP through a proxy, and make it trust that proxy's CA."""

import ssl
from pathlib import Path

from tapedeck.files import atomic_write

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")


def proxy_variables(url: str, no_proxy: str = "") -> dict[str, str]:
    return dict.fromkeys(_PROXY_VARIABLES, url) | {
        "no_proxy": no_proxy,
        "NO_PROXY": no_proxy,
        "NODE_USE_ENV_PROXY": "1",
    }


def ca_variables(ca_cert: Path) -> dict[str, str]:
    """Write `bundle.pem` beside the certificate, and return the variables that make a program trust it.

    The bundle holds the system's CAs too, for the hosts that are not recorded.
    """
    system, bundle = ssl.get_default_verify_paths().cafile, ca_cert.with_name("bundle.pem")
    with atomic_write(bundle) as file:
        file.write(ca_cert.read_bytes() + (Path(system).read_bytes() if system else b""))
    return dict.fromkeys(_CA_VARIABLES, str(bundle.absolute()))
