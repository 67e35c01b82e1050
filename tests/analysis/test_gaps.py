"""`disparities` and `fairness`."""

import json
from itertools import permutations

import fairlearn.metrics as fl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import polars_eval as pe

COMPAS = {"y_score": "decile_score", "threshold": 5}
COUNTED = {"y_pred": "p", "sample_weight": "w", "weight_kind": "frequency", "by": "g"}
SHARES = st.lists(
    st.integers(1, 200).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))), min_size=2, max_size=7
)


def positives(shares):
    """Slices 0, 1, ... in which the first of each pair of numbers is found out of the second."""
    rows = [(g, 1, p, w) for g, (hits, n) in enumerate(shares) for p, w in ((1, hits), (0, n - hits))]
    return pl.DataFrame(rows, schema=["g", "y", "p", "w"], orient="row")


def recalls(shares, **options):
    return pe.evaluate(positives(shares), "y", metrics="recall", **COUNTED, **options)


def newcombe(first, second, alpha=0.05):
    return confint_proportions_2indep(*first, *second, method="newcomb", alpha=alpha)


def exact_mover(first, second, alpha):
    (a, a_low, a_high), (b, b_low, b_high) = (
        (hits / n, *proportion_confint(hits, n, alpha, "beta")) for hits, n in (first, second)
    )
    return a - b - np.hypot(a - a_low, b_high - b), a - b + np.hypot(a_high - a, b - b_low)


def people(rows=900):
    rng = np.random.default_rng(0)
    columns = {"y": 2, "p": 2, "q": 2, "race": 3, "sex": 2, "month": 2}
    return pl.DataFrame({name: rng.integers(0, levels, rows) for name, levels in columns.items()})


@pytest.fixture(scope="module")
def compas(shared_data):
    stored = json.loads((shared_data / "expected.json").read_text())["compas"]["values"]
    return pl.read_csv(shared_data / "compas.csv"), stored


@pytest.mark.parametrize(
    ("key", "reference"), [("race", "Caucasian"), ("sex", "Male"), ("age_cat", "25 - 45")]
)
def test_compas_disparities_and_gaps_equal_stored_values(compas, key, reference):
    frame, stored = compas
    theirs = {"specificity": "tnr", "false_omission_rate": "for", "selection_rate": "pprev"}
    metrics = ["tpr", "fpr", "fnr", "fdr", "npv", "precision", *theirs]
    ratios = pe.evaluate(frame, "two_year_recid", **COMPAS, metrics=metrics, by=key).pipe(
        pe.disparities, reference=reference, kind="ratio"
    )
    assert ratios.height == len(metrics) * (frame[key].n_unique() - 1)
    for group, metric, value in ratios.select(
        key, pl.col("metric").str.strip_suffix("_ratio"), "value"
    ).rows():
        entry = stored[f"aequitas/{key}={group}/{theirs.get(metric, metric)}_disparity"]
        assert value == pytest.approx(entry["value"], abs=entry["abs_tol"])
    gaps = dict(
        pe.fairness(frame, "two_year_recid", **COMPAS, by=key, min_size=1).select("metric", "value").rows()
    )
    expected = {
        name.split("/")[1]: entry["value"] for name, entry in stored.items() if name.startswith(f"by={key}/")
    }
    assert len(expected) == 5
    assert {name: gaps[name] for name in expected} == pytest.approx(expected, abs=1e-9)


@given(SHARES)
def test_a_difference_of_shares_has_newcombes_interval_and_its_p_value(shares):
    gaps = pe.disparities(recalls(shares), reference=0)
    for row, share in zip(gaps.iter_rows(named=True), shares[1:], strict=True):
        assert (row["low"], row["high"]) == pytest.approx(newcombe(share, shares[0]), abs=1e-9)
        if 1e-6 < row["p_value"] < 0.99:
            assert np.abs(newcombe(share, shares[0], row["p_value"])).min() == pytest.approx(0, abs=1e-7)


def test_p_values_are_adjusted_by_holm_over_the_table():
    gaps = pe.disparities(recalls([(80, 100), (30, 50), (9, 10), (20, 40)]))
    assert gaps["p_adjusted"].to_numpy() == pytest.approx(multipletests(gaps["p_value"], method="holm")[1])


@given(
    SHARES,
    st.sampled_from(["largest", "highest", "lowest"]),
    st.sampled_from(["difference", "ratio"]),
    st.sampled_from([0.8, 0.95]),
)
def test_an_interval_holds_its_value_and_agrees_with_its_p_value(shares, reference, kind, level):
    gaps = pe.disparities(recalls(shares, confidence=level), reference=reference, kind=kind).drop_nulls(
        "value"
    )
    parity = 0 if kind == "difference" else 1
    assert (
        gaps.select(
            (pl.col("value") - pl.col("low") >= -1e-12) & (pl.col("high") - pl.col("value") >= -1e-12)
        )
        .to_series()
        .all(ignore_nulls=False)
    )
    assert (((gaps["low"] > parity) | (gaps["high"] < parity)) == (gaps["p_value"] < 1 - level)).all(
        ignore_nulls=False
    )


@given(SHARES)
def test_widest_gap_and_gap_to_the_highest_equal_a_search_of_all_pairs(shares):
    alpha = 0.05 / (len(shares) * (len(shares) - 1) / 2)
    limits = {
        (i, j): (exact_mover(shares[i], shares[j], alpha), newcombe(shares[i], shares[j]))
        for i, j in permutations(range(len(shares)), 2)
    }
    widest = pe.fairness(positives(shares), "y", **COUNTED, min_size=1).filter(
        metric="equal_opportunity_difference"
    )
    expected = np.max([(shows[0], rules_out[1]) for shows, rules_out in limits.values()], axis=0)
    assert widest.select("low", "high").row(0) == pytest.approx(expected.clip(0, 1), abs=1e-8)
    estimates = recalls(shares)
    for row in pe.disparities(estimates, reference="highest", min_size=1).iter_rows(named=True):
        own = [(rules_out[0], shows[1]) for (i, _), (shows, rules_out) in limits.items() if i == row["g"]]
        assert (row["low"], row["high"]) == pytest.approx(np.min(own, axis=0), abs=1e-8)
    for row in pe.disparities(estimates, reference="lowest", min_size=1).iter_rows(named=True):
        own = [(shows[0], rules_out[1]) for (i, _), (shows, rules_out) in limits.items() if i == row["g"]]
        assert (row["low"], row["high"]) == pytest.approx(np.max(own, axis=0), abs=1e-8)


def test_ten_of_ten_against_eighty_of_a_hundred_is_no_finding():
    row = pe.disparities(recalls([(10, 10), (80, 100)])).row(0, named=True)
    assert (row["low"], row["high"], row["reference"]) == (
        pytest.approx(-0.085, abs=1e-3),
        pytest.approx(0.289, abs=1e-3),
        "1",
    )
    assert row["p_value"] > 0.05


def test_a_ratio_over_zero_is_null_and_one_over_what_could_be_zero_is_unbounded():
    row = pe.disparities(recalls([(0, 10), (3, 10)]), reference=0, kind="ratio").row(0, named=True)
    assert (row["value"], row["note"]) == (None, "undefined: the reference is not above 0")
    estimates = pe.evaluate(people(60), "y", y_pred="p", metrics="mcc", by="sex")
    assert pe.disparities(estimates, reference="highest", kind="ratio")["low"].item() == -np.inf


def test_references_are_found_within_each_slicing_model_and_month():
    by = pe.grouping_sets([], ["month"], ["month", "race"], ["month", "race", "sex"])
    estimates = pe.evaluate(people(), "y", y_pred=["p", "q"], metrics="accuracy", by=by)
    gaps = pe.disparities(estimates, reference={"race": 1, "sex": 0}, within="month")
    assert gaps.group_by("slicing", "reference", maintain_order=True).len().rows() == [
        ("month, race", "1", 8),
        ("month, race, sex", "1, 0", 20),
    ]
    alone = pe.evaluate(people().filter(month=1), "y", y_pred="q", metrics="accuracy", by="race").pipe(
        pe.disparities, reference=1
    )
    assert_frame_equal(
        gaps.filter(slicing="month, race", model="q", month=1).select("value", "low"),
        alone.select("value", "low"),
    )


@pytest.mark.parametrize("name", ["model", "class"])
def test_a_users_own_model_or_class_column_is_an_ordinary_key(name):
    estimates = pe.evaluate(people().rename({"race": name}), "y", y_pred="p", metrics="accuracy", by=name)
    assert pe.disparities(estimates, reference=2)[name].to_list() == [0, 1]


def test_notes_of_both_slices_are_carried_on():
    estimates = pe.evaluate(
        people(), "y", y_pred="p", metrics="accuracy", by="sex", cluster=pl.int_range(pl.len()) % 50
    )
    assert "several slices" in pe.disparities(estimates)["note"].item()
    assert (
        "several slices"
        in pe.fairness(people(), "y", y_pred="p", by="sex", cluster=pl.int_range(pl.len()) % 50)["note"][0]
    )


def test_error_bounds_of_both_sides_add():
    frame = people().with_columns(s=0.5 + pl.int_range(pl.len()) * 1e-5)
    estimates = pe.evaluate(frame, "y", y_score="s", metrics="roc_auc", by="sex", exact=False)
    assert pe.disparities(estimates)["error_bound"].item() == pytest.approx(estimates["error_bound"].sum())


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("race", {"reference": 7}, "`reference` is 7.*use one of '0', '1', '2', or 'largest', 'highest'"),
        (["race", "sex"], {"reference": 1}, "keys 'race', 'sex'; pass a mapping"),
        ("race", {"reference": {"age": 1}}, "`reference` names 'age'"),
        ("race", {"within": "month"}, "`within` names `month`"),
        ("race", {"kind": "gap"}, "`kind` cannot be 'gap'"),
        (None, {}, "no slices to compare; pass `by=`"),
    ],
)
def test_a_bad_reference_lists_what_would_work(by, options, message):
    with pytest.raises(ValueError, match=message):
        pe.disparities(pe.evaluate(people(), "y", y_pred="p", by=by), **options)


def test_weighted_intersections_equal_fairlearn():
    frame = people().with_columns(w=np.random.default_rng(1).uniform(0.5, 2, 900))
    gaps = pe.fairness(frame, "y", y_pred="p", by=["race", "sex"], sample_weight="w")
    groups = {
        "sensitive_features": frame.select("race", "sex").to_pandas(),
        "sample_weight": frame["w"].to_numpy(),
    }
    for metric, value in gaps.select("metric", "value").rows()[:6]:
        assert value == pytest.approx(
            getattr(fl, metric)(frame["y"].to_numpy(), frame["p"].to_numpy(), **groups)
        )


def test_equalized_odds_is_null_where_one_of_its_rates_is():
    frame = {"y": [1, 0, 0, 0], "p": [1, 0, 0, 0], "g": ["a", "a", "b", "b"]}
    gaps = pe.fairness(frame, "y", y_pred="p", by="g", min_size=1)
    found = dict(gaps.select("metric", "value").rows())
    assert [
        found[f"{name}_difference"] for name in ("demographic_parity", "equal_opportunity", "equalized_odds")
    ] == [0.5, None, None]
    assert "tpr undefined: b" in gaps.filter(metric="equalized_odds_difference")["note"].item()


def test_small_slices_are_left_out_and_named():
    gaps = pe.fairness(positives([(12, 29), (20, 40), (30, 40)]), "y", **COUNTED)
    row = gaps.row(2, named=True)
    assert (row["value"], row["low_slice"], row["high_slice"]) == (0.25, "1", "2")
    assert "fewer than 30 rows: 0" in row["note"]


def test_gaps_within_a_month_equal_that_month_alone():
    lazy = pe.fairness(people().lazy(), "y", y_pred=["p", "q"], by=["month", "race"], within="month")
    gaps = lazy.collect()
    assert gaps.schema == lazy.collect_schema()
    assert_frame_equal(
        gaps.filter(model="q", month=1).drop("model", "month"),
        pe.fairness(people().filter(month=1), "y", y_pred="q", by="race"),
    )


def test_a_tiny_slice_does_not_make_a_gate_skip_a_gap_between_large_ones():
    shares = [(400, 500), (50, 500), (3, 3)]
    widest = pe.fairness(positives(shares), "y", **COUNTED, min_size=1)
    widest = pe.check(widest, at_most={"equal_opportunity_difference": 0.2}, min_support=30)
    ratios = pe.disparities(recalls(shares), reference="highest", kind="ratio")
    ratios = pe.check(ratios, at_least={"recall_ratio": 0.8}, min_support=30)
    assert (widest["verdict"].drop_nulls().item(), ratios.filter(g=1)["verdict"].item()) == ("fail", "fail")


def test_a_slice_without_an_interval_leaves_the_gap_open():
    frame = people().with_columns(customer=pl.when(race=2).then(-1).otherwise(pl.int_range(pl.len())))
    row = pe.fairness(frame, y_pred="p", by="race", cluster="customer").row(0, named=True)
    assert (row["low"], row["high"]) == (0, 1)
    assert "has no interval: 2" in row["note"]


def test_a_users_class_column_that_a_slicing_names_is_compared():
    estimates = pe.evaluate(
        people().rename({"race": "class"}), y_pred="p", by=pe.grouping_sets("sex", "class")
    )
    assert pe.disparities(estimates)["slicing"].to_list() == ["sex", "class", "class"]


def test_estimates_read_back_by_pandas_give_the_same_gaps(tmp_path):
    estimates = recalls([(80, 100), (30, 50)])
    estimates.write_csv(tmp_path / "estimates.csv")
    assert_frame_equal(pe.disparities(pd.read_csv(tmp_path / "estimates.csv")), pe.disparities(estimates))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop("confidence"), "no column `confidence`"),
        (lambda table: pl.concat([table, table]), "two rows for one slice"),
        (lambda table: table.rename({"race": "group"}), "the slicing 'race' names a key"),
    ],
)
def test_estimates_that_can_no_longer_be_read_are_refused(change, message):
    with pytest.raises(pe.DataError, match=message):
        pe.disparities(change(pe.evaluate(people(), y_pred="p", by=pe.grouping_sets("race", "sex"))))


def test_against_a_table_equals_against_the_same_rows_as_a_slice():
    frame = positives([(40, 50), (30, 60), (9, 10), (5, 30), (20, 20), (7, 14)]).with_columns(
        month=pl.col("g") // 2, g=pl.when(pl.col("g") % 2 == 1).then(pl.lit("a"))
    )
    call = COUNTED | {"metrics": ["recall", "fnr"], "by": ["month", "g"]}
    estimates = pe.evaluate(frame.lazy(), "y", **call)
    first = estimates.filter(month=0).drop("month").collect()
    for kind in ("difference", "ratio"):
        expected = pe.disparities(estimates, reference=0, within="g", kind=kind).drop("reference").collect()
        for reference in (first, first.lazy(), first.to_pandas(), first.cast({"g": pl.Categorical})):
            found = pe.disparities(estimates.filter(pl.col("month") > 0), reference=reference, kind=kind)
            assert_frame_equal(found.drop("reference").collect(), expected)


def test_a_reference_table_is_read_at_its_own_confidence():
    now, then = (positives([share]) for share in ((30, 60), (40, 50)))
    call = COUNTED | {"metrics": "recall", "by": None}
    gap = pe.disparities(
        pe.evaluate(now, "y", **call), reference=pe.evaluate(then, "y", **call, confidence=0.8)
    )
    expected = confint_proportions_2indep(30, 60, 40, 50, method="newcomb")
    assert gap.select("low", "high").row(0) == pytest.approx(expected)


def test_a_reference_table_tells_a_null_slice_from_the_whole():
    frame = positives([(40, 50), (3, 60)]).with_columns(pl.col("g").replace(0, None), month=1)
    call = COUNTED | {"metrics": "recall"}
    now = pe.evaluate(frame, "y", **call | {"by": pe.grouping_sets("month", ["month", "g"])})
    gaps = pe.disparities(now, reference=pe.evaluate(frame, "y", **call | {"by": pe.cube("g")}))
    assert gaps.select("value", "reference").rows() == [(0, "overall"), (0, "null"), (0, "1")]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda table: table.head(1), "no row for the metric 'recall' and the slice g=1"),
        (lambda table: table.clear(), "`reference` has no rows"),
        (
            lambda _: pe.evaluate(positives([(4, 5)]).clear(), "y", **COUNTED | {"by": None}),
            "`reference` has no rows",
        ),
        (
            lambda table: table.rename({"g": "month"}),
            "2 rows for the metric 'recall'; filter it to one value",
        ),
        (lambda table: table.cast({"g": pl.String}), "`g` has type Int64, but String in `reference`"),
        (lambda table: table.drop("confidence"), "`reference` has no column `confidence`"),
    ],
)
def test_each_row_needs_one_match_in_a_reference_table(change, complaint):
    estimates = pe.evaluate(positives([(4, 5), (3, 6)]), "y", **COUNTED, metrics="recall")
    with pytest.raises((TypeError, pe.DataError), match=complaint):
        pe.disparities(estimates, reference=change(estimates))
