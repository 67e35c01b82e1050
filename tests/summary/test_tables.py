"""A table of cells stays in its engine, and reads back as the summary of its rows."""

import inspect
from functools import reduce

import duckdb as duck
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.engine.conftest import POSTGRES, SERVERS

CUT = {"y_true": "y", "y_score": "s", "threshold": 0.5}
BY = pe.grouping_sets(["h", "g"], ["h", "kind"])
SLICES = pe.grouping_sets([], "g", ["kind", "h"])
THRESHOLDS = pl.DataFrame({"g": ["a", "b", "", None], "threshold": [0.1 + 0.2, 0.4, 0.5, 0.6]})
JOBS = {
    "models": CUT
    | {
        "y_score": {"it's": "s", "b\\": "tied"},
        "sample_weight": "w",
        "metrics": ["f1", "roc_auc", "calibration_error"],
    },
    "thresholds": {"y_true": "y", "y_score": "tied", "threshold": THRESHOLDS, "metrics": ["f1", "brier"]},
    "classes": {"y_true": "kind", "y_pred": "guess", "strata": "h"},
    "regression": {"y_true": "amount", "y_pred": "forecast", "metrics": ["r2", "mape", "max_error"]},
    "proxy": {"value": "y", "proxy": "h"},
}


def assert_serves(summary, rows, arguments):
    expected = pe.evaluate(rows, **arguments, by=SLICES, exact=False)
    assert_frame_equal(pe.evaluate(summary, by=SLICES, exact=False), expected, rel_tol=1e-7, abs_tol=1e-9)


def appended(first, second):
    return pl.concat([first, second]) if isinstance(first, pl.LazyFrame) else first.union(second)


# SQLite is slow to build queries for, so only one test runs there.
on_engines = pytest.mark.parametrize("load", ["polars", "duckdb", *SERVERS], indirect=True)


def test_it_takes_the_arguments_of_summarize():
    assert inspect.signature(pe.summary_table).parameters == inspect.signature(pe.summarize).parameters


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_appended_tables_give_the_estimates_of_the_rows(load, rows, job):
    parts = [load(part) for part in (rows.head(150), rows.slice(150))]
    tables = [pe.summary_table(part, **JOBS[job], by=BY) for part in parts]
    assert type(tables[0]) is (pl.LazyFrame if isinstance(parts[0], pl.DataFrame) else type(parts[0]))
    assert_serves(pe.read_summary(appended(*tables)), rows, JOBS[job])


@pytest.mark.parametrize("job", JOBS)
def test_its_sql_runs_without_python_even_if_the_columns_move(rows, job):
    with duck.connect() as connection:
        connection.from_arrow(rows.to_arrow()).create("log")
        sql = pe.summary_table(connection.table("log"), **JOBS[job], by=BY).sql_query()
    with duck.connect() as connection:
        connection.from_arrow(rows.select(reversed(rows.columns)).to_arrow()).create("log")
        connection.execute(f"CREATE TABLE cells AS SELECT *, 'today' AS loaded FROM ({sql})")
        assert_serves(pe.read_summary(connection.sql("FROM cells WHERE h = 1")), rows.filter(h=1), JOBS[job])
        exported = connection.table("cells").pl()
    assert exported.columns[:-1] == pe.summary_table(rows, **JOBS[job], by=BY).collect_schema().names()
    assert_serves(pe.read_summary(exported), rows, JOBS[job])


def test_its_sql_keeps_every_digit_of_a_threshold():
    scores = np.random.default_rng(0).random(60)
    with duck.connect() as connection:
        connection.from_arrow(pl.DataFrame({"y": 1, "s": scores, "id": range(60)}).to_arrow()).create("log")
        thresholds = pl.DataFrame({"id": range(60), "threshold": scores})
        cells = pe.summary_table(
            connection.table("log"), "y", y_score="s", threshold=thresholds, metrics="tp"
        )
        assert pe.evaluate(pe.read_summary(connection.sql(cells.sql_query())))["value"].item() == 60
        for place in range(10):
            cells = pe.summary_table(
                connection.table("log"), "y", y_score="s", threshold=scores[place], metrics="tp"
            )
            summary = pe.read_summary(connection.sql(cells.sql_query()))
            assert pe.evaluate(summary)["value"].item() == (scores >= scores[place]).sum()


@pytest.mark.parametrize(
    "columns",
    [
        {"y_true": "number", "y_score": "scores"},
        {"y_true": "number", "y_score": "scores", "pos_label": 1},
        {"y_true": "tags", "y_pred": "found"},
    ],
)
def test_nested_columns_have_a_table_too(rows, columns):
    frame = rows.with_columns(
        number=pl.col("times") % 2,
        scores=pl.concat_list("s", 1 - pl.col("s")),
        tags=pl.concat_list("kind", "g").list.drop_nulls(),
        found=pl.concat_list("guess").list.drop_nulls(),
    )
    assert_serves(pe.read_summary(pe.summary_table(frame, **columns, by=BY)), frame, columns)


def test_no_row_is_read(rows):
    unreadable = rows.lazy().map_batches(lambda _: 1 / 0)
    assert pe.summary_table(unreadable, **CUT, by="g").collect_schema().names()[0] == "g"
    relation = duck.sql(
        "SELECT 1 AS y, CASE WHEN i >= 0 THEN error('read') ELSE 0.5 END AS s FROM range(3) t(i)"
    )
    assert "__rows" in pe.summary_table(relation, **CUT).columns


@pytest.mark.parametrize(
    ("change", "arguments"),
    [
        ({"s": float("inf")}, CUT),
        ({"y": 2}, CUT),
        ({"s": 3.0}, CUT | {"metrics": "brier"}),
        ({"w": -1.0}, CUT | {"sample_weight": "w"}),
        ({"g": pl.lit("new")}, CUT | {"threshold": THRESHOLDS}),
        ({}, {"y_true": "kind", "y_pred": "guess", "pos_label": "cow"}),
        ({"amount": 1.0, "forecast": 0.0}, {"y_true": "amount", "y_pred": "forecast"}),
    ],
)
@pytest.mark.parametrize("load", ["polars", "duckdb", POSTGRES], indirect=True)
def test_reading_raises_what_evaluating_the_rows_would(load, rows, change, arguments):
    bad, by = rows.with_columns(**change), pe.grouping_sets("h", "kind")
    with pytest.raises(pe.DataError) as expected:
        pe.evaluate(bad, **arguments)
    table = pe.summary_table(load(bad), **arguments, by=by)
    with pytest.raises(pe.DataError) as found:
        pe.read_summary(table)
    assert str(found.value) == str(expected.value)


def test_a_bad_day_spoils_only_the_periods_that_hold_it(rows):
    table = pe.summary_table(rows.with_columns(s=pl.col("s") + pl.col("h")), **CUT, by="h").collect()
    assert pe.evaluate(pe.read_summary(table.filter(h=0)), metrics="brier")["value"].item() > 0
    with pytest.raises(pe.DataError, match="`s` holds a value outside"):
        pe.evaluate(pe.read_summary(table), metrics="brier")


@pytest.fixture(scope="module")
def cells(rows):
    return pe.summary_table(rows, **CUT, by=BY, metrics="brier").collect()


@pytest.mark.parametrize(
    ("other", "named"),
    [({"threshold": 0.6}, r"`threshold` \(0.\d against 0.\d\)"), ({"metrics": "log_loss"}, "`losses`")],
)
def test_two_recipes_say_what_differs(rows, cells, other, named):
    second = pe.summary_table(rows, **CUT | {"by": BY, "metrics": "brier"} | other).collect()
    with pytest.raises(ValueError, match=f"differ in {named}"):
        pe.read_summary(duck.from_arrow(pl.concat([cells, second], how="diagonal").to_arrow()))


def test_each_missing_column_is_named(cells):
    for name in cells.columns:
        with pytest.raises(ValueError, match=f"lacks the column '{name}'"):
            pe.read_summary(cells.drop(name))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda cells: cells.filter(g="a"),
            "filter it only by the keys that all slicings have, which are 'h'",
        ),
        (lambda cells: cells.filter(pl.col("g").ne_missing("a")), "do not count the same rows"),
        (lambda cells: cells.filter(h=7), "holds no cells, so"),
        (lambda cells: cells.with_columns(pl.col("__description").str.head(255)), "is lost or changed"),
        (lambda cells: cells.select("g", "h"), "holds no cells of a summary"),
    ],
)
def test_a_table_that_lost_something_says_what(cells, change, cause):
    with pytest.raises(ValueError, match=cause):
        pe.read_summary(duck.from_arrow(change(cells).to_arrow()))


@pytest.mark.parametrize("job", ["models", "regression"])
@on_engines
def test_a_day_that_was_appended_twice_is_an_error(load, rows, job):
    table = appended(*(pe.summary_table(load(part), **JOBS[job], by=BY) for part in (rows, rows.filter(h=1))))
    with pytest.raises(pe.DataError, match="holds the cells of h=1 more than once"):
        pe.read_summary(table)
    assert_serves(pe.read_summary(table, allow_copies=True), pl.concat([rows, rows.filter(h=1)]), JOBS[job])


def test_batches_whose_small_slices_agree_by_chance_are_no_copies():
    random = np.random.default_rng(0)
    batches = [pl.DataFrame(random.integers([2, 2, 2000], size=(4000, 3)), ["y", "p", "shop"]) for _ in "ab"]
    table = reduce(appended, (pe.summary_table(batch, "y", y_pred="p", by="shop") for batch in batches))
    assert pe.evaluate(pe.read_summary(table), metrics="tp")["n"].item() == 8000


def test_keys_may_have_any_name(rows):
    names = {"g": 'a "b".c', "h": "^.*$", "kind": "c0"}
    frame, by = rows.rename(names), list(names.values())
    for source in (frame, duck.from_arrow(frame.to_arrow())):
        summary = pe.read_summary(pe.summary_table(source, **CUT, by=by, metrics="f1"))
        assert_frame_equal(pe.evaluate(summary, by=by), pe.evaluate(frame, **CUT, by=by, metrics="f1"))


def test_strings_that_the_engine_takes_for_equal_are_one_slice():
    rows = "SELECT y, 1 AS p, g COLLATE NOCASE AS g FROM (VALUES (1, 'a'), (0, 'A')) t(y, g)"
    summary = pe.read_summary(pe.summary_table(duck.sql(rows), "y", y_pred="p", by="g"))
    assert pe.evaluate(summary, by="g", metrics="accuracy")["value"].to_list() == [0.5]


def test_a_table_in_a_file_says_how_to_open_it(cells, tmp_path):
    cells.write_parquet(tmp_path / "cells.parquet")
    with pytest.raises(ValueError, match=r"pass `pl\.scan_parquet` of it"):
        pe.read_summary(tmp_path / "cells.parquet")
