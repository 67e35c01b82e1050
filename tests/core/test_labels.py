"""What counts as a label, and how a threshold meets a score."""

import numpy as np
import polars as pl
import pytest

from polars_eval.core.labels import class_dtype, label_tuple, rounded_threshold

SHORT, LONG, OTHER = pl.Enum(["b", "a"]), pl.Enum(["c", "b", "a"]), pl.Enum(["a", "z"])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("ab", ("ab",)),
        (np.str_("ab"), ("ab",)),
        (np.float32(2), (2,)),
        (range(2), (0, 1)),
        (pl.Series(["b", "a"]), ("b", "a")),
        ([np.int8(1), 2.0], (1, 2)),
        (np.array([True, False]), (True, False)),
    ],
)
def test_labels_become_plain_python_values(given, expected):
    found = label_tuple("labels", given)
    assert [(type(label), label) for label in found] == [(type(label), label) for label in expected]


@pytest.mark.parametrize(
    ("dtypes", "common"),
    [
        ((pl.Int8(), pl.Int8()), pl.Int8),
        ((pl.Float32(), pl.Float32()), pl.Int64),
        ((pl.Null(), pl.String()), pl.String),
        ((pl.String(), SHORT), SHORT),
        ((SHORT, LONG), LONG),
        ((SHORT, OTHER), pl.String),
    ],
    ids=str,
)
def test_an_enum_keeps_its_order_where_it_holds_every_label(dtypes, common):
    assert class_dtype(*dtypes) == common


def test_a_float32_score_reaches_its_threshold_only_because_that_is_rounded_too():
    widened = pl.Series([0.7], dtype=pl.Float32).cast(pl.Float64).item()
    assert widened < 0.7
    assert rounded_threshold(0.7, pl.Float32()) == widened
    assert rounded_threshold(0.7, pl.Float64()) == 0.7
    assert rounded_threshold(1e300, pl.Float32()) > np.finfo(np.float32).max.item()
