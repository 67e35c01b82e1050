"""Per-row scores, users' metrics, comparisons and clusters, on other engines and from summaries."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe

CUT = {"y_true": "y", "y_score": "s", "threshold": 0.5}
TWO, AMOUNTS = CUT | {"y_score": ["s", "tied"]}, {"y_true": "amount", "y_pred": "forecast"}
PROFIT = pe.mean_metric("profit", lambda r: (1 - r.y_pred) * r["amount"], direction="higher")
CAUGHT = pe.ratio_metric(
    "caught", lambda r: r.y_pred * r["amount"], lambda r: r["amount"], direction="higher"
)
COST = pe.count_metric("cost", lambda c: (c.fp + 5 * c.fn) / c.total, direction="lower")
OF_POSITIVES = [
    pe.ratio_metric("own_recall", lambda r: r.y_pred * r.y_true, lambda r: r.y_true, direction="higher"),
    pe.mean_metric("where_known", lambda r: r["amount_if_positive"], direction=None),
]
OWN, USERS = [PROFIT, CAUGHT, COST], {"cluster": "user"}
SUMMED = {
    "scores": {"value": ["amount", "y"]},
    "bounded": {"value": "times", "metrics": pe.metric("mean", bounds=(0, 3)), "sample_weight": "w"},
    "own": CUT | {"metrics": OWN},
    "weighted own": CUT | {"metrics": OWN, "sample_weight": "w"},
}
CALLS = {
    **{name: (pe.evaluate, options) for name, options in SUMMED.items() if name != "scores"},
    "clustered counts": (pe.evaluate, CUT | USERS | {"metrics": ["recall", "mcc", "brier", *OWN]}),
    "clustered subsets": (pe.evaluate, CUT | {"cluster": "pair", "metrics": ["recall", *OF_POSITIVES]}),
    "folds": (pe.evaluate, CUT | {"metrics": "f1", "folds": "h"}),
    "paired counts": (pe.compare, TWO | {"metrics": ["accuracy", "recall", "f1", COST]}),
    "paired means": (pe.compare, TWO | {"metrics": ["brier", PROFIT, CAUGHT], "sample_weight": "w"}),
    "paired clusters": (pe.compare, TWO | USERS | {"metrics": ["precision", "brier"]}),
    "many": (pe.compare, {"value": ["y", "h", "s"], "pairs": "all"}),
    "leaderboard": (pe.leaderboard, {"value": ["y", "h", "s"]}),
}


@pytest.fixture(scope="module")
def users(rows):
    place = pl.int_range(pl.len())
    return rows.with_columns(user=place % 37, pair=place // 2, amount_if_positive=pl.when(y=1).then("amount"))


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_an_engine_gives_what_polars_does(load_elsewhere, users, call):
    function, options = CALLS[call]
    found, expected = (function(table, **options, by="g") for table in (load_elsewhere(users), users))
    assert_frame_equal(found, expected, rel_tol=1e-6)


@pytest.mark.parametrize("call", SUMMED)
def test_summaries_of_parts_add_up_to_the_rows(users, tmp_path, call):
    options = SUMMED[call]
    for place, part in enumerate(users.iter_slices(150)):
        pe.summarize(part, **options, by=["g", "h"]).write_parquet(tmp_path / f"{place}.parquet")
    found = pe.evaluate(pe.read_summary(tmp_path), metrics=options.get("metrics"), by="g")
    assert_frame_equal(found, pe.evaluate(users, **options, by="g"), rel_tol=1e-6)


def test_a_summary_refuses_another_function_of_the_same_name(users):
    summary = pe.summarize(users, **CUT, metrics=PROFIT)
    other = pe.mean_metric("profit", lambda r: (2 - r.y_pred) * r["amount"], direction="higher")
    with pytest.raises(ValueError, match="`profit`"):
        pe.evaluate(summary, metrics=other)
    with pytest.raises(ValueError, match="profit"):
        summary + pe.summarize(users, **CUT, metrics=other)


def test_a_summary_from_an_engine_adds_to_one_from_polars(load_elsewhere, users):
    halves = (load_elsewhere(users[:200]), users[200:])
    first, second = (pe.summarize(half, **SUMMED["own"]) for half in halves)
    assert_frame_equal(pe.evaluate(first + second, metrics=OWN), pe.evaluate(users, **SUMMED["own"]))


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (
            pe.evaluate,
            {"value": "s", "metrics": pe.custom_metric("top", lambda r: r.value.max(), direction=None)},
            "custom_metric",
        ),
    ],
)
def test_what_an_engine_cannot_do_is_refused(duckdb, users, function, options, message):
    with pytest.raises(ValueError, match=message):
        function(duckdb.from_arrow(users.to_arrow()), **options)
