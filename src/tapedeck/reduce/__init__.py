"""From tapes to a suite of golden cases."""
