"""Large scans add their score bins in pages, and get the cells that one group-by gives."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval.engine.polars import bin_totals, source

SIZE = 6000
KEYS = {
    "integers": pl.Series([3, 4, None, 6]),
    "sparse": pl.Series([-(2**63), 0, 10**12, 2**63 - 1]),
    "unsigned": pl.Series([0, 1, 2, 2**64 - 1], dtype=pl.UInt64),
    "bytes": pl.Series([-128, -127, -126, 127], dtype=pl.Int8),
    "flags": pl.Series([True, False, None, True]),
    "text": pl.Series(["a", "", None, "d"]),
    "enum": pl.Series(["b", "a", None, "c"], dtype=pl.Enum(["c", "b", "a"])),
    "categorical": pl.Series(["b", "a", None, "c"], dtype=pl.Categorical),
    "floats": pl.Series([0.0, float("nan"), None, 0.5]),
    "decimals": pl.Series([Decimal("1.5"), Decimal("2.5"), None, Decimal("0.1")]),
    "days": pl.Series([date(2026, 1, day) for day in (1, 2, 3, 9)]),
    "times": pl.Series([datetime(2026, 1, 1, hour) for hour in range(4)]).dt.replace_time_zone("Asia/Tokyo"),
    "lists": pl.Series([["a"], ["a", "b"], None, []]),
    "structs": pl.Series([{"a": 1}, {"a": None}, None, {"a": 2}]),
    "nothing": pl.Series([None] * 4),
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    y = rng.random(SIZE) < 0.4
    scores = 0.4 + 0.05 * y + 0.1 * rng.random((2, SIZE))
    odd = rng.choice([0.0, 1.0, -3.5, 1e-200, 1e30], SIZE)
    # The last value of each key first comes when the others have pages.
    which = np.where(np.arange(SIZE) < SIZE / 2, rng.integers(3, size=SIZE), rng.integers(4, size=SIZE))
    rows = pl.DataFrame(
        {
            "y": y,
            "s": scores[0],
            "other": np.where(rng.random(SIZE) < 0.2, odd, scores[1]),
            "w": rng.integers(3, size=SIZE) * rng.random(SIZE),
            **{name: values.gather(which) for name, values in KEYS.items()},
        }
    )
    return rows.with_columns(pl.when(pl.Series(rng.random(SIZE) > 0.1)).then(name) for name in "ysw")


@pytest.fixture
def in_pages(monkeypatch):
    """Calls a function with the sizes of a large scan scaled down, and checks that it used pages."""

    def call(function):
        left_over, add = [], bin_totals.BinTotals.add
        with monkeypatch.context() as patch:
            patch.setattr(source, "ROWS_IN_A_BATCH", SIZE // 4)
            patch.setattr(source, "_FEWEST_ROWS_FOR_PAGES", 0)
            patch.setattr(source, "_SAMPLING_STEP", 4)
            patch.setattr(
                bin_totals.BinTotals, "add", lambda *given: left_over.append(add(*given)) or left_over[-1]
            )
            found = function()
        assert left_over
        assert all(each.height < SIZE / 4 for each in left_over)
        return found

    return call


@pytest.mark.parametrize("key", KEYS)
def test_any_key_gives_the_same_estimates(frame, in_pages, key):
    def estimates():
        return pe.evaluate(frame, "y", y_score="s", metrics="roc_auc", by=key, exact=False)

    assert_frame_equal(in_pages(estimates), estimates())


@pytest.mark.parametrize(
    "options",
    [
        {"y_score": "other"},
        {"y_score": ["s", "other"], "threshold": 0.47, "sample_weight": "w"},
        {"y_score": "s", "metrics": ["average_precision", "brier"], "by": pe.cube("text", "flags")},
        {"y_score": "s", "by": pe.grouping_sets("text", "days")},
        {"y_score": "s", "by": pe.members("lists")},
    ],
)
def test_any_call_gives_the_same_estimates(frame, in_pages, options):
    def estimates():
        return pe.evaluate(frame.lazy(), "y", exact=False, **options).collect()

    assert_frame_equal(in_pages(estimates), estimates())


@pytest.mark.parametrize("score", ["s", "other"])
def test_a_summary_has_the_same_cells(frame, in_pages, tmp_path, score):
    def cells():
        summary = pe.summarize(frame, "y", y_score=score, threshold=0.47, sample_weight="w", by="flags")
        summary.write_parquet(tmp_path / "summary.parquet")
        return pl.read_parquet(tmp_path / "summary.parquet")

    assert_frame_equal(in_pages(cells), cells(), check_row_order=False)


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_a_bad_score_in_a_page_is_an_error(frame, in_pages, bad):
    # Enough of them to get a page of their own.
    rows = frame.with_columns(s=pl.when(pl.int_range(SIZE) % 3 == 0).then(bad).otherwise("s"))
    with pytest.raises(pe.DataError, match="column `s` holds NaN or an infinite number"):
        in_pages(lambda: pe.evaluate(rows, "y", y_score="s", exact=False))
