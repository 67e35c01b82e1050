"""Memory and time on scans that do not fit in memory, and how tight the bound of a binned ROC AUC is.

`BENCH_SCALE=0.1` runs it at a tenth of the size.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import polars_eval as pe
from benchmarks.harness import assert_close, figure, print_row, with_peak

SCALE = float(os.environ.get("BENCH_SCALE", "1"))
FILE_ROWS = int(10_000_000 * SCALE)
SLICES = 100
STREAMED = ["tp", "precision", "recall", "f1", "mcc", "log_loss", "roc_auc"]


def predictions(size: int, seed: int = 0, prevalence: float = 0.2) -> pl.DataFrame:
    """Calibrated probabilities of a model whose ROC AUC is about 0.86."""
    random = np.random.default_rng(seed)
    label = random.random(size) < prevalence
    logit = 1.5 * (random.normal(size=size) + 1.5 * label - 0.75) + np.log(prevalence / (1 - prevalence))
    region = random.integers(0, SLICES, size, dtype=np.int32)
    return pl.DataFrame({"label": label, "score": 1 / (1 + np.exp(-logit)), "region": region})


def rows_in(size: int) -> str:
    return f"{size / 1e6:,g}M rows"


def _evaluate_and_report(files: list[str], options: dict[str, object]) -> None:
    start, scan = time.perf_counter(), pl.scan_parquet(files)
    estimates, peak = with_peak(pe.evaluate(scan, "label", y_score="score", **options).collect)
    print(json.dumps([estimates["value"].to_list(), time.perf_counter() - start, peak]))


def _in_own_process(files: list[str], **options: object) -> tuple[np.ndarray, float, float]:
    """The values, the seconds, and the peak in MB of a process that does nothing else."""
    command = [sys.executable, "-m", "benchmarks.bench_scale", json.dumps([files, options])]
    values, seconds, peak = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return np.array(values), seconds, peak


def _memory_row(work: str, seconds: float, peak: float, under: int) -> None:
    met = "yes" if peak < under else "**no**"
    print_row(
        work, f"{seconds:.3g}", "", "", f"{peak:,.0f} MB", f"under {under:,} MB", met, "", f"{peak:,.0f}"
    )


def streaming(files: list[str]) -> None:
    options = {"threshold": 0.5, "by": "region", "metrics": STREAMED, "exact": False}
    values, base, _ = _in_own_process(files, **options)
    repeated, seconds, peak = _in_own_process(files * 10, **options)
    growth = np.tile([10 if name == "tp" else 1 for name in STREAMED], SLICES)
    assert_close(repeated, values * growth)
    size = len(files) * FILE_ROWS
    work = f"Counts, log loss and binned AUC, {rows_in(10 * size)} of Parquet, {SLICES} slices"
    _memory_row(work, seconds, peak, 1000)
    ratio, met = f"{seconds / base:.2f}x the time", "yes" if seconds <= 11 * base else "**no**"
    print_row("The same", f"{seconds:.3g}", rows_in(size), f"{base:.3f}", ratio, "at most 11x", met, "", "")


def exact_auc(files: list[str]) -> None:
    values, seconds, peak = _in_own_process(files, metrics="roc_auc")
    binned = pe.evaluate(pl.scan_parquet(files), "label", y_score="score", metrics="roc_auc", exact=False)
    value, bound = binned.select("value", "error_bound").collect().row(0)
    assert abs(values[0] - value) <= bound
    work = f"Exact ROC AUC, {rows_in(len(files) * FILE_ROWS)} of Parquet, distinct scores"
    _memory_row(work, seconds, peak, 2000)


def error_bounds() -> None:
    for prevalence in (0.2, 0.0004):
        frame = predictions(FILE_ROWS, prevalence=prevalence)
        binned, exact = (
            pe.evaluate(frame, "label", y_score="score", metrics="roc_auc", exact=exact, confidence=None)
            for exact in (False, True)
        )
        bound = binned["error_bound"].item()
        assert abs(binned["value"].item() - exact["value"].item()) <= bound
        figure(f"`error_bound` of ROC AUC, {100 * prevalence:g}% positives", bound, under=1e-3)


def main() -> None:
    error_bounds()
    with TemporaryDirectory() as folder:
        files = [str(Path(folder) / f"{seed}.parquet") for seed in range(20)]
        for seed, file in enumerate(files):
            predictions(FILE_ROWS, seed).write_parquet(file, compression="lz4")
        streaming(files[:10])
        exact_auc(files)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        _evaluate_and_report(*json.loads(sys.argv[1]))
    else:
        main()
