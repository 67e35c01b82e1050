"""A pass needs evidence about all rows, a fail needs a corrected test, and one function sums them up."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

import polars_eval as pe
from benchmarks.simulation import gates


def answers(**slices):
    """Rows from each slice's numbers of right, wrong and null answers."""
    rows = [
        (name, outcome)
        for name, counts in slices.items()
        for outcome, count in zip((True, False, None), counts, strict=False)
        for _ in range(count)
    ]
    return pl.DataFrame(rows, {"g": pl.String, "right": pl.Boolean}, orient="row")


def gate(frame, limit, **options):
    return pe.check(pe.evaluate(frame, value="right", by="g"), at_least={"mean": limit}, **options)


def verdicts(checked):
    return checked["verdict"].to_list()


def test_one_error_in_ten_does_not_fail_a_limit_of_99_percent():
    row = gate(answers(a=(9, 1)), 0.99).row(0, named=True)
    assert row["high"] < 0.99
    assert row["verdict"] == "inconclusive"
    assert (
        row["reason"] == "the interval misses the limit, but chance could explain that (limit: at least 0.99)"
    )
    assert verdicts(gate(answers(a=(9, 1)), 0.99, use="value")) == ["fail"]


@pytest.mark.slow
@pytest.mark.parametrize("limit", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("form", ["rows", "frequencies", "errors", "without_method"])
def test_shares_fail_as_the_exact_binomial_test_with_holm_says(limit, form):
    rng = np.random.default_rng(0)
    sizes = rng.integers(3, 300, 60)
    hits = rng.binomial(sizes, limit * rng.uniform(0.7, 1, 60))
    frame = answers(**{f"{i:02}": (k, n - k) for i, (k, n) in enumerate(zip(hits, sizes, strict=True))})
    frame, options = frame.with_columns(y=True), {"y_pred": "right", "by": "g"}
    if form == "frequencies":
        frame = frame.group_by(pl.all()).len()
        options |= {"sample_weight": "len", "weight_kind": "frequency"}
    estimates = pe.evaluate(frame, "y", metrics="fnr" if form == "errors" else "recall", **options)
    if form == "without_method":
        estimates = estimates.select("g", "metric", "value", "low", "high", "support")
    limits = {"at_most": {"fnr": 1 - limit}} if form == "errors" else {"at_least": {"recall": limit}}
    expected = multipletests(np.minimum(2 * stats.binom.cdf(hits, sizes, limit), 1), method="holm")[0]
    assert 0 < expected.sum() < 60
    assert (pe.check(estimates, **limits)["verdict"] == "fail").to_list() == expected.tolist()


def test_means_that_vary_alike_fail_as_the_t_test_with_holm_says():
    values = np.linspace(-15, 0, 80)[:, None] + [-1.5, -0.5, 0.5, 1.5] + 100
    frame = pl.DataFrame({"g": np.repeat(np.arange(80), 4), "x": values.ravel()})
    checked = pe.check(pe.evaluate(frame, value="x", by="g"), at_least={"mean": 100})
    expected = multipletests(stats.ttest_1samp(values, 100, axis=1).pvalue, method="holm")[0]
    assert 0 < expected.sum() < (checked["high"] < 100).sum() - 10
    assert (checked["verdict"] == "fail").to_list() == expected.tolist()


def test_few_folds_have_the_tails_of_students_t():
    distances = np.linspace(0, 40, 50)
    half_width = stats.t.ppf(0.975, 2)
    table = pl.DataFrame({"metric": "m", "value": -distances}).with_columns(
        low=pl.col("value") - half_width,
        high=pl.col("value") + half_width,
        support=1000,
        std_error=1.0,
        interval_method=pl.lit("corrected-t"),
    )
    expected = multipletests(2 * stats.t.sf(distances, 2), method="holm")[0]
    assert 0 < expected.sum() < 20
    assert (pe.check(table, at_least={"m": 0})["verdict"] == "fail").to_list() == expected.tolist()


def test_a_comparison_against_0_fails_by_its_own_test():
    rng = np.random.default_rng(2)
    group = np.repeat(np.arange(40), 30)
    frame = pl.DataFrame(
        {"g": group, "old": rng.random(1200) < 0.9, "new": rng.random(1200) < 0.9 - group / 60}
    )
    checked = pe.check(pe.compare(frame, value=["old", "new"], by="g"), at_least={"mean_difference": 0})
    assert set(verdicts(checked)) == {"fail", "inconclusive"}
    assert (checked["verdict"] == "fail").equals(checked["p_adjusted"] < 0.05)


def test_one_miss_fails_a_limit_at_the_end_of_the_range():
    checked = gate(answers(a=(999, 1), **{f"s{i}": (20,) for i in range(99)}), 1.0)
    assert verdicts(checked)[0] == "fail"


def test_slices_that_meet_their_limit_seldom_fail():
    tables = gates.estimates(np.random.default_rng(0), 60, np.full(100, 200), np.full(100, 0.91))
    checked = [pe.check(each, at_least={"mean": 0.9}) for each in tables]
    assert sum((each["high"] < 0.9).any() for each in checked) > 20
    assert sum(pe.verdict(each) == "fail" for each in checked) <= 3


@pytest.mark.parametrize("use", ["interval", "value"])
def test_nan_scores_in_pandas_hold_up_a_pass(use):
    frame = pd.DataFrame({"y": 1, "s": [0.9] * 100 + [np.nan] * 900})
    estimates = pe.evaluate(frame, "y", y_score="s", threshold=0.5, metrics="recall")
    checked = pe.check(estimates, at_least={"recall": 0.9}, use=use)
    assert checked.select("verdict", "reason").row(0) == (
        "inconclusive",
        "90% of the rows are missing, and only 1% may be (limit: at least 0.9)",
    )
    assert pe.verdict(pe.check(estimates, at_least={"recall": 0.9}, use=use, max_missing=0.9)) == "pass"


def test_missing_rows_do_not_excuse_a_fail():
    assert verdicts(gate(answers(a=(10, 90, 900)), 0.9)) == ["fail"]


def test_a_stray_null_blocks_nothing_but_a_slicing_above_the_share_does():
    assert verdicts(gate(answers(a=(9, 0, 1), b=(90,)), 0.5)) == ["pass", "pass"]
    checked = gate(answers(a=(9, 0, 1), b=(89,)), 0.5)
    assert verdicts(checked) == ["inconclusive"] * 2
    assert checked["reason"][1].startswith("1.01% of the rows over all slices are missing")


def test_a_slice_is_held_up_as_the_exact_test_with_holm_says():
    nulls = np.arange(12)
    frame = answers(**{f"s{k:02}": (100 - k, 0, k) for k in nulls}, z=(20_000,))
    expected = multipletests([*stats.binom.sf(nulls - 1, 100, 0.01), 1], method="holm")[0]
    assert (gate(frame, 0.5)["verdict"] == "inconclusive").to_list() == expected.tolist()


def test_a_tiny_slice_that_lost_most_rows_is_held_up_among_very_many():
    checked = gate(answers(a=(1, 0, 2), **{f"s{i}": (1,) for i in range(1000)}), 0.5, use="value")
    assert verdicts(checked) == ["inconclusive"] + ["pass"] * 1000


def test_each_model_and_slicing_has_its_own_share():
    frame = answers(a=(490, 0, 8), b=(100,)).with_columns(whole=True, h=pl.int_range(pl.len()) % 9)
    estimates = pe.evaluate(frame, value=["right", "whole"], by=pe.grouping_sets("g", "h"))
    checked = pe.check(estimates, at_least={"mean": 0.5})
    assert set(checked.select("model", "verdict").rows()) == {("right", "inconclusive"), ("whole", "pass")}


def test_the_share_of_examples_replaces_that_of_rows():
    table = pe.evaluate(answers(a=(1000, 0, 5)), value="right").with_columns(n_examples=100)
    for share, expected in ((0.05, "inconclusive"), (0.01, "pass"), (None, "pass")):
        checked = pe.check(
            table.with_columns(missing_share=pl.lit(share, pl.Float64)), at_least={"mean": 0.5}
        )
        assert pe.verdict(checked) == expected


def test_an_unpaired_experiment_is_led_to_the_unpaired_route():
    users = {"user": [*range(3015), *range(2986, 6000)], "arm": ["a"] * 3015 + ["b"] * 3014, "bought": True}
    compared = pe.compare(pl.DataFrame(users), value="bought", model="arm", on="user", baseline="a")
    checked = pe.check(compared, at_least={"mean_difference": -0.5})
    assert pe.verdict(checked) == "inconclusive"
    assert "`evaluate(by=arm)` and then `disparities`" in checked["reason"].item()


def test_only_a_slice_that_never_had_enough_rows_is_skipped():
    checked = gate(answers(a=(3,), b=(3, 0, 40), c=(9000,)), 0.5, min_support=30)
    assert verdicts(checked) == ["skipped", "inconclusive", "pass"]
    assert pe.verdict(checked.filter(pl.col("g") != "b")) == "pass"
    assert pe.verdict(checked.filter(g="a")) == "inconclusive"


@pytest.mark.parametrize("counts", [(0, 0, 100), (0, 0, 5), (0,), (5,)])
def test_null_labels_or_an_empty_partition_are_inconclusive(counts):
    estimates = pe.evaluate(answers(a=counts), value="right")
    checked = pe.check(estimates, at_least={"mean": 0.1}, min_support=30)
    assert verdicts(checked) == [pe.verdict(checked)] == ["inconclusive"]


def test_an_empty_table_is_named_as_the_cause():
    with pytest.raises(pe.DataError, match="the table is empty"):
        gate(answers(), 0.5)
    with pytest.raises(pe.DataError, match="the table is empty"):
        gate(answers().lazy(), 0.5).collect()


def test_a_table_with_nothing_judged_does_not_pass():
    estimates = pe.evaluate(answers(a=(100,)), value="right")
    with pytest.raises(ValueError, match="no column `verdict`"):
        pe.verdict(estimates)
    for table in (pe.check(estimates), pe.check(estimates, at_least={"mean": 0.5}).clear()):
        assert pe.verdict(table) == "inconclusive"
        with pytest.raises(pe.GateError, match="no row was judged"):
            pe.assert_passes(table)


def test_a_search_that_found_nothing_shows_no_limit_to_be_met():
    found = pe.find_slices(answers(a=(90, 10), b=(90, 10)), value="right", features=["g"])
    assert pe.verdict(pe.check(found, at_least={"mean": 0.8})) == "inconclusive"
    with pytest.raises(pe.GateError, match="is_empty"):
        pe.assert_passes(pe.check(found, at_least={"mean": 0.8}))


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.lazy, pl.DataFrame.to_pandas])
def test_a_gate_error_lists_the_rows_that_did_not_pass(convert):
    checked = gate(answers(a=(9, 1), b=(50, 50), c=(100,)), 0.9)
    assert pe.verdict(convert(checked)) == "fail"
    pe.assert_passes(convert(checked.filter(g="c")))
    with pytest.raises(AssertionError) as raised:
        pe.assert_passes(convert(checked))
    assert raised.type is pe.GateError
    assert str(raised.value).splitlines() == [
        "the gate failed: 2 of 3 rows did not pass",
        "  fail: mean (g='b') is 0.5 [0.403832, 0.596168]; the interval misses the limit "
        "(limit: at least 0.9)",
        "  inconclusive: mean (g='a') is 0.9 [0.59585, 0.982124]; the interval spans the limit "
        "(limit: at least 0.9)",
    ]


def test_a_later_pass_does_not_hide_an_earlier_fail():
    first = gate(answers(a=(50, 50), b=(100,)), 0.9)
    both = pe.check(first, at_most={"mean": 0.99})
    assert both.columns == first.columns
    assert both.row(0) == first.row(0)
    assert verdicts(both) == ["fail", "inconclusive"]


def test_a_filter_on_a_lazy_result_changes_no_verdict():
    frame = answers(a=(39, 11), b=(100, 0, 90), **{f"s{i}": (100,) for i in range(30)})
    for name in ("a", "s0"):
        assert verdicts(gate(frame.lazy(), 0.9).filter(g=name).collect()) == ["inconclusive"]
    assert verdicts(gate(frame.filter(g="a"), 0.9)) == ["fail"]


def test_a_sign_from_the_alphabet_takes_only_limits_on_both_sides():
    table = pl.DataFrame({"metric": "d", "value": 0.0, "low": -0.1, "high": 0.1, "alphabetical_sign": True})
    assert pe.verdict(pe.check(table, at_least={"d": -0.2}, at_most={"d": 0.2})) == "pass"
    for limits in ({"at_least": {"d": -0.2}}, {"at_least": {"d": -0.2}, "at_most": {"d": 0.3}}):
        with pytest.raises(pe.DataError, match="pass `baseline`"):
            pe.check(table, **limits)


@pytest.mark.parametrize("key", ["p_value", "candidate", "class", "rest", "^a.*$"])
def test_the_name_of_a_key_changes_no_verdict(key):
    frame = answers(a=(9, 0, 1), b=(500,), c=(10, 90)).rename({"g": key})
    estimates = pe.evaluate(frame, value="right", by=key)
    assert verdicts(pe.check(estimates, at_least={"mean": 0.5})) == ["pass", "pass", "fail"]


def test_a_users_own_reason_is_not_overwritten():
    with pytest.raises(ValueError, match="reason"):
        pe.check(pe.evaluate(answers(a=(9,)), value="right").with_columns(reason=1), at_least={"mean": 0.5})


@st.composite
def cases(draw):
    """A table of two models, a metric with its arguments, and the options of a gate that it could pass."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    size, n_slices = draw(st.integers(20, 400)), draw(st.integers(1, 12))
    truth = rng.random(size) < 0.5
    scores = {name: (0.6 * truth + 0.4 * rng.random(size) ** 0.5).round(2) for name in ("a", "b")}
    frame = pl.DataFrame({"id": range(size), "g": rng.integers(0, n_slices, size), "y": truth, **scores})
    metric = draw(st.sampled_from(["recall", "accuracy", "f1", "mcc", "roc_auc", "brier"]))
    options = {"use": draw(st.sampled_from(["interval", "value"])), "min_support": draw(st.integers(0, 3))}
    options["max_missing"] = draw(st.sampled_from([0, 0.01, 0.1, 0.4]))
    return (
        frame,
        {"metrics": metric, "threshold": 0.5, "by": "g"},
        options,
        rng,
    )


def with_nulls(frame, column, ids):
    return frame.with_columns(pl.when(~pl.col("id").is_in(list(ids))).then(column))


def too_many(frame, options, rng):
    return rng.permutation(frame.height)[: int(options["max_missing"] * frame.height + 1e-9) + 1].tolist()


PROPERTY = settings(max_examples=25, deadline=None, derandomize=True)


@PROPERTY
@given(cases(), st.sampled_from(["y", "a"]), st.sampled_from(["anywhere", "one slice"]), st.floats(0, 0.1))
def test_no_gate_passes_once_too_many_inputs_are_null(case, column, where, limit):
    frame, arguments, options, rng = case
    in_slice = frame.filter(g=frame["g"][0])["id"]
    lost = too_many(frame, options, rng) if where == "anywhere" else in_slice[: len(in_slice) // 2 + 1]
    estimates = pe.evaluate(with_nulls(frame, column, lost), "y", y_score="a", **arguments)
    checked = pe.check(estimates, at_least={arguments["metrics"]: limit}, **options)
    # A slice that would be skipped with all its rows is exempt.
    is_exempt = where == "one slice" and checked.filter(g=frame["g"][0])["verdict"].item() == "skipped"
    assert is_exempt or pe.verdict(checked) != "pass"


@PROPERTY
@given(cases(), st.sampled_from(["a", "b"]))
def test_no_comparison_passes_once_too_many_examples_are_absent(case, model):
    frame, arguments, options, rng = case
    long = frame.unpivot(index=["id", "g", "y"], variable_name="name", value_name="s")
    long = long.filter(~(pl.col("id").is_in(too_many(frame, options, rng)) & (pl.col("name") == model)))
    compared = pe.compare(long, "y", y_score="s", model="name", on="id", baseline="a", **arguments)
    checked = pe.check(compared, at_least={f"{arguments['metrics']}_difference": -1}, **options)
    assert pe.verdict(checked) != "pass"


@PROPERTY
@given(cases())
def test_no_gate_passes_an_empty_table(case):
    frame, arguments, options, _ = case
    estimates = pe.evaluate(frame.clear(), "y", y_score="a", **arguments | {"by": None})
    assert pe.verdict(pe.check(estimates, at_least={arguments["metrics"]: 0}, **options)) == "inconclusive"


@PROPERTY
@given(cases(), st.floats(-0.5, 0.5))
def test_renaming_models_or_reordering_rows_changes_no_verdict(case, limit):
    frame, arguments, options, rng = case
    frame = with_nulls(frame, "b", [0]).with_columns(pl.col("b") * pl.Series(rng.random(frame.height) < 0.8))

    def judged(rows, old, new, step):
        long = rows.rename({"a": old, "b": new}).unpivot(index=["id", "g", "y"])
        compared = pe.compare(
            long, "y", y_score="value", model="variable", on="id", baseline=old, **arguments
        )
        limits = {f"{arguments['metrics']}_difference": round(limit, 2) + 0.00137}
        return verdicts(pe.check(compared[::step], at_least=limits, **options).sort("g"))

    assert judged(frame, "m", "n", 1) == judged(frame[rng.permutation(frame.height)], "z", "c", -1)
