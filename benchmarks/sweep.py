"""Times every public function beside a floor, and prints the cases with the highest ratio first.

Run `python -m benchmarks.sweep [--rows N ...] [--limit SECONDS] [--seed N] [REGEX]`. The default sizes take
about five minutes; `--rows 5000000` takes far longer. Arguments follow from the names of the parameters, so a
new function is swept as it is, or fails `tests/test_sweep.py` until it is described here.

The floor of a case is the least that any implementation would do on the same engine: a group-by with the same
keys, after a sort if the function ranks rows. A function of a result has the call that made it as its floor,
and a reader has the plain parser of its format. A case over five times its floor also has a profile:
the modules of the package that were running, or waiting for an engine, in most samples of its stacks.
"""

import argparse
import contextlib
import inspect
import io
import json
import multiprocessing
import re
import sys
import tempfile
import threading
import time
import traceback
import warnings
import xml.etree.ElementTree as ET
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl

import polars_eval as pe
from polars_eval.cli import main as command
from polars_eval.core.caching import cached_property
from polars_eval.core.plans import in_parallel

Job = Callable[[], object]
PACKAGE = Path(pe.__file__).parent
PROFILED_RATIO = 5
INTERFACES = ("eager", "lazy", "pandas", "duckdb")
OTHER_INTERFACES = {
    **dict.fromkeys(["evaluate", "fairness"], ("summary", "command")),
    **dict.fromkeys(["report", "threshold_table", "gains_table", "calibration_table"], ("summary",)),
    **dict.fromkeys(["class_report", "confusion_matrix", "decision_curve"], ("summary",)),
    "compare": ("command",),
}
# The names of a first parameter that takes the result of another function.
RESULTS = ("estimates", "table", "checked")
VARIANTS = {
    "plain": {},
    "weights": {"sample_weight": "weight"},
    "clusters": {"cluster": "user"},
    "nulls": {},
    "many slices": {"by": "user"},
    "many slices and classes": {"by": "user", "y_true": "kind", "y_pred": "guess", "average": "macro"},
}
# These read no rows: they describe a call, or draw one picture.
NOT_TIMED = {
    *("metric", "count_metric", "custom_metric", "mean_metric", "ratio_metric", "scorer"),
    *("cube", "grouping_sets", "members", "rolling", "plot.boxes", "plot.save"),
    *(f"rules.{name}" for name in pe.rules.__all__),
}
RANKS = re.compile(
    r"roc_auc|.*average_precision|gini|ks_statistic|lift|.*_at_.*|spearman|median.*|(threshold|gains)_table"
    r"|evaluate|compare|leaderboard|report|drift|(retrieval|detection)\..*"
)
OF_NUMBERS = re.compile(r"polars_eval\.(metrics\.(regression|losses)|plot).*")
ARGUMENTS = {
    "y_true": "y",
    "y_pred": "p",
    "y_score": "s",
    "beta": 2.0,
    "metric": "recall",
    "by": "cohort",
    "features": ["cohort", "amount"],
    "columns": ["s", "cohort"],
    "box": "bbox",
    "a": "bbox",
    "b": "bbox",
    "box_format": "xywh",
    "to": "xyxy",
    "relevant": "relevant",
    "retrieved": "retrieved",
    "metrics": ["map", "ndcg@10"],
    "rule": pe.rules.maximize("f1"),
    "rates": "tpr",
    "over": "cohort",
}
FLAGS = {"y_true": "truth", "y_score": "score"}
CUT = {"y_score": "s", "threshold": 0.5}
OWN_ARGUMENTS = {
    **dict.fromkeys(["evaluate", "fairness", "report", "summarize", "summary_table"], CUT),
    "find_slices": CUT | {"metric": "accuracy"},
    "compare": CUT | {"y_score": ["s", "other"]},
    "leaderboard": CUT | {"y_score": ["s", "other"], "metric": "roc_auc"},
    **{name: {"y_score": "scores"} for name in ("softmax", "predicted_label", "top_k_accuracy")},
    **{name: {"a": "mask", "b": "mask"} for name in ("mask_dice", "mask_iou")},
    "estimate": CUT,
    "check": {"at_least": {"recall": 0.1}, "max_missing": 0.5},
    "sample_size": {"margin": 0.01},
}
# The function whose result each of these reads. Others that read a result take that of `evaluate`.
READS = {
    **dict.fromkeys(["assert_passes", "verdict"], "check"),
    **dict.fromkeys(["choose_threshold", "tradeoff_table", "plot.roc", "plot.thresholds"], "threshold_table"),
    **dict.fromkeys(["plot.precision_recall", "plot.score_distribution"], "threshold_table"),
    **{f"plot.{name}": f"{name}_table" for name in ("calibration", "gains", "tradeoff")},
    **{
        f"plot.{name}": name for name in ("class_report", "confusion_matrix", "decision_curve", "leaderboard")
    },
    "plot.errors": "detection.errors",
}
# The attribute of `Data` that holds the file of each reader, and the parser that is its floor.
READ_TEXT = partial(pl.read_csv, separator=" ", has_header=False)
READERS = {
    "read_summary": ("summary_file", pl.read_parquet),
    "retrieval.read_qrels": ("qrels_file", READ_TEXT),
    "retrieval.read_run": ("run_file", READ_TEXT),
    **{f"detection.read_coco{part}": ("coco_file", pl.read_json) for part in ("", "_categories", "_images")},
    **{
        f"detection.read_voc{part}": ("voc_folder", lambda path: list(map(ET.parse, path.iterdir())))
        for part in ("", "_images")
    },
    "detection.read_yolo": ("yolo_folder", lambda path: READ_TEXT(path / "*")),
}


def public_functions(module: object = pe, prefix: str = "") -> dict[str, Callable]:
    found = {}
    for name in module.__all__:
        if inspect.ismodule(value := getattr(module, name)):
            found |= public_functions(value, f"{name}.")
        elif inspect.isfunction(value):
            found[prefix + name] = value
    return found


FUNCTIONS = {name: each for name, each in public_functions().items() if name not in NOT_TIMED}


class Data:
    """A table of predictions in the form that each interface takes."""

    def __init__(self, rows: int, seed: int, folder: str, *, has_nulls: bool) -> None:
        rng, self.folder = np.random.default_rng(seed), Path(tempfile.mkdtemp(dir=folder))
        self.path = str(self.folder / "rows.parquet")
        y, amount = rng.random(rows) < 0.3, rng.lognormal(size=rows)
        s, other = 1 / (1 + np.exp(1 - 1.5 * y - rng.normal(size=(2, rows))))
        self.table = pl.DataFrame(
            {
                "y": y,
                "p": s >= 0.5,
                "s": s,
                "other": other,
                "amount": amount,
                "forecast": amount * rng.lognormal(sigma=0.3, size=rows),
                "weight": rng.exponential(size=rows),
                "cohort": rng.integers(5, size=rows),
                "kind": rng.integers(10, size=rows),
                "guess": rng.integers(10, size=rows),
                "user": rng.integers(max(rows // 50, 2), size=rows),
            }
        )
        if has_nulls:
            is_kept = pl.Series(rng.random(rows) > 0.01)
            self.table = self.table.with_columns(pl.when(is_kept).then(pl.col("p", "s", "forecast")))
        self.table.write_parquet(self.path)

    @cached_property
    def nested(self) -> pl.DataFrame:
        """The table with the columns of boxes, masks, rankings and class scores."""
        return self.table.with_columns(
            bbox=pl.concat_arr("other", "weight", "amount", "amount"),
            mask=pl.concat_arr("y", pl.col("other") > 0.5, pl.col("amount") > 1),
            relevant=pl.concat_list("cohort"),
            retrieved=pl.concat_list(0, 1, 2),
            scores=pl.concat_arr(1 - pl.col("other"), "other"),
        )

    @cached_property
    def pandas(self) -> object:
        return self.table.to_pandas()

    def pair(self, first: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The true and the found rows of retrieval or detection."""
        rows = self.nested.with_row_index("doc")
        if first == "qrels":
            rows = rows.select("doc", "y", query="user", score="s")
            return rows.filter("y").select("query", "doc", relevance=1), rows.drop("y")
        rows = rows.select("bbox", "y", image_id="user", category_id="cohort", score="other")
        return rows.filter("y").drop("y", "score"), rows.drop("y")

    def _text_file(self, name: str, rows: pl.DataFrame) -> Path:
        rows.write_csv(self.folder / name, separator=" ", include_header=False)
        return self.folder / name

    @cached_property
    def qrels_file(self) -> Path:
        return self._text_file("qrels", self.pair("qrels")[0].select("query", 0, "doc", "relevance"))

    @cached_property
    def run_file(self) -> Path:
        run = self.pair("qrels")[1]
        return self._text_file("run", run.select("query", 0, "doc", rank=1, value="score", tag=0))

    @cached_property
    def summary_file(self) -> Path:
        pe.summarize(self.table, "y", **CUT, by="cohort").write_parquet(self.folder / "summary.parquet")
        return self.folder / "summary.parquet"

    @cached_property
    def coco_file(self) -> Path:
        truths = self.pair("truths")[0].with_row_index("id")
        images = [{"id": each, "width": 640, "height": 480} for each in truths["image_id"].unique()]
        categories = [{"id": each, "name": str(each)} for each in truths["category_id"].unique()]
        text = json.dumps({"images": images, "categories": categories, "annotations": truths.to_dicts()})
        (self.folder / "coco.json").write_text(text)
        return self.folder / "coco.json"

    def _label_folder(self, suffix: str, text: str) -> Path:
        """A file with this text for every 50 rows."""
        (self.folder / suffix).mkdir()
        for image in range(self.table.height // 50):
            (self.folder / suffix / f"{image}.{suffix}").write_text(text)
        return self.folder / suffix

    @cached_property
    def voc_folder(self) -> Path:
        box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
        size = "<size><width>640</width><height>480</height></size>"
        objects = f"<object><name>cat</name>{box}</object>" * 5
        return self._label_folder("xml", f"<annotation>{size}{objects}</annotation>")

    @cached_property
    def yolo_folder(self) -> Path:
        return self._label_folder("txt", "0 0.5 0.5 0.1 0.1\n" * 5)

    def frame(self, interface: str, arguments: dict) -> object:
        if interface == "summary":
            taken = inspect.signature(pe.summarize).parameters
            return pe.summarize(self.table, **{key: each for key, each in arguments.items() if key in taken})
        if interface == "duckdb":
            return duckdb.read_parquet(self.path)
        return (
            self.pandas if interface == "pandas" else self.table.lazy() if interface == "lazy" else self.table
        )

    def floor(self, name: str, interface: str, keys: list[str]) -> Job:
        if interface == "duckdb":
            return duckdb.read_parquet(self.path).aggregate(", ".join([*keys, "y", "sum(s)"])).pl
        rows = pl.scan_parquet(self.path) if interface == "command" else self.table.lazy()
        rows = rows.sort("s") if RANKS.fullmatch(name) else rows
        return rows.group_by(*keys, "y", maintain_order=bool(RANKS.fullmatch(name))).agg(pl.sum("s")).collect


def required(function: Callable) -> list[str]:
    """The parameters that have no default."""
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]


def arguments_of(name: str) -> dict:
    """A value for `by`, and for each parameter that has no default or names a column of predictions."""
    function, own = FUNCTIONS[name], OWN_ARGUMENTS.get(name, {})
    parameters = inspect.signature(function).parameters
    values = ARGUMENTS
    if OF_NUMBERS.fullmatch(function.__module__) and "y_pred" in parameters:
        values = values | {"y_true": "amount", "y_pred": "forecast"}
    wanted = ["y_true", "box_format", *(() if own.get("threshold") else ("y_pred", "y_score"))]
    wanted += ["by"] if "frame" in parameters and name not in ("drift", "find_slices") else []
    wanted += required(function)
    return {key: values[key] for key in wanted if key in parameters and key in values} | own


def collected(result: object) -> object:
    if isinstance(result, duckdb.DuckDBPyRelation):
        return result.pl()
    if isinstance(result, pl.LazyFrame):
        return result.collect()
    return result.to_dict() if hasattr(result, "to_json") and hasattr(result, "save") else result


def run_command(name: str, path: str, arguments: dict) -> None:
    flags = []
    for key, values in arguments.items():
        for value in values if isinstance(values, list) else [values]:
            flags += [f"--{FLAGS.get(key, key)}", str(value)]
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
            command([name, path, *flags])
    except SystemExit as status:
        if status.code:
            raise ValueError(errors.getvalue()) from None


def cases_of(name: str) -> Iterator[tuple[str, str]]:
    """The interfaces and variants that a function takes. Each variant is tried eagerly and on DuckDB."""
    parameters = inspect.signature(FUNCTIONS[name]).parameters
    first = next(iter(parameters))
    interfaces = INTERFACES[:2] if first in ARGUMENTS else INTERFACES[:1]
    if first == "frame":
        interfaces = INTERFACES + OTHER_INTERFACES.get(name, ())
    for interface in interfaces:
        yield interface, "plain"
        if interface not in ("eager", "duckdb") or first == "truths" or name in READERS:
            continue
        for variant, options in VARIANTS.items():
            # An expression is sliced by the query that holds it.
            is_taken = set(options) <= {*parameters, *(["by"] if first in ARGUMENTS else [])}
            if is_taken and variant != "plain" and first not in RESULTS:
                yield interface, variant


def jobs_of(name: str, interface: str, variant: str, data: Data) -> tuple[Job, Job]:
    """The call and its floor."""
    function, arguments = FUNCTIONS[name], arguments_of(name) | VARIANTS[variant]
    if "average" in arguments:
        # Predicted classes take the place of the scores, for as many models.
        if isinstance(arguments.get("y_score"), list):
            arguments["y_pred"] = ["guess", "cohort"]
        if "metric" in arguments:
            arguments["metric"] = "f1"
        arguments = {key: each for key, each in arguments.items() if key not in CUT}
    if name in READERS:
        attribute, parse = READERS[name]
        path = getattr(data, attribute)
        if "images" in required(function):
            ids = [each.stem for each in path.iterdir()]
            arguments["images"] = pl.DataFrame({"id": ids, "width": 640, "height": 480})
        return partial(function, path, **arguments), partial(parse, path)
    first = next(iter(inspect.signature(function).parameters))
    keys = [arguments[key] for key in ("by", "cluster") if key in arguments]
    floor = data.floor(name, interface, keys)
    if first in ARGUMENTS:
        by, rows = arguments.pop("by", None), data.nested.lazy() if interface == "lazy" else data.nested
        query = rows.select if by is None else rows.group_by(by).agg
        return lambda: collected(query(function(**arguments))), floor
    if first in ("qrels", "truths"):
        true, found = data.pair(first)
        if first == "qrels" and VARIANTS[variant]:
            arguments["queries"] = data.table.unique("user").select("user", "weight", query="user")
        found = {"old": found, "new": found.with_columns(-pl.col("score"))} if "compare" in name else found
        return partial(function, true, found, **arguments), floor
    if first in RESULTS:
        source, _ = jobs_of(READS.get(name, "evaluate"), interface, variant, data)
        result = source()
        if name in ("find_changes", "plot.over_time"):
            result = result.rename({"cohort": "day"})
        return lambda: collected(function(result, **arguments)), source
    if interface == "command":
        return partial(run_command, name, data.path, arguments), floor
    frame = data.frame(interface, arguments)
    if interface == "summary":
        arguments = {key: each for key, each in arguments.items() if key in ("by", "threshold")}
    if name == "drift":
        arguments["reference"] = frame
    return lambda: collected(function(frame, **arguments)), floor


class Case(NamedTuple):
    name: str
    interface: str
    variant: str

    def __str__(self) -> str:
        return ", ".join(self)


class Seconds(NamedTuple):
    cpu: float
    wall: float


def seconds(job: Job) -> Seconds:
    """The best of three runs, or of fewer slow ones. The first run may also import modules."""
    runs: list[Seconds] = []
    for patience in (1.0, 0.1, 0.0):
        cpu, wall = time.process_time(), time.perf_counter()
        job()
        runs.append(Seconds(time.process_time() - cpu, time.perf_counter() - wall))
        if runs[-1].cpu > patience:
            break
    return min(runs)


def running_modules() -> list[str]:
    """The package's innermost module in each thread. The main thread counts only when no other is at work."""
    innermost = {}
    for thread, top in sys._current_frames().items():
        codes = (frame.f_code for frame, _ in traceback.walk_stack(top))
        code = next((each for each in codes if each.co_filename.startswith(str(PACKAGE))), None)
        # A thread in `in_parallel` only waits for the others.
        if code and code is not in_parallel.__code__:
            innermost[thread] = code.co_filename.removeprefix(f"{PACKAGE}/").removesuffix(".py")
    main = innermost.pop(threading.main_thread().ident, "the caller's query")
    return list(innermost.values()) or [main]


@contextlib.contextmanager
def sampled() -> Iterator[Counter[str]]:
    """A sampling profile. Python's own profilers miss the kernels, which run in Polars' threads."""
    samples: Counter[str] = Counter()
    is_done = threading.Event()

    def sample() -> None:
        while not is_done.wait(0.01):
            samples.update(running_modules())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        is_done.set()
        sampler.join()


class Measurement(NamedTuple):
    ours: Seconds
    floor: Seconds
    samples: Counter[str]

    @property
    def ratio(self) -> float:
        return self.ours.cpu / self.floor.cpu

    @property
    def profile(self) -> str:
        total = self.samples.total()
        return ", ".join(f"{module} {count / total:.0%}" for module, count in self.samples.most_common(3))


data_of = lru_cache(maxsize=2)(Data)


def measure(case: Case, rows: int, seed: int, folder: str) -> Measurement | str:
    """The times of a case and of its floor, or else its error."""
    data = data_of(rows, seed, folder, has_nulls=case.variant == "nulls")
    try:
        with warnings.catch_warnings(action="ignore"):
            call, floor = jobs_of(*case, data)
            with sampled() as samples:
                ours = seconds(call)
            return Measurement(ours, seconds(floor), samples)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def hide_progress_bar() -> None:
    duckdb.execute("SET enable_progress_bar = false")


def sweep(cases: list[Case], rows: int, seed: int, limit: float) -> dict[Case, Measurement | str]:
    """Measure the cases in another process, because only a process can be stopped inside a native call."""
    found: dict[Case, Measurement | str] = {}
    while len(found) < len(cases):
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as worker:
            # The worker's start does not count against the limit.
            worker.apply(hide_progress_bar)
            for case in cases[len(found) :]:
                print(f"{rows:,} rows: {case}", file=sys.stderr, flush=True)
                try:
                    found[case] = worker.apply_async(measure, (case, rows, seed, folder)).get(limit)
                except multiprocessing.TimeoutError:
                    found[case] = f"stopped after {limit:g} s"
                    break
    return found


def print_results(rows: int, found: dict[Case, Measurement | str]) -> None:
    timed = {case: each for case, each in found.items() if not isinstance(each, str)}
    print(f"\n## {rows:,} rows\n")
    print("| Case | CPU, ms | Floor's CPU, ms | Ratio | Wall, ms | Floor's wall, ms | Profile |")
    print("|---" + "|--:" * 5 + "|---|")
    for case, each in sorted(timed.items(), key=lambda item: item[1].ratio, reverse=True):
        ours, floor = each.ours, each.floor
        cells = (1000 * ours.cpu, 1000 * floor.cpu, each.ratio, 1000 * ours.wall, 1000 * floor.wall)
        profile = each.profile if each.ratio > PROFILED_RATIO else ""
        print(f"| {case} |", *(f"{cell:.1f} |" for cell in cells), f"{profile} |")
    if untimed := [f"{case}: {found[case]}" for case in found if case not in timed]:
        print("\nRefused, failed or stopped:", *untimed, sep="\n- ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for the names of cases")
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[1_000, 300_000], help="the sizes of the table"
    )
    parser.add_argument(
        "--limit", type=float, help="seconds for a case; 15, and 20 more for each million rows"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    cases = [Case(name, *way) for name in FUNCTIONS for way in cases_of(name)]
    cases = [case for case in cases if re.search(options.filter, str(case))]
    for rows in options.rows:
        print_results(rows, sweep(cases, rows, options.seed, options.limit or 15 + 20 * rows / 1e6))


if __name__ == "__main__":
    main()
