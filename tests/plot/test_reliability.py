import pytest

import polars_eval as pe


def test_each_bin_has_its_point_its_interval_and_its_size(textbook, draw):
    table = pe.calibration_table(textbook, "y", "s", bins=2)
    picture = draw(pe.plot.calibration(table))
    _diagonal, *whiskers = picture.marks("rule")
    for row, point, whisker in zip(table.rows(named=True), picture.marks("symbol"), whiskers, strict=True):
        assert picture.place(point) == pytest.approx(
            (300 * row["mean_score"], 300 * (1 - row["positive_rate"]))
        )
        assert -float(whisker.get("y2")) == pytest.approx(300 * (row["high"] - row["low"]))
    assert picture.texts() == ["7", "3"]
