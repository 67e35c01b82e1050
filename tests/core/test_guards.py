"""Checks raise from inside a native plan, and no optimisation skips them."""

import narwhals as nw
import polars as pl
import pytest

import polars_eval as pe
from polars_eval.core.columns import Column
from polars_eval.core.guards import VALUE, Check, finite, guard, guard_rows, guard_term, plain_errors

X = pl.col("x")
CHECKS = [Check(X < 0, "first rule"), Check(X < 1, 'second "rule", 100% {of} it')]
engines = pytest.mark.parametrize("engine", ["in-memory", "streaming"])


@engines
@pytest.mark.parametrize(("bad", "check"), [(-1, CHECKS[0]), (0, CHECKS[1])])
def test_one_bad_row_in_a_late_chunk_raises_its_own_message(engine, bad, check):
    rows = pl.concat([pl.LazyFrame({"x": range(1, 300_000)}), pl.LazyFrame({"x": [bad]})])
    first = guard(X.first(), CHECKS)
    queries = [rows.select(first), rows.group_by(X % 3).agg(a=first), rows.select(guard_rows(X, CHECKS))]
    for query in (*queries, rows.group_by(X % 3).agg(a=guard_term(X, CHECKS).mean())):
        with pytest.raises(pe.DataError) as error, plain_errors():
            query.collect(engine=engine)
        assert str(error.value) == check.message


@engines
@pytest.mark.parametrize(("values", "total"), [([1, None, 2], 3), ([None], 0), ([], 0)])
def test_good_null_and_absent_rows_pass(engine, values, total):
    rows = pl.LazyFrame({"x": values}, schema={"x": pl.Int64})
    assert rows.select(guard(X.sum(), CHECKS)).collect(engine=engine).item() == total
    assert rows.select(guard_rows(X, CHECKS)).collect(engine=engine).to_series().to_list() == values


@engines
@pytest.mark.parametrize("guarded", [guard, guard_rows])
def test_an_error_shows_only_the_message_of_the_check_that_failed(engine, guarded):
    checks = [*CHECKS, CHECKS[1], Check(X > 9, f"{VALUE} breaks the last rule", X)]
    with pytest.raises(pl.exceptions.InvalidOperationError) as error:
        pl.LazyFrame({"x": [0, 1]}).select(guarded(X.max(), checks)).collect(engine=engine)
    first_line, rest = str(error.value).split("\n", 1)
    assert CHECKS[1].message in first_line
    assert "rule" not in rest


def test_a_ranking_expression_suggests_no_task_that_it_lacks():
    with pytest.raises(pl.exceptions.InvalidOperationError, match="other than 0 and 1") as error:
        pl.DataFrame({"y": [0, 2], "s": [0.1, 0.2]}).select(pe.roc_auc("y", "s"))
    assert "task=" not in str(error.value)


def test_a_guard_streams():
    checks = [*CHECKS, Check(X > 9, f"{VALUE} is too large", X)]
    query = pl.LazyFrame({"x": [1], "g": [1]}).group_by("g").agg(guard(X.sum(), checks))
    assert "in-memory-map" not in query.show_graph(engine="streaming", plan_stage="physical", raw_output=True)


def test_other_errors_pass_through_unchanged():
    with pytest.raises(pl.exceptions.InvalidOperationError) as error, plain_errors():
        pl.select(pl.lit("word").cast(pl.Int8))
    assert not isinstance(error.value, pe.DataError)


@pytest.mark.parametrize("dtype", [pl.Float16, pl.Float32, pl.Float64], ids=str)
def test_nan_of_either_sign_and_both_infinities_are_found_by_both_libraries(dtype):
    nan, inf = float("nan"), float("inf")
    rows = pl.DataFrame({"x": [nan, -nan, inf, -inf, 65504.0, -0.0, None]}).cast(dtype)
    (native,), (shared,) = (finite(Column(library.col("x"), dtype(), "x")) for library in (pl, nw))
    expected = [True, True, True, True, False, False, None]
    assert rows.select(native.bad)["x"].to_list() == expected
    assert nw.from_native(rows.cast(pl.Float64)).select(shared.bad)["x"].to_list() == expected
