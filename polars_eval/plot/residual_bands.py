"""The errors of a regression against its predictions."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from polars_eval.core import guards
from polars_eval.core.arithmetic import weighted_mean
from polars_eval.core.arrays import sum_runs
from polars_eval.core.columns import IntoColumn
from polars_eval.core.frames import EagerTable
from polars_eval.core.groups import GroupChunk, GroupResults, gather_groups, map_groups
from polars_eval.core.ordering import descending_order
from polars_eval.core.plans import collect
from polars_eval.core.runs import index_in_run, runs
from polars_eval.core.slices import MODEL, By, key_column
from polars_eval.inputs.conversion import as_lazy
from polars_eval.metrics.row_loss import read_numbers
from polars_eval.plot.channels import number_axis
from polars_eval.plot.chart import draw, wide_panels
from polars_eval.plot.histogram import bin_count
from polars_eval.plot.layers import Layer, guide
from polars_eval.plot.series import read_series
from polars_eval.plot.style import BLUE, Chart
from polars_eval.spec.arguments import Arguments, resolve_spec
from polars_eval.spec.spec import EvalSpec, Model

_QUANTILES = {"lowest": 0.05, "low": 0.25, "high": 0.75, "highest": 0.95}
# Rounding in a running sum over thousands of bins must not decide whether it reaches a quantile.
_ROUNDING = 1e-9
_READ = ("predicted", "residual", "weight")
_COLUMNS = dict.fromkeys(("bin", "n"), pl.Int64()) | dict.fromkeys(
    ("predicted", "residual", *_QUANTILES), pl.Float64()
)


def _bands(chunk: GroupChunk, bins: int, *, is_weighted: bool) -> GroupResults:
    """The `_COLUMNS` of some slices, whose bins hold equal numbers of rows. Equal predictions share a bin."""
    slices, sizes = chunk.index, chunk.sizes
    predicted, residual, weight = (chunk.rows[name].to_numpy() for name in _READ)
    order, negated = descending_order(-predicted, slices)
    n_lower = np.maximum(index_in_run(slices) - index_in_run(negated), 0)
    bin_index = n_lower * np.sqrt(sizes).astype(np.int64).clip(1, bins)[slices] // sizes[slices]
    starts, n = runs(slices * bins + bin_index)
    residual, weight = residual[order], weight[order]
    total = sum_runs(weight, n)
    means = -sum_runs(weight * negated, n) / total, sum_runs(weight * residual, n) / total

    order, negated = descending_order(-residual, np.repeat(np.arange(len(n)), n))
    levels = np.array([*_QUANTILES.values()])[:, None]
    if is_weighted:
        # The first residual at which the shares of a bin's rows reach the level.
        running = np.append(0.0, np.cumsum(weight[order] / np.repeat(total, n)))
        quantiles = -negated[np.searchsorted(running, running[starts] + levels - _ROUNDING) - 1]
    else:
        below, fraction = np.divmod(levels * (n - 1), 1)
        lower = starts + below.astype(np.int64)
        quantiles = -negated[lower] - fraction * (negated[lower + (fraction > 0)] - negated[lower])
    table = pl.DataFrame([bin_index[starts], n, *means, *quantiles], _COLUMNS, orient="col")
    return table, np.bincount(slices[starts], minlength=len(sizes))


def _binned(rows: pl.LazyFrame, spec: EvalSpec, model: Model, bins: int) -> pl.DataFrame:
    """The mean and quantiles of one model's residuals, for each slice and each bin of predictions."""
    if model.prediction is None:
        raise TypeError("`y_pred` is None; pass the column of predicted numbers")
    truth, prediction, checks = read_numbers(spec.require_truth("`pe.plot.residuals`"), model.prediction)
    slicings, (weights, of_weights) = spec.slicings, guards.weights(spec.weight)
    rows = rows.select(
        *(key.expr.alias(key_column(index)) for index, key in enumerate(slicings.keys.values())),
        predicted=prediction.expr,
        residual=guards.guard_rows(truth.expr - prediction.expr, [*checks, *of_weights]),
        weight=1.0 if weights is None else weights,
    ).filter(pl.col("residual").is_not_null(), pl.col("weight") > 0)
    bands = partial(_bands, bins=bins, is_weighted=weights is not None)

    def of_slicing(names: Sequence[str]) -> pl.DataFrame:
        keys = slicings.columns_of(names)
        table = map_groups(gather_groups(rows, keys, _READ), bands, _COLUMNS, keys=keys, lists=_READ)
        return collect(table.sort(*keys, "bin")).rename(dict(zip(keys, names, strict=True)))

    table = slicings.stack(map(of_slicing, slicings.sets)).select(
        pl.selectors.by_name(*slicings.schema, *_COLUMNS)
    )
    return table.insert_column(0, pl.lit(model.name).alias(MODEL)) if spec.several else table


def residuals(
    frame: EagerTable | pl.LazyFrame,
    y_true: IntoColumn,
    y_pred: IntoColumn | Sequence[IntoColumn] | Mapping[str, IntoColumn],
    *,
    by: By = None,
    sample_weight: IntoColumn | None = None,
    bins: int = 20,
) -> Chart:
    """Truth minus prediction against the prediction, in bins, so that any number of rows can be drawn.

    The line is the mean residual, which stays near 0 for an unbiased model. Its sign is the opposite of
    `mean_error`. The bands contain the middle 50% and 90% of the rows.

    Parameters
    ----------
    frame
        The data: a Polars, pandas or Arrow table, or a dict of arrays.
    y_true
        The column of true numbers, as a name or an expression.
    y_pred
        The column of predicted numbers. For several models, pass a list of columns or a mapping of model name
        to column.
    by
        The columns or expressions to group the rows by. Each group is called a slice. Use `grouping_sets` or
        `cube` for several groupings at once.
    sample_weight
        The column that holds each row's weight. The line and the bands are weighted, and the bins are not.
    bins
        The largest number of equally sized bins. A slice of n rows gets at most √n bins.

    Returns
    -------
    Chart
        An Altair chart with a panel for each slice and model.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or `by` has a `rolling` window.
    TypeError
        If an argument or a column has the wrong type.
    DataError
        If the data holds a value that cannot be evaluated, such as a NaN prediction.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> pe.plot.residuals(frame, "y", "p")
    alt.LayerChart(...)
    """
    bins, arguments = (
        bin_count(bins),
        Arguments(y_true=y_true, y_pred=y_pred, by=by, sample_weight=sample_weight),
    )
    rows = as_lazy(frame, used=arguments.columns)
    spec = resolve_spec(rows.collect_schema(), arguments, _COLUMNS)
    spec.slicings.refuse_windows(
        "each slice is a panel of its own rows", "slice by whole periods, such as months"
    )
    table = pl.concat(_binned(rows, spec, model, bins) for model in spec.models)
    bands = read_series(table, list(_COLUMNS), "`pe.plot.residuals`")
    bands = bands.worst(weighted_mean(pl.col("residual").abs(), pl.col("n")))
    tooltip = {"n": "Rows", "predicted": "Mean prediction", "residual": "Mean residual"}
    tooltip |= {name: f"{level:.0%} quantile" for name, level in _QUANTILES.items()}
    # A band over a single bin has no area, so it needs an outline to be visible.
    band = partial(Layer, "area", fillOpacity=0.15, stroke=BLUE, strokeOpacity=0.3, strokeWidth=1)
    layers = [
        band(y="lowest", y2="highest"),
        band(y="low", y2="high"),
        guide("y", "_zero"),
        Layer("line"),
        Layer("circle", size=24, opacity=1, tooltip=tooltip),
    ]
    return draw(
        bands,
        bands.rows.with_columns(_zero=0),
        layers,
        "Residuals",
        ["Line: the mean. Bands: the middle 50% and 90% of the rows"],
        # Slices of a forecast often differ in size by orders of magnitude, whereas models share a scale.
        own_scales=["x", "y"] if spec.slicings.keys else [],
        x=number_axis("predicted", "Prediction", zero=False),
        y=number_axis("residual", "Truth minus prediction"),
        **wide_panels(bands),
    )
