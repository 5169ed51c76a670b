"""TLS on both sides, HTTP/2, and the forward proxy."""

import re
import shutil
import socket
import ssl
import threading
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import h2.config
import h2.connection
import h2.events
import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mitmproxy import certs

from tapedeck.errors import UsageError
from tapedeck.model.record_options import ProxyOptions
from tapedeck.storage.config.keys import private_folder
from tests.capture.record.recorder_setup import ask, recording
from tests.early_refusals import REFUSALS, UPLOAD, refusing_uploads
from tests.kit import response, serve

KEY_FORM = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """A CA, and a certificate for `localhost` that it signed."""
    folder = tmp_path_factory.mktemp("pki")
    store = certs.CertStore.from_store(folder, "test", 2048)
    leaf = store.get_cert("localhost", [x509.DNSName("localhost")])
    (folder / "leaf.pem").write_bytes(leaf.privatekey.private_bytes(*KEY_FORM) + leaf.cert.to_pem())
    return SimpleNamespace(ca=folder / "test-ca-cert.pem", leaf=folder / "leaf.pem")


@pytest.fixture(scope="module")
def recorders_ca(tmp_path_factory):
    folder = tmp_path_factory.mktemp("authority")
    certs.CertStore.from_store(folder, "mitmproxy", 2048)
    return folder


@pytest.fixture(autouse=True)
def with_recorders_ca(isolated, recorders_ca, request):
    """Making a key is slow, so only the test of the forward proxy lets the recorder make its own."""
    if "forward_proxy" not in request.node.name:
        shutil.copytree(recorders_ca, private_folder() / "authority")


def server_context(pki, *protocols):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki.leaf)
    context.set_alpn_protocols(protocols)
    return context


@contextmanager
def serve_tls(context):
    with serve(lambda _: {"ok": True}) as service:
        accept = service.get_request
        service.get_request = lambda: (context.wrap_socket((pair := accept())[0], server_side=True), pair[1])
        service.url = f"https://localhost:{service.server_port}"
        yield service


@contextmanager
def serve_h2(pki):
    """Speaks only HTTP/2, on one connection, and ends each response with a trailer."""

    def run():
        listener.accept()[0].close()  # the check that the target is up
        with server_context(pki, "h2").wrap_socket(listener.accept()[0], server_side=True) as peer:
            state = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
            state.initiate_connection()
            while data := peer.recv(65536):
                for event in state.receive_data(data):
                    if isinstance(event, h2.events.StreamEnded):
                        state.send_headers(event.stream_id, [(":status", "200")])
                        state.send_data(event.stream_id, b"over h2")
                        state.send_headers(event.stream_id, [("grpc-status", "0")], end_stream=True)
                peer.sendall(state.data_to_send())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=run, daemon=True).start()
        yield f"https://localhost:{listener.getsockname()[1]}"


def context_trusting(*authorities):
    return ssl.create_default_context(cadata="".join(path.read_text() for path in authorities))


def test_http2_on_both_sides_with_grpc_passed_on_and_counted(pki):
    with serve_h2(pki) as target, recording(target, tls=True, ca=pki.ca) as run:
        with httpx.Client(http2=True, verify=context_trusting(run.authority), trust_env=False) as client:
            plain = client.get(f"{run.url}/a")
            grpc = client.post(
                f"{run.url}/pkg.Svc/Call", content=b"\0" * 5, headers={"content-type": "application/grpc"}
            )
        assert (plain.http_version, plain.text, grpc.text) == ("HTTP/2", "over h2", "over h2")
    [exchange] = run.exchanges
    assert (exchange.origin, exchange.via, exchange.response.body) == (target, run.url, b"over h2")
    assert run.recorded.skipped == {"gRPC": 1}


def test_an_http2_upload_of_no_stated_length_reaches_an_http1_service(pki):
    with serve(lambda asked: asked.body) as service, recording(service.url, cert=pki.leaf) as run:
        with httpx.Client(http2=True, verify=context_trusting(pki.ca), trust_env=False) as client:
            answer = client.post(f"https://localhost:{run.port}/", content=iter([b"one ", b"two"]))
        assert (answer.http_version, answer.text, run.authority) == ("HTTP/2", "one two", None)
    assert run.exchanges[0].request.body == b"one two"


def test_a_service_that_is_not_trusted_is_not_reached(pki):
    with serve_tls(server_context(pki)) as service, recording(service.url) as run:
        assert ask(run).status == 502
    assert not service.requests
    assert "--ca" in run.warnings[0]


@pytest.mark.parametrize(("ca", "status"), [(None, 200), (Path("other.pem"), 502)])
def test_the_ca_in_ssl_cert_file_is_trusted_unless_another_is_given(pki, monkeypatch, ca, status):
    monkeypatch.setenv("SSL_CERT_FILE", str(pki.ca))
    self_signed(Path("other.pem"))
    with serve_tls(server_context(pki)) as service, recording(service.url, ca=ca) as run:
        assert ask(run).status == status


def test_a_secure_cookie_comes_back_to_a_recorder_without_tls(pki):
    with serve_tls(server_context(pki)) as service, recording(service.url, ca=pki.ca) as run:
        service.handler = lambda asked: response(asked.header("cookie"), headers={"Set-Cookie": "a=1; Secure"})
        with httpx.Client(trust_env=False) as client:
            assert [client.get(run.url).text for _ in range(2)] == ["", "a=1"]
    assert run.exchanges[0].response.header("set-cookie") == "a=1; Secure"


def test_an_early_refusal_under_tls_reaches_the_client(pki):
    with (
        refusing_uploads(REFUSALS["length"], server_context(pki)) as port,
        recording(f"https://localhost:{port}", ca=pki.ca) as run,
    ):
        assert [ask(run, "PUT /", UPLOAD, {"Content-Type": "image/png"}).status for _ in range(3)] == [413] * 3


def test_a_client_certificate_is_shown_to_the_service(pki):
    context = server_context(pki)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(client_cert := self_signed(Path("client.pem")))
    with serve_tls(context) as service, recording(service.url, ca=pki.ca, client_cert=client_cert) as run:
        assert ask(run).status == 200


def test_a_service_that_demands_a_client_certificate_late_leaves_no_client_waiting(pki):
    def refuse():
        listener.accept()[0].close()  # the check that the target is up
        with context.wrap_socket(listener.accept()[0], server_side=True, do_handshake_on_connect=False) as peer:
            with pytest.raises(ssl.SSLError):
                peer.do_handshake()
            socket.socket.recv(peer, 999)  # the request, so that the close does not reset the connection

    context = server_context(pki)
    context.verify_mode = ssl.CERT_REQUIRED
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, daemon=True).start()
        with recording(f"https://localhost:{listener.getsockname()[1]}", ca=pki.ca) as run:
            assert ask(run).status == 502
    assert "--client-cert" in run.warnings[0]


def self_signed(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=client")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2020, 1, 1), datetime(2120, 1, 1))
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(KEY_FORM[0]) + key.private_bytes(*KEY_FORM))
    return path


def test_a_forward_proxy_records_the_named_hosts_and_leaves_other_tls_unopened(pki):
    with (
        serve_tls(server_context(pki)) as named,
        serve_tls(server_context(pki)) as other,
        serve(lambda _: "plain") as plain,
        recording(hosts=(f"LOCAL*:{named.server_port}",), ca=pki.ca) as run,
    ):
        for url, authority in ((named.url, run.authority), (other.url, pki.ca), (plain.url, pki.ca)):
            assert httpx.get(url, proxy=run.url, verify=context_trusting(authority), trust_env=False).status_code == 200
    assert [(each.origin, each.via) for each in run.exchanges] == [(named.url, "")]
    assert run.recorded.skipped == {"to other hosts": 1}


def test_a_password_is_demanded_and_goes_no_further():
    with serve(lambda _: "ok") as service, recording(hosts=("127.0.0.1",), password="open-sesame-1") as run:
        logins = ("", "tapedeck:wrong@", "tapedeck:open-sesame-1@")
        proxies = [f"http://{login}127.0.0.1:{run.port}" for login in logins]
        answers = [httpx.post(service.url, content="x" * 70_000, proxy=url, trust_env=False) for url in proxies]
    assert [answer.status_code for answer in answers] == [407, 407, 200]
    [exchange], [asked] = run.exchanges, service.requests
    assert exchange.request.header("proxy-authorization") == asked.header("proxy-authorization") == ""


def test_a_taken_port_is_an_error_that_leaves_nothing_behind():
    with serve(lambda _: "") as service, serve(lambda _: "") as other:
        with pytest.raises(UsageError, match=f"port {other.server_port} is taken"):
            recording(service.url, port=other.server_port).__enter__()
        assert not [*Path().glob("*.tape"), *Path(".tapedeck").glob("*.spool")]


@pytest.mark.parametrize(
    ("host", "address", "matches"),
    [
        ("api.test", "api.test:443", True),
        ("api.test", "apixtest:443", False),
        ("api.test", "api.test.other.test:443", False),
        ("*.api.test", "eu.api.test:80", True),
        ("api.test:8443", "api.test:443", False),
        ("[::1]", "::1:80", True),
    ],
)
def test_host_patterns(host, address, matches):
    assert bool(re.search(ProxyOptions(hosts=(host,)).host_patterns[0], address)) == matches
