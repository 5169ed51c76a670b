"""Spare the search of what cannot hold a new secret. Each has a seeded test against the full search."""
