"""Send a suite to a target, and judge the answers."""
