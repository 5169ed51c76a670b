"""Why a value varies. Each module has a `fit`, which claims a value from its samples, and a check for live values."""
