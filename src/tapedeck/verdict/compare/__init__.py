"""Compare a live response with a golden one, allowing for noise and the user's rules. This package does no I/O."""
