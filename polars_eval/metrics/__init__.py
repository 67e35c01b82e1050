"""Formulas and their expressions, one file a family."""
