"""Base64-encoded text, either as a whole value or as runs inside one, as in a data URL or a JWT."""

import base64
import binascii
import re
from collections.abc import Iterator
from functools import partial

from tapedeck.content.value_tree import ContentFormat, ParsedText, Span, Value

_WHOLE = re.compile(r"[A-Za-z0-9+/_-]{6,}+={0,2}")
_RUN = re.compile(r"(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]{16,}+={0,2}")
_WRAPPED = re.compile(r"(?:[A-Za-z0-9+/]{60,76}\r?\n)++[A-Za-z0-9+/=]*+\s*")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def decode(run: str) -> str | None:
    """Decode a run to text. Return None if it holds binary data or is not canonical base64."""
    bare = run.rstrip("=").replace("-", "+").replace("_", "/")
    try:
        data = binascii.a2b_base64(bare + "==")
        text = data.decode()
    except ValueError:
        return None
    canonical = binascii.b2a_base64(data).rstrip(b"=\n").decode() == bare
    return text if canonical and (text.isascii() or len(text) > 11) and not _CONTROL.search(text) else None


def encode(value: Value, like: str) -> str:
    """Encode a value with the alphabet and padding of the run `like`, as far as that run shows them."""
    data = str(value).encode(errors="surrogateescape")
    unpadded = len(like) % 4 != 0
    encoder = base64.urlsafe_b64encode if unpadded or "-" in like or "_" in like else base64.b64encode
    encoded = encoder(data).decode()
    return encoded.rstrip("=") if unpadded else encoded


def _read_whole(text: str) -> ParsedText:
    run = "".join(text.split()) if _WRAPPED.fullmatch(text) else text
    inner = decode(run) if _WHOLE.fullmatch(run) else None
    if inner is None:
        raise ValueError("not base64 text")
    return ParsedText(inner, lambda: [Span((), 0, len(text), partial(encode, like=run))])


def _read_runs(text: str) -> ParsedText:
    """Parse text into a list that alternates between plain text and decoded runs."""
    runs = [(match, inner) for match in _RUN.finditer(text) if (inner := decode(match[0])) is not None]
    if not runs:
        raise ValueError("no base64 text")
    edges = [0, *(edge for match, _ in runs for edge in match.span()), len(text)]
    pieces = [runs[n // 2][1] if n % 2 else text[edges[n] : edges[n + 1]] for n in range(len(edges) - 1)]

    def spans() -> Iterator[Span]:
        for n in range(len(pieces)):
            yield Span((n,), edges[n], edges[n + 1], partial(encode, like=runs[n // 2][0][0]) if n % 2 else str)

    return ParsedText(pieces, spans)


BASE64 = ContentFormat("base64", _read_whole)
BASE64_RUNS = ContentFormat("base64s", _read_runs)
