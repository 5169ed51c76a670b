"""Responses that break the rules of HTTP/1 but that lenient clients read, each with its status and body."""

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
CHUNKS = b"3\r\ntea\r\n0\r\n\r\n"
SIZED = b"Content-Length: 3\r\n\r\ntea"

_WITH_BODY = {
    "length twice": OK + b"content-length: 3\r\n" + SIZED,
    "length as a list": OK + b"Content-Length: 3, 3\r\n\r\ntea",
    "padded length": OK + b"Content-Length: 0003\r\n\r\ntea",
    "length and chunks": OK + b"Content-Length: 99\r\n" + CHUNKED + b"\r\n" + CHUNKS,
    "chunked twice": OK + CHUNKED * 2 + b"\r\n" + CHUNKS,
    "chunks in HTTP/1.0": b"HTTP/1.0 200 OK\r\n" + CHUNKED + b"\r\n" + CHUNKS,
    "identity": OK + b"Transfer-Encoding: identity\r\n" + SIZED,
    "no such coding": OK + b"Transfer-Encoding: none\r\n\r\ntea",
    "text after a size": OK + CHUNKED + b"\r\n3 bytes\r\ntea\r\n0\r\n\r\n",
    "text after a length": OK + b"Content-Length: 3;\r\n\r\ntea",
    "bare line feeds": b"HTTP/1.1 200\nTransfer-Encoding: chunked\n\n3;a=b\ntea\n0\n\n",
    "odd header lines": OK + b"A : 1\r\nB C: 2\r\nD: 3\r\n 4\r\n" + SIZED,
    "no colon": OK + b"warning from a script\r\n" + SIZED,
    "spaced status": b"HTTP/1.1  200  OK\r\n" + SIZED,
    "more than its length": OK + SIZED + b"\r\nmore",
}
SLOPPY = {name: (raw, 200, b"tea") for name, raw in _WITH_BODY.items()} | {
    "chunked 204": (b"HTTP/1.1 204 No Content\r\n" + CHUNKED + b"\r\n", 204, b""),
    "chunked 304": (b"HTTP/1.1 304 Not Modified\r\n" + CHUNKED + b"\r\n", 304, b""),
    "204 with a body": (b"HTTP/1.1 204 No Content\r\n" + SIZED, 204, b""),
}
AMBIGUOUS = OK + b"Content-Length: 2\r\n" + SIZED
