"""`evaluate` and `find_slices` against fairlearn, scikit-learn and plain group-bys."""

from functools import partial
from itertools import combinations

import numpy as np
import polars as pl
from fairlearn.metrics import MetricFrame, false_positive_rate
from scipy.special import expit
from sklearn import metrics as sk

import polars_eval as pe
from benchmarks.harness import race, seconds

OF_LABELS = {
    "accuracy": sk.accuracy_score,
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
}
OF_SCORES = {
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "log_loss": sk.log_loss,
    "brier": sk.brier_score_loss,
}
MORE_OF_LABELS = {"mcc": sk.matthews_corrcoef, "balanced_accuracy": sk.balanced_accuracy_score}
TEN = [*OF_LABELS, *MORE_OF_LABELS, *OF_SCORES]


def predictions(rows: int, slices: int = 1) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    y = (rng.random(rows) < 0.3).astype(np.int64)
    return pl.DataFrame(
        {"y": y, "s": expit(rng.normal(size=rows) + 1.5 * y - 1), "g": rng.integers(0, slices, rows)}
    )


def evaluate(frame: pl.DataFrame, metrics: list[str], by: str | None = "g", **options) -> np.ndarray:
    estimates = pe.evaluate(frame, "y", y_score="s", threshold=0.5, metrics=metrics, by=by, **options)
    return estimates["value"].to_numpy()


def metric_frame(frame: pl.DataFrame, of_labels: dict, *, auc: bool = False, **options) -> np.ndarray:
    y, score, group = (frame[name].to_numpy() for name in "ysg")
    metrics = of_labels | ({"roc_auc": lambda y, _, score: sk.roc_auc_score(y, score)} if auc else {})
    extra = {"roc_auc": {"score": score}} if auc else None
    table = MetricFrame(
        metrics=metrics,
        y_true=y,
        y_pred=(score >= 0.5).astype(int),
        sensitive_features=group,
        sample_params=extra,
        **options,
    )
    return table.by_group.to_numpy()


def against_fairlearn() -> None:
    frame = predictions(1_000_000, 100)
    race(
        "Four count metrics and ROC AUC, ours with intervals; 1M rows, 100 slices",
        lambda: evaluate(frame, [*OF_LABELS, "roc_auc"]),
        {"fairlearn": lambda: metric_frame(frame, OF_LABELS, auc=True)},
        faster=100,
    )
    small, five, draws = predictions(100_000, 20), OF_LABELS | {"fpr": false_positive_rate}, 10
    race(
        f"Five count metrics with intervals; 100,000 rows, 20 slices ({draws} draws timed, scaled to 1,000)",
        lambda: evaluate(small, list(five)),
        {"fairlearn": lambda: metric_frame(small, five, n_boot=draws, ci_quantiles=[0.025, 0.975])},
        faster=1000,
        # It makes one pass for the values and one for each draw.
        peer_scale=1001 / (draws + 1),
    )


def shared_work() -> None:
    frame = predictions(10_000_000, 100)
    for by, where in ((None, "whole"), ("g", "100 slices")):
        alone = {name: partial(evaluate, frame, [name], by) for name in OF_SCORES}
        costliest = max(alone, key=lambda name: seconds(alone[name], runs=2))
        race(
            f"Ten metrics with intervals; 10M rows, {where}",
            partial(evaluate, frame, TEN, by),
            {f"`{costliest}` alone": alone[costliest]},
            within=1.3,
            agree=None,
            floor=frame["s"].sort,
        )


def small_table() -> None:
    frame = predictions(1_000)
    y, score = frame["y"].to_numpy(), frame["s"].to_numpy()

    def with_sklearn(names: list[str]) -> list[float]:
        functions = OF_LABELS | MORE_OF_LABELS | OF_SCORES
        return [functions[name](y, score if name in OF_SCORES else score >= 0.5) for name in names]

    for count, names in (("Five", [*OF_LABELS, "roc_auc"]), ("Ten", TEN)):
        race(
            f"{count} metrics, ours with intervals; 1,000 rows",
            partial(evaluate, frame, names, None),
            {"scikit-learn": partial(with_sklearn, names)},
            faster=1,
        )


def growth() -> None:
    base = partial(evaluate, predictions(1_000_000, 1_000), TEN)
    for what, frame in (("rows", predictions(10_000_000, 1_000)), ("slices", predictions(1_000_000, 10_000))):
        race(
            f"Ten metrics at ten times the {what}",
            partial(evaluate, frame, TEN),
            {"1M rows, 1,000 slices": base},
            within=12,
            agree=None,
        )


def slice_search() -> None:
    rng, names = np.random.default_rng(1), [f"f{place}" for place in range(10)]
    frame = predictions(1_000_000).with_columns(**{name: rng.integers(0, 8, 1_000_000) for name in names})
    planted = (pl.col("f0") == 1) & (pl.col("f1") == 2)
    frame = frame.with_columns(s=pl.when(planted).then(1 - pl.col("s")).otherwise("s"))
    right = frame.with_columns(right=(pl.col("s") >= 0.5) == pl.col("y").cast(pl.Boolean))

    def group_bys() -> list[pl.DataFrame]:
        return [right.group_by(pair).agg(pl.len(), pl.col("right").sum()) for pair in combinations(names, 2)]

    race(
        "`find_slices`; 1M rows, 10 columns, depth 2, one slice planted",
        lambda: pe.find_slices(frame, "y", y_score="s", threshold=0.5, features=names, metric="accuracy"),
        {"group-bys of the 45 pairs": group_bys},
        within=5,
        agree=None,
    )


if __name__ == "__main__":
    small_table()
    against_fairlearn()
    shared_work()
    growth()
    slice_search()
