"""Read the binary bodies of Polly.js, whose HAR files store them in hex or as a JSON list of chunks."""

import base64
import json
from contextlib import suppress
from typing import Any


def join_polly_chunks(entry: Any) -> Any:
    """Rewrite a response body of Polly.js as the base64 that HAR specifies. Any other entry stays as it is."""
    with suppress(KeyError, TypeError, AttributeError):
        content = entry["response"]["content"]
        text = content["text"]
        is_base64 = content.get("encoding") == "base64"
        is_hex = content.get("_isBinary") or text.startswith('["1f8b08')  # older versions do not mark gzip data
        if (is_base64 and text.startswith("[")) or (is_hex and not is_base64):
            try:
                chunks = json.loads(text) if text.startswith("[") else [text]
                body = b"".join(map(base64.b64decode if is_base64 else bytes.fromhex, chunks))
                content.update(text=base64.b64encode(body).decode(), encoding="base64")
            except (ValueError, TypeError):
                content["_flaw"] = "damaged"
    return entry
