"""Rows to summaries on any engine; merging them; the stored format."""

from polars_eval.summary.stored import is_summary_file
from polars_eval.summary.summary import Summary, read_summary, summarize

__all__ = ["Summary", "is_summary_file", "read_summary", "summarize"]
