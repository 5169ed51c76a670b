"""One module per format. Each parses text into a tree of values and records the position of every leaf."""
