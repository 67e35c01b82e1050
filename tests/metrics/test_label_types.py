"""Labels and numbers of every dtype, and classes that a slice lacks."""

from functools import cache
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import polars_eval as pe
from tests.metrics.metric_table import LABELS, NUMBERS, SCORE, TWO_LABELS, of_kind, sample

NUMERIC = [pl.Int8, pl.UInt8, pl.Int64, pl.UInt64, pl.Int128, pl.Float32, pl.Float64, pl.Decimal(9, 2)]
TEXT = [pl.String, pl.Categorical, pl.Enum(list("0123")), pl.Enum(list("43210"))]


def many(frame, **options):
    """A few metrics of many classes, by slice, that between them take every path."""
    metrics = [
        pe.accuracy("y", "p", **options),
        pe.f1("y", "p", average="macro", **options),
        pe.fpr("y", "p", average="micro", sample_weight="w", **options),
    ]
    return frame.lazy().group_by("g").agg(metrics).sort("g").collect().to_numpy()


@cache
def many_as_integers():
    return many(sample(LABELS))


def typed(frame, y, p):
    return frame.with_columns(
        pl.col(name).cast(pl.String if dtype in TEXT else pl.Int64).cast(dtype)
        for name, dtype in (("y", y), ("p", p))
    )


PAIRS = [*zip(NUMERIC, NUMERIC, strict=True), *zip(NUMERIC[1:], NUMERIC, strict=False), *product(TEXT, TEXT)]


@pytest.mark.parametrize(("y", "p"), PAIRS, ids=str)
def test_many_classes_of_any_types_give_the_same_values(y, p):
    frame = sample(LABELS)
    labels = list("0123") if y in TEXT else np.arange(4)
    assert many(typed(frame, y, p)) == pytest.approx(many_as_integers())
    assert many(typed(frame, y, p), labels=labels) == pytest.approx(many_as_integers())


@pytest.mark.parametrize(("y", "p"), [*PAIRS, *product([pl.Boolean, pl.Int8, pl.Float32], repeat=2)], ids=str)
def test_two_classes_of_any_types_give_the_same_values(y, p):
    frame, options = sample(TWO_LABELS), {"pos_label": "1"} if y in TEXT else {}
    found = typed(frame, y, p).select(
        f("y", "p", **options) for f in (pe.f1, pe.mcc, pe.roc_auc)[: 3 - (p in TEXT)]
    )
    expected = [f(frame["y"], frame["p"]) for f in (sk.f1_score, sk.matthews_corrcoef, sk.roc_auc_score)]
    assert found.row(0) == pytest.approx(expected[: found.width])


def test_booleans_are_averaged_over_the_classes_that_occur_as_integers_are():
    frame = pl.DataFrame({"y": [1, 1, 0, 0, 1, 0], "p": [1, 1, 0, 0, 0, 0], "g": [0, 0, 1, 1, 2, 2], "w": 2})
    np.testing.assert_allclose(many(typed(frame, pl.Boolean, pl.Boolean)), many(frame))


@pytest.mark.parametrize(
    "labels", [[-1, 0, 1, 2], [-(2**63), 2**63 - 1, 2**53, 2**53 + 1], [3, 1, 0, -2], [1, 255, 256, 0]]
)
def test_any_whole_numbers_are_labels(labels):
    frame = sample(LABELS)
    renamed = frame.with_columns(pl.col("y", "p").replace_strict(range(4), labels))
    assert many(renamed) == pytest.approx(many_as_integers())
    assert many(renamed, labels=labels) == pytest.approx(many_as_integers())


def test_a_boolean_prediction_beside_other_labels_means_predicted_positive():
    frame = pl.DataFrame({"y": ["a", "b", "c", "a"], "p": [True, True, False, False]})
    metrics = (f("y", "p", pos_label=["a", "b"]) for f in (pe.recall, pe.accuracy))
    assert frame.select(metrics).row(0) == (2 / 3, 0.75)


def test_false_or_zero_may_be_the_positive_label():
    frame = sample(TWO_LABELS)
    expected = sk.precision_score(frame["y"], frame["p"], pos_label=0)
    for dtype, label in product([pl.Boolean, pl.Int8, pl.Float64], [False, 0, 0.0, np.int8(0), np.False_]):
        assert typed(frame, dtype, dtype).select(pe.precision("y", "p", pos_label=label)).item() == expected


def test_a_label_that_the_type_cannot_hold_matches_nothing():
    frame = pl.DataFrame({"y": [1, 0], "p": [1, 1]}).cast(pl.UInt8)
    assert frame.select(pe.precision("y", "p", pos_label=[1, -1, 300])).item() == 0.5


@pytest.mark.parametrize("weights", ["linear", "quadratic"])
def test_weighted_kappa_takes_the_order_from_labels_an_enum_or_the_numbers_that_occur(weights):
    frame, order = sample(LABELS), list("20413")
    text = typed(frame, pl.String, pl.String)
    expected = sk.cohen_kappa_score(text["y"], text["p"], weights=weights, labels=order)
    kappa = pe.cohen_kappa("y", "p", weights=weights)
    assert text.select(pe.cohen_kappa("y", "p", weights=weights, labels=order)).item() == pytest.approx(
        expected
    )
    assert text.cast({"p": pl.Enum(order)}).select(kappa).item() == pytest.approx(expected)
    spread = frame.select(pl.col("y", "p") ** 3)
    assert spread.select(kappa).item() == pytest.approx(sk.cohen_kappa_score(*spread, weights=weights))


@pytest.mark.parametrize("case", of_kind(LABELS), ids=str)
def test_slices_that_lack_classes_agree_with_the_oracle(case):
    frame = sample(LABELS, 36, seed=3).with_columns(g=pl.int_range(36) // 6)
    assert (frame.group_by("g").agg(pl.col("y").n_unique())["y"] < 4).sum() >= 3
    found = frame.group_by("g", maintain_order=True).agg(case.expr(sample_weight="w"))[case.name]
    assert found.to_list() == pytest.approx([case.expected(part, "w") for part in frame.partition_by("g")])


@given(
    st.lists(st.tuples(st.integers(-1, 3), st.integers(-1, 3)), min_size=1, max_size=12),
    st.sampled_from([0, 1]),
)
def test_zero_division_and_labels_mean_what_they_do_in_scikit_learn(rows, fill):
    frame = pl.DataFrame(rows, schema=["y", "p"], orient="row")
    options = {"average": "macro", "labels": [3, 2, 1, 0, -1], "zero_division": fill}
    found = frame.select(f("y", "p", **options) for f in (pe.precision, pe.recall, pe.f1))
    assert found.row(0) == pytest.approx(sk.precision_recall_fscore_support(*frame, **options)[:3])


@pytest.mark.parametrize("case", of_kind(SCORE, NUMBERS), ids=str)
def test_numbers_of_any_type_are_read_as_float64(case):
    frame = sample(case.kind, 60)
    types = [pl.Float16, pl.Float32, pl.Decimal(12, 4), *([pl.UInt8] if case.kind == NUMBERS else [])]
    for dtype in types:
        narrow = frame.select(pl.col("y", "p", "w") + (dtype == pl.UInt8)).cast(dtype)
        metric = case.expr(sample_weight="w")
        assert narrow.select(metric).item() == narrow.cast(pl.Float64).select(metric).item()


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int16, pl.UInt16], ids=str)
def test_labels_at_the_ends_of_a_narrow_type(dtype):
    frame = sample(LABELS)
    ends = pl.select(low=dtype.min() + 2, high=dtype.max()).row(0)
    renamed = frame.with_columns(
        pl.col("y", "p").replace_strict(range(4), [*ends, 1, 126], return_dtype=dtype)
    )
    assert many(renamed) == pytest.approx(many_as_integers())
