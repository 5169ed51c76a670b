r"""Store a body in the most readable form that preserves its bytes: `json` with a `style`, `text`, or `base64`.

JSON is never parsed into values here. Only the space between its tokens and the escapes in its strings are changed,
so numbers keep their spelling and keys their order.

A `text` that is a list stands for its lines. Without a `style`, JSON is compact. The words of a style are:

- `spaced`: a space after each `,` and `:`. `indent-1` to `indent-8`: one value a line.
- `ascii`: `\u` escapes for all that is not ASCII. `html`: such escapes for `<`, `>`, `&`, U+2028 and U+2029.
- `slashes`: `\/` for `/`. `newline`: a line feed at the end.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from tapedeck.content.formats.text import NOT_TEXT
from tapedeck.model.limits import DEPTH

_ESCAPE = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\u....|\\.")
_INDENT = re.compile(r"[\[{]\n( {1,8})")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_HTML = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_LAYOUTS = {"compact": -1, "spaced": 0} | {f"indent-{width}": width for width in range(1, 9)}
_TRANSFORMS: dict[str, Callable[[str], str]] = {
    "ascii": lambda text: _NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text),
    "html": lambda text: text.translate(_HTML),
    "slashes": lambda text: text.replace("/", "\\/"),
    "newline": lambda text: text + "\n",
}


def store_body(body: bytes) -> dict[str, Any]:
    """The fields of a stored message that hold this body."""
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return {"base64": body}
    if NOT_TEXT.search(text):
        return {"base64": body}
    if text.startswith(("{", "[")) and (fields := _as_json(text)):
        return fields
    return {"text": text.split("\n") if "\n" in text else text}


def restore_json(stored: Raw, style: str) -> bytes:
    """The bytes of a `json` body. Raises ValueError for an unknown style."""
    indent, transforms = _parse_style(style)
    body = msgspec.json.format(stored, indent=indent)
    for transform in transforms:
        body = transform(body.decode()).encode()
    return body


def _as_json(text: str) -> dict[str, Any] | None:
    """The `json` and `style` fields, if a style reproduces the text. Unescaped strings are tried first."""
    try:
        if not _is_shallow(text):
            return None
        for tokens in (_ESCAPE.sub(_unescape, text), text):
            stored = Raw(tokens.encode())
            for style in _likely_styles(text, tokens):
                if restore_json(stored, style) == text.encode():
                    return {"style": style, "json": stored}
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    return None


def _is_shallow(text: str) -> bool:
    return "\n" + " " * (DEPTH + 1) not in msgspec.json.format(text, indent=1)


def _unescape(escape: re.Match[str]) -> str:
    character: str = json.loads(f'"{escape[0]}"')
    return escape[0] if character in '"\\' or character < " " else character


def _likely_styles(text: str, tokens: str) -> list[str]:
    signs = {
        "ascii": text.isascii() and not tokens.isascii(),
        "html": any(tokens.count(character) > text.count(character) for character in map(chr, _HTML)),
        "slashes": text.count("\\/") > tokens.count("\\/"),
        "newline": text.endswith("\n"),
    }
    transforms = [word for word, seen in signs.items() if seen]
    if indent := _INDENT.match(text):
        return [" ".join([f"indent-{len(indent[1])}", *transforms])]
    return [" ".join(transforms), " ".join(["spaced", *transforms])]


@lru_cache(maxsize=256)
def _parse_style(style: str) -> tuple[int, list[Callable[[str], str]]]:
    words = style.split()
    if unknown := [word for word in words if word not in _LAYOUTS and word not in _TRANSFORMS]:
        raise ValueError(f'unknown style "{unknown[0]}"')
    indent = next((_LAYOUTS[word] for word in words if word in _LAYOUTS), _LAYOUTS["compact"])
    return indent, [transform for word, transform in _TRANSFORMS.items() if word in words]
