"""Ranking sees only the order of the scores, down to their last bit."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.metrics.metric_table import SCORE, of_kind

TINY, HUGE = 5e-324, np.finfo(float).max
EDGES = [0.0, TINY, 2 * TINY, np.finfo(float).tiny, 1.0, np.nextafter(1, 2), np.nextafter(1, 0), HUGE]
AWKWARD = [float(sign * value) for value in EDGES for sign in (1, -1)]
RANKING = [case for case in of_kind(SCORE) if case.name in ("roc_auc", "average_precision", "ks_statistic")]


def assert_ranks_alone_matter(case, frame):
    ranks = frame.with_columns(p=stats.rankdata(frame["p"].to_numpy(), "dense"))
    for weight in (None, "w"):
        found = frame.lazy().select(case.expr(sample_weight=weight)).collect().item()
        assert found == pytest.approx(case.expected(ranks, weight), abs=1e-12)


@pytest.mark.parametrize("case", RANKING, ids=str)
def test_signed_zeros_tie_and_neighbouring_floats_do_not(case):
    rng = np.random.default_rng(0)
    columns = {"y": rng.integers(2, size=300), "p": rng.choice(AWKWARD, 300), "w": rng.integers(4, size=300)}
    assert_ranks_alone_matter(case, pl.DataFrame(columns))


scores = st.sampled_from(AWKWARD) | st.floats(allow_nan=False, allow_infinity=False)
weights = st.sampled_from([-0.0, 0.0, 1e-3, 0.1, 1.0, 7.0])


@pytest.mark.parametrize("case", RANKING, ids=str)
@given(st.lists(st.tuples(st.integers(0, 1), scores, weights), max_size=12))
def test_any_finite_scores_rank_exactly(case, rows):
    frame = pl.DataFrame([(0, -0.0, 1.0), (1, TINY, 1.0), *rows], schema=["y", "p", "w"], orient="row")
    assert_ranks_alone_matter(case, frame)


@pytest.mark.parametrize("case", RANKING, ids=str)
def test_many_slices_and_chunks_equal_one_call_a_slice(case):
    rng = np.random.default_rng(0)
    columns = {
        "y": rng.integers(2, size=50_000),
        "p": rng.normal(size=50_000).round(1),
        "w": rng.random(50_000),
    }
    frame = pl.DataFrame(columns | {"g": rng.integers(1500, size=50_000)})
    chunked = pl.concat(frame.iter_slices(7000), rechunk=False).lazy()
    for weight in (None, "w"):
        found = dict(chunked.group_by("g").agg(case.expr(sample_weight=weight)).collect().rows())
        for key in (0, 777, 1499):
            assert found[key] == pytest.approx(case.expected(frame.filter(g=key), weight))
