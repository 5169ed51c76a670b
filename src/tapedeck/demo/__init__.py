"""A small shop in three builds, a client for it, and the tour that `tapedeck demo` gives."""
