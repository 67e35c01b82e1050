import subprocess
import sys

import pytest
from mypy import api as mypy

from polars_eval.metrics.records import metric_names
from tests.public_api import PINNED, public_api

USERS_FILE = """
from typing import assert_type

import altair as alt
import polars as pl

import polars_eval as pe

lazy = pl.scan_parquet("predictions.parquet")
chosen = pe.threshold_table(lazy, "y", "s").pipe(pe.choose_threshold, pe.rules.min_tpr(0.9))
verdicts = (
    pe.evaluate(lazy, "y", y_score="s", threshold=chosen, metrics=["fpr", pe.metric("fbeta", beta=2)], by="g")
    .pipe(pe.disparities, reference="north")
    .pipe(pe.check, at_most={"fpr_difference": 0.05})
)
assert_type(verdicts, pl.LazyFrame)
assert_type(lazy.pipe(pe.fairness, "y", y_pred="p", by=pe.cube("a", "b")), pl.LazyFrame)
assert_type(pe.compare(lazy, "y", y_score=["old", "new"]), pl.LazyFrame)
assert_type(pe.find_slices(lazy, "y", y_pred="p", features=["a"], metric="accuracy"), pl.LazyFrame)
assert_type(pe.detection.evaluate(lazy, lazy, box_format="xywh"), pl.LazyFrame)
assert_type(lazy.group_by("g").agg(pe.roc_auc("y", "s"), pe.losses.brier("y", "s").max()), pl.LazyFrame)

eager = lazy.collect()
assert_type(eager.pipe(pe.confusion_matrix, "y", "p"), pl.DataFrame)
assert_type(pe.class_report({"y": [0], "p": [0]}, "y", "p"), pl.DataFrame)
summary = pe.summarize(lazy, "y", y_score="s") + pe.read_summary("monday.parquet")
assert_type(pe.evaluate(summary), pl.DataFrame)
pe.plot.save(alt.hconcat(pe.plot.estimates(verdicts), pe.plot.roc(chosen)), "chart.png")
pe.report(lazy, "y", y_score="s").save("report.html")

pe.evaluate(lazy, "y", y_scores="s")  # type: ignore[call-overload]
pe.recal("y", "p")  # type: ignore[attr-defined]
"""


def test_public_names_and_signatures_are_those_pinned():
    current, pinned = set(public_api()), set(PINNED.read_text().splitlines())
    assert pinned - current == set()
    # A new metric is public by design. Any other new name must be pinned on purpose.
    assert {line.partition("(")[0] for line in current - pinned} <= set(metric_names())


@pytest.mark.slow
def test_a_users_file_passes_strict_mypy(tmp_path):
    (tmp_path / "job.py").write_text(USERS_FILE)
    report, _, status = mypy.run(["--strict", "--follow-imports=silent", str(tmp_path / "job.py")])
    assert status == 0, report


def test_importing_loads_no_heavy_library():
    code = "import sys, polars_eval; print({'altair', 'scipy', 'numpy', 'narwhals'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
