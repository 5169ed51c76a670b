"""Pair what a service sends with its goldens, and echo its new values in the answers that it gets."""
