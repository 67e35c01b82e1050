"""Count metrics as columns beside the counts of a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval.core.arithmetic import replace_undefined
from polars_eval.core.errors import suggestion
from polars_eval.metrics.confusion import CELLS, ConfusionMetric, Counts
from polars_eval.metrics.records import metric_names
from polars_eval.metrics.requests import IntoMetrics, MetricRequest, metric, parse_metrics
from polars_eval.summary.inputs import Inputs


def count_dtype(inputs: Inputs) -> pl.DataType:
    return pl.Int64() if inputs.weight is None else pl.Float64()


def metric_column(request: MetricRequest) -> pl.Expr:
    """A metric over the columns `tp`, `fp`, `fn` and `tn`."""
    if not isinstance(request.record, ConfusionMetric) or request.average is not None:
        raise ValueError(
            f"the metric `{request.name}` does not follow from one row's tp, fp, fn and tn; "
            "name a metric of counts such as 'f1', or get this one from `evaluate`"
        )
    value = request.record.for_two_classes().formula(Counts.from_columns())
    return replace_undefined(value, request.zero_division).alias(request.name)


def lacking_metrics(expressions: Sequence[pl.Expr], columns: Sequence[str], reader: str) -> list[pl.Expr]:
    """The count metrics that `expressions` name as columns and the table does not have."""

    def lacking(readers: Sequence[pl.Expr]) -> list[str]:
        return sorted({name for expr in readers for name in expr.meta.root_names()}.difference(columns))

    derived = [metric_column(metric(name)) for name in lacking(expressions) if name in metric_names()]
    unknown = [name for name in lacking(expressions) if name not in metric_names()]
    for name in [*unknown, *lacking(derived)]:
        fix = "use one that does without it" if name in CELLS else suggestion(name, columns)
        raise ValueError(f"{reader} reads the column `{name}`, which the table lacks; {fix}")
    return derived


def in_slice(values: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    """`values` with any total or shift in them kept inside one slice."""
    return values.over(keys) if keys else values


@dataclass(frozen=True, eq=False)
class MetricColumns:
    """What `metrics=` adds to a table: count metrics, or the user's expressions over its columns."""

    asked: dict[str, MetricRequest | pl.Expr]

    @classmethod
    def of(cls, metrics: IntoMetrics, default: list[str], own: list[str]) -> "MetricColumns":
        asked = {}
        for name, request in parse_metrics(default if metrics is None else metrics).items():
            if name not in own:
                asked[name] = request
            elif isinstance(request, pl.Expr) or request.record.name != name:
                raise ValueError(
                    f"`metrics` holds `{name}`, which the table already has; give it another name"
                )
        return cls(asked)

    @property
    def schema(self) -> dict[str, pl.DataType]:
        return dict.fromkeys(self.asked, pl.Float64())

    def adder(
        self, counts: Mapping[str, pl.DataType], keys: Sequence[str]
    ) -> Callable[[pl.DataFrame], pl.DataFrame]:
        """Check the metrics against the schema of a table of counts, and give the step that adds them."""
        built_in = [metric_column(entry) for entry in self.asked.values() if isinstance(entry, MetricRequest)]
        users = {name: entry for name, entry in self.asked.items() if isinstance(entry, pl.Expr)}
        known = [*counts, *(name for name in self.asked if name not in users)]
        built_in += lacking_metrics(list(users.values()), known, "an expression in `metrics`")
        last = [in_slice(expr, keys).cast(pl.Float64).fill_nan(None) for expr in users.values()]

        def add(table: pl.DataFrame) -> pl.DataFrame:
            typed = table.lazy().cast(pl.Schema(counts))
            return typed.with_columns(built_in).with_columns(last).collect()

        return add
