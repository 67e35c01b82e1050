"""How well does a model foresee frequent visits to the doctor, for whom, and how sure is that?

The predictions are described in data/README.md. The charts and the report go to out/ in the current folder.
"""

from pathlib import Path

import polars as pl

import polars_eval as pe

PREDICTIONS = Path(__file__).parent / "data" / "predictions.csv"
OUT = Path("out")


def print_estimates(estimates):
    """One line a slice, and one column a metric."""
    value, low, high = (pl.col(name).cast(pl.Decimal(3, 2)) for name in ("value", "low", "high"))
    lines = estimates.select(
        "metric",
        "n",
        slice=pl.concat_str("slicing", pl.coalesce("sex", "age", "health"), separator=" ", ignore_nulls=True),
        estimate=pl.format("{} [{}, {}]", value, low, high),
    )
    with pl.Config(
        tbl_rows=-1, tbl_width_chars=100, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True
    ):
        print(lines.pivot("metric", index=["slice", "n"], values="estimate"))


def main():
    predictions = pl.scan_csv(PREDICTIONS)
    validation, test = predictions.filter(split="validation"), predictions.filter(split="test")

    chosen = pe.threshold_table(validation, "label", "score").pipe(pe.choose_threshold, pe.rules.min_tpr(0.8))
    threshold = chosen.collect()["threshold"].item()
    print(f"On the validation rows, a threshold of {threshold} finds 80% of the frequent visitors.")

    options = {
        "y_score": "score",
        "threshold": threshold,
        "metrics": ["recall", "precision", "roc_auc"],
        "by": pe.grouping_sets([], ["sex"], ["age"], ["health"]),
    }
    estimates = pe.evaluate(test, "label", **options).collect()
    print("On the test rows, with 95% intervals:")
    print_estimates(estimates)

    curves = pe.threshold_table(test, "label", "score", by="age")
    cells = pe.confusion_matrix(test, "label", "score", threshold=threshold, by="sex", normalize="true")
    OUT.mkdir(exist_ok=True)
    pe.plot.save(pe.plot.roc(curves, threshold=threshold), OUT / "roc.png")
    pe.plot.save(pe.plot.confusion_matrix(cells), OUT / "confusion_matrix.png")
    pe.plot.save(pe.plot.estimates(estimates), OUT / "estimates.png")
    pe.report(test, "label", **options, title="Frequent visits to the doctor").save(OUT / "report.html")
    print(f"Saved roc.png, confusion_matrix.png, estimates.png and report.html in {OUT}/")


if __name__ == "__main__":
    main()
