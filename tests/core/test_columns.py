"""Column arguments learn their dtypes while the query is planned."""

import polars as pl
import pytest

import polars_eval as pe
from polars_eval.core.columns import name_of, resolve_column, with_dtypes


def test_dtypes_arrive_at_plan_time_and_leave_a_native_plan():
    seen = []

    def build(column, weights):
        seen.append((column.name, column.dtype, weights))
        return column.expr.sum()

    query = pl.LazyFrame({"x": [1, 2]}).select(with_dtypes(build, y_true=pl.col("x") / 2, sample_weight=None))
    assert not seen
    assert "python" not in query.explain().lower()
    assert set(seen) == {("x", pl.Float64(), None)}
    assert query.collect().item() == 1.5


def test_a_type_error_needs_no_data():
    def unreadable():
        raise AssertionError("the rows were read")

    rows = pl.defer(unreadable, schema={"y": pl.Int64, "s": pl.String})
    with pytest.raises(TypeError, match="must be numbers"):
        rows.select(pe.roc_auc("y", "s")).collect_schema()


def test_one_expression_serves_frames_of_different_types():
    recall = pe.recall("y", "p", threshold=0.7)
    for dtype in (pl.Float32, pl.Float64):
        assert pl.DataFrame({"y": [True], "p": pl.Series([0.7], dtype=dtype)}).select(recall).item() == 1


@pytest.mark.parametrize(
    ("column", "name"),
    [("a", "a"), (pl.col("a") + 1, "a"), (1 - pl.col("a"), "a"), (pl.lit(1).alias("b"), "b")],
)
def test_an_expression_goes_by_its_column(column, name):
    assert name_of(column) == name


def test_a_frame_function_names_a_missing_column_or_too_many():
    schema = {"label": pl.Int64(), "score": pl.Float64()}
    with pytest.raises(ValueError, match=r"`y_true`.*`lable`.*did you mean 'label'"):
        resolve_column("lable", "y_true", schema)
    with pytest.raises(ValueError, match="`y_true` selects 2 columns"):
        resolve_column(pl.all(), "y_true", schema)
