"""The CAs that the user's programs trust, and the variables that make them trust one more."""

import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import certifi

from tapedeck.files import atomic_write

_CA_VARIABLES = {
    "SSL_CERT_FILE": (),
    "CURL_CA_BUNDLE": ("SSL_CERT_FILE",),
    "REQUESTS_CA_BUNDLE": ("CURL_CA_BUNDLE",),
    "AWS_CA_BUNDLE": ("REQUESTS_CA_BUNDLE",),
    "GIT_SSL_CAINFO": (),
    "NODE_EXTRA_CA_CERTS": (),
}
"""Each variable names one file of CAs. Beside it is the one that its readers turn to while it is not set."""
_CERTIFICATE = re.compile(rb"-----BEGIN (?:TRUSTED )?CERTIFICATE-----.*?-----END [A-Z ]+-----", re.DOTALL)


def ca_variables(ca_cert: Path, given: Mapping[str, str] | None = None) -> dict[str, str]:
    """Variables under which a program trusts this CA and all that it did before. Their files go beside the CA's.

    `given` has the variables that the program gets besides those of this process.
    """
    environment = {**os.environ, **(given or {})}
    bundles: dict[tuple[Path, ...], Path] = {}
    variables = {}
    for name, fallbacks in _CA_VARIABLES.items():
        sources = _named_by(environment, name, *fallbacks)[:1] or _default_sources()
        if sources not in bundles:
            bundles[sources] = ca_cert.with_name(f"bundle-{name.lower()}.pem").absolute()
            with atomic_write(bundles[sources]) as file:
                file.write(b"\n".join(_read_certificates(ca_cert, *sources)) + b"\n")
        variables[name] = str(bundles[sources])
    return variables


def context_trusting_users_cas() -> ssl.SSLContext:
    """A client's TLS context that accepts each certificate that the service might, whichever variable it reads."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for certificate in _read_certificates(*_named_by(os.environ, *_CA_VARIABLES), *_default_sources()):
        with suppress(ssl.SSLError, UnicodeError):  # one bad entry must not cost the others
            context.load_verify_locations(cadata=certificate.decode())
    return context


def _named_by(environment: Mapping[str, str], *variables: str) -> tuple[Path, ...]:
    return tuple(Path(environment[name]) for name in variables if environment.get(name))


def _default_sources() -> tuple[Path, ...]:
    """What programs trust by default: OpenSSL's file and folders, and the CAs that requests and httpx bring."""
    system = ssl.get_default_verify_paths()
    folders = os.environ.get("SSL_CERT_DIR", system.capath or "").split(os.pathsep)
    return tuple(Path(source) for source in (system.cafile, *folders, certifi.where()) if source)


def _read_certificates(*sources: Path) -> list[bytes]:
    """Each certificate in these PEM files and folders, once. No program trusted a file that cannot be read."""
    certificates = []
    for source in sources:
        files = [source]
        if source.is_dir():
            files = sorted(source.glob("*"))
        for file in files:
            with suppress(OSError):
                certificates += _CERTIFICATE.findall(file.read_bytes())
    return list(dict.fromkeys(certificates))
