"""The tape format: the only code that knows its bytes. `docs/tape-format.md` describes them."""
