"""A small shop with three refactors, a client for it, and the tour that `tapedeck demo` runs."""
