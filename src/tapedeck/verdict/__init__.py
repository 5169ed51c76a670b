"""Decide whether an answer has changed: the model of values, and the comparison that rests on it."""
