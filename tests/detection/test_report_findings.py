"""The findings of detection's page, and what it hides."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import polars_eval as pe
from benchmarks.simulation.detectors import scenes
from polars_eval.reporting.detection import Study, detection_report
from polars_eval.reporting.detection.study import DetectorAssessment
from polars_eval.reporting.limits import Limits
from tests.reporting.pages import downloads

NO_LIMITS = {"at_least": None, "at_most": None}


@pytest.fixture(scope="module")
def study():
    """A detector that misses class 2 and most of site 1. Site 9 has two images."""
    truths, models, images = scenes(np.random.default_rng(0), 1, 3, 1)
    images = images.with_columns(site=np.r_[9, 9, np.arange(198) % 3])
    is_seen = (pl.col("image_id") % 3 != 0) | (pl.col("score") > 2.5)
    found = models["0"].filter(is_seen, pl.col("category_id") != 2)
    return Study(
        truths, {"a": found}, [["site"]], {"box_format": "xywh", "images": images, "confidence": 0.95}, {}
    )


def test_a_slice_is_set_against_all_other_images_and_a_class_against_the_other_classes(study):
    assessment = DetectorAssessment(study, study.overall, Limits(**NO_LIMITS))
    gaps = {str(each.place): each.gap for each in assessment.found}
    assert set(gaps) == {"site = 1", "class 2"}

    def ap(**options):
        table = pe.detection.evaluate(study.truths, study.models["a"], **study.options, **options)
        return table.filter(metric="AP")["value"].to_numpy()

    assert (gaps["site = 1"].rest, gaps["site = 1"].value) == pytest.approx(ap(by=pl.col("site") == 1))
    assert gaps["class 2"].rest == pytest.approx(np.delete(ap(per_class=True), 2).mean())


def test_a_small_slice_or_class_is_hidden(study):
    rare = study.truths.head(1).with_columns(category_id=pl.lit(7, pl.Int64))
    study = replace(study, truths=pl.concat([study.truths, rare]))
    page = detection_report(study, study.overall, NO_LIMITS, {})
    (slices,), (classes,), (mistakes,) = (
        downloads(page, name) for name in ("slices", "classes", "confusions")
    )
    assert set(slices.filter(pl.col("value").is_null())["site"]) == {9}
    assert set(classes.filter(pl.col("value").is_null())["class"]) == {7}
    assert "7" not in mistakes["true"].cast(pl.String)
