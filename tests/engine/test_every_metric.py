"""Every metric with every design gives on each source what it gives on Polars, unless it is refused."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval.engine import open_source
from polars_eval.engine.plan import rows_needed_by
from polars_eval.engine.refusals import Need
from polars_eval.metrics.records import lookup, metric_names
from polars_eval.spec.arguments import Arguments
from tests.engine.conftest import SERVERS, SLOW_SQLITE

CLASSES = ["cat", "dog", "eel"]
SWAPPED = [pl.col(name).alias(label) for name, label in zip(CLASSES[::-1], CLASSES, strict=True)]
# For each task, the truth, what a model gives, and the columns of two models.
TASKS = {
    "binary": ({"y_true": "y", "threshold": 0.5}, "y_score", ["s", "tied"]),
    "regression": ({"y_true": "amount"}, "y_pred", ["forecast", "guessed"]),
    "classes": ({"y_true": "k", "labels": [0, 1, 2]}, "y_pred", ["pred_k", "other_k"]),
    "class scores": (
        {"y_true": "kind"},
        "y_score",
        [pl.struct(CLASSES), pl.struct(SWAPPED).alias("swapped")],
    ),
    "values": ({}, "value", ["h", "y"]),
}
DESIGNS = {
    "plain": {"by": pe.grouping_sets([], "g")},
    "weights and strata": {"by": "g", "sample_weight": "w", "strata": "stratum"},
    "frequencies": {"sample_weight": "times", "weight_kind": "frequency"},
    "clusters": {"by": pe.grouping_sets([], "h"), "cluster": "user"},
    "examples": {"on": ["stratum", "user"]},
    "pairs": {"by": "h"},
    "clustered pairs": {"cluster": "user", "sample_weight": "w"},
    "long pairs": {"model": "version", "on": "id", "by": "stratum"},
    "long clustered pairs": {"model": "version", "on": "id", "cluster": "user", "strata": "stratum"},
    "long pairs with frequencies": {
        "model": "version",
        "on": "id",
        "sample_weight": "times",
        "weight_kind": "frequency",
    },
}
CASES = [(task, design) for task in TASKS for design in DESIGNS]
# The largest queries take seconds to plan, so `make test` and Spark take only these.
QUICK = {
    ("binary", "plain"),
    ("regression", "weights and strata"),
    ("classes", "clustered pairs"),
    ("class scores", "frequencies"),
    ("values", "examples"),
    ("values", "pairs"),
    ("values", "clusters"),
    ("values", "long clustered pairs"),
}
# MySQL takes minutes for all cases, so it takes the quick ones and these.
ALSO_ON_MYSQL = {("binary", "weights and strata"), ("binary", "pairs"), ("regression", "plain")}


@pytest.fixture(scope="module")
def frame(rows):
    place, total = pl.int_range(pl.len()), pl.sum_horizontal("s", "tied", "w", ignore_nulls=False)
    scores = dict(zip(CLASSES, (pl.col(name) / total for name in ("s", "tied", "w")), strict=True))
    labels = {"k": place % 3, "pred_k": place % 7 % 3, "other_k": place % 5 % 3}
    return rows.with_columns(**scores, **labels, user=place % 20, stratum=place % 2, guessed=pl.col("w") + 2)


def metrics_of(frame, options, most):
    """The metrics that suit these columns, less those that the table of refusals denies such a source."""
    columns = {name: value for name, value in options.items() if name != "by"}
    source, found = open_source(frame, Arguments(**columns)), []
    for name in metric_names():
        metric = pe.metric(name, k=2) if name in ("pass_at_k", "top_k_accuracy") else name
        # The metrics that read the rows outside a slice would keep all others on the fetched bins.
        if lookup(name).reads_background or (lookup(name).reads == "numbers") != (
            options.get("y_true") == "amount"
        ):
            continue
        try:
            spec, resolved = source.resolve_metrics(
                source.resolve(Arguments(**columns), ()), [metric], None, None
            )
        except (ValueError, TypeError):
            continue
        is_allowed = all(feature.needs <= most for feature in rows_needed_by(resolved, spec).values())
        suits = spec.task != "regression" or options["y_true"] == "amount"
        reads = "of_many" if spec.scores_each_class else "of_one"
        if is_allowed and suits and getattr(lookup(name), reads, True):
            found.append(metric)
    return found


def options_of(task, design):
    columns, role, models = TASKS[task]
    is_wide = "pairs" in design and "long" not in design
    return columns | {role: models if is_wide else models[0]} | DESIGNS[design]


def with_repeated_rows(frame, task):
    """A long table in which the new model has two or three rows for an example, and the old two or none."""
    old, new = TASKS[task][2]
    new = SWAPPED if task == "class scores" else [pl.col(new).alias(old)]
    frame, rest = frame.with_columns(id=pl.int_range(pl.len())), pl.col("id") % 3
    parts = {
        "old": [frame.filter(pl.col("id") > 5)] * 2,
        "new": [frame.with_columns(new)] * 2 + [frame.filter(rest == 0, new[0].is_not_null())],
    }
    return pl.concat(part.with_columns(version=pl.lit(name)) for name in parts for part in parts[name])


@pytest.mark.parametrize(
    ("task", "design", "load_elsewhere"),
    [
        pytest.param(*case, engine, marks=() if engine == "duckdb" and case in QUICK else pytest.mark.engines)
        for engine in ("duckdb", "spark", "postgres", "mysql")
        for case in CASES
        if engine in ("duckdb", "postgres") or case in QUICK or (engine == "mysql" and case in ALSO_ON_MYSQL)
    ],
    indirect=["load_elsewhere"],
)
def test_an_engine_agrees_with_polars(load_elsewhere, frame, task, design):
    options = options_of(task, design)
    frame = with_repeated_rows(frame, task) if "long" in design else frame
    options["metrics"] = metrics_of(frame, options, Need.ORDER)
    if "long" in design:
        options["baseline"] = "old"
    if "pairs" not in design:
        options["exact"] = task == "class scores" or design not in ("plain", "weights and strata")
    function = pe.compare if "pairs" in design else pe.evaluate
    expected = function(frame, **options)
    assert expected["std_error"].count()
    assert_frame_equal(function(load_elsewhere(frame), **options), expected, rel_tol=1e-6, abs_tol=1e-8)


@pytest.mark.parametrize("design", ["plain", "weights and strata", "frequencies"])
@pytest.mark.parametrize("task", TASKS)
def test_a_summary_agrees_with_polars(frame, task, design):
    options = options_of(task, design)
    options["metrics"] = metrics_of(frame, options, Need.SUMS)
    found = pe.evaluate(
        pe.summarize(frame, **options), metrics=options["metrics"], by=options.get("by"), exact=False
    )
    assert_frame_equal(found, pe.evaluate(frame, **options, exact=False), rel_tol=1e-6, abs_tol=1e-8)


def long_table(frame):
    """Three models, each without some examples. Only one has the slice "few"."""
    wide = frame.select("y", "g", old="s", new="tied", third="eel", id=pl.int_range(pl.len()))
    wide = wide.with_columns(g=pl.when(pl.col("id") < 10).then(pl.lit("few")).otherwise("g"))
    long = wide.unpivot(index=["y", "g", "id"], variable_name="version", value_name="score")
    return long.filter(pl.col("id") >= pl.col("version").replace_strict({"old": 30, "new": 20, "third": 0}))


def with_weak_slice(frame):
    """Class scores that are good only where `h` is 1."""
    return frame.with_columns(pl.col(name) + (pl.col("kind") == name) * pl.col("h") for name in CLASSES)


AVERAGES = [
    pe.metric("average_precision", average="micro"),
    pe.metric("roc_auc", multi_class="ovo", average="weighted"),
]
LONG = {"y_true": "y", "y_score": "score", "threshold": 0.5, "model": "version", "baseline": "old"}
OTHER_CALLS = {
    "each class with clusters": lambda load, frame: pe.evaluate(
        load(frame), "kind", y_pred="guess", metrics=["accuracy", "recall"], per_class=True, cluster="user"
    ),
    "each class's ranking": lambda load, frame: pe.evaluate(
        load(frame), "kind", y_score=pl.struct(CLASSES), metrics="roc_auc", per_class=True, from_logits=True
    ),
    "a search": lambda load, frame: pe.find_slices(
        load(frame), "amount", y_pred="forecast", features=["g", "amount"], metric="mae"
    ),
    "both classes with clusters": lambda load, frame: pe.evaluate(
        load(frame), "y", y_score="s", threshold=0.5, metrics="precision", per_class=True, cluster="user"
    ),
    "the rest of `pos_label` with clusters": lambda load, frame: pe.evaluate(
        load(frame), "kind", y_pred="guess", pos_label="cat", metrics="f1", per_class=True, cluster="user"
    ),
    "each class's curve": lambda load, frame: pe.threshold_table(
        load(frame), "kind", pl.struct(CLASSES), by="h", thresholds=[0.2, 0.5]
    ),
    "a search with clusters": lambda load, frame: pe.find_slices(
        load(frame), "amount", y_pred="forecast", features=["g", "amount"], metric="mae", cluster="user"
    ),
    "a search of class scores": lambda load, frame: pe.find_slices(
        load(with_weak_slice(frame)),
        "kind",
        y_score=pl.struct(CLASSES),
        features=["g", "h"],
        metric="roc_auc",
    ),
    "other averages of class scores": lambda load, frame: pe.evaluate(
        load(frame), "kind", y_score=pl.struct(CLASSES), metrics=AVERAGES, sample_weight="w", cluster="user"
    ),
    "an exact background": lambda load, frame: pe.evaluate(
        load(frame), "y", y_score="s", metrics=["bpsn_auc", "bnsp_auc"], by="g", exact=True
    ),
    "a long leaderboard": lambda load, frame: pe.leaderboard(
        load(long_table(frame).with_columns(pl.col("id") // 2)), value="score", model="version", on="id"
    ),
    "three long models": lambda load, frame: pe.compare(
        load(long_table(frame).with_columns(pl.col("id") // 2)), **LONG, on="id", metrics="brier"
    ),
    "long folds": lambda load, frame: pe.compare(
        load(long_table(frame).with_columns(pl.col("id") % 5)), **LONG, folds="id", metrics="recall"
    ),
    "a long table": lambda load, frame: pe.compare(
        load(long_table(frame)), **LONG, on="id", by="g", metrics=["accuracy", "roc_auc"]
    ),
}


@pytest.mark.parametrize("load_elsewhere", ["duckdb", SLOW_SQLITE, *SERVERS], indirect=True)
@pytest.mark.parametrize("call", OTHER_CALLS)
def test_other_calls_agree_with_polars(load_elsewhere, frame, call):
    found, expected = (OTHER_CALLS[call](load, frame) for load in (load_elsewhere, lambda table: table))
    assert expected.height
    assert_frame_equal(found, expected, rel_tol=1e-6)


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("y", {}, "(differ in|different truths in) column `y`"),
        ("w", {"sample_weight": "w"}, "(differ in|different weights in) column `w`"),
        ("c", {"cluster": "c"}, "rows in several clusters"),
    ],
)
def test_the_models_of_a_long_table_must_agree_on_an_example(load, frame, column, options, message):
    long = long_table(frame).with_columns(w=1, c=pl.col("id") % 9 + 1)
    table = load(long.with_columns(pl.col(column) * (pl.col("version") == "old") + (column == "w")))
    with pytest.raises(pe.DataError, match=message):
        pe.compare(table, **LONG, on="id", **options)


def test_more_rows_for_the_examples_that_a_model_gets_right_are_no_gain(load):
    old = pl.DataFrame({"id": range(200), "right": [0, 1] * 100, "version": "old"})
    new = pl.concat([old, old.filter(right=1), old.filter(right=1)]).with_columns(version=pl.lit("new"))
    found = pe.compare(load(pl.concat([old, new])), value="right", model="version", on="id", baseline="old")
    assert found.select("value", "p_value", "n_examples").row(0) == pytest.approx((0, 1, 200))
