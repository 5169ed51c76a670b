"""Reduce tapes to a suite of golden cases."""
