"""A screening threshold, chosen on validation data and judged once on test data.

A threshold that just finds 90% of the validation positives misses that mark on new data about half the time.
Asking for confidence buys a margin, at the price of more false alarms.
"""

from pathlib import Path

import polars as pl

import polars_eval as pe

predictions = pl.scan_csv(Path(__file__).parent / "data" / "predictions.csv")
validation, test = predictions.filter(split="validation"), predictions.filter(split="test")

chosen = pe.threshold_table(validation, "label", "score").pipe(
    pe.choose_threshold, pe.rules.min_tpr(0.9, confidence=0.95)
)
estimates = pe.evaluate(
    test, "label", y_score="score", threshold=chosen, metrics=["recall", "fpr", "precision"]
)

with pl.Config(float_precision=3):
    print("Chosen on the validation rows:", chosen.select("threshold", "tpr", "fpr").collect(), sep="\n")
    print("On the test rows:", estimates.select("metric", "value", "low", "high").collect(), sep="\n")
