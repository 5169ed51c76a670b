"""Read and write the fields of a request that a signature involves, and compute an HMAC over them."""

import base64
import hmac
import re
from collections.abc import Mapping
from contextlib import suppress

from tapedeck.content.address import ValuePath, format_address, parse_address
from tapedeck.content.value_tree import cast_like, is_number, replace_ranges
from tapedeck.content.view import View
from tapedeck.model.exchange import KeyEncoding, Request, SignatureEncoding, SigningScheme

BODY = "body"
WORD = re.compile(r'[\w+/-]++(?:=++(?![\w+/"-]))?', re.ASCII)
"""A word of a value such as `t=1772357400,v1=c2ln=`. It keeps base64 padding, and ends at any other `=`."""

_PLAIN_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_KEY_LABEL = re.compile(r"^[a-z]+_")
"""A prefix that is no part of the key, such as the `whsec_` of Standard Webhooks."""


def list_values(view: View[Request], root: str) -> dict[str, str]:
    """The texts and numbers directly below `header`, `query` or `$`, by their addresses."""
    node = view.tree.get(root)
    named = (item for item in node.items() if _PLAIN_NAME.fullmatch(str(item[0]))) if isinstance(node, dict) else ()
    return {format_address((root, name)): str(v) for name, v in named if isinstance(v, str) or is_number(v)}


def list_words(address: str, value: str) -> dict[str, str]:
    """The words of a value, each under its field name `ADDRESS#N`."""
    return {f"{address}#{number}": word for number, word in enumerate(WORD.findall(value), 1)}


def read_field(view: View[Request], field: str) -> str:
    """The text of a field, or the empty string if the request does not have it."""
    _, value, start, end = _locate(view, field)
    return value[start:end]


def write_field(request: Request, field: str, text: str) -> Request:
    """Replace the text of a field, if the request has it."""
    view = View(request)
    path, value, start, end = _locate(view, field)
    if start == end:
        return request
    return view.splice({path: cast_like(replace_ranges(value, [(start, end, text)]), view.get(path))})


def _locate(view: View[Request], field: str) -> tuple[ValuePath, str, int, int]:
    address, _, number = field.partition("#")
    node = view.get(path := parse_address(address))
    value = str(node) if isinstance(node, str) or is_number(node) else ""
    spans = {str(n): word.span() for n, word in enumerate(WORD.finditer(value), 1)} if number else {"": (0, len(value))}
    return path, value, *spans.get(number, (0, 0))


def decode_key(secret: str, encoding: KeyEncoding) -> bytes:
    """Decode a secret to the bytes of a key. Return no bytes if it is not in this encoding."""
    if encoding == "text":
        return secret.encode(errors="surrogateescape")
    with suppress(ValueError):
        bare = _KEY_LABEL.sub("", secret.strip()).rstrip("=")
        if encoding == "hex":
            return bytes.fromhex(bare)
        return base64.b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_", validate=True)
    return b""


def compute_hmac(scheme: SigningScheme, key: bytes, fields: Mapping[str, str], body: bytes) -> bytes:
    parts = [body if part == BODY else fields[part].encode(errors="replace") for part in scheme.parts]
    return hmac.digest(key, scheme.prefix.encode() + scheme.separator.encode().join(parts), scheme.algorithm)


def encode_hmac(digest: bytes, encoding: SignatureEncoding, like: str) -> str:
    """Encode a digest as text. Base64 is padded if `like` is."""
    if encoding in ("hex", "upper-hex"):
        return digest.hex() if encoding == "hex" else digest.hex().upper()
    text = (base64.b64encode if encoding == "base64" else base64.urlsafe_b64encode)(digest).decode()
    return text if like.endswith("=") else text.rstrip("=")
