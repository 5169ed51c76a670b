"""The messages of a call: what of its request is compared, and the dependency's URL where a message names it."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import quote

from msgspec.structs import replace

from tapedeck.content.compression import compress_body, decompress_message
from tapedeck.content.headers import select_headers
from tapedeck.content.view import replace_in_texts
from tapedeck.model.exchange import CallRequest, Message, Request
from tapedeck.model.rules import HeaderChoice

CLIENT_LIBRARY_HEADERS = (
    "host", "*user-agent", "accept-encoding", "accept-charset", "content-encoding", "expect", "te", "proxy-*",
    "sec-fetch-*", "baggage", "sentry-trace", "x-datadog-*", "amz-sdk-*", "x-stainless-*", "x-*-telemetry",
    "x-goog-api-client",
)  # fmt: skip
"""Headers of a call that say which library sent it. They are not compared."""

_LIBRARY_DEFAULT = re.compile(r"accept(?:-language)?: .*\*.*", re.IGNORECASE)  # such as `Accept: */*`
_UTF_8 = re.compile(r'\s*;\s*charset="?utf-8"?', re.IGNORECASE)
_BOUNDARY = re.compile(r'boundary="?([^";]+)"?', re.IGNORECASE)


def compared_part(request: Request, choice: HeaderChoice) -> CallRequest:
    """The request without what the client library chose: its own headers, a multipart boundary, `charset=utf-8`."""
    body, media_type = request.body, _UTF_8.sub("", request.header("content-type"))
    if boundary := _BOUNDARY.search(media_type):
        body = body.replace(b"--" + boundary[1].encode("latin-1", "replace"), b"--part-boundary")
        media_type = media_type.replace(boundary[0], "boundary=part-boundary")
    headers = [
        (name, value)
        for name, value in request.headers
        if name.lower() != "content-type" and (not _is_from_library(name, value) or _matches(name, choice.include))
    ]
    if body and media_type:
        headers.append(("Content-Type", media_type))
    whole = CallRequest(target=request.target, headers=tuple(headers), body=body, flaw=request.flaw)
    return select_headers(whole, "", choice)


def _is_from_library(name: str, value: str) -> bool:
    return _matches(name, CLIENT_LIBRARY_HEADERS) or bool(_LIBRARY_DEFAULT.fullmatch(f"{name}: {value}"))


@lru_cache(maxsize=4096)
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def as_request(method: str, message: CallRequest) -> Request:
    return Request(method=method, target=message.target, headers=message.headers, body=message.body, flaw=message.flaw)


def swap_url[M: Message](message: M, old: str, new: str) -> M:
    """Replace a URL in the headers and the body, whether it is plain, JSON-escaped or percent-encoded."""
    if old == new:
        return message
    pairs = {old: new, old.replace("/", r"\/"): new.replace("/", r"\/"), quote(old, safe=""): quote(new, safe="*")}
    pairs.setdefault(quote(old, safe="*"), quote(new, safe="*"))
    pattern = re.compile(rf"(?:{'|'.join(map(re.escape, pairs))})(?![\w-]|[.:]\w)")
    return replace_in_texts(message, lambda text: pattern.sub(lambda match: pairs[match[0]], text))


def swap_url_in_coded[M: Message](message: M, old: str, new: str) -> M:
    """Replace a URL in a message as it travels. The body keeps its bytes, unless it names the URL."""
    decoded = decompress_message(message)
    swapped = swap_url(decoded, old, new)
    if swapped.body == decoded.body:
        return replace(message, headers=swapped.headers)
    body = compress_body(swapped)
    headers = [(name, str(len(body)) if name.lower() == "content-length" else value) for name, value in swapped.headers]
    return replace(message, headers=tuple(headers), body=body)
