"""Read the suites that earlier releases wrote, and turn them into the model of today. Nothing here writes."""
