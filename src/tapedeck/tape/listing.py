"""An exchange as plain data, for `show --json`."""

import base64
from typing import Any

from tapedeck.model.exchange import Message, Sanitized


def as_text(body: bytes) -> str | None:
    """The body, if it is text."""
    try:
        return None if b"\0" in body else body.decode()
    except UnicodeDecodeError:
        return None


def listed(seq: int, exchange: Sanitized) -> dict[str, Any]:
    request, response = exchange.request, exchange.response
    return {
        "seq": seq,
        "started": exchange.started,
        "ended": exchange.ended,
        "client": exchange.client,
        "request": {"method": request.method, "url": exchange.origin + request.target, **_message(request)},
        "response": {"status": response.status, **_message(response)},
    }


def _message(message: Message) -> dict[str, Any]:
    text = as_text(message.body)
    body = {"body_base64": base64.b64encode(message.body).decode()} if text is None else {"body": text}
    return {"headers": message.headers, **body, **({"flaw": message.flaw} if message.flaw else {})}
