"""A certificate authority that signs a certificate for each host that a service calls over TLS."""

import atexit
import ipaddress
import shutil
import ssl
import tempfile
import threading
from functools import cache
from pathlib import Path

from cryptography import x509
from mitmproxy.certs import CertStore

_NAME = "tapedeck"
_KEY_BITS = 2048
"""The size of RSA key that mitmproxy uses by default."""


class CertificateAuthority:
    def __init__(self, folder: Path) -> None:
        """Load or create the CA in `folder`, which holds its key and so must be private."""
        self._folder = folder
        self._store = CertStore.from_store(folder, _NAME, _KEY_BITS)
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._lock = threading.Lock()
        self.certificate = folder / f"{_NAME}-ca-cert.pem"

    def context_for(self, host: str) -> ssl.SSLContext:
        """A server's TLS context, with a certificate for this host."""
        with self._lock:
            if host not in self._contexts:
                self._contexts[host] = self._new_context(host)
            return self._contexts[host]

    def _new_context(self, host: str) -> ssl.SSLContext:
        signed = self._store.get_cert(host, [_subject(host)])
        file = self._folder / f"host-{len(self._contexts)}.pem"
        file.write_bytes(signed.cert.to_pem())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file, keyfile=self._folder / f"{_NAME}-ca.pem")
        return context


@cache
def authority_of_this_process() -> CertificateAuthority:
    """One CA for all runs, since an in-process client may keep the CAs that it loaded in an earlier run."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return CertificateAuthority(Path(folder))


def _subject(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
