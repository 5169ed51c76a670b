"""Telling clients apart, and sampling them whole."""

import hashlib
import hmac
import re
from functools import lru_cache

from tapedeck.model.exchange import Request


def client_label(request: Request, address: str, consumer_header: str, key: bytes) -> str:
    """The consumer that the request names. Failing that, a keyed hash of where it came from and what sent it."""
    if consumer_header and (consumer := request.header(consumer_header.lower()).strip()):
        return consumer
    address = request.header("x-forwarded-for").partition(",")[0].strip() or address
    return _hashed(key, address, request.header("user-agent"))


@lru_cache(maxsize=256)
def _hashed(key: bytes, address: str, agent: str) -> str:
    return "client-" + hmac.digest(key, f"client {address} {agent}".encode(), "sha256")[:4].hex()


def is_named(label: str) -> bool:
    """Whether a label is the name that a consumer gave, and not a hash."""
    return bool(label) and not re.fullmatch(r"client-[0-9a-f]{8}", label)


def is_sampled(label: str, share: float) -> bool:
    """The answer depends on the label alone, so a client is recorded with all its exchanges or with none."""
    return share >= 1 or int.from_bytes(hashlib.sha256(label.encode()).digest()[:8]) < share * 2**64
