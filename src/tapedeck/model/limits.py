"""Limits on size, depth and time. `docs/limits.md` says what happens past each."""

BODY_BYTES = 32 * 2**20
"""One body, as sent and once inflated."""

HEAD_BYTES = 2**20
"""How long a response's head may grow while it is held back for repair."""

FRAME_BYTES = 3 * BODY_BYTES
"""One exchange on a tape."""

DEPTH = 128
"""Levels of nesting in JSON and msgpack. XML and HTML get half as many."""

LAYERS = 8
"""Encodings inside one another: JSON in base64 in a URL is three."""

IMPORT_BYTES = 16 * 2**30
"""One imported file, once inflated."""

ENTRY_BYTES = 8 * BODY_BYTES
"""One entry of an imported file, including both its bodies as the file encodes them."""

IMPORT_DEPTH = 1000
"""Levels of nesting in a HAR or a cassette. Browsers put long chains of call stacks there."""

ALIAS_BYTES = 64 * 2**20
"""The total that the aliases of one YAML file expand to. Each value counts as its length plus 64 bytes."""

PAUSE_SECONDS = 5.0
"""How long after a write a client's wait is still kept as a pause."""

TOKEN_SECONDS = 30.0
"""How long a replay waits for a token to expire."""

CALL_SECONDS = 5.0
"""How long after a response a call may come and still belong to it."""

STREAM_BYTES = 4 * 2**20
"""How much the recorder keeps of an event stream, or of an open stream that is past `BODY_BYTES`."""

HELD_BYTES = 64 * 2**10
"""The recorder buffers a body whose declared length is within this, and streams any other."""

SECRETS_KEPT = 2000
"""A recording keeps at least this many of the latest secrets in memory. Sealing finds the older ones."""

CONSUMERS = 200
"""The contracts that one build writes."""

EXAMPLE_BYTES = 16 * 2**10
"""The body of a request that a contract keeps as an example."""
