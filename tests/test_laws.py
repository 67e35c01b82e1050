"""Laws that hold for every frame function, and the shape of their lazy plans."""

import re
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval.core import groups
from polars_eval.core.plans import with_height
from tests.recorded.families.detection import detect
from tests.recorded.jobs import CUT, JOBS, ORDINAL
from tests.recorded.rows import ROWS, rows

C = pl.col
SCORES, LABELS = {"y_true": "y", "y_score": "s"}, {"y_true": "k", "y_pred": "k1"}
MATRIX, BOOLEANS = (
    {"y_true": "y", "y_pred": "s", "threshold": 0.5},
    {"y_true": C("y") > 0, "y_pred": C("s") > 0.5},
)
# The laws are about plans, so one metric for each kind of interval is enough.
COUNTS = CUT | {"metrics": ["recall", "f1", "mcc", "tp"]}
WORDS = {"y_true": "word", "y_pred": "said", "pos_label": "yes"}


def then(first, second, *arguments, **options):
    return lambda frame, by: second(first(frame, by=by), *arguments, **options)


def evaluate(*arguments, **options):
    return partial(
        pe.evaluate, **{name: value for part in (*arguments, options) for name, value in part.items()}
    )


# A filter on a key of these reaches the scan.
PUSHED_DOWN = {
    "counts": evaluate(COUNTS),
    "weighted counts": evaluate(COUNTS, sample_weight="w"),
    "two models": evaluate(COUNTS, y_score=["s", "tied"]),
    "accuracy of integers": evaluate(LABELS, metrics="accuracy"),
    "Booleans": evaluate(BOOLEANS, metrics="mcc"),
    "Enum": evaluate(WORDS, y_true=C("word").cast(pl.Enum(["no", "yes"]))),
    "listed classes": evaluate(LABELS, labels=range(4), per_class=True),
    "losses": evaluate(JOBS["probabilities"][0]),
    "default metrics": evaluate(CUT),
    "chosen thresholds": evaluate(COUNTS, threshold=pl.LazyFrame({"h": [0, 1], "threshold": [0.4, 0.6]})),
    "matrix": partial(pe.confusion_matrix, **MATRIX, normalize="true"),
    "Boolean matrix": partial(pe.confusion_matrix, **BOOLEANS),
    "sparse matrix": partial(pe.confusion_matrix, **LABELS, sparse=True),
    "curve": partial(pe.threshold_table, **SCORES),
    "weighted curves": partial(pe.threshold_table, y_true="y", y_score=["s", "tied"], sample_weight="w"),
    "grid": partial(pe.threshold_table, **SCORES, thresholds=[0.3, 0.6]),
    **{
        kind: partial(pe.calibration_table, **SCORES, strategy=kind)
        for kind in ("uniform", "quantile", "isotonic")
    },
}
# Python drives these scans, and is handed the filter.
DRIVEN = {
    "exact AUC": evaluate(SCORES, metrics=["roc_auc", "brier"]),
    "binned": evaluate(CUT, exact=False),
    "binned curve": partial(pe.threshold_table, **SCORES, exact=False),
}
# These have a rule or a step that reads the whole table.
NATIVE = PUSHED_DOWN | {
    "per-row scores": evaluate(value=["s", "y"]),
    "a user's mean": evaluate(
        CUT, metrics=pe.mean_metric("own", lambda r: r.y_pred * r["w"], direction=None)
    ),
    "words": evaluate(WORDS),
    "classes": evaluate(LABELS, metrics=["accuracy", "mcc", ORDINAL[0]]),
    "per class": evaluate(LABELS, per_class=True),
    "lists": evaluate(y_true="k", y_score=C("p1").arr.to_list()),
    "class scores": evaluate(y_true="k", y_score=["p1", "p2"], metrics=["roc_auc", "log_loss"]),
    "clusters": evaluate(COUNTS, cluster="user"),
    "means": evaluate(JOBS["means"][0], y_pred=["f1", "f2"]),
    "weighted means": evaluate(y_true="amount", y_pred="f1", sample_weight="w"),
    "median": evaluate(JOBS["median"][0]),
    "dense matrix": partial(pe.confusion_matrix, **LABELS),
    "report": partial(pe.class_report, **LABELS),
    "class curves": partial(pe.threshold_table, y_true="k", y_score="p1"),
    "choice": then(PUSHED_DOWN["curve"], pe.choose_threshold, pe.rules.min_tpr(0.7, confidence=0.9)),
    "compare counts": partial(pe.compare, **COUNTS | {"y_score": ["s", "tied"]}),
    "compare scores": partial(pe.compare, y_true="y", y_score=["s", "tied"]),
    "compare many": partial(pe.compare, value=["s", "tied", "y"], pairs="all"),
    "long table": partial(pe.compare, value="s", model="h", on="user", pairs="all"),
    "leaderboard": partial(pe.leaderboard, value=["s", "tied", "y"]),
    "folds": evaluate(COUNTS, folds=(C("user") % 3).alias("fold")),
    "pass@k": evaluate(value="y", on="user", metrics="pass_at_k"),
    "bootstrap": evaluate(
        value="s", metrics=pe.custom_metric("own", lambda r: r.value.median(), direction=None, draws=50)
    ),
    "sample_size": then(evaluate(COUNTS), pe.sample_size, margin=0.01),
    "disparities": then(evaluate(COUNTS), pe.disparities, reference="highest"),
    "named reference": lambda frame, by: pe.disparities(pe.evaluate(frame, **COUNTS, by="g"), reference="a"),
    "check": then(evaluate(COUNTS), pe.check, at_least={"recall": 0.6}),
    "fairness": lambda frame, by: pe.fairness(frame, **CUT, by=["g", "h"], within="g", min_size=5),
}
EVERY = NATIVE | DRIVEN
EVERY["driven words"] = evaluate(WORDS, y_pred=None, y_score="s", metrics="roc_auc")
EVERY["find_slices"] = lambda frame, by: pe.find_slices(
    frame, **CUT | {"y_score": C("s") * C("h")}, features=["h", "g"], metric="recall"
).with_columns(g=pl.lit("b"))
for name in ("evaluate", "pr_table", "confusion_matrix", "match", "errors"):
    EVERY[f"detection {name}"] = lambda frame, by, name=name: detect(
        getattr(pe.detection, name), frame
    ).with_columns(g=C("site").replace_strict({0: "a", 1: "b", 2: None}))
SLICINGS = {"plain": "g", "cube": pe.cube("g", "h")}


def watched(frame, scans):
    """A lazy frame that adds the number of rows read to `scans` whenever it is scanned."""

    def read(columns, predicate, n_rows, batch_size):
        kept = frame if predicate is None else frame.filter(predicate)
        scans.append(kept.height)
        yield from kept.select(columns or frame.columns).iter_slices(64)

    return register_io_source(read, schema=frame.schema)


@pytest.fixture(scope="module")
def parquet():
    return pl.scan_parquet(ROWS)


@pytest.mark.parametrize("by", SLICINGS)
@pytest.mark.parametrize("call", EVERY)
def test_one_scan_on_collect_gives_the_declared_schema_on_either_engine(call, by):
    scans, expected = [], EVERY[call](rows(), by=SLICINGS[by])
    result = EVERY[call](watched(rows(), scans), by=SLICINGS[by])
    assert result.collect_schema() == expected.schema
    assert scans == []
    for engine in ("streaming", "in-memory"):
        assert_frame_equal(result.collect(engine=engine), expected)
    # A detection has two frames, which are both made from the watched one.
    assert len(scans) == (4 if call.startswith("detection") else 2)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize("call", EVERY)
def test_a_sink_writes_the_collected_table(call, engine, tmp_path):
    result = EVERY[call](rows().lazy(), by="g")
    result.sink_ipc(tmp_path / "result.arrow", engine=engine)
    assert_frame_equal(pl.read_ipc(tmp_path / "result.arrow"), result.collect())


@pytest.mark.slow
@pytest.mark.parametrize("by", SLICINGS)
@pytest.mark.parametrize("call", EVERY)
def test_filtering_the_plan_equals_filtering_its_table(parquet, call, by):
    result = EVERY[call](parquet, by=SLICINGS[by])
    table = result.collect()
    number = C([name for name, dtype in table.schema.items() if dtype.is_numeric()][-1])
    for keep in (
        C("g") == "b",
        C("g").is_null() & (number > 0),
        (C("g") == "tiny") | (number == number.max()),
    ):
        assert_frame_equal(result.filter(keep).collect(), table.filter(keep))
    assert_frame_equal(result.head(3).select(table.columns[-1]).collect(), table.head(3)[:, -1:])


@pytest.mark.parametrize("call", NATIVE)
def test_the_plan_starts_at_the_users_scan(parquet, call):
    plan = NATIVE[call](parquet, by="g").explain()
    assert "Parquet SCAN" in plan
    assert "PYTHON SCAN" not in plan


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize("call", PUSHED_DOWN | DRIVEN)
def test_a_filter_on_a_key_reaches_the_scan(call, engine):
    scans = []
    result = EVERY[call](watched(rows(), scans), by="g")
    result.filter(C("g") == "b", C(result.collect_schema().names()[-3]).is_not_null()).collect(engine=engine)
    assert scans == [rows().filter(g="b").height]


@pytest.mark.parametrize(
    "call", ["counts", "two models", "losses", "means", "weighted means", "matrix", "grid"]
)
def test_sums_stream(parquet, call):
    graph = NATIVE[call](parquet, by="g").show_graph(
        engine="streaming", plan_stage="physical", raw_output=True
    )
    labels = dict(re.findall(r'(\w+) \[label="([a-z-]+)', graph))
    edges = re.findall(r"(\w+) -> (\w+)", graph)
    (node,) = (node for node, label in labels.items() if label == "multi-scan")
    while labels[node] != "group-by":
        assert labels[node] not in ("in-memory-map", "multiplexer", "sort")
        (node,) = (end for start, end in edges if start == node)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize(
    "narrowed", [lambda r: r.select("g"), lambda r: r.select(pl.len()), lambda r: r.head(1)]
)
@pytest.mark.parametrize(
    "call", ["counts", "losses", "matrix", "curve", "uniform", "fairness", "check", *DRIVEN]
)
def test_selecting_from_a_result_keeps_its_checks(call, narrowed, engine):
    spoilt = rows().with_columns(s=pl.when(pl.int_range(pl.len()) == 300).then(np.nan).otherwise("s"))
    with pytest.raises(pe.DataError, match=r"\Acolumn `s` holds NaN or an infinite number; fix those rows"):
        narrowed(EVERY[call](spoilt.lazy(), by="g")).collect(engine=engine)


def test_a_filter_does_not_hide_the_other_slices_from_a_rule_about_the_table():
    frame = pl.LazyFrame({"g": [1, 1, 2], "y": ["a", "b", "c"], "s": [0.1, 0.9, 0.5]})
    for metric in ("roc_auc", "brier"):
        estimates = pe.evaluate(frame, "y", y_score="s", pos_label="c", metrics=metric, by="g")
        assert estimates.filter(g=1).collect()["n"].item() == 2
    assert pe.confusion_matrix(frame, "y", "y", by="g").filter(g=2).collect().height == 9


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_a_limit_on_a_metric_raises_even_if_the_table_is_empty(engine):
    estimates = pe.evaluate(rows().lazy().filter(False), **COUNTS, by="g")
    with pytest.raises(pe.DataError, match="limit on 'recall', which is not in the table"):
        pe.check(estimates, at_least={"recall": 0.5}).collect(engine=engine)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize("call", ["default metrics", "compare scores", "curve", "weighted curves"])
def test_one_large_slice_gives_the_same_on_several_threads(call, engine, monkeypatch):
    frame = rows().with_columns(C("s") - 0.4) if "curve" in call else rows()
    expected = EVERY[call](frame, by=None)
    monkeypatch.setattr(groups, "ROWS_IN_A_CHUNK", 10)
    assert_frame_equal(EVERY[call](frame.lazy(), by=None).collect(engine=engine), expected)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize("call", ["default metrics", "clusters", "per class", "class curves", "disparities"])
def test_kernels_give_the_same_on_several_threads(call, engine, monkeypatch):
    expected = EVERY[call](rows(), by=["g", "h"])
    monkeypatch.setattr(groups, "ROWS_IN_A_CHUNK", 90)
    assert_frame_equal(EVERY[call](rows().lazy(), by=["g", "h"]).collect(engine=engine), expected)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_the_computed_height_is_that_of_the_whole_table_and_lets_a_filter_pass(engine):
    table = with_height(pl.LazyFrame({"key": range(300_000)}), "height")
    assert table.collect(engine=engine)["height"].unique().to_list() == [300_000]
    assert table.filter(C("key") < 5).collect(engine=engine)["height"].to_list() == [5] * 5
    assert table.filter(C("key") < 5, C("height") > 5).collect(engine=engine).is_empty()


@pytest.mark.parametrize("name", ["^g.*$", "*", "", "key0", "rows"])
@pytest.mark.parametrize(
    "call", ["counts", "two models", "matrix", "report", "choice", "uniform", "disparities", "check", *DRIVEN]
)
def test_a_key_may_be_named_like_a_pattern_or_a_working_column(call, name):
    expected = EVERY[call](rows(), by="g")
    found = EVERY[call](rows().rename({"g": name}).with_columns(gap=1).lazy(), by=name)
    assert_frame_equal(
        found.filter(pl.nth(expected.columns.index("g")) == "a").collect().rename({name: "g"}),
        expected.filter(g="a"),
    )
