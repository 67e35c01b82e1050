"""Drift and windows on other engines, and from a folder of daily summaries."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.engine.conftest import without_spark

C = pl.col
CUT = {"y_true": "y", "y_score": "s", "threshold": 0.5}


def test_drift_and_windows_are_those_of_polars(load_elsewhere, rows):
    rows = rows.with_columns(flag=C("y") > 0, day=pl.int_range(pl.len()) % 5)
    old, new = rows.head(201), rows.tail(199)
    call = {"columns": ["s", "tied", "times", "kind", "flag"], "by": pe.grouping_sets([], "g")}
    found = pe.drift(load_elsewhere(new), reference=load_elsewhere(old), **call)
    assert_frame_equal(found, pe.drift(new, reference=old, **call))
    call = CUT | {"metrics": ["recall", "brier"], "by": pe.rolling("day", "3i")}
    assert_frame_equal(pe.evaluate(load_elsewhere(rows), **call), pe.evaluate(rows, **call))


@without_spark("load_elsewhere")
def test_drift_of_many_slices_with_their_own_quantiles_is_that_of_polars(load_elsewhere):
    rng = np.random.default_rng(0)
    now, then = (
        pl.DataFrame({"g": np.arange(4000) % 150, "x": rng.normal(size=4000)}).with_columns(
            pl.when(pl.col("x") < 2).then("x")
        )
        for _ in range(2)
    )
    found = pe.drift(load_elsewhere(now), "x", reference=then, by="g")
    assert_frame_equal(found, pe.drift(now, "x", reference=then, by="g"))


@without_spark("load_elsewhere")
def test_frequent_values_narrow_floats_and_empty_columns_drift_as_in_polars(load_elsewhere):
    rng = np.random.default_rng(0)
    codes, g = np.repeat([1, 0, 2], [910, 80, 10]), rng.choice(["a", "b"], 1000)
    amounts = np.where(rng.random(1000) < 0.9, 1.0, rng.lognormal(size=1000))
    old = pl.DataFrame(
        {"code": codes, "amount": amounts, "rate": [0.1, 0.2, 0.3, 0.7] * 250, "gone": amounts}
    )
    old = old.with_columns(g=pl.Series(g).replace("b", None), flag=C("code") > 0)
    new = old.with_columns(
        (2 - C("code")).alias("code"),
        C("amount") ** 4,
        C("rate").cast(pl.Float32),
        C("flag").cast(pl.Int64),
        gone=pl.lit(None, pl.String),
    )
    call = {"columns": ["code", "amount", "rate", "gone", "flag"], "by": pe.grouping_sets([], "g")}
    for now, then in ((new, old), (old, new)):
        found = pe.drift(load_elsewhere(now), reference=load_elsewhere(then), **call)
        assert_frame_equal(found, pe.drift(now, reference=then, **call))
        assert (found["low"] > 0).head(5).to_list() == [True, True, False, True, False]


@pytest.mark.parametrize(
    "call",
    [
        partial(pe.evaluate, **CUT, metrics=["recall", "brier"], cluster="user"),
        partial(pe.compare, value=["amount", "forecast"]),
    ],
    ids=["clusters", "pairs"],
)
def test_clusters_and_pairs_span_the_days_of_a_window(load_elsewhere, rows, call):
    index = pl.int_range(pl.len())
    rows = rows.with_columns(day=pl.when(index % 11 > 0).then(index % 4) ** 2, user=index // 9)
    by = pe.grouping_sets("h", [pe.rolling("day", "4i"), "h"])
    assert_frame_equal(call(load_elsewhere(rows), by=by), call(rows, by=by))


def days(shift, seed, size=6000):
    rng = np.random.default_rng(seed)
    y = rng.random(size) < 0.3
    scores = {name: 1 / (1 + np.exp(1 - y - shift * (name == "s") - rng.normal(size=size))) for name in "st"}
    keys = {"day": rng.integers(4, size=size), "g": rng.choice(["a", "b"], size)}
    return pl.DataFrame({"y": y, **scores, **keys})


OLD, NEW = days(0, 0).drop("day"), days(0.5, 1)


@pytest.mark.parametrize("truth", [None, "y"])
def test_drift_from_a_folder_is_close_to_that_of_the_rows(truth, tmp_path):
    call, by = {"y_true": truth, "y_score": ["s", "t"]}, [pe.rolling("day", "2i"), "g"]
    for (day,), rows in NEW.group_by("day"):
        pe.summarize(rows, **call, by=["day", "g"]).write_parquet(tmp_path / f"{day}.parquet")
    new, old = pe.read_summary(tmp_path), pe.summarize(OLD, **call, by="g")
    found, exact = (pe.drift(a, ["s", "t"], reference=b, by=by) for a, b in ((new, old), (NEW, OLD)))
    assert_frame_equal(*(t.drop("p_value", "p_adjusted") for t in (found, exact)), abs_tol=0.01)
    for frame, reference in ((NEW, old), (new, OLD)):
        assert_frame_equal(pe.drift(frame, ["s", "t"], reference=reference, by=by), found)
    assert_frame_equal(pe.drift(new, "g", reference=old), pe.drift(NEW, "g", reference=OLD))


@pytest.mark.parametrize("scores", [[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8], [0.0] * 2 + [1.0] * 98, [-3.0]])
def test_where_quantiles_fall_between_bins_a_summary_gives_the_exact_index(scores):
    old, new = {"s": [*scores, None] * 25}, {"s": [*scores[:3], None] * 30 + [0.1] * 9}
    found = pe.drift(pe.summarize(new, y_score="s"), "s", reference=pe.summarize(old, y_score="s"), bins=4)
    assert_frame_equal(found, pe.drift(new, "s", reference=old, bins=4))


@pytest.mark.parametrize(
    ("change", "expected"),
    [(pl.when(pl.int_range(pl.len()) % 2 == 0).then("s"), 4.6), (pl.when(C("s") < 0.3).then("y"), 0)],
    ids=["null scores", "labels on low scores"],
)
@pytest.mark.parametrize("options", [{}, {"threshold": 0.5}, {"y_pred": "p"}])
def test_a_summary_with_labels_gives_the_drift_of_all_its_rows(change, expected, options):
    old = OLD.with_columns(p=C("t") > 0.5)
    new = old.with_columns(change)
    now, then = (pe.summarize(rows, "y", y_score="s", by="g", **options) for rows in (new, old))
    found = pe.drift(now, ["s", "g"], reference=then)
    assert found["value"].to_list() == pytest.approx([expected, 0], abs=0.15 * bool(expected))
    assert_frame_equal(found, pe.drift(new, ["s", "g"], reference=old), rel_tol=0.001)


def stored(values, **options):
    return pe.summarize({"s": values}, y_score="s", **options)


NOISE = np.random.default_rng(0).normal(size=(2, 5000))


@pytest.mark.parametrize(
    ("now", "then"),
    [
        (1000.1 + 0.1 * NOISE[0], 1000 + 0.1 * NOISE[1]),
        (np.repeat([100_001, 100_002], [90, 10]), np.repeat([100_001, 100_002], [10, 90])),
        (np.full(99, 1000.1), np.full(99, 1000.0)),
        (np.where(NOISE[0] < 1.4, 0, 5001 + NOISE[1]), np.where(NOISE[0] < 1.4, 0, 5000 + NOISE[1])),
    ],
    ids=["narrow", "codes", "constant", "narrow beside zeros"],
)
def test_where_score_bins_are_too_coarse_a_summary_says_so(now, then):
    assert pe.drift({"s": now}, "s", reference={"s": then})["low"].item() > 0
    for frame, reference in (
        (stored(now), stored(then)),
        ({"s": now}, stored(then)),
        (stored(now), {"s": then}),
    ):
        found = pe.check(pe.drift(frame, "s", reference=reference), at_most={"psi": 0.25})
        assert found.select("value", "p_value", "n", "verdict").row(0) == (
            None,
            None,
            len(now),
            "inconclusive",
        )
        assert "score bin holds too many" in found["note"].item()


def test_only_the_slices_with_coarse_bins_are_null():
    rows = pl.DataFrame({"s": np.append(NOISE[0], 1000 + 0.1 * NOISE[1]), "g": np.repeat(["a", "b"], 5000)})
    summary = pe.summarize(rows, y_score="s", by="g")
    assert pe.drift(summary, "s", reference=summary, by="g")["value"].to_list() == [0, None]


@pytest.mark.parametrize(
    ("now", "then"),
    [
        (np.repeat([0, 1, 2], [910, 10, 80]), np.repeat([0, 1, 2], [910, 80, 10])),
        (np.repeat([0, 1, 7], [910, 10, 80]), np.repeat([0, 2, 7], [910, 80, 10])),
        (np.float32([0.1, 0.2, 0.3, 0.7] * 99), [0.1, 0.2, 0.3, 0.7] * 99),
        ([0.1, 0.2, 0.3, 0.7] * 99, np.float32([0.1, 0.2, 0.3, 0.7] * 99)),
        ((45 + 10 * NOISE[0]).round(), (40 + 10 * NOISE[1]).round()),
        (np.where(NOISE[0] < 1.4, 0, 1000 * np.exp(NOISE[1])), np.where(NOISE[0] < 1.4, 0, np.exp(NOISE[1]))),
        (pl.Series([None] * 99, dtype=pl.Float64), NOISE[0].round(1)),
        (NOISE[0], pl.Series([None] * 99, dtype=pl.Float64)),
    ],
    ids=["codes", "new code", "float32", "float64", "ages", "zeros", "emptied", "filled"],
)
def test_frequent_values_drift_in_a_summary_as_in_the_rows(now, then):
    expected = pe.drift({"s": now}, "s", reference={"s": then})
    for frame, reference in (
        (stored(now), stored(then)),
        ({"s": now}, stored(then)),
        (stored(now), {"s": then}),
    ):
        assert_frame_equal(pe.drift(frame, "s", reference=reference), expected, rel_tol=0.01)


def test_an_empty_text_column_has_drifted_from_a_summary():
    empty = {"s": pl.Series([None] * 99, dtype=pl.String)}
    assert pe.drift(empty, "s", reference=stored(NOISE[0]))["low"].item() > 1
    assert pe.drift(stored(NOISE[0]), "s", reference=empty)["low"].item() > 1


def test_sampling_weights_restore_the_distribution_but_add_no_evidence():
    kept = OLD.with_row_index().filter((C("s") > 0.5) | (C("index") % 10 == 0))
    kept = kept.with_columns(w=pl.when(C("s") > 0.5).then(1).otherwise(10), high=C("s") > 0.5)
    old = OLD.with_columns(high=C("s") > 0.5)

    def drift(weight, **options):
        summary = pe.summarize(kept, y_score="s", by="high", sample_weight=weight, **options)
        return pe.drift(summary, ["s", "high"], reference=old)

    assert (drift(None)["low"] > 0.25).all()
    assert drift("w").select("low", "n").rows() == [(0, kept.height)] * 2
    assert (drift("w")["high"] > drift("w", weight_kind="frequency")["high"]).all()
    assert_frame_equal(drift(pl.lit(0.1)), drift(None))


@pytest.mark.parametrize("kind", ["sampling", "frequency"])
def test_rows_without_a_weight_are_missing(kind):
    def without(count):
        weight = pl.when(pl.int_range(pl.len()) >= count).then(1)
        return pe.summarize(OLD, y_score="s", by="g", sample_weight=weight, weight_kind=kind)

    found = pe.drift(without(5), ["s", "g"], reference=OLD.tail(-5))
    assert found.select("value", "n", "n_missing").rows() == [(0, OLD.height - 5, 5)] * 2
    for frame, reference in ((without(3000), OLD), (OLD, without(3000)), (OLD, without(OLD.height))):
        found = pe.drift(frame, ["s", "g"], reference=reference)
        assert found["value"].is_null().all()
        assert found["note"].str.contains("left out too many rows").all()


def test_a_few_rows_that_a_summary_left_out_may_be_the_nulls_of_the_other_table():
    rows = OLD.with_columns(pl.when(pl.int_range(pl.len()) >= 50).then("s"))
    summary = pe.summarize(rows, y_score="s", sample_weight=C("s") * 0 + 1)
    for frame, reference in ((rows, summary), (summary, rows)):
        assert pe.drift(frame, "s", reference=reference)["value"].item() == pytest.approx(0)


def test_frequency_weights_count_as_rows():
    twice = pe.summarize(NEW, y_score="s", sample_weight=pl.lit(2), weight_kind="frequency")
    repeated = pe.summarize(pl.concat([NEW, NEW]), y_score="s")
    assert_frame_equal(*(pe.drift(each, "s", reference=OLD) for each in (twice, repeated)))


def test_what_a_summary_of_scores_alone_cannot_do():
    scores = pe.summarize(OLD, y_score="s")
    with pytest.raises(ValueError, match="differ in `y_true`"):
        scores + pe.summarize(OLD, "y", y_score="s")
    for metrics in (None, "roc_auc"):
        with pytest.raises(ValueError, match="summary was made without `y_true`"):
            pe.evaluate(scores, metrics=metrics)
    with pytest.raises(ValueError, match="`reference` is a summary that holds no bins of `t`, only of 's'"):
        pe.drift(NEW, "t", reference=scores)
    with pytest.raises(TypeError, match="`reference` is a summary; pass its estimates"):
        pe.disparities(pe.evaluate(NEW, **CUT, metrics="recall"), reference=scores)
    with pytest.raises(ValueError, match="their score bins differ"):
        pe.drift(pe.summarize(NEW, y_score="s", bins=8), "s", reference=scores)
    with pytest.raises(ValueError, match="`reference` has no rows"):
        pe.drift(NEW, "s", reference=pe.summarize(OLD.clear(), y_score="s"))


def test_a_folder_a_pattern_and_a_list_add_each_file_once(tmp_path):
    folder = tmp_path / "days[1]"
    for (day,), rows in NEW.group_by("day"):
        (folder / f"day={day}").mkdir(parents=True)
        pe.summarize(rows, **CUT, by="day").write_parquet(folder / f"day={day}" / "part.parquet")
    shutil.copytree(folder / "day=0", folder / ".draft-1")
    (folder / "README.txt").write_text("notes")
    expected, pattern = pe.evaluate(NEW, **CUT, exact=False), tmp_path / "*" / "day=*" / "*.parquet"
    for path in (folder, str(pattern), folder.glob("day=*"), [folder, pattern, folder / "day=0"]):
        assert_frame_equal(pe.evaluate(pe.read_summary(path)), expected)
    pe.summarize(NEW, **CUT).write_parquet(folder / "other.parquet")
    with pytest.raises(ValueError, match=r"cannot add `.*other\.parquet` to .* differ in `by`"):
        pe.read_summary(folder)


def test_a_path_that_names_nothing_is_refused(tmp_path):
    for path, complaint in ((tmp_path, "holds no"), (tmp_path / "*.parquet", "no file"), ([], "empty list")):
        with pytest.raises((FileNotFoundError, ValueError), match=complaint):
            pe.read_summary(path)


def test_scores_stored_in_format_1_serve_drift():
    stored = pe.read_summary(Path(__file__).parents[1] / "summary" / "version_1" / "binary.parquet")
    assert pe.drift(stored, "s", reference=stored).select("value", "n", "n_missing").row(0) == (0, 7, 1)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("version_[12]/*")), ids=lambda path: path.stem
)
def test_the_keys_of_earlier_formats_serve_drift(path):
    stored = pe.read_summary(path)
    assert pe.drift(stored, "region", reference=stored)["value"].item() == 0


def test_format_1_cannot_tell_once_many_rows_were_stored_without_their_scores():
    stored = pe.read_summary(Path(__file__).parents[1] / "summary" / "version_1" / "binary.parquet")
    for frame, reference in ((stored + stored + stored, OLD), (OLD, stored + stored + stored)):
        found = pe.drift(frame, "s", reference=reference).row(0, named=True)
        assert found["value"] is None
        assert "left out too many rows" in found["note"]


def test_features_and_days_that_are_text_are_watched_from_summaries():
    rows = NEW.with_columns(age=(pl.col("s") * 80).cast(pl.Int32), day=pl.col("day").cast(pl.Date))
    rows = rows.with_columns(text=pl.col("day").cast(pl.String))
    stored = pe.summarize(rows, y_score=["s", "age"], by="text")
    week = pe.rolling(pl.col("text").str.to_date().alias("day"), "7d")
    found = pe.drift(stored, ["s", "age"], reference=stored, by=week)
    expected = pe.drift(rows, ["s", "age"], reference=rows, by=pe.rolling("day", "7d"))
    assert_frame_equal(found, expected.with_columns(found["p_value", "p_adjusted"]), abs_tol=0.01)
