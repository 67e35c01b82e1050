"""Slices share draws and bounds where their counts agree, and still get the result that they would alone."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval.core import groups

COST = pe.count_metric("cost", lambda c: 3 * c.fn + c.fp, direction="lower")


@pytest.mark.parametrize("design", [{}, {"sample_weight": "w"}, {"cluster": "c"}])
def test_a_slice_has_the_same_interval_alone_and_among_many_chunks(design, monkeypatch):
    rng = np.random.default_rng(0)
    y, p, q, w, c = rng.integers(2, size=(5, 1200))
    rows = pl.DataFrame({"y": y, "p": p, "q": q, "w": w + 1, "g": rng.integers(150, size=1200)})
    rows = rows.with_columns(c=2 * pl.col("g") + c)
    call = {"metrics": ["mcc", "balanced_accuracy", COST], "by": "g", **design}
    monkeypatch.setattr(groups, "ROWS_IN_A_CHUNK", 4000)
    together = pe.evaluate(rows, "y", y_pred=["p", "q"], **call)
    for g in (0, 70, 149):
        alone = pe.evaluate(rows.filter(g=g), "y", y_pred="q", **call)
        assert_frame_equal(together.filter(g=g, model="q").drop("model"), alone)


def test_a_slice_without_rows_has_no_average_over_listed_classes():
    rows = {"y": [0, 1, 2, 0], "p": [0, 1, 1, None], "g": [0, 0, 0, 1]}
    options = {"metrics": "f1", "average": "macro", "labels": [0, 1, 2, 3], "zero_division": 0.0}
    used, empty = pe.evaluate(rows, "y", y_pred="p", by="g", **options).to_dicts()
    assert used["value"] == pytest.approx((1 + 2 / 3) / 4)
    assert (empty["low"], empty["note"]) == (None, "undefined: no row counts")
