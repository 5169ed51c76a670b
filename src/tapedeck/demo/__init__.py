"""A small shop with four refactors, a client and a payment provider for it, and the tour that `tapedeck demo` runs."""
