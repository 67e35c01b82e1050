"""Choosing one row of a threshold table for each slice."""

import polars as pl

from polars_eval.core.errors import suggestion
from polars_eval.core.frames import Frame, as_lazy, frame_function, result_like
from polars_eval.core.slices import keys_before
from polars_eval.metrics.confusion import CELLS
from polars_eval.metrics.records import metric_names
from polars_eval.metrics.requests import metric
from polars_eval.tables.columns import metric_column
from polars_eval.tables.rule import Rule

# Two fractions that are equal can differ in their last bits.
_TIE = 1e-14


def _lacking_columns(rule: Rule, columns: list[str]) -> list[pl.Expr]:
    """The count metrics that the rule names as columns and the table does not have."""
    expressions = [rule.merit] if rule.subject_to is None else [rule.merit, rule.subject_to]
    named = {name for expr in expressions for name in expr.meta.root_names()} - set(columns)
    derived = [metric_column(metric(name)) for name in sorted(named) if name in metric_names()]
    read = named.difference(metric_names()) | {name for expr in derived for name in expr.meta.root_names()}
    for name in sorted(read - set(columns)):
        fix = "use a rule that does without it" if name in CELLS else suggestion(name, columns)
        raise ValueError(
            f"the rule {rule.description} reads the column `{name}`, which the table lacks; {fix}"
        )
    return derived


@frame_function
def choose_threshold(table: object, rule: Rule, *, all_ties: bool = False) -> Frame:
    """Keep the row of a threshold table that `rule` picks, for each slice and model.

    Among equally good rows it takes the highest threshold, or with `all_ties` every one. A slice where no row
    qualifies gets a row of nulls. Choose on validation data, and pass the result as `threshold=` to
    `evaluate` on test data: judged on the rows that chose it, a threshold looks better than it is.

    >>> table = pe.threshold_table({"y": [1, 0, 1, 0], "s": [0.9, 0.7, 0.6, 0.1]}, "y", "s")
    >>> table.pipe(pe.choose_threshold, pe.rules.min_tpr(0.9)).select("threshold", "tpr", "fpr").rows()
    [(0.6, 1.0, 0.5)]
    """
    if not isinstance(rule, Rule):
        raise TypeError(f"`rule` is {rule!r}; pass one from `pe.rules`, such as `pe.rules.min_tpr(0.9)`")
    lazy = as_lazy(table, "table")
    schema = lazy.collect_schema()
    keys = keys_before(schema.names(), "threshold", "`pe.threshold_table`")
    derived = _lacking_columns(rule, schema.names())

    def in_slice(values: pl.Expr) -> pl.Expr:
        return values.over(keys) if keys else values

    def choose() -> pl.DataFrame:
        rows = lazy.collect()
        merit, meets = (
            pl.col(" merit"),
            pl.lit(True) if rule.subject_to is None else in_slice(rule.subject_to),
        )
        judged = rows.with_columns(derived).with_columns(
            in_slice(rule.merit).cast(pl.Float64).alias(" merit")
        )
        left = judged.filter(meets & merit.is_not_nan())
        if rule.confirm is not None:
            left = left.filter(rule.confirm(left))
        best = in_slice(merit.max())
        left = left.filter((merit == best) | (merit >= best - _TIE * best.abs())).sort(
            "threshold", descending=True
        )
        if not all_ties:
            left = left.unique(keys, keep="first", maintain_order=True) if keys else left.head(1)
        if not keys:
            return left if left.height else left.clear(1)
        slices = rows.select(keys).unique(maintain_order=True)
        return slices.join(left, on=keys, how="left", nulls_equal=True, maintain_order="left_right")

    return result_like(table, choose, schema)
