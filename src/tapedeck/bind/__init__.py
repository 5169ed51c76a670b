"""Values that a response produced and a later request used: find them on a tape, and carry them at replay. Pure."""
