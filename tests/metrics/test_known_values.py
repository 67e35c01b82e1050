"""Textbook examples, and small inputs on which other tools have gone wrong."""

import polars as pl
import pytest

import polars_eval as pe


def digits(text):
    return [int(digit) for digit in text]


def labelled(y, p):
    return pl.DataFrame({"y": digits(y), "p": digits(p)})


def scored(y, s, dtype=pl.Float64):
    return pl.DataFrame({"y": digits(y), "p": pl.Series(s, dtype=dtype)})


def value(frame, function, **options):
    eager = frame.select(function("y", "p", **options)).item()
    assert frame.lazy().select(function("y", "p", **options)).collect().item() == eager
    return eager


@pytest.mark.parametrize(
    ("y", "p", "expected"),
    [
        ("0001111111", "0110111111", {"accuracy": 0.7, "precision": 0.75, "recall": 6 / 7}),
        ("0111111111", "1111111111", {"accuracy": 0.9, "precision": 0.9, "recall": 1, "f1": 0.9474}),
        ("0011111111", "1011111111", {"accuracy": 0.9, "f1": 0.9412, "mcc": 0.6667}),
        ("0001111111", "1001111111", {"accuracy": 0.9, "f1": 0.9333, "mcc": 0.7638}),
        ("1000000000", "1111111111", {"recall": 1, "precision": 0.1, "f1": 0.1818}),
        ("111", "111", {"recall": 1}),
    ],
)
def test_textbook_counts(y, p, expected):
    found = {name: value(labelled(y, p), getattr(pe, name)) for name in expected}
    assert found == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("y", "p", "cells"), [("0001111111", "0110111111", (6, 2, 1, 1)), ("000", "000", (0, 0, 0, 3))]
)
def test_confusion_counts(y, p, cells):
    assert value(labelled(y, p), pe.confusion_counts) == dict(
        zip(["tp", "fp", "fn", "tn"], cells, strict=True)
    )


def test_counts_are_integers_unless_weighted():
    for weight, dtype in ((None, pl.Int64), ("y", pl.Float64)):
        counts = labelled("01", "11").select(pe.confusion_counts("y", "p", sample_weight=weight))
        assert set(counts.unnest("confusion_counts").dtypes) == {dtype}


def test_undefined_is_null_unless_zero_division_replaces_it():
    for frame, function in [
        (labelled("0111111111", "1111111111"), pe.mcc),
        (labelled("01", "00"), pe.precision),
        (labelled("11", "11"), pe.cohen_kappa),
        (scored("111", [0.2, 0.5, 0.8]), pe.roc_auc),
        (scored("111", [0.2, 0.5, 0.8]), pe.ks_statistic),
        (scored("000", [0.2, 0.5, 0.8]), pe.average_precision),
        (scored("012", [1, 1, 2]), pe.mape),
        (pl.DataFrame({"y": [0.1] * 3, "p": [0.1, 0.2, 0.3]}), pe.r2),
    ]:
        assert value(frame, function) is None
        assert value(frame, function, zero_division=float("nan")) is None
        assert value(frame, function, zero_division=0) == 0


@pytest.mark.parametrize(
    ("y", "s", "auc"),
    [
        ("0001111111", [0.22, 0.24, 0.4, 0.23, 0.3, 0.42, 0.7, 0.5, 0.6, 0.8], 6 / 7),
        ("100", [0.3, 0.3, 0.3], 0.5),
        ("110100", [0.9, 0.9, 0.9, 0.2, 0.2, 0.2], 2 / 3),
        ("0011", [20, 21, 22, 23], 1),
        ("11110000", [0.8, 0.4, 0.6, 0.2, 0.7, 0.5, 0.3, 0.1], 0.625),
        ("11110000", [0.9, 0.7, 0.5, 0.3, 0.6, 0.4, 0.2, 0.1], 0.625 + 0.1875),
    ],
)
def test_roc_auc(y, s, auc):
    assert value(scored(y, s), pe.roc_auc) == pytest.approx(auc)


@pytest.mark.parametrize(
    ("threshold", "found", "false_alarms"),
    [(0.8, 1, 0), (0.42, 5, 0), (0.4, 5, 1), (0.3, 6, 1), (0.24, 6, 2), (0.23, 7, 2), (0.22, 7, 3)],
)
def test_a_score_at_the_threshold_is_positive(threshold, found, false_alarms):
    frame = scored("0001111111", [0.22, 0.24, 0.4, 0.23, 0.3, 0.42, 0.7, 0.5, 0.6, 0.8])
    assert value(frame, pe.tpr, threshold=threshold) == found / 7
    assert value(frame, pe.fpr, threshold=threshold) == false_alarms / 3


def test_nothing_cuts_inside_a_tie():
    assert value(scored("110100", [0.9] * 3 + [0.2] * 3), pe.average_precision) == pytest.approx(11 / 18)
    assert value(scored("1100", [0.9, 0.6, 0.6, 0.1]), pe.f1, threshold=0.6) == 0.8
    assert value(scored("101100", [0.9, 0.8, 0.7, 0.4, 0.4, 0.1]), pe.precision, threshold=0.7) == 2 / 3


def test_losses_see_a_fall_in_confidence_that_accuracy_does_not():
    sure, unsure = (pl.DataFrame({"y": ["cat"], "p": [{"cat": s, "dog": 1 - s}]}) for s in (0.9, 0.75))
    assert value(sure, pe.log_loss) == pytest.approx(0.105361, abs=1e-6)
    assert value(sure, pe.brier) == pytest.approx(0.02)
    assert all(value(unsure, loss) > value(sure, loss) for loss in (pe.log_loss, pe.brier))
    for frame in (sure, unsure):
        assert frame.select(pe.accuracy("y", pe.predicted_label("p"))).item() == 1


def test_a_listed_class_that_never_occurs_is_left_out_of_the_average():
    frame = labelled("0011", "0111")
    assert value(frame, pe.f1, average="macro", labels=[0, 1, 2]) == pytest.approx(11 / 15)
    assert value(frame, pe.f1, average="macro", labels=[0, 1, 2], zero_division=0) == pytest.approx(22 / 45)


def test_ignoring_a_class_earns_nothing():
    frame = pl.DataFrame({"y": ["a"] * 98 + ["b", "c"], "p": "a"})
    assert value(frame, pe.precision, average="macro") == pytest.approx(0.98 / 3)


def test_a_null_key_is_a_slice_of_its_own():
    frame = labelled("1011", "1001").with_columns(g=pl.Series(["a", "a", None, None]))
    assert dict(frame.group_by("g").agg(pe.accuracy("y", "p")).rows()) == {"a": 1, None: 0.5}
    assert value(frame, pe.accuracy) == 0.75


def test_float32_weights_are_added_in_float64():
    frame = scored("1010", [0.9, 0.8, 0.3, 0.1]).with_columns(
        w=pl.Series([2**24, 2**24, 1, 1], dtype=pl.Float32)
    )
    assert value(frame, pe.confusion_counts, threshold=0.2, sample_weight="w")["tp"] == 16_777_217


def test_probabilities_are_clipped_alike_in_every_float_type_and_logits_are_not():
    assert value(scored("10", [1, 1], pl.Float32), pe.log_loss) == pytest.approx(18.021827, abs=1e-6)
    assert value(scored("01", [1000, 1000]), pe.log_loss, from_logits=True) == 500


@pytest.mark.parametrize("dtype", [pl.Float16, pl.Float32, pl.Float64, pl.Decimal(5, 2)], ids=str)
@pytest.mark.parametrize("threshold", [0.7, pl.lit(0.7), pl.col("cut")], ids=["number", "literal", "column"])
def test_a_score_of_any_type_reaches_its_own_value(dtype, threshold):
    frame = scored("11", [0.7, 0.69]).cast({"p": dtype}).with_columns(cut=0.7)
    assert value(frame, pe.recall, threshold=threshold) == 0.5


@pytest.mark.parametrize("options", [{}, {"pos_label": 1}])
def test_products_of_large_counts_do_not_overflow(options):
    cells = labelled("1010", "1001").with_columns(n=pl.Series([70_000, 70_000, 10_000, 10_000]))
    frame = cells.select(pl.col("y", "p").repeat_by("n").explode())
    assert value(frame, pe.mcc, **options) == 0.75


def test_weighted_roc_auc():
    frame = scored("1010", [0.8, 0.8, 0.4, 0.1]).with_columns(w=pl.Series([3, 1, 1, 2]))
    assert value(frame, pe.roc_auc, sample_weight="w") == pytest.approx(19 / 24)


def test_other_labels_need_pos_label():
    frame = scored("1122", [0.1, 0.2, 0.8, 0.9])
    with pytest.raises(pl.exceptions.InvalidOperationError, match="pos_label"):
        value(frame, pe.roc_auc)
    assert value(frame, pe.roc_auc, pos_label=2) == 1


@pytest.mark.parametrize("bins", [3, 7, 10, 49, 100])
def test_calibration_bins_include_their_upper_edge_and_the_first_includes_zero(bins):
    edges = [edge / bins for edge in range(bins + 1)]
    frame = pl.DataFrame({"y": [1] + [0] * bins, "p": edges})
    expected = (abs(1 - edges[1]) + sum(edges[2:])) / (bins + 1)
    assert value(frame, pe.calibration_error, bins=bins) == pytest.approx(expected)
