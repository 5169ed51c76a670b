"""Replace a dependency's URL wherever a message names it."""

import re
from urllib.parse import quote

from msgspec.structs import replace

from tapedeck.content.compression import compress_body, decompress_message
from tapedeck.content.view import replace_in_texts
from tapedeck.model.exchange import Message


def swap_url[M: Message](message: M, old: str, new: str) -> M:
    """Replace a URL in the headers and the body, whether it is plain, JSON-escaped or percent-encoded."""
    if old == new:
        return message
    pairs = {old: new, old.replace("/", r"\/"): new.replace("/", r"\/"), quote(old, safe=""): quote(new, safe="*")}
    pairs.setdefault(quote(old, safe="*"), quote(new, safe="*"))
    pattern = re.compile(rf"(?:{'|'.join(map(re.escape, pairs))})(?![\w-]|[.:]\w)")
    return replace_in_texts(message, lambda text: pattern.sub(lambda match: pairs[match[0]], text))


def swap_url_in_coded[M: Message](message: M, old: str, new: str) -> M:
    """Replace a URL in a message as it travels. The body keeps its bytes, unless it names the URL."""
    decoded = decompress_message(message)
    swapped = swap_url(decoded, old, new)
    if swapped.body == decoded.body:
        return replace(message, headers=swapped.headers)
    body = compress_body(swapped)
    headers = [(name, str(len(body)) if name.lower() == "content-length" else value) for name, value in swapped.headers]
    return replace(message, headers=tuple(headers), body=body)
