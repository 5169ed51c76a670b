"""Derived values: a digest of the body, such as an ETag, and the digests that a client makes of a value."""

import base64
import hashlib
from collections.abc import Callable

from tapedeck.content.headers import is_digest
from tapedeck.content.names_and_ids import label_of
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.noise.explanations.evidence import Evidence, LiveValue, Mismatch
from tapedeck.verdict.values.noise.sample_table import SampleRow
from tapedeck.verdict.values.parts.shapes import family_of

_ENCODINGS: dict[str, Callable[[bytes], str]] = {
    "hex": bytes.hex,
    "base64": lambda digest: base64.b64encode(digest).decode(),
    "base64url": lambda digest: base64.urlsafe_b64encode(digest).decode().rstrip("="),
}
DERIVATIONS = tuple(f"{name} {encoding}" for name in ("sha256", "sha1", "md5") for encoding in _ENCODINGS)
"""The functions by which a client may derive a value of a request from one of a response."""
DIGEST_LENGTHS = frozenset({64, 44, 43, 40, 28, 27, 32, 24, 22})


def derive(derivation: str, text: str) -> str:
    name, encoding = derivation.split()
    return _ENCODINGS[encoding](hashlib.new(name, text.encode(errors="replace"), usedforsecurity=False).digest())


def fit(row: SampleRow, evidence: Evidence) -> Noise | None:
    """Claim a row that is named like a digest. It is no id: noise decides which bodies, and so digests, are equal."""
    if row.is_secret or not is_digest(label_of(row.place.path)) or not family_of(row.samples):
        return None
    follows_the_body = row.place.path[0] == "header" and row.place.field not in evidence.lagging_digests
    return Noise("digest" if follows_the_body else "token", shape=family_of(row.samples))


class DigestCheck:
    """Checks that a digest which changed with its body in the golden run still does."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str, str], tuple[str, bytes]] = {}

    def check(self, noise: Noise, value: LiveValue) -> Mismatch | None:
        if not (body := value.shown.message.body):
            return None
        key = label_of(value.path), value.shown.target, value.live
        golden, earlier_body = self._seen.setdefault(key, (value.golden, body))
        if golden != value.golden and earlier_body != body:
            return Mismatch("value", "the body changed since an earlier answer, and this did not")
        return None
