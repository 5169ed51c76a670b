"""Frozen, typed values that every other layer shares."""
