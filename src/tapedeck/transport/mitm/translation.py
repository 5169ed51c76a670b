"""Translate between the recorder's address and the service's, so that a client works as it does without the recorder.

The service gets its own address wherever the client wrote the recorder's: in the query, in a header, and in a body of
text. The client gets the recorder's address in headers that are links, such as `Location`, and wherever a URL that it
wrote comes back. A cookie loses the `Domain` or `Secure` that would keep it from the recorder. The tape has the answer
as the service gave it.

The service's own links in a body stay, since a signed token may have to agree with them. A body passes as it is if a
digest or signature covers it, or if it is compressed and of no stated length. A `Host` without a port is taken for the
public name of a gateway, which the service knows too. Then only `Host`, `Origin` and `Referer` change.

A service that listens on a port of tapedeck's choice has no address but the recorder's. Its requests pass as they are,
so the links that it makes from `Host`, as in a mail, lead back to the recorder.
"""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from mitmproxy import http

from tapedeck.content.address_swap import AddressSwap, path_after
from tapedeck.content.compression import compress_body, decompress_message
from tapedeck.content.cookies import for_plain_http, is_in_cookie_domain, without_attributes
from tapedeck.model.exchange import Response

type Change = Callable[[bytes], bytes]

_PAGE_HEADERS = (b"origin", b"referer")
"""A service compares these with `Host` to stop cross-site requests, so the three change together."""
_TEXT_TYPE = re.compile(r"^$|text/|multipart/|json|xml|yaml|urlencoded|graphql|javascript", re.IGNORECASE)
_COVERS_BODY = re.compile(rb"digest|md5|sha\d|checksum|crc32|signature|hmac|content-range", re.IGNORECASE)
_BEFORE_A_LINK = (b"<", b"//", b"url=", b'realm="')
"""As in the headers `Link`, `Location` without a scheme, `Refresh` and `WWW-Authenticate`."""
_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)
_TYPE_OF_PART = re.compile(rb"(?:\r\n[^\r\n]+)*?\r\ncontent-type: *([^\r\n]*)", re.IGNORECASE)
_WORD = re.compile(rb"""[^\s"'<>&,{}]*""")
_MAX_HELD_BYTES = 1000
"""No more of a chunk is held back, so that a stream without a break between words still flows."""


class Translator:
    """Translates the exchanges of the clients that know the recorder as `via`."""

    def __init__(self, via: str, service: str, *, keeps_requests: bool) -> None:
        self._keeps_requests = keeps_requests
        self._via = urlsplit(via)
        self._service = urlsplit(service)
        self._inward = AddressSwap(via, service)
        self._outward = AddressSwap(service, via)
        self._is_direct = self._via.port is not None
        self._written_paths: set[bytes] = set()
        """The path of each URL of the recorder that a client wrote."""

    def translate_request_head(self, request: http.Request) -> None:
        if self._keeps_requests:
            return
        request.host_header = self._service.netloc
        request.data.path = self._to_service(request.data.path)
        fields = []
        for name, value in request.headers.fields:
            if name.lower() in _PAGE_HEADERS:
                fields.append((name, self._inward.apply(value)))
            else:
                fields.append((name, self._to_service(value)))
        request.headers.fields = tuple(fields)

    def translate_response_head(self, response: http.Response, request: http.Request) -> None:
        if not self._is_direct:
            return
        fields = []
        for name, value in response.headers.fields:
            if name.lower() == b"set-cookie":
                value = self._cookie_for_recorder(value.decode("latin-1"), request).encode("latin-1")
            fields.append((name, self._outward.apply(value, self._is_link_or_echo)))
        response.headers.fields = tuple(fields)

    def change_for_body(self, message: http.Message) -> Change | None:
        """The function that translates the message's body, or None if the body must pass as it is."""
        if isinstance(message, http.Request):
            if self._is_direct and not self._keeps_requests and _may_change_body(message):
                return _TextOnly(self._to_service, message)
        elif self._written_paths and _may_change_body(message):
            return _TextOnly(self._to_client, message)
        return None

    def _to_service(self, data: bytes) -> bytes:
        if not self._is_direct:
            return data
        return self._inward.apply(data, self._note_written)

    def _to_client(self, data: bytes) -> bytes:
        return self._outward.apply(data, self._is_echo)

    def _note_written(self, address: re.Match[bytes]) -> bool:
        self._written_paths.add(path_after(address))
        return True

    def _is_echo(self, address: re.Match[bytes]) -> bool:
        return path_after(address) in self._written_paths

    def _is_link_or_echo(self, address: re.Match[bytes]) -> bool:
        before = address.string[: address.start()]
        is_link = not before or before.lower().endswith(_BEFORE_A_LINK)
        return is_link or self._is_echo(address)

    def _cookie_for_recorder(self, line: str, request: http.Request) -> str:
        is_for_service = is_in_cookie_domain(self._service.hostname or "", line)
        if is_for_service and not is_in_cookie_domain(self._via.hostname or "", line):
            line = without_attributes(line, {"domain"})
        # Browsers send `Sec-Fetch-Site` only to origins that they count as secure.
        is_secure = self._via.scheme == "https" or "sec-fetch-site" in request.headers
        if self._service.scheme == "https" and not is_secure:
            return for_plain_http(line)
        return line


def _may_change_body(message: http.Message) -> bool:
    """Whether the body is text that no digest or signature covers."""
    if not _TEXT_TYPE.search(message.headers.get("content-type", "")):
        return False
    return not any(_COVERS_BODY.search(name) for name, _ in message.headers.fields)


class _TextOnly:
    """Applies a change to the successive pieces of a body, but not to a file in it that is no text, such as a zip."""

    def __init__(self, change: Change, message: http.Message) -> None:
        self._change = change
        boundary = _BOUNDARY.search(message.headers.get("content-type", ""))
        self._delimiter = f"--{boundary[1]}".encode(errors="surrogateescape") if boundary else b""
        self._is_in_text = True

    def __call__(self, data: bytes) -> bytes:
        first, *later_parts = data.split(self._delimiter) if self._delimiter else [data]
        changed = [self._change_if_text(first)]
        for part in later_parts:
            declared = _TYPE_OF_PART.match(part)
            self._is_in_text = not declared or bool(_TEXT_TYPE.search(declared[1].decode("latin-1")))
            changed.append(self._change_if_text(part))
        return self._delimiter.join(changed)

    def _change_if_text(self, data: bytes) -> bytes:
        self._is_in_text = self._is_in_text and b"\0" not in data
        return self._change(data) if self._is_in_text else data


def change_held_body(message: http.Message, change: Change) -> None:
    """Apply the change under the body's content codings. A body that it does not change keeps its bytes."""
    codings = (("content-encoding", message.headers.get("content-encoding", "")),)
    plain = decompress_message(Response(status=200, headers=codings, body=message.raw_content or b""))
    changed = change(plain.body)
    if plain.flaw or changed == plain.body:
        return
    message.raw_content = compress_body(Response(status=200, headers=codings, body=changed))
    if "content-length" in message.headers:
        message.headers["content-length"] = str(len(message.raw_content))


class StreamChange:
    """Applies a change to a body as it passes. It holds back the last word of a chunk, which may be half a URL."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self._held = b""

    def __call__(self, chunk: bytes) -> list[bytes]:
        data = self._held + chunk
        end = len(data)
        if chunk:  # an empty one ends the body, and then nothing is held back
            end -= _last_word_length(data)
        self._held = data[end:]
        if not end:
            return []  # an empty chunk would end the body
        return [self._change(data[:end])]


def _last_word_length(data: bytes) -> int:
    tail = data[-_MAX_HELD_BYTES:]
    reversed_word = _WORD.match(tail[::-1])
    return reversed_word.end() if reversed_word else 0
