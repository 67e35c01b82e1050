"""The result of `estimate` lacks its level, which a gate then takes to be the default one."""

import polars as pl
from polars.testing import assert_series_equal

import polars_eval as pe


def test_small_slices_get_the_verdicts_of_evaluate():
    hits = [2, *[9] * 19]
    rows = pl.DataFrame(
        [(day, True, row < count) for day, count in enumerate(hits) for row in range(12)],
        ["day", "y", "p"],
        orient="row",
    )
    found = rows.group_by("day").agg(pe.estimate("recall", "y", y_pred="p")).sort("day").unnest("recall")
    limit = {"recall": 0.7}
    verdicts = pe.check(found.with_columns(metric=pl.lit("recall")), at_least=limit)["verdict"]
    expected = pe.check(pe.evaluate(rows, "y", y_pred="p", metrics="recall", by="day"), at_least=limit)
    assert_series_equal(verdicts, expected["verdict"])
    assert verdicts[0] == "fail"
