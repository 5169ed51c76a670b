"""The secrets that a replay or a stub is given, and where each comes from."""
