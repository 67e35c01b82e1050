import json

import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def frame():
    """Tied scores, weights with zeros, a null key, and a slice (`g` = "c") that lacks the class 3."""
    rng, rows = np.random.default_rng(0), 600
    y, g = rng.integers(2, size=rows), rng.choice(["b", "a", "c", ""], rows)
    k = rng.integers(np.where(g == "c", 3, 4))
    exponentials = np.exp(rng.normal(size=(rows, 4)).round(1) + np.eye(4)[k])
    columns = {
        "y": y,
        "s": (0.25 * y + 0.75 * rng.random(rows)).round(2),
        "old": rng.random(rows),
        "k": k,
        "p": np.where(rng.random(rows) < 0.6, k, rng.integers(3, size=rows)),
        "scores": exponentials / exponentials.sum(axis=1, keepdims=True),
        "w": rng.random(rows) * (rng.random(rows) > 0.1),
        "repeats": rng.integers(4, size=rows),
        "g": g,
        "h": rng.integers(2, size=rows).astype(np.int8),
    }
    return pl.DataFrame(columns).with_columns(pl.col("g").replace("", None))


@pytest.fixture(params=[None, "w"], ids=["unweighted", "weighted"])
def weight(request):
    return request.param


@pytest.fixture
def slices_of(frame, weight):
    """Pairs each slice of a table by `g` with the rows that count in it, and with their weights."""

    def pairs(table):
        assert table["g"].unique(maintain_order=True).to_list() == [None, "a", "b", "c"]
        counted = frame if weight is None else frame.filter(pl.col(weight) > 0)
        for key, rows in counted.partition_by("g", as_dict=True).items():
            weights = None if weight is None else rows[weight].to_numpy()
            yield table.filter(pl.col("g").eq_missing(key[0])), rows, weights

    return pairs


@pytest.fixture(scope="session")
def published(shared_data):
    expected = json.loads((shared_data / "expected.json").read_text())

    def value(data_set, name):
        entry = expected[data_set]["values"][name]
        return pytest.approx(entry["value"], abs=max(entry["abs_tol"], 1e-12))

    return value
