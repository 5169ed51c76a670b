"""The refactoring gate: the commands that stand on calibration and replay."""
