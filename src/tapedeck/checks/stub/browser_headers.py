"""Adapt the CORS and cookie headers of a golden response to the stub's own origin and to the present time.

A page on loopback, or on the stub's own host, may read every answer with credentials. Any other page gets the recorded
CORS headers. Cookies lose their `Domain`, and an `Expires` that does not delete them. They lose `Secure` too, unless
their name needs it or the client is a browser that counts the stub as secure.
"""

from urllib.parse import urlsplit

from msgspec.structs import replace

from tapedeck.content.cookies import cookie_lifetime, for_plain_http, without_attributes
from tapedeck.content.headers import with_headers
from tapedeck.content.service_origins import is_loopback
from tapedeck.model.exchange import Request, Response


def answer_preflight(request: Request) -> Response | None:
    """Answer a local page's CORS preflight by allowing all that it asks for. Return None for any other request."""
    method = request.header("access-control-request-method")
    if request.method != "OPTIONS" or not method or not _is_from_local_page(request):
        return None
    asked = request.header("access-control-request-headers")
    headers = (("Access-Control-Allow-Methods", method), ("Access-Control-Allow-Headers", asked))
    return Response(status=204, headers=headers)


def with_cors(response: Response, request: Request) -> Response:
    """Let a local page read the response. A page from anywhere else gets the recorded headers."""
    if not _is_from_local_page(request):
        return response
    header_names = dict.fromkeys(name for name, _ in response.headers)
    granted = {
        "access-control-allow-origin": request.header("origin"),
        "access-control-allow-credentials": "true",
        "access-control-expose-headers": ", ".join(header_names),
    }
    response = with_headers(response, tuple(granted.items()))
    return replace(response, headers=(*response.headers, ("Vary", "Origin")))


def with_local_cookies(response: Response, request: Request, recorded_at: float) -> Response:
    """Drop the cookie attributes that would keep a client from sending the cookie back to the stub."""
    trusts_stub = bool(request.header("sec-fetch-site"))  # browsers send this only to origins that they count as secure
    headers = []
    for name, value in response.headers:
        if name.lower() == "set-cookie":
            value = _local_cookie(value, recorded_at, trusts_stub)
        headers.append((name, value))
    return replace(response, headers=tuple(headers))


def _local_cookie(cookie: str, recorded_at: float, trusts_stub: bool) -> str:
    cookie = without_attributes(cookie, {"domain"})
    lifetime = cookie_lifetime(cookie, recorded_at)
    if lifetime is not None and lifetime > 0:  # a date that had already passed deletes the cookie
        cookie = without_attributes(cookie, {"expires"})
    return cookie if trusts_stub else for_plain_http(cookie)


def _is_from_local_page(request: Request) -> bool:
    """Whether the page is on loopback, or on the host by which it reaches the stub."""
    try:
        page_host = urlsplit(request.header("origin")).hostname
        stub_host = urlsplit("//" + request.header("host")).hostname
    except ValueError:
        return False
    if page_host is None:
        return False
    return is_loopback(page_host) or page_host == stub_host
