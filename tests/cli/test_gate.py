"""The exit status of a gate, and what it says."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

GATE = "evaluate rows.csv --truth y --score s --threshold 0.5 --metric recall --at-least recall=0.9"


def test_empty_scores_make_a_gate_inconclusive_also_in_the_report(run):
    Path("rows.csv").write_text("y,s\n" + "1,0.9\n" * 100 + "1,\n" * 900)
    done = run(f"{GATE} --html page.html")
    assert done.status == 3
    assert "[1] 90% of the rows are missing" in done.out
    assert "--max-missing" in done.err
    assert "verdict: inconclusive" in Path("page.html").read_text()
    assert run(f"{GATE} --max-missing 0.9 --html page.html").status == 0
    assert "verdict: pass" in Path("page.html").read_text()


def test_min_rows_is_for_the_report(run):
    Path("rows.csv").write_text("y,p,g\n" + "1.5,2.5,a\n" * 50 + "0.5,731.75,b\n")
    line = "evaluate rows.csv --truth y --pred p --metric mae --by g"
    assert "--min-rows is for the report" in run(f"{line} --min-rows 1").err
    for flag, is_shown in (("", False), ("--min-rows 1", True)):
        assert run(f"{line} --html page.html {flag}").status == 0
        assert ("731.25" in Path("page.html").read_text()) == is_shown


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("ending", "status"),
    [("2>/dev/full", 0), ("2>&-", 0), ("--unknown 2>/dev/full", 2), (">/dev/full", 2), (">&-", 2)],
)
def test_a_broken_stream_is_never_taken_for_a_failed_limit(ending, status, tmp_path):
    (tmp_path / "rows.csv").write_text("y,s\n" + "1,0.9\n" * 100)
    command = ["sh", "-c", f'"$0" -m polars_eval.cli {GATE} {ending}', sys.executable]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    assert subprocess.run(command, cwd=tmp_path, env=buffered, capture_output=True).returncode == status
