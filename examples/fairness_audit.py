"""Audit a model from start to end: slices, the widest gaps, the four-fifths rule, and a search."""

from pathlib import Path

import polars as pl

import polars_eval as pe

pl.Config(float_precision=3, tbl_rows=20, fmt_str_lengths=50, tbl_hide_dataframe_shape=True)
test = pl.read_csv(Path(__file__).parent / "data" / "predictions.csv").filter(split="test")
model = {"y_score": "score", "threshold": 0.3}

estimates = pe.evaluate(
    test, "label", **model, metrics=["selection_rate", "recall"], by=pe.cube("sex", "age", max_depth=1)
)
print("Every slice, with 95% intervals")
print(estimates.select("sex", "age", "metric", "value", "low", "high", "support"))

print("The widest gaps between intersections; one is established where its interval excludes parity")
gaps = pe.fairness(test, "label", **model, by=["sex", "age"])
print(gaps.select("metric", "value", "low", "high", "low_slice", "high_slice"))

print("The four-fifths rule")
verdicts = (
    estimates.filter(metric="selection_rate")
    .pipe(pe.disparities, reference="highest", kind="ratio")
    .pipe(pe.check, at_least={"selection_rate_ratio": 0.8})
)
print(verdicts.select("sex", "age", "value", "low", "high", "reference", "verdict"))

print("Slices where more positives are missed than chance explains")
found = pe.find_slices(test, "label", **model, features=["sex", "age", "health", "plan"], metric="recall")
print(found.select("slice", "value", "rest", "n", "p_adjusted"))
