"""Select the response headers to compare: all except transport, tracing and server headers."""

import re
from fnmatch import translate
from functools import lru_cache

from msgspec.structs import replace

from tapedeck.model.exchange import Response
from tapedeck.model.rules import HeaderChoice

UNCOMPARED_HEADERS = {
    "transport": (
        "connection", "keep-alive", "proxy-connection", "transfer-encoding", "trailer", "upgrade", "content-length",
        "date", "age", "via", "alt-svc", "x-cache", "x-cache-hits", "cf-cache-status",
    ),
    "tracing": (
        "traceparent", "tracestate", "traceresponse", "x-b3-*", "x-amzn-trace-id", "x-cloud-trace-context", "cf-ray",
        "x-request-id", "request-id", "x-correlation-id", "x-trace-id", "x-amz*-request*id", "x-amz-id-2",
        "x-amz-cf-*", "server-timing", "x-runtime", "x-response-time", "x-envoy-upstream-service-time",
    ),
    "server": ("server", "x-powered-by", "x-served-by"),
}  # fmt: skip

_DIGEST = re.compile(r"(?:etag|digest|md5|crc32c?|checksum(?:-\w+)?)$", re.IGNORECASE)


def is_digest(name: str) -> bool:
    """Whether a header is computed from the body, and so differs whenever its bytes do."""
    return _DIGEST.search(name) is not None


def select_headers[R: Response](response: R, method: str, choice: HeaderChoice) -> R:
    """Keep only the headers that are compared. For HEAD, these include `Content-Length`."""
    headers = tuple(pair for pair in response.headers if _is_selected(pair[0], method == "HEAD", choice))
    return response if len(headers) == len(response.headers) else replace(response, headers=headers)


@lru_cache(maxsize=4096)
def _is_selected(name: str, is_head: bool, choice: HeaderChoice) -> bool:
    def matches(patterns: tuple[str, ...]) -> bool:
        return any(re.match(translate(pattern), name, re.IGNORECASE) for pattern in patterns)

    included = (*choice.include, "content-length") if is_head else choice.include
    wanted = matches(included) or not any(map(matches, UNCOMPARED_HEADERS.values()))
    return wanted and not matches(choice.exclude)
