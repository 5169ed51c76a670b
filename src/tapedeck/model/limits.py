"""The stated limits. `docs/limits.md` says what happens past each."""

BODY_BYTES = 32 * 2**20
"""One body, as sent and once inflated."""

FRAME_BYTES = 3 * BODY_BYTES
"""One exchange on a tape."""

DEPTH = 128
"""Levels of nesting in JSON and msgpack. XML and HTML get half as many."""

LAYERS = 8
"""Encodings inside one another: JSON in base64 in a URL is three."""

PAUSE_SECONDS = 5.0
