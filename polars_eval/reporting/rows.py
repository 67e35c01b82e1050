"""A report's rows: reading a lazy source once, and giving each model of a long table a column."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from polars_eval.core.columns import IntoColumn, column_named
from polars_eval.core.errors import DataError
from polars_eval.core.plans import collect
from polars_eval.core.problems import Problem, arg
from polars_eval.engine import open_source
from polars_eval.engine import plan as planning
from polars_eval.engine.refusals import FEATURES, Need, uneven_rows
from polars_eval.inputs.usage import Usage
from polars_eval.metrics.requests import MetricRequest, parse_metrics
from polars_eval.reporting.content import Row
from polars_eval.spec.arguments import Arguments
from polars_eval.spec.spec import EvalSpec
from polars_eval.spec.tasks import columns_read

_OF_A_MODEL = ("y_pred", "y_score", "value")
_MODEL, _EXAMPLE, _ROW = " model", " example", " row"


def accepted(function: Callable[..., Any], options: Row) -> dict[str, Any]:
    """The options that `function` has a parameter for."""
    names = signature(function).parameters
    return {name: value for name, value in options.items() if name in names}


def arguments_of(options: Row) -> Arguments:
    return Arguments(**accepted(Arguments, options))


def _metrics(options: Row) -> list[MetricRequest | pl.Expr]:
    return list(parse_metrics(options["metrics"]).values())


def _columns_used(options: Row, schema: Row) -> list[str]:
    metrics = _metrics(options)
    usage = Usage.of([arguments_of(options).columns, metrics, columns_read(metrics)])
    used = usage.names | usage.in_expressions(schema)
    return [name for name in schema if name in used]


@contextmanager
def read_once(frame: Any, options: Row) -> Iterator[Any]:
    """`frame`, or for a LazyFrame a copy of the columns in use, which a report goes over many times.

    The copy is in memory, or else in a temporary file, which takes a second scan.
    """
    if not isinstance(frame, pl.LazyFrame):
        yield frame
        return
    schema = frame.collect_schema()
    used = _columns_used(options, schema) or schema.names()[:1]
    rows = frame.select(map(column_named, used))
    # Nulls stand in for the others, so that positions stay the same and errors can suggest their names.
    columns = [
        column_named(each.name) if each.name in used else pl.lit(each).first()
        for each in schema.to_frame().clear(1)
    ]
    first = collect(rows.head(planning.ROWS_THAT_FIT + 1))
    if first.height <= planning.ROWS_THAT_FIT:
        yield first.select(columns)
        return
    del first
    with TemporaryDirectory(prefix="polars-eval-") as folder:
        path = Path(folder, "rows.parquet")
        collect(rows.sink_parquet(path, lazy=True))
        yield pl.scan_parquet(path, glob=False).select(columns)


def widened(frame: Any, options: dict[str, Any], model: IntoColumn) -> tuple[Any, dict[str, Any]]:
    """A long table with a column for each model, in the order of an Enum or the rows, and its options."""
    arguments = arguments_of(options | {"model": model})
    metrics = _metrics(options)
    source = open_source(frame, arguments, metrics)
    source.require(FEATURES["pairs"].of("a long table"))
    spec = source.resolve(arguments, ())
    if spec.example is None:
        cause = f"{arg('model')} is set, but the folds alone do not say which rows are the same example"
        raise ValueError(Problem(cause, f"name the example's columns with {arg('on')}"))
    roles = [name for name in _OF_A_MODEL if options[name] is not None]
    kinds = {"" if isinstance(each, pl.Expr) else each.record.name for each in metrics}
    # Each example counts once in a mean, so its rows can be averaged first.
    may_average = roles == ["value"] and kinds <= {"mean"}
    if source.has(Need.ROWS):
        wide, models, are_single = _pivoted(
            source.rows, spec, _columns_used(options | dict.fromkeys(roles), source.schema), may_average
        )
    else:
        spec = source.resolve_metrics(spec, **accepted(source.resolve_metrics, options))[0]
        wide, of_each, are_single = source.widened(spec, may_average=may_average)
        models = {each.name: [column.expr for column in each.columns] for each in of_each}
    options = options | {
        role: {name: own[index] for name, own in models.items()} for index, role in enumerate(roles)
    }
    if are_single and not spec.folds and "pass_at_k" not in kinds:
        # Each row is an example now, so the exact tests for single rows apply.
        options["on"] = None
    return wide, options


def _pivoted(
    rows: pl.LazyFrame, spec: EvalSpec, shared: list[str], may_average: bool
) -> tuple[Any, dict[str, list[pl.Expr]], bool]:
    """The wide table with the `shared` columns, each model's own, and whether each example has one row."""
    assert spec.model_key
    assert spec.example
    columns = {f" {index}": column for index, column in enumerate(spec.models[0].columns)}
    named = columns | {_MODEL: spec.model_key, _EXAMPLE: spec.example}
    long = collect(
        rows.select(*map(column_named, shared), **{name: each.expr for name, each in named.items()})
    )
    if long.is_empty() or long[_MODEL].has_nulls():
        cause = "holds a null" if long.height else "is empty"
        raise DataError(Problem(f"{spec.model_key} {cause}", "give every row the name of its model"))
    place = [*map(column_named, shared), pl.col(_EXAMPLE)]
    long = long.with_columns(pl.row_index().over(_MODEL, *place).alias(_ROW))
    key = [*place, pl.col(_ROW)]
    if may_average and not _has_even_rows(long, key):
        values = pl.col(*columns).cast(pl.Float64)
        mean = pl.when(~values.has_nulls()).then(values.mean())
        long = long.group_by(_MODEL, *place, maintain_order=True).agg(mean, pl.first(_ROW))
    if not _has_even_rows(long, key):
        raise uneven_rows(spec, shared)
    wide = long.select(key).unique(maintain_order=True)
    models = {}
    names = long[_MODEL].unique(maintain_order=True)
    for name in names.sort() if names.dtype == pl.Enum else names:
        renamed = {old: f"{column.name} ({name})" for old, column in columns.items()}
        models[str(name)] = list(map(column_named, renamed.values()))
        own = long.filter(pl.col(_MODEL) == name).drop(_MODEL).rename(renamed)
        wide = wide.join(own, on=key, how="left", nulls_equal=True, maintain_order="left")
    return wide.drop(_EXAMPLE, _ROW), models, wide[_EXAMPLE].drop_nulls().n_unique() == wide.height


def _has_even_rows(long: pl.DataFrame, key: list[pl.Expr]) -> bool:
    """Whether each model has all of an example's distinct values of `key`, or none."""
    return bool(
        long.select(
            (pl.len().over(_MODEL, _EXAMPLE) == pl.struct(key).n_unique().over(_EXAMPLE)).all()
        ).item()
    )
