"""What of a message is compared: the chosen headers, and of a request nothing that its client library decided."""

import re
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from msgspec.structs import replace

from tapedeck.content.headers import select_headers
from tapedeck.content.value_tree import Value
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Response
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


class ComparedView(View[Request | Response]):
    """The view of a message that is compared. A request always has a query, so each new parameter shows by name."""

    @cached_property
    def tree(self) -> dict[str, Value]:
        tree = super().tree
        if isinstance(self.message, Request):
            return {"path": [], "query": {}} | tree
        return tree


def compared_part(message: Request | Response, method: str, choice: HeaderChoice) -> Request | Response:
    """`method` is that of the exchange's request."""
    if isinstance(message, Request):
        return compared_request(message, choice)
    return select_headers(message, method, choice)


def compared_request(request: Request, choice: HeaderChoice) -> Request:
    """The request without what the client library chose: its own headers, a multipart boundary, `charset=utf-8`."""
    body = request.body
    media_type = _UTF_8.sub("", request.header("content-type"))
    if boundary := _BOUNDARY.search(media_type):
        body = body.replace(b"--" + boundary[1].encode("latin-1", "replace"), b"--part-boundary")
        media_type = media_type.replace(boundary[0], "boundary=part-boundary")
    headers = []
    for name, value in request.headers:
        is_wanted = not _is_from_library(name, value) or _matches(name, choice.include)
        if is_wanted and name.lower() != "content-type":
            headers.append((name, value))
    if body and media_type:
        headers.append(("Content-Type", media_type))
    return select_headers(replace(request, headers=tuple(headers), body=body), "", choice)


def _is_from_library(name: str, value: str) -> bool:
    return _matches(name, CLIENT_LIBRARY_HEADERS) or bool(_LIBRARY_DEFAULT.fullmatch(f"{name}: {value}"))


@lru_cache(maxsize=4096)
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)
