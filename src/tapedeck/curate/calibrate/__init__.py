"""Run a suite on the baseline several times, to take its golden answers and learn its noise."""
