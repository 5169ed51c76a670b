"""The client command of `record -- COMMAND`."""

import os
import ssl
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from tapedeck.errors import UsageError
from tapedeck.files import atomic_write
from tapedeck.mitm.server import PROXY_USER
from tapedeck.model.traffic import Proxy

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
_PARTING_SECONDS = 5


def client_variables(proxy: Proxy, url: str, authority: Path | None) -> dict[str, str]:
    """What tells a client where the recorder is, and to trust it."""
    variables = {"RECORDER_URL": url}
    if proxy.hosts:
        login = f"{PROXY_USER}:{quote(proxy.password, safe='')}@" if proxy.password else ""
        variables |= dict.fromkeys(_PROXY_VARIABLES, url.replace("://", f"://{login}"))
        variables |= {"no_proxy": "", "NO_PROXY": "", "NODE_USE_ENV_PROXY": "1"}
    return variables | dict.fromkeys(_CA_VARIABLES, str(_bundle(authority))) if authority else variables


@contextmanager
def running(command: Sequence[str], variables: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    try:
        child = subprocess.Popen(command, env=os.environ | variables)
    except OSError as error:
        hint = "after -- come a program and its arguments; for a shell line, use: -- sh -c 'LINE'"
        raise UsageError(f"cannot run {command[0]}: {error.strerror}", hint) from None
    try:
        yield child
    finally:
        child.terminate()
        try:
            child.wait(_PARTING_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def _bundle(authority: Path) -> Path:
    """The recorder's authority with the system's, which the client needs for the hosts that are not recorded."""
    system, bundle = ssl.get_default_verify_paths().cafile, authority.with_name("bundle.pem")
    with atomic_write(bundle) as file:
        file.write(authority.read_bytes() + (Path(system).read_bytes() if system else b""))
    return bundle.absolute()
