"""The tape format: the only code that knows its bytes. `frames.py` describes them."""
