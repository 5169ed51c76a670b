"""What the rest reads in a value: its shape, its varying parts, the ids in it and the time that it shows."""
