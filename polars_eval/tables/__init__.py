"""Confusion matrices, class reports, threshold tables and calibration tables."""
