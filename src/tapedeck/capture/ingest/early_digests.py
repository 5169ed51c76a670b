"""Notice a digest that a client sent before the secret that it was made from, as in PKCE (RFC 7636).

The seal finds a forgotten secret by its trace. A digest cannot be decoded, so it needs a trace of its own.
"""

import re
from collections import deque
from collections.abc import Iterator
from urllib.parse import unquote

from msgspec.structs import replace

from tapedeck.model.exchange import Request
from tapedeck.redact.known.secret_traces import SecretTrace, SecretTracer
from tapedeck.redact.known.surrogates import make_surrogate
from tapedeck.redact.known.vault import KnownSecret
from tapedeck.redact.text.spelling_search import list_digests

_DIGEST_LIKE = re.compile(r"[\w+/-]{22,128}+={0,2}", re.ASCII)
_BODY_BYTES = 4096
_KEPT = 20_000


class EarlyDigests:
    """Remembers the digest-like values of recent requests, to match them with secrets that are learned later."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._recent: deque[set[str]] = deque([set(), set()], maxlen=2)

    def watch(self, request: Request) -> None:
        """Remember what could be a digest in the target, the headers and the start of the body."""
        body = request.body[:_BODY_BYTES].decode("latin-1")
        text = "\n".join([request.target, body, *[value for _, value in request.headers]])
        self._recent[1].update(_DIGEST_LIKE.findall(unquote(text)))
        if len(self._recent[1]) > _KEPT:
            self._recent.append(set())

    def traces(self, tracer: SecretTracer, value: str, secret: KnownSecret) -> Iterator[SecretTrace]:
        """Yield traces for each digest of this secret that a recent request held, and for that digest's surrogate."""
        digests = list_digests(value) if secret.kind == "credential" else []
        for number, digest in enumerate(digests):
            if digest in self._recent[0] or digest in self._recent[1]:
                for text in (digest, make_surrogate(self._key, digest, "credential")):
                    trace = next(tracer.traces(text, secret))
                    yield replace(trace, stand_in=list_digests(secret.surrogate)[number])
