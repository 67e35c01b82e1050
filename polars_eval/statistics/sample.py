"""The aggregated cells of some slices, as arrays for use inside a kernel."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.core.arrays import Floats, Indices, quotient, representatives, sum_by
from polars_eval.core.caching import cached_property
from polars_eval.core.errors import DataError
from polars_eval.core.plans import select_in_kernel
from polars_eval.inference.clusters import Clusters, ClustersOfCells, ClustersWithCopies, numbered
from polars_eval.inference.design import Design
from polars_eval.inference.influence import WEIGHT, Influence
from polars_eval.inference.strata import Strata
from polars_eval.inference.units import CellUnits, Units
from polars_eval.metrics.requests import MetricRequest
from polars_eval.spec.spec import EvalSpec, Inputs, inputs_read
from polars_eval.statistics.products import LEFT, PRODUCTS, summed_units

# For a model that is compared with each other one on the rows that both have, whether it has the row.
GIVEN = "given"
# The `Inputs` that are null in a cell's rows.
NULLS = "nulls"
# The true label of a cell's rows, also where they are left out and `true` is null.
TRUTH = "truth"
# The `Inputs` whose metrics a cell is for, where an engine has aggregated separately for each.
READING = "reading"
# Where each pair of n models has cells of its own, n times the old model's index plus the new one's.
PAIR = "pair"
# Where examples count once: the number of observations in a cell, and the number of examples that they make.
OBSERVATIONS, EXAMPLES = "observations", "examples"
# A cell's stratum, as text, and the number of rows or clusters that the stratum has in the whole table.
STRATUM, STRATUM_SIZE = "stratum", "stratum_size"
# The number of equal clusters that a cell's `cluster` stands for, each of which has an equal part of it.
COPIES = "copies"

Shared = TypeVar("Shared")
_SAME_FOR_ALL_MODELS = ("slices", "weight", "sum_w2", "total_weight", "n", "n_missing", "n_effective")


def of_model(column: str, index: int) -> str:
    """The name that a column of one model has in cells that hold several paired models."""
    return f"{index}/{column}"


def of_any_model(spec: EvalSpec, columns: Collection[str], part: str) -> list[str]:
    """Those of the columns that hold this part of the counts, for the only model or for paired ones."""
    names = (part, *(of_model(part, index) for index in range(len(spec.models))))
    return [name for name in names if name in columns]


def columns_called(columns: Iterable[str], *parts: str) -> list[str]:
    """Those of the columns that are one of these parts, of any of several paired models."""
    return [name for name in columns if name.rpartition("/")[2] in parts]


def lacks(nulls: pl.Expr, inputs: Inputs) -> pl.Expr:
    """Whether the rows of a cell with these `nulls` are left out of a metric that reads these inputs."""
    return ((nulls.cast(pl.Int8) & int(inputs)) > 0).fill_null(True)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """The cells of some slices. Their labels are Booleans, or class numbers from 0.

    Attributes:
        spec: The resolved arguments of the call.
        table: All cells. `slice` is the index of a cell's slice among the `n_slices`, `true` is null where
            rows were left out, and without a column `rows` each cell is one row.
        n_slices: The number of slices.
        classes: The classes that the numbers stand for.
        seed: The seed of resampled intervals.
        prefix: For one of several paired models, the prefix that was removed from its column names.
    """

    spec: EvalSpec
    table: pl.DataFrame
    n_slices: int
    classes: pl.Series
    seed: int = 0
    prefix: str = ""
    _shared: dict[object, Any] = field(default_factory=dict, init=False)

    def shared(self, make: Callable[["Sample"], Shared]) -> Shared:
        """`make(self)`, computed once for all metrics."""
        if make not in self._shared:
            self._shared[make] = make(self)
        found: Shared = self._shared[make]
        return found

    def read_by(self, request: MetricRequest | pl.Expr) -> "Sample":
        """The sample of one metric, in which the rows that lack one of its inputs are left out."""
        if not self._null_markers:
            return self
        inputs = inputs_read(request, self.spec)
        if READING not in self.table.columns:
            # Metrics that lose the same rows share one sample, and with it their sort of the scores.
            inputs &= self._null_inputs
            if not inputs:
                return self
        if inputs not in self._shared:
            self._shared[inputs] = replace(self, table=self._without_rows_that_lack(inputs))
        found: Sample = self._shared[inputs]
        return found

    @cached_property
    def _null_markers(self) -> list[str]:
        return of_any_model(self.spec, set(self.table.columns), NULLS)

    @cached_property
    def _null_inputs(self) -> int:
        of_models = self.table.select(pl.col(self._null_markers).cast(pl.Int8).bitwise_or().fill_null(0))
        return int(np.bitwise_or.reduce(of_models.row(0)))

    def _without_rows_that_lack(self, inputs: Inputs) -> pl.DataFrame:
        if READING in self.table.columns:
            return self.table.filter(pl.col(READING) == inputs).drop(READING)
        has_inputs = [~lacks(pl.col(name), inputs) for name in self._null_markers]
        if names := of_any_model(self.spec, self.table.columns, GIVEN):
            given = dict(zip(names, has_inputs, strict=True))
            return self.table.with_columns(pl.when(pl.any_horizontal(has_inputs)).then("true"), **given)
        return self.table.with_columns(pl.when(has_inputs).then("true"))

    def of_model(self, index: int) -> "Sample":
        """The sample of one model, from cells that hold several paired models."""
        prefix = of_model("", index)
        own = {name: name.removeprefix(prefix) for name in self.table.columns if name.startswith(prefix)}
        sample = replace(self, table=self.table.rename(own), prefix=prefix)
        # Which cells count, and how much, is the same for all models.
        sample.__dict__.update({name: getattr(self, name) for name in _SAME_FOR_ALL_MODELS})
        if self.used is not self.table:
            sample.__dict__["used"] = self.used.rename(own)
        return sample

    @property
    def has_unit_weights(self) -> bool:
        return {"rows", "weight"}.isdisjoint(self.used.columns)

    @property
    def needs_influence(self) -> bool:
        """Whether clusters, strata or a paired test will read the influence of each cell."""
        return bool(self.prefix) or not {"cluster", LEFT, STRATUM}.isdisjoint(self.table.columns)

    @cached_property
    def used(self) -> pl.DataFrame:
        """The cells of the rows that were not left out."""
        used = self.table.drop_nulls("true") if self.table["true"].has_nulls() else self.table
        # Cells that have `OBSERVATIONS`, and those that have lost their examples, are weighted already.
        if self.spec.weighs_examples and "example" in used.columns and OBSERVATIONS not in used.columns:
            weight = used["weight"].to_numpy() if "weight" in used.columns else 1.0
            shared = pl.Series("weight", weight / self._example_sizes(used)).fill_nan(0.0)
            used = used.with_columns(shared, pl.Series(OBSERVATIONS, self.rows_in(used)))
            if self.spec.has_sampling_weights:
                # The rows of an example count as copies of one row, until the design says how they differ.
                used = used.with_columns(sum_w2=shared * weight)
        return used

    def _example_sizes(self, rows: pl.DataFrame) -> Floats:
        """For each of these rows, the number of observations that its example has among them in its slice."""
        examples = representatives(rows["example"], rows["slice"].to_numpy() if self.n_slices > 1 else None)
        return sum_by(examples, self.rows_in(rows))[examples]

    @property
    def has_examples(self) -> bool:
        return self.spec.weighs_examples and bool({"example", EXAMPLES} & set(self.table.columns))

    @cached_property
    def examples(self) -> tuple[Floats, Floats]:
        """The number of examples in each slice, and of missing ones. An example may be missing in part."""
        table = self.table
        if EXAMPLES not in table.columns:
            known = table.drop_nulls("example")
            table = pl.concat([known, table.filter(pl.col("example").is_null())])
            # A row without an example is missing, and counts as an example of its own.
            parts = self.rows_in(table).copy()
            parts[: known.height] /= self._example_sizes(known)
            table = table.with_columns(pl.Series(EXAMPLES, parts))
        slices, parts = table["slice"].to_numpy(), table[EXAMPLES].fill_nan(0.0).to_numpy()
        is_missing = table["true"].is_null().to_numpy()
        return sum_by(slices, parts, self.n_slices), sum_by(slices, parts * is_missing, self.n_slices)

    @cached_property
    def cells(self) -> pl.DataFrame:
        """The cells that affect a value. A row of weight 0 counts in `n`, but in nothing else."""
        return self.used.filter(pl.col("weight") > 0) if "weight" in self.used.columns else self.used

    def column(self, name: str) -> NDArray[Any]:
        return self.cells[name].to_numpy()

    @cached_property
    def slices(self) -> Indices:
        return self.column("slice")

    @cached_property
    def weight(self) -> Floats:
        return self.column("weight") if "weight" in self.used.columns else self.rows_in(self.cells)

    @cached_property
    def sum_w2(self) -> Floats:
        """The sum of each cell's squared sampling weights, or else its number of observations."""
        if "sum_w2" in self.used.columns:
            return self.column("sum_w2")
        return self.weight**2 if self.spec.has_sampling_weights else self.weight

    def rows_in(self, cells: pl.DataFrame) -> Floats:
        """The number of observations in each of these cells."""
        if OBSERVATIONS in cells.columns:
            return cells[OBSERVATIONS].to_numpy()
        if "rows" not in cells.columns and not self.spec.frequency:
            return np.broadcast_to(1.0, cells.height)
        return cells["weight" if self.spec.frequency else "rows"].cast(pl.Float64).to_numpy()

    def total(self, values: NDArray[Any]) -> Floats:
        """The sum over each slice of a value for each of `cells`."""
        return sum_by(self.slices, values, self.n_slices)

    def variance(self, influence: Floats) -> Floats:
        """The variance of a value in each slice, from its influence in each cell, for independent rows."""
        return self._rows.variance(Influence.of_cells(influence))

    @property
    def _rows(self) -> CellUnits:
        return CellUnits(self.n_slices, self.slices, None if self.has_unit_weights else self.sum_w2)

    def of_cells(self, values: Floats) -> Floats:
        """Repeat a value of each slice for each of its `cells`. For a single slice this uses no memory."""
        return np.broadcast_to(values, self.slices.shape) if self.n_slices == 1 else values[self.slices]

    def _count(self, cells: pl.DataFrame) -> Floats:
        return sum_by(cells["slice"].to_numpy(), self.rows_in(cells), self.n_slices)

    @cached_property
    def total_weight(self) -> Floats:
        total = self.total(self.weight)
        # Formulas and variances multiply up to eight totals, which must neither overflow nor round to 0.
        if ((total > 1e30) | ((total > 0) & (total < 1e-30))).any():
            raise DataError(
                f"{self.spec.weight} holds weights that sum to more than 1e30 or less than 1e-30 in a slice, "
                "which cannot be multiplied safely; divide them by their mean"
            )
        return total

    @cached_property
    def n(self) -> Floats:
        return self._count(self.used) if self.spec.has_weights else self.total_weight

    @cached_property
    def n_missing(self) -> Floats:
        return np.zeros(self.n_slices) if self.used is self.table else self._count(self.table) - self.n

    @cached_property
    def n_effective(self) -> Floats:
        """Kish's effective sample size: the number of equally weighted rows that would be as informative."""
        weight = self.total_weight
        return quotient(weight**2, self.total(self.sum_w2) if self.spec.has_sampling_weights else weight)

    def four_counts(self) -> tuple[Floats, Floats, Floats]:
        """For two classes, the rows, the weight and `sum_w2`, each by cell (tp, fp, fn, tn) and slice."""
        return self.shared(_four_counts)

    @cached_property
    def outcomes(self) -> Indices:
        """For two classes, which of tp, fp, fn and tn each cell is, from 0."""
        return _outcomes(self.cells)

    def groups(self, column: str) -> Indices:
        """For each cell, the index of one representative of the cells with its slice and `column` value."""
        return representatives(self.cells[column], self.slices if self.n_slices > 1 else None)

    @cached_property
    def design(self) -> Design:
        rows: Units = self._rows
        clusters: Clusters | None = None
        if PRODUCTS in self.table.columns:
            rows, clusters = summed_units(self.n_slices, self.table, self.cells)
        elif COPIES in self.table.columns:
            clusters = ClustersWithCopies.of_cells(self.clusters("cluster"), self.column(COPIES))
        elif "cluster" in self.table.columns:
            clusters = self.clusters("cluster")
            if self.spec.weighs_examples:
                rows = CellUnits(self.n_slices, self.slices, self.weight**2 / self.rows_in(self.cells))
        assumed = self._rows if self.spec.weighs_examples else None
        return Design(rows, self.weight, assumed, clusters, self.strata, self.spec.has_sampling_weights)

    @cached_property
    def strata(self) -> Strata | None:
        if STRATUM not in self.table.columns:
            return None
        firsts, parts = numbered(self.groups(STRATUM))
        return Strata(
            self.n_slices, self.slices[firsts], self.column(STRATUM_SIZE)[firsts], parts, self._term
        )

    def _term(self, name: str) -> Floats:
        return self.weight if name == WEIGHT else self.column(name)

    def clusters(self, column: str) -> ClustersOfCells:
        """The clusters that the values of a column make within each slice."""
        return ClustersOfCells.of(self.n_slices, self.slices, self.groups(column), self.weight)

    def aggregate(self, table: pl.DataFrame, **values: pl.Expr) -> dict[str, Floats]:
        """Aggregations by a table's `slice` column, as arrays with NaN for null and for absent slices."""
        found = {name: np.full(self.n_slices, np.nan) for name in values}
        if table.height:
            floats = [expr.cast(pl.Float64).alias(name) for name, expr in values.items()]
            if self.n_slices == 1:
                result, slices = select_in_kernel(table, *floats), np.zeros(1, np.int64)
            else:
                result = table.lazy().group_by("slice").agg(floats).collect(engine="in-memory")
                slices = result["slice"].to_numpy()
            for name, array in found.items():
                array[slices] = result[name].to_numpy()
        return found

    def within(self, values: pl.Expr) -> pl.Expr:
        """`values` as a window over each slice, so that any total in them is that of the slice."""
        return values.over("slice") if self.n_slices > 1 else values


def _outcomes(cells: pl.DataFrame) -> Indices:
    true, predicted = (cells[side].cast(pl.UInt8).to_numpy() for side in ("true", "pred"))
    return np.asarray(3 - true - 2 * predicted, np.int64)


def _four_counts(sample: Sample) -> tuple[Floats, Floats, Floats]:
    def summed(slices: Indices, outcomes: Indices, values: Floats) -> Floats:
        return sum_by(slices * 4 + outcomes, values, 4 * sample.n_slices).reshape(-1, 4).T

    if sample.has_unit_weights:
        true, predicted = sample.column("true"), sample.column("pred")
        tp, positives, selected = map(sample.total, (true & predicted, true, predicted))
        weight = np.stack([tp, selected - tp, positives - tp, sample.n - positives - selected + tp])
    else:
        weight = summed(sample.slices, sample.outcomes, sample.weight)
    if not sample.spec.has_uneven_observations:
        return weight, weight, weight
    rows = summed(sample.used["slice"].to_numpy(), _outcomes(sample.used), sample.rows_in(sample.used))
    return rows, weight, summed(sample.slices, sample.outcomes, sample.sum_w2)


def apply_formula(formula: pl.Expr, **columns: NDArray[Any]) -> Floats:
    """Evaluate a Polars expression on arrays of one shape, which are passed by column name."""
    shape = next(iter(columns.values())).shape
    table = pl.DataFrame([pl.Series(name, values.ravel()) for name, values in columns.items()])
    return select_in_kernel(table, formula).to_series().cast(pl.Float64).to_numpy().reshape(shape)
