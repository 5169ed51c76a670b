"""The values that requests carry: where each came from, and what a replay sends in its place."""
