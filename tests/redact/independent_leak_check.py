"""A leak check that decodes on its own, with none of the sanitizer's code."""

import base64
import html
import re
from contextlib import suppress
from urllib.parse import unquote, unquote_plus

from tapedeck.model.exchange import Request


def _unescaped(text):
    def one(match):
        return chr(int(match[1], 16)) if match[1] else {"n": "\n", "t": "\t", "r": "\r"}.get(match[2], match[2])

    return re.sub(r"\\(?:u([0-9a-fA-F]{4})|(.))", one, text)


def _decodings(text):
    yield from (unquote(text), unquote_plus(text), html.unescape(text), _unescaped(text))
    yield from (text.replace('""', '"'), text.replace("\0", ""))
    for run in re.findall(r"[A-Za-z0-9+/_-]{8,}", text):
        for start in (0, 1):  # a length in msgpack may be a letter
            with suppress(ValueError):
                yield base64.urlsafe_b64decode(run[start:] + "==").decode()


def readings(text):
    """The text, and all that any sequence of decodings makes of it."""
    seen, queue = {text}, [text]
    while queue:
        fresh = set(_decodings(queue.pop())) - seen
        seen |= fresh
        queue += fresh
    return seen


def holds(text, secret):
    return any(secret in reading for reading in readings(text))


def leaks(exchange, secret):
    texts = [mark.text + " " + mark.address for mark in getattr(exchange, "surrogates", ())]
    for message in (exchange.request, exchange.response):
        texts += [message.body.decode("latin-1"), message.body.decode(errors="replace")]
        texts += [value for _, value in message.headers] + [message.target if isinstance(message, Request) else ""]
    return any(holds(text, secret) for text in texts)
