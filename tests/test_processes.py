"""Lazy results in another process and many at once, and forking. Each test starts a fresh Python."""

import os
import pickle
import subprocess
import sys
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.recorded.rows import ROWS
from tests.test_laws import CUT, EVERY, SCORES, C, evaluate

THREAD_LIMIT = "POLARS_MAX_BLOCKING_THREAD_COUNT"
SHARE = pe.count_metric("share", lambda c: c.tp / c.positives, direction="higher")
CALLS = EVERY | {
    "a user's counts and expression": evaluate(CUT, metrics=[SHARE, C("s").max()]),
    "label sets": evaluate(y_true=pl.struct(a=C("w") > 1, b="y"), y_pred=pl.struct(a="h", b=C("s") > 0.5)),
    "windows": lambda frame, by: pe.evaluate(frame, **CUT, by=pe.rolling("h", "2i")),
    "gains": partial(pe.gains_table, **SCORES),
    "decisions": partial(pe.decision_curve, **SCORES),
    "drift": lambda frame, by: pe.drift(frame, reference=frame.head(100), columns=["s", "k"], by=by),
    "retrieval": lambda frame, by: pe.retrieval.evaluate(
        *[frame.with_row_index("doc")] * 2, metrics="ndcg@3", query="user", score="s", relevance="y"
    ),
}
COLLECT_ALL = """
import pickle, sys
import polars as pl
with open(sys.argv[1], "r+b") as file:
    tables = pl.collect_all(pickle.load(file))
    file.seek(0)
    pickle.dump(tables, file)
"""


def run(code, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if name != THREAD_LIMIT}
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, env=environment | variables, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr


# With one blocking thread, a kernel that waited for another would hang. The queries of one scan that Python
# drives need three, and there are more such scans than that.
@pytest.mark.slow
@pytest.mark.parametrize(("is_driven", "threads"), [(False, "1"), (True, "3")])
def test_every_result_is_collected_at_once_by_another_process_with_few_threads(is_driven, threads, tmp_path):
    plans = [call(pl.scan_parquet(ROWS), by="g") for call in CALLS.values()]
    plans = [plan for plan in plans if ("PYTHON SCAN" in plan.explain()) == is_driven]
    assert len(plans) > int(threads)
    file = tmp_path / "plans.pickle"
    file.write_bytes(pickle.dumps(plans))
    run(COLLECT_ALL, file, **{THREAD_LIMIT: threads})
    for found, plan in zip(pickle.loads(file.read_bytes()), plans, strict=True):
        assert_frame_equal(found, plan.collect())


@pytest.mark.slow
def test_more_results_than_polars_has_threads_by_default_finish_under_collect_async():
    run("""
import asyncio, os, sys
import polars as pl
import polars_eval as pe

rows = pl.LazyFrame({"y": [0, 1], "s": [0.25, 0.75]})
plans = [pe.evaluate(rows, "y", y_score="s", metrics=name, confidence=None) for name in ("brier", "roc_auc")]

interval = sys.getswitchinterval()

async def collect():
    return await asyncio.gather(*(plan.collect_async() for plan in plans * 300))

assert [table["value"].item() for table in asyncio.run(collect())] == [0.0625, 1.0] * 300
assert sys.getswitchinterval() == interval
# Polars' threads can abort an interpreter that shuts down just after a callback.
os._exit(0)
""")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_defining_a_metric_starts_no_thread_so_a_fork_can_use_it():
    run("""
import os, signal
import numpy, scipy.special
import polars as pl
import polars_eval as pe

threads = os.listdir("/proc/self/task")
metrics = [
    pe.count_metric("share", lambda c: c.tp / c.positives, direction="higher"),
    pe.mean_metric("mean", lambda row: row.y_pred, direction=None),
    pe.ratio_metric("ratio", lambda row: row.y_pred, lambda row: row.y_true, direction=None),
    pe.custom_metric("median", lambda row: row.y_pred.median(), direction=None, draws=50),
    pe.metric("recall", name="own"),
]
assert os.listdir("/proc/self/task") == threads
if os.fork():
    assert os.wait()[1] == 0
else:
    signal.alarm(200)
    found = pe.evaluate({"y": [1, 1], "p": [1, 0]}, "y", y_pred="p", metrics=metrics)
    assert found["value"].to_list() == [0.5] * 5
    assert found["interval_method"][0] == "wilson"
""")
