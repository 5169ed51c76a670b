"""Read and write the fields of a request that a signature involves, and compute an HMAC over them."""

import base64
import hmac
import re
from collections.abc import Mapping
from typing import NamedTuple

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


class _Location(NamedTuple):
    """Where a field is: the path and text of the value that holds it, and its range there, which is empty if absent."""

    path: ValuePath
    value: str
    start: int = 0
    end: int = 0


def list_values(view: View[Request], root: str) -> dict[str, str]:
    """The texts and numbers directly below `header`, `query` or `$`, by their addresses."""
    node = view.tree.get(root)
    if not isinstance(node, dict):
        return {}
    values = {}
    for name, value in node.items():
        if _PLAIN_NAME.fullmatch(str(name)) and (isinstance(value, str) or is_number(value)):
            values[format_address((root, name))] = str(value)
    return values


def list_words(address: str, value: str) -> dict[str, str]:
    """The words of a value, each under its field name `ADDRESS#N`."""
    return {f"{address}#{number}": word for number, word in enumerate(WORD.findall(value), 1)}


def read_field(view: View[Request], field: str) -> str:
    """The text of a field, or the empty string if the request does not have it."""
    location = _locate(view, field)
    return location.value[location.start : location.end]


def write_field(request: Request, field: str, text: str) -> Request:
    """Replace the text of a field, if the request has it."""
    view = View(request)
    location = _locate(view, field)
    if location.start == location.end:
        return request
    new_text = replace_ranges(location.value, [(location.start, location.end, text)])
    new_value = cast_like(new_text, view.get(location.path))
    return view.splice({location.path: new_value})


def _locate(view: View[Request], field: str) -> _Location:
    address, _, word_number = field.partition("#")
    path = parse_address(address)
    node = view.get(path)
    if not (isinstance(node, str) or is_number(node)):
        return _Location(path, "")
    value = str(node)
    if not word_number:
        return _Location(path, value, 0, len(value))
    for number, word in enumerate(WORD.finditer(value), 1):
        if str(number) == word_number:
            return _Location(path, value, word.start(), word.end())
    return _Location(path, value)


def decode_key(secret: str, encoding: KeyEncoding) -> bytes:
    """Decode a secret to the bytes of a key. Return no bytes if it is not in this encoding."""
    if encoding == "text":
        return secret.encode(errors="surrogateescape")
    bare = _KEY_LABEL.sub("", secret.strip()).rstrip("=")
    try:
        if encoding == "hex":
            return bytes.fromhex(bare)
        padding = "=" * (-len(bare) % 4)
        return base64.b64decode(bare + padding, altchars=b"-_", validate=True)
    except ValueError:
        return b""


def compute_hmac(scheme: SigningScheme, key: bytes, fields: Mapping[str, str], body: bytes) -> bytes:
    parts = []
    for part in scheme.parts:
        if part == BODY:
            parts.append(body)
        else:
            parts.append(fields[part].encode(errors="replace"))
    signed = scheme.prefix.encode() + scheme.separator.encode().join(parts)
    return hmac.digest(key, signed, scheme.algorithm)


def encode_hmac(digest: bytes, encoding: SignatureEncoding, like: str) -> str:
    """Encode a digest as text. Base64 is padded if `like` is."""
    if encoding == "hex":
        return digest.hex()
    if encoding == "upper-hex":
        return digest.hex().upper()
    if encoding == "base64":
        text = base64.b64encode(digest).decode()
    else:
        text = base64.urlsafe_b64encode(digest).decode()
    return text if like.endswith("=") else text.rstrip("=")
