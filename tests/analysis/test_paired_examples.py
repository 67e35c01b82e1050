"""How `compare` and `leaderboard` weigh, match and miss the examples of a long table."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe

LONG = {"model": "name", "on": "id"}
MISSING = ["n", "n_missing", "n_examples", "missing_share"]


def stacked(**models):
    return pl.concat(pl.DataFrame(rows).with_columns(name=pl.lit(name)) for name, rows in models.items())


def answers(ids):
    return pl.DataFrame({"id": ids}).with_columns(x=pl.col("id") % 2)


def compared(table, **call):
    return pe.compare(table, **(call or {"value": "x"}), **LONG, baseline="a")


def verdicts(result, **options):
    return pe.check(result, at_least=dict.fromkeys(result["metric"], -1e9), **options)["verdict"].to_list()


@pytest.mark.parametrize(
    "call",
    [
        {"value": "x"},
        {"y_true": "y", "y_pred": "x", "metrics": ["accuracy", "f1", "mcc"]},
        {"y_true": "y", "y_score": "x", "metrics": ["roc_auc", "brier"]},
        {"y_true": "id", "y_pred": "x", "metrics": ["rmse", "r2"]},
    ],
)
def test_models_that_agree_differ_by_0_however_many_rows_they_have(call):
    a = answers(range(200)).with_columns(y=(pl.col("id") % 4 > 0).cast(pl.Int64))
    found = compared(stacked(a=a, b=pl.concat([a, a.filter(x=1), a.filter(x=1)])), **call)
    assert found["value", *MISSING].unique().rows() == [(0, 200, 0, 200, 0)]
    assert found["p_value"].to_list() == pytest.approx([1] * found.height)


def test_uneven_examples_give_the_paired_t_test_of_their_means():
    random = np.random.default_rng(0)
    ids = {name: np.arange(60).repeat(random.integers(1, 6, 60)) for name in "ab"}
    table = stacked(**{name: {"id": own, "x": random.normal(own / 60)} for name, own in ids.items()})
    means = table.pivot("name", index="id", values="x", aggregate_function="mean")
    expected = stats.ttest_rel(means["b"], means["a"])
    assert compared(table)["p_value", "low", "high"].row(0) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )
    board = pe.leaderboard(table, value="x", **LONG).sort("model")
    assert board["value"].to_list() == pytest.approx([means["a"].mean(), means["b"].mean()])


def test_frequency_weights_equal_repeated_rows():
    random = np.random.default_rng(1)
    table = stacked(
        **{
            name: {"id": range(40), "x": random.normal(size=40), "f": random.integers(1, 4, 40)}
            for name in "ab"
        }
    )
    repeated = table.select(pl.all().repeat_by("f").explode())
    assert_frame_equal(
        compared(table, value="x", sample_weight="f", weight_kind="frequency"), compared(repeated)
    )


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        ([1], [0], {}),
        ([1], [1, 0], {}),
        ([0, 0, 1], [0, 1, 1], {}),
        (["cat"], ["dog"], {}),
        ([2.5], [3.5], {"metrics": "mae"}),
        ([["x", "y"]], [["x"]], {}),
    ],
)
def test_models_must_agree_on_the_truth(a, b, options):
    table = stacked(a={"id": 7, "y": a}, b={"id": 7, "y": b})
    with pytest.raises(pe.DataError, match="different truths in column `y` for the example 7"):
        compared(table, y_true="y", y_pred="y", **options)
    with pytest.raises(pe.DataError, match="different truths"):
        pe.leaderboard(table, "y", y_pred="y", metric=options.get("metrics", "accuracy"), **LONG)


@pytest.mark.parametrize(
    ("a", "b"),
    [([0, 1, 1], [1, 0, 1]), ([0, 1], [0, 1, 0, 1]), ([0, 1], [0, None]), ([["x", "y"]], [["y", "x"]])],
)
def test_an_example_may_have_several_truths(a, b):
    table = stacked(a={"id": 7, "y": a}, b={"id": 7, "y": b})
    assert compared(table, y_true="y", y_pred="y", metrics="accuracy")["value"].item() == 0


@pytest.mark.parametrize("tries", [1, 5])
def test_no_gate_passes_on_300_of_542_questions(tries):
    table = pl.concat([stacked(a=answers(range(542)), b=answers(range(300)))] * tries)
    for found in (compared(table), pe.leaderboard(table, value="x", **LONG)):
        assert found[MISSING].unique().rows() == [(300 * tries, 242 * tries, 542, pytest.approx(242 / 542))]
        assert set(verdicts(found) + verdicts(found, use="value")) == {"inconclusive"}
        assert set(verdicts(found, max_missing=0.5)) == {"pass"}


def test_an_a_b_test_is_led_to_the_unpaired_route():
    table = stacked(a=answers(range(3029)), b=answers(range(3000, 6000)))
    found = pe.check(compared(table), at_least={"mean_difference": -0.5})
    assert found["verdict", "n", "n_missing", "n_examples"].rows() == [("inconclusive", 29, 5971, 6000)]
    assert "`disparities`" in found["reason"].item()
    assert "`disparities`" in found["note"].item()
    with pytest.raises(pe.DataError, match=r"share no example.*`disparities`"):
        compared(stacked(a=answers(range(10)), b=answers(range(10, 20))))


def test_a_pair_does_not_miss_what_only_a_third_model_has():
    table = stacked(a=answers(range(100)), b=answers(range(100)), c=answers(range(200)))
    assert compared(table)[MISSING].rows() == [(100, 0, 100, 0), (100, 100, 200, 0.5)]
    assert pe.leaderboard(table, value="x", **LONG)[MISSING].unique().rows() == [(100, 100, 200, 0.5)]


def test_a_slice_that_one_model_lacks_is_missing_and_so_is_an_example_that_changes_its_slice():
    a = answers(range(300)).with_columns(g=pl.col("id") // 100)
    b = a.filter(pl.col("g") < 2).with_columns(g=pl.col("id") // 150)
    found = compared(stacked(a=a, b=b), value="x", by="g")
    assert found[MISSING].rows() == [(100, 50, 150, 1 / 3), (50, 50, 100, 0.5), (0, 100, 100, 1)]
    assert verdicts(found, use="value") == ["inconclusive"] * 3


def test_rows_without_an_example_or_a_value_are_missing():
    rows = answers([*range(100), *[None] * 100])
    assert compared(stacked(a=rows, b=rows))[MISSING].rows() == [(100, 100, 200, 0.5)]
    with pytest.raises(pe.DataError, match="`id` is null"):
        compared(stacked(a=rows, b=rows.with_columns(x=pl.col("x").fill_null(1))))


def test_a_row_is_missing_only_for_the_metrics_that_read_its_null():
    a = answers(range(100)).with_columns(y="x", s=pl.col("x") / 2)
    b = a.with_columns(pl.when(pl.col("id") < 80).then("s"))
    found = compared(stacked(a=a, b=b), y_true="y", y_pred="x", y_score="s", metrics=["roc_auc", "accuracy"])
    assert found[MISSING].rows() == [(80, 20, 100, 0.2), (100, 0, 100, 0)]
    unlabelled = stacked(a=a, b=a).with_columns(pl.when(pl.col("id") < 50).then("y"))
    found = compared(unlabelled, y_true="y", y_pred="x", metrics=["selection_rate", "accuracy"])
    assert found[MISSING].rows() == [(100, 0, 100, 0), (50, 50, 100, 0.5)]


def test_rows_on_which_a_metric_chose_to_be_null_are_not_missing():
    odd = pe.mean_metric("odd", lambda row: pl.when(row.value > 0).then(row.value), direction="higher")
    found = compared(stacked(a=answers(range(100)), b=answers(range(100))), value="x", metrics=odd)
    assert found[MISSING].rows() == [(50, 0, 100, 0)]


def test_a_wide_table_counts_examples_as_a_long_one_does():
    wide = pl.concat([answers(range(100))] * 2).select("id", a="x", b=pl.when(pl.col("id") < 70).then("x"))
    long = wide.unpivot(index="id", variable_name="name", value_name="x")
    assert pe.compare(wide, value=["a", "b"], on="id")[MISSING].rows() == [(140, 60, 100, 0.3)]
    assert compared(long)[MISSING].rows() == [(140, 60, 100, 0.3)]


TRIES = st.lists(st.sampled_from([0.0, 1.0, 2.5, None]), max_size=3)


@given(st.lists(st.tuples(TRIES, TRIES), max_size=12), st.integers(0, 9))
def test_an_absent_example_holds_up_a_gate_whatever_the_names_and_the_order(examples, seed):
    rows = [
        (name, index, x)
        for index, both in enumerate([([1.0], [0.0]), *examples])
        for name, own in zip("ab", both, strict=True)
        for x in own
    ]
    table = pl.DataFrame(rows, {"name": pl.String, "id": pl.Int64, "x": pl.Float64}, orient="row")
    is_whole = all(bool(a) == bool(b) and None not in a + b for a, b in examples)
    found = compared(table)
    assert verdicts(found, use="value") == ["pass" if is_whole else "inconclusive"]
    renamed = table.with_columns(pl.col("name").replace("b", "A")).sample(fraction=1, shuffle=True, seed=seed)
    assert_frame_equal(compared(renamed).drop("model"), found.drop("model"))


@pytest.mark.parametrize("design", [{}, {"cluster": "user"}, {"sample_weight": "w"}, {"on": "user"}])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_change_of_units_rescales_every_difference(design, unit):
    random = np.random.default_rng(2)
    numbers = pl.DataFrame({name: random.normal(5, 1, 120) for name in "yab"})
    keys = {"user": random.integers(0, 25, 120), "w": random.random(120)}
    powers = {"mae": 1, "rmse": 1, "mse": 2, "r2": 0, "median_absolute_error": 1}
    plain, scaled = (
        pe.compare(each.with_columns(**keys), "y", y_pred=["a", "b"], metrics=list(powers), **design)
        for each in (numbers, numbers * unit)
    )
    factors = unit ** np.array([*powers.values()])[:, None]
    bounds = ["value", "low", "high", "std_error"]
    assert scaled[bounds].to_numpy() / factors == pytest.approx(plain[bounds].to_numpy())


@pytest.mark.parametrize("repeats", [3, 6, 7, 10])
def test_rounding_does_not_give_two_models_different_commonest_classes(repeats):
    old = pl.DataFrame({"id": range(300), "y": [0, 1, 2] * 100, "p": [0, 1] * 150, "version": "old"})
    new = old.with_columns(version=pl.lit("new"))
    options = {"y_pred": "p", "model": "version", "on": "id", "baseline": "old"}
    once, *repeated = (
        pe.compare(pl.concat([old, new, *extra]), "y", metrics="baseline_accuracy", **options)["std_error"][0]
        for extra in ([new], *([new.filter(y=y)] * (repeats - 1) for y in range(3)))
    )
    assert repeated == pytest.approx([once] * 3)
