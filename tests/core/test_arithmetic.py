"""Division and sums that stay exact where plain Polars does not."""

import narwhals as nw
import polars as pl
import pytest

from polars_eval.core.arithmetic import count_where, ratio, share, square, weighted_mean, where

engines = pytest.mark.parametrize("engine", ["in-memory", "streaming"])


@engines
def test_a_share_of_a_total_is_exact(engine):
    parts = pl.col("part")
    query = pl.LazyFrame({"part": range(50)}).select(exact=share(parts, parts.max()), plain=parts / 49.0)
    result = query.collect(engine=engine)
    assert result["exact"].to_list() == [part / 49 for part in range(50)]
    assert result["plain"][-1] < 1, "Polars now divides exactly, so `share` can go"


@engines
def test_a_ratio_of_totals_is_exact_and_null_over_zero(engine):
    rows, size = pl.LazyFrame({"n": range(200)}), pl.col("n").sum()
    result = rows.group_by("n").agg(one=ratio(size, size)).sort("n").collect(engine=engine)
    assert result["one"].to_list() == [None] + [1.0] * 199


def test_counts_are_wide_enough_for_differences_and_products():
    rows, yes = pl.DataFrame({"yes": [True] * 70_000 + [None]}), pl.col("yes")
    count = count_where(yes, None)
    assert rows.select(product=count * count, gap=count_where(~yes, None) - count).row(0) == (
        70_000**2,
        -70_000,
    )
    assert rows.select(yes.sum() * yes.sum()).item() != 70_000**2, "Polars now widens sums of Booleans"


def test_a_weighted_mean_skips_a_row_that_lacks_either_part():
    rows = pl.DataFrame({"x": [1.0, 4.0, None, 9.0], "w": [2.0, 1.0, 5.0, None]})
    assert rows.select(weighted_mean(pl.col("x"), pl.col("w"))).item() == 2
    assert rows[2:].select(weighted_mean(pl.col("x"), pl.col("w"))).item() is None


def test_row_rules_serve_narwhals_too():
    rows = pl.DataFrame({"x": [-3.0, 2.0, None]})
    through_narwhals = nw.from_native(rows).select(x=where(nw.col("x") < 0, square(nw.col("x"))))
    native = rows.select(x=where(pl.col("x") < 0, square(pl.col("x"))))
    assert through_narwhals["x"].to_list() == native["x"].to_list() == [9.0, None, None]
