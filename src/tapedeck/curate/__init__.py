"""Make a suite and keep it true: reduce traffic, calibrate on the old build, and review changes."""
