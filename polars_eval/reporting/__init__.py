"""A whole evaluation as one page that opens offline."""

from polars_eval.reporting.page import Report, report

__all__ = ["Report", "report"]
