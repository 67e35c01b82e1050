"""Class scores in every layout, as probabilities and as logits."""

import numpy as np
import polars as pl
import pytest
from scipy import special
from sklearn import metrics as sk

import polars_eval as pe
from tests.metrics.metric_table import CLASS_SCORES, SCORE, of_kind, sample

NAMES = ["dog", "^c.t$", "*", "bird"]
every_metric = pytest.mark.parametrize("case", of_kind(CLASS_SCORES), ids=str)


def layouts(frame):
    """The same rows in each layout, with the options that it needs."""
    named = frame.with_columns(pl.col("y").replace_strict(range(4), NAMES))
    scores = pl.col("p")
    backwards = scores.arr.reverse().arr.to_struct(list("3210"))
    return [
        (frame.with_columns(scores.arr.to_list()), {}),
        (frame.with_columns(backwards), {"labels": range(4)}),
        (frame.with_columns(pl.col("y").cast(pl.Float32), scores.arr.to_struct(list("0123"))), {}),
        (named.with_columns(scores.arr.to_list()), {"labels": NAMES}),
        (named.with_columns(scores.arr.to_struct(NAMES)), {}),
        (named.with_columns(pl.col("y").cast(pl.Categorical)), {"labels": np.array(NAMES)}),
        (named.with_columns(pl.col("y").cast(pl.Enum(sorted(NAMES))), scores.arr.to_struct(NAMES)), {}),
    ]


@every_metric
def test_every_layout_agrees_with_the_oracle(case):
    frame = sample(CLASS_SCORES, 90)
    expected = [case.expected(part, "w") for part in frame.sort("g").partition_by("g")]
    for rows, options in layouts(frame):
        found = rows.lazy().group_by("g").agg(case.expr(sample_weight="w", **options)).sort("g").collect()
        assert found[case.name].to_list() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    "case", [c for c in of_kind(CLASS_SCORES, SCORE) if c.name != "top_k_accuracy"], ids=str
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_logits_equal_their_probabilities(case, dtype):
    frame = sample(case.kind, 90)
    logits = np.random.default_rng(0).normal(0, 4, frame["p"].to_numpy().shape).astype(dtype)
    exact = logits.astype(float)
    shares = special.expit(exact) if case.kind == SCORE else special.softmax(exact, axis=1)
    found = frame.with_columns(p=logits).select(case.expr(from_logits=True)).item()
    assert found == pytest.approx(case.expected(frame.with_columns(p=shares)), rel=1e-9)


@every_metric
def test_a_row_that_lacks_one_score_is_missing(case):
    frame = sample(CLASS_SCORES, 60)
    holed = frame.head(1).with_columns(p=pl.Series([[0.9, None, 0.05, 0.05]], dtype=frame.schema["p"]))
    for rows, options in layouts(pl.concat([holed, frame]))[::2]:
        assert rows.select(case.expr(**options)).item() == pytest.approx(case.expected(frame))


@pytest.mark.parametrize("average", ["macro", "weighted"])
@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_roc_auc_is_scikit_learns_and_leaves_out_an_absent_class(multi_class, average):
    frame, options = sample(CLASS_SCORES), {"multi_class": multi_class, "average": average}
    expected = sk.roc_auc_score(frame["y"], frame["p"].to_numpy(), **options)
    widened = frame.with_columns(p=pl.concat_arr("p", pl.lit(0.0, pl.Float64)))
    for rows in (frame, widened):
        assert rows.select(pe.roc_auc("y", "p", **options)).item() == pytest.approx(expected, rel=1e-9)


def test_pos_label_takes_the_summed_score_of_its_classes():
    frame = sample(CLASS_SCORES)
    y, s = frame["y"].is_in([1, 3]), frame["p"].to_numpy()[:, [1, 3]].sum(axis=1)
    for rows, options in layouts(frame):
        positive = [1, 3] if rows.schema["y"].is_numeric() else [NAMES[1], NAMES[3]]
        found = rows.select(f("y", "p", pos_label=positive, **options) for f in (pe.roc_auc, pe.brier))
        assert found.row(0) == pytest.approx((sk.roc_auc_score(y, s), sk.brier_score_loss(y, s)))


def test_positive_scores_that_sum_to_just_over_one_are_still_probabilities():
    frame = pl.DataFrame({"y": [0], "p": pl.Series([[0.6, 0.4, 0.0]], dtype=pl.Array(pl.Float32, 3))})
    assert frame.select(pe.log_loss("y", "p", pos_label=[0, 1])).item() == pytest.approx(0, abs=1e-6)


def test_predicted_label_is_the_first_highest_class():
    frame = sample(CLASS_SCORES)
    expected = frame["p"].to_numpy().argmax(axis=1)
    for rows, options in layouts(frame):
        query = rows.lazy().select(pe.predicted_label("p", **options))
        found = query.collect()
        assert found.schema == query.collect_schema()
        places = [NAMES.index(label) if label in NAMES else int(label) for label in found["predicted_label"]]
        assert places == expected.tolist()


@pytest.mark.parametrize("shift", [0, 1e4, -1e4])
def test_softmax_keeps_the_layout_and_cannot_overflow(shift):
    frame = sample(CLASS_SCORES, 20)
    expected = special.softmax(frame["p"].to_numpy(), axis=1)
    for rows, _ in [(frame.with_columns(pl.col("p") + shift), {}), *layouts(frame)[::4]]:
        found = rows.select(pe.softmax("p"))["softmax"]
        assert found.dtype == rows.schema["p"]
        values = [list(row.values()) if isinstance(row, dict) else row for row in found.to_list()]
        np.testing.assert_allclose(values, expected, rtol=1e-9)


def test_a_missing_row_has_no_label_and_no_softmax():
    frame = pl.DataFrame({"p": [None, [1.0, None], [1.0, 1.0]]})
    for rows in (
        frame,
        frame.cast(pl.Array(pl.Float64, 2)),
        frame.select(pl.col("p").list.to_struct(["0", "1"])),
    ):
        found = rows.select(pe.predicted_label("p"), pe.softmax("p"))
        assert found.select(pl.all().is_null()).rows() == [(True, True), (True, True), (False, False)]


@pytest.mark.filterwarnings("ignore:The number of unique classes is greater than:UserWarning")
def test_a_struct_may_have_a_thousand_fields():
    rng = np.random.default_rng(0)
    y, logits = rng.integers(1000, size=50), rng.normal(size=(50, 1000)).astype(np.float32)
    logits[np.arange(50), y] += 3
    scores = pl.DataFrame(logits, schema=[str(label) for label in range(1000)]).to_struct()
    found = pl.LazyFrame({"y": y, "p": scores}).select(
        pe.top_k_accuracy("y", "p", k=5),
        pe.log_loss("y", "p", from_logits=True),
        pe.accuracy("y", pe.predicted_label("p", labels=range(1000))),
    )
    shares, labels = special.softmax(logits.astype(float), axis=1), range(1000)
    expected = (
        sk.top_k_accuracy_score(y, logits, k=5, labels=labels),
        -np.log(shares[np.arange(50), y]).mean(),
        np.mean(logits.argmax(axis=1) == y),
    )
    assert found.collect().row(0) == pytest.approx(expected, rel=1e-9)


def test_scores_spread_over_columns_may_be_gathered_in_the_call():
    frame = sample(CLASS_SCORES, 60)
    spread = frame.with_columns(pl.col("p").arr.to_struct(list("0123"))).unnest("p")
    expected = sk.log_loss(frame["y"], frame["p"].to_numpy())
    for scores in (pl.struct(list("0123")), pl.concat_list(list("0123")), pl.concat_arr(pl.col(r"^\d$"))):
        assert spread.select(pe.log_loss("y", scores)).item() == pytest.approx(expected)
