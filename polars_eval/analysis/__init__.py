"""Estimates with their uncertainty, and the gaps, comparisons and verdicts that follow from them."""
