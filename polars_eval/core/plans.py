"""Running Python inside a lazy plan.

All reliance on unstable or undocumented Polars behaviour for that is here.

A kernel is a Python function that gives one result for each row of a table, independently of the other rows.
Polars runs it batch by batch, and can push a filter on other columns past it to the scan.

A kernel may hold one of Polars' blocking threads, so it must not wait for another. It may call any eager
method, and collect frames that are in memory on the in-memory engine. It may not scan a file or stream a plan
that holds a kernel; the function of `deferred` may. What either refers to must pickle, with cloudpickle.
"""

import atexit
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from threading import Lock, Semaphore
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from polars_eval.core.guards import plain_errors
from polars_eval.core.problems import CALLER_OPTIONS, Problem, caller_takes

Schema: TypeAlias = Mapping[str, pl.DataType | type[pl.DataType]]
Item = TypeVar("Item")
Result = TypeVar("Result")


_PATIENCE_IN_SECONDS = 0.1
_CROWD = 32
_SWITCH_INTERVAL_IN_A_CROWD = 0.5


class _Crowd:
    """Lengthens Python's switch interval while many threads queue, as more are then waiting for the GIL."""

    def __init__(self) -> None:
        self._lock, self._size = Lock(), 0
        self._usual_interval: float | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._size += 1
            if self._size > _CROWD and self._usual_interval is None:
                self._usual_interval = sys.getswitchinterval()
                sys.setswitchinterval(_SWITCH_INTERVAL_IN_A_CROWD)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._size -= 1
            if self._size == 0 and self._usual_interval is not None:
                sys.setswitchinterval(self._usual_interval)
                self._usual_interval = None


_QUEUED = _Crowd()


class Turns:
    """A queue for threads that are about to run Python.

    A thread that waits for the GIL wakes every 5 ms, so a thousand of them leave no time for any work. Those
    in this queue sleep.
    """

    def __init__(self, name: str = "") -> None:
        self._name, self._front, self._free = name, Lock(), Semaphore(2 * (os.cpu_count() or 1))

    def __reduce__(self) -> str:
        """A serialized plan refers to the queue of this `name` in the process that runs it."""
        return self._name

    @contextmanager
    def take(self) -> Iterator[None]:
        # The first in the queue waits only briefly, because those that run may be waiting for a thread in it.
        with _QUEUED, self._front:
            has_turn = self._free.acquire(timeout=_PATIENCE_IN_SECONDS)
        try:
            yield
        finally:
            if has_turn:
                self._free.release()


# A deferred scan runs kernels, so they must not queue behind other scans.
_KERNELS, _SCANS = Turns("_KERNELS"), Turns("_SCANS")


@cache
def _reuse_freed_memory() -> None:
    """Keep glibc from giving a kernel's temporary arrays back to the system, only to fault them in again.

    It keeps up to twice the largest block that was ever freed, if that was under 32 MB (see mallopt(3)).
    """
    np.empty(30_000_000, np.uint8)


def kernel(function: Callable[[pl.DataFrame], Any], dtype: pl.DataType, *inputs: pl.Expr | str) -> pl.Expr:
    """An elementwise expression that calls `function` on a table of `inputs`.

    NaN in an array becomes null.
    """

    def run(batch: pl.Series, **_: object) -> pl.Series:
        _reuse_freed_memory()
        # Kernels use NaN for null, so NumPy should not warn about it.
        with _KERNELS.take(), np.errstate(all="ignore"):
            found = function(batch.struct.unnest())
            if isinstance(found, Mapping):
                return pl.DataFrame(found, nan_to_null=True).to_struct()
            return found if isinstance(found, pl.Series) else pl.Series(found, nan_to_null=True)

    return pl.struct(*inputs).map_batches(run, return_dtype=dtype, is_elementwise=True)


def select_in_kernel(table: pl.DataFrame, *columns: pl.Expr) -> pl.DataFrame:
    """`table.select(columns)`, by the route that is fastest for the size of the table."""
    # The optimizer computes repeated terms only once, which repays its own cost only on many rows.
    if table.height > 5000:
        return table.lazy().select(columns).collect(engine="in-memory")
    return table.select_seq(columns)


def require(
    table: pl.LazyFrame, check: Callable[[pl.DataFrame], None], *inputs: pl.Expr | str
) -> pl.LazyFrame:
    """`table`, with a step that calls `check` on batches of `inputs`. The check raises if they are bad.

    The step is a filter that keeps every row, so no later `select` can optimize it away. If an input
    aggregates the whole table, Polars does not push later filters past the check, so the check sees all rows.
    """

    def passes(batch: pl.DataFrame) -> pl.Series:
        check(batch)
        return pl.Series(np.ones(batch.height, np.bool_))

    return table.filter(kernel(passes, pl.Boolean(), *inputs))


def require_totals(table: pl.LazyFrame, check: Callable[..., None], *totals: pl.Expr) -> pl.LazyFrame:
    """Like `require`, for inputs that all rows share. `check` gets their values, if there are any rows."""

    def of_batch(batch: pl.DataFrame) -> None:
        if batch.height:
            check(*(column[0] for column in batch))

    return require(table, of_batch, *(each.alias(str(index)) for index, each in enumerate(totals)))


def require_whole(
    table: pl.LazyFrame, check: Callable[[pl.DataFrame], None], *inputs: pl.Expr | str
) -> pl.LazyFrame:
    """Like `require`, but `check` gets all rows of a small table at once, even if there are none."""
    # Polars may skip a filter on an empty table, so a dummy row is added.
    extended = pl.concat([table, pl.LazyFrame({" end": [True]})], how="diagonal")
    is_original = pl.col(" end").is_null()
    whole = pl.struct(*inputs).filter(is_original).implode()
    checked = require_totals(extended, lambda rows: check(rows.struct.unnest()), whole)
    return checked.filter(is_original).drop(" end")


def with_height(table: pl.LazyFrame, name: str) -> pl.LazyFrame:
    """`table` with the column `name`: the number of its rows that the rest of the plan asks for.

    Size limits apply only to the slices that are computed, but `pl.len()` would block the pushdown of a
    filter. A function of a whole frame can declare that filters may pass it, and sees the rows that stay.
    """
    counted = table.map_batches(
        lambda rows: rows.with_columns(pl.lit(rows.height, pl.UInt64).alias(name)),
        schema={**table.collect_schema(), name: pl.UInt64},
        predicate_pushdown=True,
        streamable=False,
    )
    # A filter on the height itself must not pass, and stops where its column is computed anew.
    return counted.with_columns(pl.col(name).cast(pl.Int64))


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to each item, on Polars' own thread pool.

    A Python thread pool could deadlock: its threads wait for Polars' threads, which may be running this
    kernel.
    """
    if len(items) < 2:
        return [function(item) for item in items]
    indices, results, errors = iter(range(len(items))), dict[int, Result](), dict[int, Exception]()

    def work(dummy: pl.Series, **_: object) -> pl.Series:
        for index in indices:
            try:
                if not errors:
                    with np.errstate(all="ignore"):
                        results[index] = function(items[index])
            except Exception as error:
                errors[index] = error
        return dummy

    workers = pl.DataFrame({str(index): [0] for index in range(min(pl.thread_pool_size(), len(items)))})
    workers.select(pl.col(name).map_batches(work, return_dtype=pl.Int64) for name in workers.columns)
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


@contextmanager
def in_python() -> Iterator[None]:
    """The context for computing outside a plan: guards raise `DataError`, and NumPy does not warn of NaN."""
    with plain_errors(), np.errstate(all="ignore"):
        yield


def collect(plan: pl.LazyFrame, *, is_small: bool = False) -> pl.DataFrame:
    """Collect a plan, with error messages cleaned up.

    `is_small` skips the start-up of the streaming engine.
    """
    with plain_errors():
        try:
            return plan.collect(engine="in-memory" if is_small else "auto")
        except ValueError as error:
            # Polars appends the kernel's expression, which says nothing to the user.
            error.args = (Problem.of(error),)
            raise


@cache
def _pause_at_exit() -> None:
    """Polars' threads use a scan for a moment after its query, and would abort a Python that is exiting."""
    atexit.register(time.sleep, 0.03)


def deferred(compute: Callable[[pl.Expr | None], pl.DataFrame], schema: Schema) -> pl.LazyFrame:
    """A LazyFrame whose rows `compute` makes on `collect()`.

    `compute` gets the filter that Polars pushed down, or None, and may use it to skip work.
    """
    options = CALLER_OPTIONS.get()

    def rows(columns: list[str] | None, predicate: pl.Expr | None, n_rows: int | None) -> pl.DataFrame:
        with _SCANS.take(), in_python(), caller_takes(options):
            table = compute(predicate if n_rows is None else None)
        table = table if n_rows is None else table.head(n_rows)
        table = table if predicate is None else table.filter(predicate)
        if columns is None:
            return table
        return pl.DataFrame({name: table[name] for name in columns}, height=table.height)

    def scan(
        columns: list[str] | None, predicate: pl.Expr | None, n_rows: int | None, _: object
    ) -> Iterator[pl.DataFrame]:
        # Not a generator: Polars advances the generators of all scans at once, each on one of its blocking
        # threads, which could leave none for the queries of `compute`. It makes this call before it starts.
        _pause_at_exit()
        return iter([rows(columns, predicate, n_rows)])

    return register_io_source(scan, schema=pl.Schema(schema), validate_schema=True)


def conditions_on(predicate: pl.Expr | None, columns: Collection[str]) -> list[pl.Expr]:
    """The parts of a filter, split at "and", that read only the given columns."""
    if predicate is None:
        return []
    parts = predicate.meta.pop()
    if len(parts) == 2 and any(predicate.meta.eq(first & second) for first, second in (parts, parts[::-1])):
        return [condition for part in parts for condition in conditions_on(part, columns)]
    return [predicate] if set(predicate.meta.root_names()) <= set(columns) else []
