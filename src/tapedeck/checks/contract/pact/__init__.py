"""Pact files: written from contracts, and verified by the Pact Foundation's library."""
