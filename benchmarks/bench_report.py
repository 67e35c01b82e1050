"""The report beside `evaluate`, and a chart of a very long curve."""

import time

import numpy as np
import polars as pl

import polars_eval as pe
from benchmarks.harness import assert_close, figure, print_row, race
from polars_eval.plot.files import vega_bundle

ROWS = 10_000_000


def main() -> None:
    rng = np.random.default_rng(0)
    y = rng.random(ROWS) < 0.2
    score = 1 / (1 + np.exp(2 - rng.normal(size=ROWS) - 2 * y))
    frame = pl.DataFrame({"y": y, "s": score, "g": rng.integers(0, 20, ROWS)})
    options = {"y_true": "y", "y_score": "s", "threshold": 0.5, "by": "g"}

    start = time.perf_counter()
    vega_bundle()
    print_row(
        "Bundling the charts' JavaScript, once a process", f"{time.perf_counter() - start:.3g}", *[""] * 7
    )

    def agree(report: pe.Report, estimates: pl.DataFrame) -> None:
        assert_close(report.estimates.filter(slicing="g")["value"], estimates["value"])

    peers = {"`evaluate`": lambda: pe.evaluate(frame, **options)}
    race("Report; 10M rows, 20 slices", lambda: pe.report(frame, **options), peers, within=5, agree=agree)
    figure("Size of that report", len(pe.report(frame, **options).html.encode()) / 1e6, under=3, unit="MB")

    table = pe.threshold_table(frame, "y", "s")
    peers = {"`threshold_table`": lambda: pe.threshold_table(frame, "y", "s")}
    race("ROC chart from a table of 10M rows", lambda: pe.plot.roc(table).to_dict(), peers, agree=None)


if __name__ == "__main__":
    main()
