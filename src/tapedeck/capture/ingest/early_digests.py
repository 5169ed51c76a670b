"""Notice a digest that a client sent before the secret that it was made from, as in PKCE (RFC 7636).

The seal finds a forgotten secret by its trace. A digest cannot be decoded, so it needs a trace of its own.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from msgspec.structs import replace

from tapedeck.model.exchange import Request
from tapedeck.redact.known.secret_traces import SecretTrace, SecretTracer
from tapedeck.redact.known.surrogates import make_surrogate
from tapedeck.redact.known.vault import KnownSecret
from tapedeck.redact.text.spelling_search import list_digests

_DIGEST_LIKE = re.compile(r"[\w+/-]{22,128}+={0,2}", re.ASCII)
"""From MD5 in base64 to SHA-512 in hex."""
_BODY_BYTES = 4096
"""Every request is watched, so the cost must not grow with the size of its body."""
_KEPT = 20_000
"""How many of the latest values are remembered at the least. It bounds the memory of a long recording."""


class EarlyDigests:
    """Remembers the digest-like values of recent requests, to match them with secrets that are learned later."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._newer: set[str] = set()
        self._older: set[str] = set()

    def watch(self, request: Request) -> None:
        """Remember what could be a digest in the target, the headers and the start of the body."""
        body = request.body[:_BODY_BYTES].decode("latin-1")
        header_values = [value for _, value in request.headers]
        text = "\n".join([request.target, body, *header_values])
        self._newer.update(_DIGEST_LIKE.findall(unquote(text)))
        if len(self._newer) > _KEPT:
            self._older = self._newer
            self._newer = set()

    def traces(self, tracer: SecretTracer, value: str, secret: KnownSecret) -> Iterator[SecretTrace]:
        """Yield traces for each digest of this secret that a recent request held, and for that digest's surrogate."""
        if secret.kind != "credential":
            return
        for number, digest in enumerate(list_digests(value)):
            if digest not in self._newer and digest not in self._older:
                continue
            digest_of_surrogate = list_digests(secret.surrogate)[number]
            for text in (digest, make_surrogate(self._key, digest, "credential")):
                trace = next(tracer.traces(text, secret))
                yield replace(trace, stand_in=digest_of_surrogate)
