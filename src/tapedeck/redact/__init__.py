"""Find secrets and personal values, and replace them with surrogates. This package does no I/O."""
