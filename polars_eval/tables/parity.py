"""Choosing the thresholds of all slices together, and `tradeoff_table`, which shows what that costs."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from polars_eval.core.arrays import Floats
from polars_eval.core.columns import column_named
from polars_eval.core.errors import DataError
from polars_eval.core.frames import Frame, computed_like, frame_function
from polars_eval.core.options import number
from polars_eval.core.plans import collect
from polars_eval.core.slices import MODEL, SLICING, describe_slice, keys_before, refuse_reserved
from polars_eval.inputs.conversion import result_as_lazy
from polars_eval.metrics.confusion import CELLS
from polars_eval.results.slice_names import CLASS, used_keys
from polars_eval.tables.metric_columns import missing_metric_columns, with_rate_check
from polars_eval.tables.parity_search import Curves
from polars_eval.tables.rule import ParityRate, Rule, require_one_curve_per_slice
from polars_eval.tables.rules import parity

_ROW, _COST = " row", " cost"
_TRADEOFF = dict.fromkeys(("max_gap", "gap", "accuracy"), pl.Float64())
_DEFAULT_STEPS = 20


class JointChoice:
    """A threshold table under a parity rule.

    Attributes:
        keys: The columns that identify a slice.
        fixed: Those of them whose values each have a choice of their own.
    """

    def __init__(self, table: pl.LazyFrame, rule: Rule) -> None:
        assert rule.parity is not None
        columns, self._rates = table.collect_schema().names(), rule.parity.rates
        self.keys = keys_before(columns, "threshold", "`pe.threshold_table`")
        self.fixed = [key for key in self.keys if key in (SLICING, MODEL, CLASS)]
        if self.fixed == self.keys:
            raise ValueError(
                "the table has no slices between which rates could differ; pass `by=` to `threshold_table`, "
                f"with a key that is not called `{MODEL}` or `{CLASS}`"
            )
        read = [*map(pl.col, (*self._rates, *CELLS)), rule.objective]
        derived = missing_metric_columns(read, columns, f"the rule {rule.description}")
        table = with_rate_check(table, read, self.keys)
        self._table = table.with_columns(*derived, -rule.objective.cast(pl.Float64).alias(_COST))

    def groups(self) -> Iterator[tuple[pl.DataFrame, pl.DataFrame, Curves | None]]:
        """For each value of `fixed`: its slices, the points of those that have rows, and their curves."""
        rows, keys = collect(self._table), list(map(column_named, self.keys))
        collect(require_one_curve_per_slice(rows.filter(threshold=np.inf).lazy(), self.keys), is_small=True)
        has_rows = pl.any_horizontal(pl.col(CELLS) > 0) & pl.col("threshold").is_not_null()
        in_order = (
            pl.col(_ROW).filter(has_rows).sort_by(pl.col("threshold").filter(has_rows), descending=True)
        )
        slices = rows.with_row_index(_ROW).group_by(keys, maintain_order=True).agg(in_order)
        for own in slices.partition_by(self.fixed) if self.fixed else [slices]:
            lists = own[_ROW].filter(own[_ROW].list.len() > 0)
            points = rows[lists.explode()] if len(lists) else rows.clear()
            for rate in self._rates:
                lacking = points.filter(pl.col(rate).fill_nan(None).is_null())
                if lacking.height:
                    which = describe_slice(used_keys(lacking.select(keys).row(0, named=True)))
                    raise DataError(
                        f"the slice {which} has no {'negatives' if rate == 'fpr' else 'positives'}, so its "
                        f"`{rate}` is undefined; merge it with another slice, or leave it out"
                    )
            rates = np.array([points[rate].to_numpy() for rate in self._rates], np.float64)
            curves = (
                Curves(rates, points[_COST].to_numpy(), lists.list.len().to_list()) if len(lists) else None
            )
            yield own.drop(_ROW), points, curves

    def chosen(self, max_gap: float) -> pl.DataFrame:
        """Each slice with its chosen row, which is null if the gap cannot be met."""
        parts = [pl.DataFrame(schema=self._table.collect_schema())]
        for slices, points, curves in self.groups():
            found = curves.within(max_gap) if curves else None
            rows = points.clear() if found is None else points[found]
            on = list(map(column_named, self.keys))
            parts.append(slices.join(rows, on=on, how="left", nulls_equal=True, maintain_order="left"))
        return pl.concat(parts, how="diagonal")


def _gap_and_accuracy(curves: Curves, max_gap: float, sizes: Floats) -> tuple[float, float]:
    """`sizes` has the sum of the counts at each point."""
    found = curves.within(max_gap)
    if found is None:
        return np.nan, np.nan
    return np.ptp(curves.rates[:, found], axis=1).max(), 1 - curves.costs[found].sum() / sizes[found].sum()


@frame_function
def tradeoff_table(
    table: object, rates: ParityRate | Sequence[ParityRate], *, gaps: Iterable[float] | None = None
) -> Frame:
    """The best accuracy that a threshold for each slice can give, at each of several limits on their gap.

    Each row is the result of `rules.parity`. Both the gap and the accuracy look better than they are on the
    data that the thresholds were chosen from.

    Parameters
    ----------
    table
        The result of `threshold_table`, with `by`.
    rates
        The rate that must be similar in all slices: "selection_rate", "tpr", "fpr", or a list of two.
    gaps
        The limits to try, each from 0 to 1. By default they go in 20 equal steps from 0 to the gap of the
        most accurate thresholds.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each limit. `slicing`, `model` and `class` come first if the table has them. Then come
        `max_gap` (the limit), `gap` (the widest difference in a rate that the chosen thresholds leave) and
        `accuracy` (over all slices). The last two are null if no thresholds meet the limit.

        The result is a LazyFrame if `table` is one.

    Raises
    ------
    ValueError
        If `rates` or `gaps` is invalid, or `table` has no slices or lacks a count.
    DataError
        If a slice lacks the class that a rate needs. A lazy result raises this when it is collected.

    Examples
    --------
    >>> frame = {"g": ["a", "a", "b", "b"], "y": [1, 1, 1, 0], "s": [0.9, 0.7, 0.6, 0.1]}
    >>> table = pe.threshold_table(frame, "y", "s", by="g")
    >>> pe.tradeoff_table(table, "selection_rate", gaps=[0, 0.5]).rows()
    [(0.0, 0.0, 0.75), (0.5, 0.5, 1.0)]
    """
    lazy = result_as_lazy(table, "table", ["threshold"])
    choice = JointChoice(lazy, parity(rates, 1))
    refuse_reserved(choice.fixed, _TRADEOFF)
    if gaps is not None and not isinstance(gaps, Iterable):
        raise TypeError(f"`gaps` is {gaps!r}; pass a list of limits, such as [0.05, 0.1]")
    given = None if gaps is None else [number("gaps", gap, 0, 1) for gap in gaps]
    if given == []:
        raise ValueError("`gaps` is empty; pass at least one limit, or leave it out")
    schema = {key: lazy.collect_schema()[key] for key in choice.fixed} | _TRADEOFF

    def compute() -> pl.DataFrame:
        parts = [pl.DataFrame(schema=schema)]
        for slices, points, curves in choice.groups():
            if curves is not None:
                sizes = points.select(CELLS).sum_horizontal().to_numpy()
                widest, _ = _gap_and_accuracy(curves, 1, sizes)
                tried = given or np.unique(np.linspace(0, widest, _DEFAULT_STEPS + 1)).tolist()
                rows = [(gap, *_gap_and_accuracy(curves, gap, sizes)) for gap in tried]
                found = pl.DataFrame(rows, _TRADEOFF, orient="row").fill_nan(None)
                parts.append(found.with_columns(slices[key].gather([0] * len(rows)) for key in choice.fixed))
        return pl.concat(parts, how="diagonal")

    return computed_like(table, compute, schema)
