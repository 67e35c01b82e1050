"""The cells of one slicing as a lazy plan, and running kernels on its slices."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import polars as pl

from polars_eval.core.caching import cached_property
from polars_eval.core.groups import GroupChunk, GroupResults, gather_groups, map_groups
from polars_eval.core.plans import Schema, require_totals, with_height
from polars_eval.core.slices import MODEL
from polars_eval.spec.spec import EvalSpec, classes_of
from polars_eval.statistics.counts.class_counts import require_room
from polars_eval.statistics.counts.label_counts import with_label_numbers, with_outcomes
from polars_eval.statistics.sample import NULLS, TRUTH, Sample, columns_called, of_any_model

# The column with the length of the Lists of class scores.
WIDTH = "width"
# The width of a row in which the Lists of paired models differ in length.
MIXED_WIDTHS = 0
_CLASSES, _N_SLICES = "classes", "n_slices"


def label_columns(columns: list[str]) -> list[str]:
    return columns_called(columns, "true", "pred")


def distinct_labels(columns: Iterable[pl.Expr]) -> pl.Expr:
    """The labels that occur in any of the columns, in order."""
    return reduce(pl.Expr.append, (each.unique() for each in columns)).drop_nulls().unique().sort()


def _with_stand_in_labels(table: pl.DataFrame, labels: list[str], markers: list[str]) -> pl.DataFrame:
    """Fill the null labels of the rows that are kept for metrics that do not read them.

    The other label of the row stands in where it can, so that no class seems to occur that does not.
    """
    if not markers or not any(table[name].has_nulls() for name in labels):
        return table
    dtype, is_kept = table.schema["true"], pl.any_horizontal(pl.col(markers).is_not_null())
    blank = pl.lit([] if dtype == pl.List else 0).cast(dtype)
    others = labels if dtype.is_integer() else []
    return table.with_columns(pl.when(is_kept).then(pl.coalesce(name, *others, blank)) for name in labels)


@dataclass(frozen=True, eq=False)
class Slices:
    """The cells of one slicing. `keys` are the columns that identify a slice. Cells need not be unique.

    `gatherer` optionally has a faster way to gather the same cells into one sorted row for each slice. If
    the slices overlap, `distinct_cells` has each row of the table once.
    """

    spec: EvalSpec
    cells: pl.LazyFrame
    keys: list[str]
    gatherer: Callable[[], pl.LazyFrame] | None = None
    distinct_cells: pl.LazyFrame | None = None

    @cached_property
    def value_columns(self) -> list[str]:
        """The columns that are not keys of any slicing."""
        keys = {MODEL, *self.keys, *self.spec.key_columns}
        return [name for name in self.cells.collect_schema() if name not in keys]

    @cached_property
    def labels(self) -> list[str]:
        """The columns of the true labels and of each model's predicted ones."""
        return ["true", *of_any_model(self.spec, self.value_columns, "pred")]

    @property
    def _is_multilabel(self) -> bool:
        return self.spec.task == "multilabel"

    def gather(self) -> pl.LazyFrame:
        """One row for each slice, sorted, with its cells as lists.

        Without keys, an empty table is one slice.
        """
        if self.gatherer:
            gathered = self.gatherer()
        else:
            gathered = gather_groups(self.cells, self.keys, self.value_columns)
            gathered = gathered.sort(self.keys) if self.keys else gathered
        if self.keys == [MODEL]:
            models = pl.LazyFrame({MODEL: range(len(self.spec.models))}, schema={MODEL: pl.UInt32})
            return models.join(gathered, on=MODEL, how="left", maintain_order="left")
        return gathered

    def with_count(self, gathered: pl.LazyFrame) -> pl.LazyFrame:
        """Add `n_slices`, the number of slices that are computed for each model."""
        n_models = len(self.spec.models) if MODEL in self.keys else 1
        return with_height(gathered, _N_SLICES).with_columns(pl.col(_N_SLICES) // n_models)

    def with_classes(self, gathered: pl.LazyFrame, most: int | None = None) -> pl.LazyFrame:
        """Add the classes of the whole table to each slice, unless they are known without the data.

        With `most`, only that many are listed. For Lists of class scores, only their number is added.
        """
        classes = classes_of(self.spec)
        if classes.known is not None:
            return gathered
        if classes.listed:
            return gathered.with_columns(pl.col(WIDTH).list.max().max().fill_null(1).alias(_CLASSES))
        # A class that lost all its rows is still listed, but does not count towards the `most`.
        lost = [TRUTH] if most is None and TRUTH in self.value_columns else []
        labels = [pl.col(name).explode() for name in [*self.labels, *lost]]
        found = distinct_labels(each.explode() if self._is_multilabel else each for each in labels)
        if self._is_multilabel:
            # An average includes the labels that a slice lacks, but needs only their number.
            return gathered.with_columns((found.len() if most else found.implode()).alias(_CLASSES))
        found = (found if most is None else found.head(most)).implode()
        if classes.dtype.is_integer():
            # Labels of 0 and 1 are two classes, even if only one occurs.
            are_binary = (found.list.min() >= 0) & (found.list.max() <= 1)
            found = pl.when(are_binary).then(pl.lit([0, 1], pl.List(classes.dtype))).otherwise(found)
        return gathered.with_columns(found.alias(_CLASSES))

    def gather_with_size_check(self, require_size: Callable[[int, int], None]) -> pl.LazyFrame:
        """`gather()` with the classes, and a check that calls `require_size(n_slices, n_classes)`."""
        classes = classes_of(self.spec)
        if classes.known is not None:
            n_classes = pl.lit(len(classes.known))
        else:
            n_classes = pl.col(_CLASSES).first() if classes.listed else pl.col(_CLASSES).first().list.len()
        gathered = self.with_count(self.with_classes(self.gather()))
        return require_totals(gathered, require_size, pl.col(_N_SLICES), n_classes)

    def gather_dense(self, *, is_matrix: bool = False) -> pl.LazyFrame:
        """`gather()` for a result with every class in every slice, with a check of that result's size."""
        return self.gather_with_size_check(partial(require_room, self.spec, is_matrix=is_matrix))

    def within_draws(self, gathered: pl.LazyFrame, require_few: Callable[[int], None]) -> pl.LazyFrame:
        """The gathered slices, with a check that calls `require_few` with the number of rows to resample."""
        models = 1 if MODEL in self.keys else len(self.spec.models)
        return require_totals(gathered, require_few, pl.col("true").list.len().cast(pl.Int64).sum() * models)

    def map(
        self,
        function: Callable[[Sample, pl.DataFrame], GroupResults],
        schema: Schema,
        gathered: pl.LazyFrame | None = None,
        seed: int = 0,
    ) -> pl.LazyFrame:
        """The rows that `function` makes for each slice, after the slice's keys.

        The function gets a chunk of slices as a `Sample`, and their rows of `gathered`.
        """
        gathered = self.gather() if gathered is None else gathered

        def on_groups(groups: GroupChunk) -> GroupResults:
            table_classes = groups.table[_CLASSES][0] if _CLASSES in groups.table.columns else None
            table = groups.rows.hstack([pl.Series("slice", groups.index)])
            return function(self._sample(table, len(groups.sizes), table_classes, seed), groups.table)

        others = {*self.spec.key_columns, *self.value_columns}
        scalars = [name for name in gathered.collect_schema() if name not in others]
        return map_groups(
            gathered, on_groups, schema, keys=self.keys, lists=self.value_columns, scalars=scalars
        )

    def whole(self, seed: int) -> Sample:
        """All cells as a `Sample` with one slice, for callers that do their own slicing."""
        sample = self.sample(self.cells.collect().with_columns(slice=pl.lit(0, pl.Int64)), 1, seed)
        return replace(sample, table=sample.table.drop_nulls("true"))

    def sample(self, table: pl.DataFrame, n_slices: int, seed: int, most: int | None = None) -> Sample:
        """The `Sample` of a whole table's cells, with their `slice`. `most` is for `with_classes`."""
        if classes_of(self.spec).known is not None:
            return self._sample(table, n_slices, None, seed)
        gathered = self.with_classes(gather_groups(table.lazy(), [], self.value_columns), most)
        return self._sample(
            table, n_slices, gathered.select(_CLASSES).collect(engine="in-memory").item(), seed
        )

    def _sample(self, table: pl.DataFrame, n_slices: int, table_classes: Any, seed: int) -> Sample:
        """Build the `Sample` that a kernel reads. `table_classes` is the value that `with_classes` added."""
        classes, labels = classes_of(self.spec), self.labels
        known = classes.known
        if known is None and classes.listed:
            known = pl.int_range(table_classes or 0, eager=True).cast(classes.dtype)
        elif known is None and self._is_multilabel:
            table, known = with_label_numbers(table, labels, table_classes)
        elif known is None:
            elsewhere = [] if table_classes is None else [pl.lit(table_classes)]
            known = table.select(distinct_labels([*elsewhere, *map(pl.col, labels)])).to_series()
            indices = pl.int_range(len(known), eager=True)
            table = table.with_columns(
                pl.col(labels).replace_strict(known, indices, default=None, return_dtype=pl.Int64)
            )
        table = _with_stand_in_labels(table, labels, of_any_model(self.spec, table.columns, NULLS))
        if self._is_multilabel:
            table = with_outcomes(table, labels[1:])
        elif labels == ["true"]:
            table = table.with_columns(pred=False)
        return Sample(spec=self.spec, table=table, n_slices=n_slices, classes=known, seed=seed)
