"""Intervals, tests and multiplicity on arrays. NaN stands for null. Nothing here knows of predictions."""
