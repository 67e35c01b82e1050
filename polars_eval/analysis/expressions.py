"""The user's own aggregating expressions as metrics."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from polars_eval.stats.intervals import Floats
from polars_eval.summary.inputs import Inputs
from polars_eval.summary.narrowing import key_column
from polars_eval.summary.rows import is_given
from polars_eval.summary.sample import Sample


def require_aggregates(inputs: Inputs, expressions: Mapping[str, pl.Expr]) -> None:
    """Refuse an expression that does not give one number for a slice."""
    for name, expr in expressions.items():
        grouped = pl.LazyFrame(schema=inputs.source.schema).group_by(pl.lit(0).alias(" all")).agg(expr)
        dtypes = grouped.collect_schema().dtypes()[1:]
        if len(dtypes) != 1 or not (dtypes[0].is_numeric() or dtypes[0] == pl.Boolean):
            raise TypeError(
                f"the expression `{name}` in `metrics` gives {', '.join(map(str, dtypes))} for a slice, "
                "not one number; end it with an aggregation such as `.mean()`"
            )


def expression_values(
    inputs: Inputs, sample: Sample, expressions: Mapping[str, pl.Expr]
) -> dict[str, Floats]:
    """Each expression over the rows that the sample's model uses. `inputs` are those of the whole table."""
    if not expressions:
        return {}
    model = next(model for model in inputs.models if model.name == sample.coded.tally.model)
    keys = {key_column(place): key.expr for place, key in enumerate(inputs.slicings.keys.values())}
    # Keys are computed before rows are left out, as for the built-in metrics, under names no column has.
    rows = inputs.source.table.with_columns(keys[key].alias(f" {key}") for key in sample.keys)
    rows = rows.filter(is_given(inputs, [model]))
    values = [
        expr.cast(pl.Float64).alias(f" value{place}") for place, expr in enumerate(expressions.values())
    ]
    query = (
        rows.group_by(f" {key}" for key in sample.keys).agg(values) if sample.keys else rows.select(values)
    )
    table = query.collect().rename(str.strip)
    found, slices = np.full((len(values), sample.size), np.nan), sample.slice_of(table)
    found[:, slices] = table.drop(sample.keys).to_numpy().T
    return dict(zip(expressions, found, strict=True))
