import gzip
import json
from urllib.parse import quote

import httpx
import pytest

from tapedeck.content.address_swap import AddressSwap
from tapedeck.transport.mitm.translation import StreamChange
from tests.capture.record.recorder_setup import ask, recording
from tests.kit import response, serve

JSON = {"Content-Type": "application/json"}


def spellings(url):
    return [url, url.replace("/", r"\/"), quote(url, safe=""), quote(quote(url, safe="")), url.partition("//")[2]]


def test_the_service_gets_its_own_address_in_the_query_the_headers_and_the_body():
    def send(base):
        text = " ".join(spellings(f"{base}/a"))
        ask(run, f"POST /?next={quote(base, safe='')}", text, {"Destination": f"{base}/b", "If": f"<{base}/c> (x)"})

    with serve(lambda _: "") as service, recording(service.url) as run:
        send(run.url)
        send(service.url)
    assert service.requests[0] == service.requests[1] == run.exchanges[0].request


@pytest.mark.parametrize(
    ("padding", "coding"), [(0, "identity"), (0, "gzip"), (200_000, "identity")], ids=["small", "gzip", "large"]
)
def test_a_url_comes_back_as_the_client_wrote_it(padding, coding):
    encode, decode = (gzip.compress, gzip.decompress) if coding == "gzip" else (bytes, bytes)
    headers = JSON | {"Content-Encoding": coding}
    with serve(lambda asked: response(asked.body, 200, headers)) as service, recording(service.url) as run:
        sent = {"padding": " " * padding, "hook": f"{run.url}/hooks/1"}
        assert json.loads(decode(ask(run, "POST /", encode(json.dumps(sent).encode()), headers).body)) == sent
    [exchange] = run.exchanges
    bodies = decode(service.requests[0].body), exchange.request.body, exchange.response.body
    assert {json.loads(body)["hook"] for body in bodies} == {f"{service.url}/hooks/1"}


def test_only_the_clients_own_urls_change_in_a_streamed_answer():
    def handler(_):
        yield b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n"
        yield json.dumps([f"{service.url}/back?code=1", f"{service.url}/back/more", service.url]).encode()

    with serve(handler) as service, recording(service.url) as run:
        answer = ask(run, "GET /?to=" + quote(f"{run.url}/back", safe=""))
    assert json.loads(answer.body) == [f"{run.url}/back?code=1", f"{service.url}/back/more", service.url]


@pytest.mark.parametrize("size", [1, 7, 100])
def test_an_address_is_found_wherever_a_stream_is_cut(size):
    change = StreamChange(AddressSwap("http://rec:1", "https://shop.test").apply)
    body = b'["http://rec:1/a", "http://rec:12", "xrec:1"] rec:1'
    chunks = [body[at : at + size] for at in range(0, len(body), size)]
    passed = [piece for chunk in [*chunks, b""] for piece in change(chunk)]
    assert all(passed) and b"".join(passed) == b'["https://shop.test/a", "http://rec:12", "xrec:1"] shop.test'


@pytest.mark.parametrize(
    "headers", [{"Content-Type": "application/x-protobuf"}, {"Content-MD5": "x"}, {"X-Hub-Signature-256": "x"}]
)
def test_a_body_that_is_binary_or_signed_passes_as_it_is(headers):
    with serve(lambda _: "") as service, recording(service.url) as run:
        ask(run, "POST /", run.url, headers)
    assert service.requests[0].body == run.url.encode()


def test_the_public_name_of_a_gateway_stays():
    cookie = ("Set-Cookie", "a=1; Domain=127.0.0.1")
    with serve(lambda _: response(headers=[cookie])) as service, recording(service.url) as run:
        answer = ask(run, "POST /", "http://shop.test/a", {"Host": "shop.test", "Origin": "http://shop.test"})
    [asked] = service.requests
    assert (asked.body, asked.header("origin"), answer.headers[0]) == (b"http://shop.test/a", service.url, cookie)


@pytest.mark.parametrize("host", ["a:b", "[", "a:99999", "caf\xe9:1"])
def test_a_host_header_that_names_no_host_is_replaced_too(host):
    with serve(lambda asked: asked.header("host")) as service, recording(service.url) as run:
        assert f"http://{ask(run, headers={'Host': host}).body.decode()}" == service.url


def test_a_client_stays_logged_in_and_with_the_recorder_after_a_redirect():
    def handler(asked):
        if asked.target == "/home":
            return asked.header("cookie")
        cookies = [("Set-Cookie", "a=1; domain=.LOCALHOST; Path=/"), ("Set-Cookie", "b=2; Domain=other.test")]
        return response("", 302, [("Location", f"{target}/home"), *cookies])

    with serve(handler) as service, recording(target := f"http://localhost:{service.server_port}") as run:
        assert httpx.get(f"{run.url}/login", follow_redirects=True, trust_env=False).text == "a=1"
    login, _ = run.exchanges
    assert login.response.header("location") == f"{target}/home" and "LOCALHOST" in login.response.header("set-cookie")
    assert not run.warnings


@pytest.mark.parametrize("padding", [0, 200_000], ids=["held", "streamed"])
def test_a_file_that_is_no_text_arrives_as_it_was_sent(padding):
    def upload(base):
        text = f"see {run.url}/a".encode() + b" " * padding
        files = {"zip": ("a.zip", b"PK\3\4\0" + text, "text/plain"), "pdf": ("a.pdf", text, "application/pdf")}
        files["next"] = (None, f"{base}/b")
        form = {"Content-Type": "multipart/form-data; boundary=between-parts"}
        httpx.post(base, files=files, headers=form, trust_env=False)
        httpx.put(base, content=files["zip"][1], trust_env=False)

    with serve(lambda _: "") as service, recording(service.url) as run:
        upload(run.url)
        upload(service.url)
    bodies = [each.body for each in service.requests]
    assert bodies[:2] == bodies[2:]


def test_each_header_that_sends_the_client_somewhere_names_the_recorder():
    def links(base):
        return {
            "Location": base.removeprefix("http:") + "/a",
            "Refresh": f"0; URL={base}/b",
            "WWW-Authenticate": f'Bearer realm="{base}/token"',
        }

    with serve(lambda _: response(b"", 401, links(service.url))) as service, recording(service.url) as run:
        answer = ask(run, "GET /")
    assert {name: answer.header(name.lower()) for name in links("")} == links(run.url)
