"""A row is left out of a metric only for a null in a column that the metric reads, on every source."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.engine.conftest import POSTGRES, SLOW_SQLITE

SCORE_ALONE = pe.mean_metric("mean_score", lambda row: row.y_score, direction=None)
READS = {
    "selection_rate": ["p"],
    "rejection_rate": ["p"],
    "prevalence": ["y"],
    "baseline_accuracy": ["y"],
    "recall": ["y", "p"],
    "mcc": ["y", "p"],
    "brier": ["y", "s"],
    "roc_auc": ["y", "s"],
    SCORE_ALONE: ["s"],
}
COLUMNS = {"y_true": "y", "y_pred": "p", "y_score": "s"}
COMPARED = ["metric", "value", "n", "support", "std_error"]


@pytest.fixture(scope="module")
def holed(rows):
    """Truths, predictions and scores that are null on different rows."""
    predicted = pl.when(pl.col("tied").is_not_null()).then(pl.col("tied") >= 0.5).cast(pl.Int64)
    return rows.select("y", "s", "w", "h", "tied", p=predicted, user=pl.int_range(pl.len()) % 37)


def one_at_a_time(frame, metrics, **options):
    """Each metric on only the rows that have its inputs. The other columns are filled with any value."""
    filled = pl.col("y", "p").fill_null(0), pl.col("s").fill_null(0.5)
    parts = (
        pe.evaluate(
            frame.drop_nulls(READS[metric]).with_columns(filled), **COLUMNS, metrics=[metric], **options
        )
        for metric in metrics
    )
    return pl.concat(parts, how="diagonal").sort("h", maintain_order=True)


@pytest.mark.parametrize("design", [{}, {"sample_weight": "w"}, {"cluster": "user"}, {"on": "user"}], ids=str)
@pytest.mark.parametrize("load", ["polars", "duckdb", SLOW_SQLITE, POSTGRES], indirect=True)
def test_each_metric_uses_the_rows_that_have_its_inputs(load, holed, design):
    is_plain = not {"cluster", "on"} & set(design)
    metrics = [metric for metric in READS if is_plain or metric != "roc_auc"]
    options = design | {"by": "h", "exact": True}
    found = pe.evaluate(load(holed), **COLUMNS, metrics=metrics, **options)
    assert_frame_equal(found[COMPARED], one_at_a_time(holed, metrics, **options)[COMPARED], rel_tol=1e-6)
    sizes = holed.group_by("h").len().sort("h")["len"].to_numpy()
    assert (found["n"] + found["n_missing"]).to_list() == sizes.repeat(len(metrics)).tolist()


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_stored_summary_keeps_the_rows_that_lack_an_input(load, holed, weight, tmp_path):
    options = COLUMNS | {"metrics": list(READS), "by": "h", "sample_weight": weight}
    pe.summarize(load(holed), **options).write_parquet(tmp_path / "summary.parquet")
    summary = pe.read_summary(tmp_path / "summary.parquet")
    for metrics in [list(READS), *([metric] for metric in READS)]:
        expected = pe.evaluate(holed, **options | {"metrics": metrics}, exact=False)
        assert_frame_equal(pe.evaluate(summary, metrics=metrics, by="h", exact=False), expected)


def test_tables_of_a_summary_need_only_their_own_columns(holed):
    summary = pe.summarize(holed, **COLUMNS)
    assert_frame_equal(pe.confusion_matrix(summary), pe.confusion_matrix(holed, "y", "p"))
    assert_frame_equal(pe.threshold_table(summary), pe.threshold_table(holed, "y", "s", exact=False))


@pytest.mark.parametrize("models", [["p", "other"], ["p", "other", "third"]])
def test_a_comparison_of_selection_rates_uses_rows_without_a_label(load, holed, models):
    frame = holed.with_columns(
        other=(pl.col("s") > 0.5).cast(pl.Int64), third=(pl.col("w") > 1).cast(pl.Int64)
    )
    found = pe.compare(load(frame), "y", y_pred=models, metrics=["recall", "selection_rate"])
    assert found.height == 2 * (len(models) - 1)
    for row in found.iter_rows(named=True):
        shared = frame.drop_nulls(["p", row["model"]])
        shared = shared.drop_nulls("y") if row["metric"] == "recall_difference" else shared
        counted = shared.filter(y=1) if row["metric"] == "recall_difference" else shared
        assert row["value"] == pytest.approx(counted[row["model"]].mean() - counted["p"].mean())
        assert (row["n"], row["n_missing"]) == (shared.height, frame.height - shared.height)


def test_each_class_counts_its_own_rows(rows):
    metrics = ["recall", "selection_rate", "prevalence"]
    found = pe.evaluate(rows, "kind", y_pred="guess", per_class=True, metrics=metrics).filter(
        **{"class": "cat"}
    )
    assert found["value"][1:].to_list() == pytest.approx(
        [(rows[c] == "cat").mean() for c in ("guess", "kind")]
    )
    assert found["n"].to_list() == [len(rows.drop_nulls(c)) for c in (["kind", "guess"], "guess", "kind")]


def test_multilabel_rows_without_a_truth_count_in_the_selection_rate():
    frame = pl.DataFrame({"y": [["a"], None, ["b"]], "p": [["a"], ["a", "b"], []]})
    options = {"metrics": ["selection_rate", "recall"], "average": "micro"}
    for source in (frame, pe.summarize(frame, "y", y_pred="p", **options)):
        found = pe.evaluate(source, "y", y_pred="p", **options)
        assert found.select("value", "n").rows() == [(0.5, 3), (0.5, 2)]
    assert frame.select(pe.selection_rate("y", "p", average="micro")).item() == 0.5


def test_an_expression_keeps_the_rows_that_have_what_it_reads(holed):
    metrics = [pl.col("w").mean(), (pl.col("y") * pl.col("tied")).mean().alias("both"), "recall"]
    found = pe.evaluate(holed, **COLUMNS, metrics=metrics)
    assert found["value"][:2].to_list() == pytest.approx(holed.select(metrics[:2]).row(0))
    assert found["n_missing"][:2].to_list() == [
        holed["w"].null_count(),
        holed.height - holed.drop_nulls(["y", "tied"]).height,
    ]


def test_the_expressions_follow_the_same_rule(holed):
    selected, prevalent = holed["p"].mean(), holed["y"].mean()
    assert holed.select(pe.selection_rate("y", "p"), pe.prevalence("y", "p")).row(0) == pytest.approx(
        (selected, prevalent)
    )
    assert holed.select(pe.baseline_accuracy("y", "p")).item() == pytest.approx(max(prevalent, 1 - prevalent))
    for alone in (pe.selection_rate("p"), pe.selection_rate(y_pred="tied", threshold=0.5)):
        assert holed.group_by(pl.lit(0)).agg(alone)["selection_rate"].item() == pytest.approx(selected)
    assert (
        pl.DataFrame({"p": ["no", "yes", "no"]}).select(pe.rejection_rate("p", pos_label="no")).item()
        == 1 / 3
    )
    with pytest.raises(TypeError, match="`y_pred` is missing"):
        pe.selection_rate()


def test_rows_that_a_metric_declines_are_not_missing(load):
    frame = pl.DataFrame({"x": [1.0, 2, 3, 4, None], "applies": [1, 1, 0, 0, 1], "size": [1, None, 1, 1, 1]})
    metric = pe.mean_metric(
        "m", lambda row: row.value * row["size"] + _null_unless(row["applies"] == 1), direction=None
    )
    for source in (load(frame), pe.summarize(load(frame), value="x", metrics=[metric])):
        found = pe.evaluate(source, value="x", metrics=[metric])
        assert found.select("value", "n", "n_missing").row(0) == (1.0, 1, 2)


def _null_unless(condition):
    import narwhals as nw

    return (pl if isinstance(condition, pl.Expr) else nw).when(condition).then(0.0)


def test_whether_values_are_a_share_is_decided_for_the_column(load):
    costs = np.concatenate([np.zeros(50), 1000 + np.arange(50.0)])
    frame = pl.DataFrame({"cost": costs, "hit": np.arange(100.0) % 2, "g": ["free"] * 50 + ["paid"] * 50})
    options = {"value": ["cost", "hit"], "by": "g"}
    for source in (load(frame), pe.summarize(load(frame), **options)):
        found = pe.evaluate(source, **options).filter(g="free")
        assert found["interval_method"].to_list() == ["t", "wilson"]
        assert pe.check(found, at_most={"mean": 1})["verdict"].to_list() == ["inconclusive", "pass"]
    lazily = pe.evaluate(frame.lazy(), value="cost", by="g").filter(g="free").collect()
    assert lazily["interval_method"].item() == "t"
