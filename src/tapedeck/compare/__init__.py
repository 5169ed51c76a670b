"""Judge a live response against a golden one, and learn what varies between runs. Pure."""
