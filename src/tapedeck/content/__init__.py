"""One view of a message: its values at their addresses, whatever the format. Pure."""
