"""TLS and HTTP/2, on real sockets."""

import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import h2.config
import h2.connection
import h2.events
import pytest

from tests.kit import case, free_port, request, serve, suite, write_suite


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1 with its key. It serves as CA, server and client alike."""
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=test"
    path.write_bytes(subprocess.check_output([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"]))
    return path


@pytest.fixture(autouse=True)
def stored_suite(isolated):
    asked = request("GET /a/../b?", headers={"Connection": "keep-alive", "X-A": "1"})
    write_suite(suite(case(asked, "ok"), case(request("POST /c", "tea"), "ok", 2), case(asked, "ok", 3)), Path("suite"))


def server_context(pem, mutual=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    if mutual:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(pem)
    return context


@contextmanager
def serve_tls(context):
    with serve(lambda _: "ok") as server:
        accept = server.socket.accept

        def get_request():
            peer, address = accept()
            return context.wrap_socket(peer, server_side=True), address

        server.get_request = get_request
        yield server.url.replace("http:", "https:")


@contextmanager
def serve_h2(context=None):
    seen = []

    def serve_connection(peer):
        connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False, header_encoding="ascii"))
        connection.initiate_connection()
        while data := peer.recv(65536):
            for event in connection.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    seen.append(dict(event.headers))
                if isinstance(event, h2.events.StreamEnded):
                    connection.send_headers(event.stream_id, [(":status", "200")])
                    connection.send_data(event.stream_id, b"ok", end_stream=True)
            peer.sendall(connection.data_to_send())

    def accept():
        with suppress(OSError):
            while peer := listener.accept()[0]:
                with suppress(OSError), context.wrap_socket(peer, server_side=True) if context else peer as stream:
                    serve_connection(stream)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"{'https' if context else 'http'}://127.0.0.1:{listener.getsockname()[1]}", seen
        listener.shutdown(socket.SHUT_RDWR)  # or its thread could go on to accept for the next owner of the descriptor


def test_a_certificate_is_checked_unless_the_user_says_otherwise(cli, pem):
    with serve_tls(server_context(pem)) as url:
        refused = cli("replay", "suite", "--target", url)
        assert refused.code == 3 and "not trusted" in refused.stderr and "--ca" in refused.stderr
        assert cli("replay", "suite", "--target", url, "--ca", pem).code == 0
        assert cli("replay", "suite", "--target", url, "--insecure").code == 0


def test_a_client_certificate_is_shown_to_the_ready_path_too(cli, pem):
    with serve_tls(server_context(pem, mutual=True)) as url:
        assert cli("replay", "suite", "--target", url, "--ca", pem).code == 3
        assert cli("replay", "suite", "--target", url, "--ca", pem, "--client-cert", pem, "--ready", "/").code == 0


@pytest.mark.parametrize("flag", ["--ca", "--client-cert"])
@pytest.mark.parametrize("file", ["missing.pem", "suite/suite.json"])
def test_a_bad_pem_file_is_named(cli, flag, file):
    other_flag = "--strict" if flag == "--ca" else "--insecure"
    outcome = cli("replay", "suite", "--target", f"https://127.0.0.1:{free_port()}", other_flag, flag, file)
    assert outcome.code == 2 and f"{flag} {file}" in outcome.stderr


@pytest.mark.parametrize("tls", [False, True])
def test_http2_keeps_the_target(cli, pem, tls):
    context = server_context(pem)
    context.set_alpn_protocols(["h2"])
    with serve_h2(context if tls else None) as (url, seen):
        assert cli("replay", "suite", "--target", url, "--http2", "--ca", pem).code == 0
    scheme, authority = url.split("://")
    assert seen[0] == {":method": "GET", ":scheme": scheme, ":authority": authority, ":path": "/a/../b?", "x-a": "1"}


def test_a_target_without_http2_is_an_error_that_says_so(cli):
    with serve(lambda _: "ok") as server:
        outcome = cli("replay", "suite", "--target", server.url, "--http2")
    assert outcome.code == 3 and "does the target speak HTTP/2?" in outcome.stdout
