"""One-vs-rest: the confusion counts of each class, and samples that treat each class as a binary problem."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_eval.core import limits
from polars_eval.core.arrays import Floats, Indices, sum_by
from polars_eval.inference.distinct import distinct_codes
from polars_eval.metrics.confusion import CELLS, Counts
from polars_eval.spec.spec import EvalSpec, classes_of
from polars_eval.statistics.counts.label_counts import LISTED, has_label_sets, indicators, listed_outcomes
from polars_eval.statistics.sample import OBSERVATIONS, STRATUM, STRATUM_SIZE, Sample


def require_room(spec: EvalSpec, n_slices: int, n_classes: int, *, is_matrix: bool = False) -> None:
    """Raise an error if a table with a row for each class, or each pair of classes, would be too large."""
    size = n_slices * (n_classes**2 if is_matrix else n_classes) * len(spec.models)
    what, fix = (
        ("a confusion matrix", "pass `sparse=True`") if is_matrix else ("a table", "slice by fewer keys")
    )
    limits.CELLS.refuse_past(
        size,
        f"{what} of the {n_classes:,} classes of {spec.truth} in {n_slices:,} slices has {size:,} cells",
        f"check that no label or key is an id or a score, {fix}",
    )


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """The one-vs-rest counts of some cells of a sample, with an entry for each slice and class, in order.

    Attributes:
        sample: The sample.
        cells: The cells that are counted.
        slices: The slice of each entry.
        outcomes: For tp, fp and fn, the cell and the entry of each such outcome.
        times: The number of classes that each entry stands for.
    """

    sample: Sample
    cells: pl.DataFrame
    slices: Indices
    outcomes: Sequence[tuple[Indices, Indices]]
    times: Floats

    def of(self, values: Floats) -> pl.DataFrame:
        """Sum a value of each cell into the `tp`, `fp`, `fn` and `tn` of each entry."""
        sums = (sum_by(entries, values[cells], len(self.slices)) for cells, entries in self.outcomes)
        table = pl.DataFrame(dict(zip(LISTED, sums, strict=True)))
        tp, fp, fn = map(pl.col, LISTED)

        def in_slice(slices: Indices, parts: Floats) -> pl.Expr:
            return pl.lit(pl.Series(sum_by(slices, parts, self.sample.n_slices)[self.slices]))

        if has_label_sets(self.sample):
            counts = Counts.out_of(in_slice(self.cells["slice"].to_numpy(), values), tp, fp, fn)
        else:
            counts = Counts.of_class(
                tp, fp, fn, lambda count: in_slice(self.slices, table.select(count).to_series().to_numpy())
            )
        return table.select_seq(**counts._asdict())


def _coded_outcomes(cells: pl.DataFrame, width: int) -> list[tuple[Indices, Indices]]:
    """`listed_outcomes`, with each class numbered within a table of `width` classes for each slice."""
    first = cells["slice"].to_numpy() * width
    return [(own, first[own] + classes) for own, classes in listed_outcomes(cells)]


def dense_counts(sample: Sample, cells: pl.DataFrame | None = None) -> ClassCounts:
    """The counts of every class in every slice. `cells` defaults to the sample's."""
    width, cells = len(sample.classes), sample.cells if cells is None else cells
    slices = np.arange(sample.n_slices).repeat(width)
    return ClassCounts(sample, cells, slices, _coded_outcomes(cells, width), np.ones(len(slices)))


def sparse_counts(sample: Sample, cells: pl.DataFrame) -> ClassCounts:
    """The counts of the classes that occur in each slice, and a last entry that stands for all the others.

    With one label a row, those others count only if the classes were listed.
    """
    width = len(sample.classes) + 1
    own_cells, codes = zip(*_coded_outcomes(cells, width), strict=True)
    last_codes = np.arange(1, sample.n_slices + 1) * width - 1
    occurring, entries = distinct_codes(np.concatenate([*codes, last_codes]), sample.n_slices * width)
    *by_outcome, last = np.split(entries, np.cumsum(list(map(len, codes))))
    slices, times = occurring // width, np.ones(len(occurring))
    counts_absent = has_label_sets(sample) or classes_of(sample.spec).listed
    times[last] = width - np.bincount(slices) if counts_absent else 0
    return ClassCounts(sample, cells, slices, list(zip(own_cells, by_outcome, strict=True)), times)


_TWO_CLASSES = pl.Series([False, True])


def needs_rows_against_rest(sample: Sample) -> bool:
    """Whether the counts of each class will not do. Designs and rankings need each cell once for each."""
    return not {"cluster", STRATUM, "score"}.isdisjoint(sample.table.columns)


def rows_against_rest(sample: Sample, classes: range) -> Sample:
    """A binary sample with one slice for each slice and class. Every row is repeated for each class."""
    cells, n_slices = sample.used, sample.n_slices
    of_design = ("rows", "weight", "sum_w2", OBSERVATIONS, "cluster", STRATUM, STRATUM_SIZE)
    kept = cells.select(pl.selectors.by_name(of_design, require_all=False))
    scored = np.array(classes)[:, None]
    columns = {"slice": cells["slice"].to_numpy() * len(classes) + (scored - classes.start)}
    for side in ("true", "pred"):
        own = cells[side]
        columns[side] = indicators(own, classes) if has_label_sets(sample) else own.to_numpy() == scored
    if cells.schema.get("score") == pl.List:
        columns["score"] = sample.shared(_score_matrix)[:, classes.start : classes.stop].T.astype(np.float64)
    table = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    if kept.width:
        table = table.hstack(kept[np.tile(np.arange(cells.height), len(classes))])
    return Sample(
        spec=sample.spec,
        table=table,
        n_slices=n_slices * len(classes),
        classes=_TWO_CLASSES,
        seed=sample.seed,
    )


def _score_matrix(sample: Sample) -> Floats:
    return sample.used["score"].explode().to_numpy().reshape(sample.used.height, len(sample.classes))


def counts_against_rest(sample: Sample) -> Sample:
    """A binary sample with one slice for each slice and class, built from the counts alone."""
    counts = dense_counts(sample, sample.used)
    return sample_of_counts(sample, lambda values: counts.of(values).to_numpy())


def _of_used(sample: Sample, values: Floats) -> Floats:
    """A value of each of the sample's `cells`, with 0 for the other cells that are `used`."""
    if sample.cells.height == sample.used.height:
        return values
    found = np.zeros(sample.used.height)
    found[sample.used["weight"].to_numpy() > 0] = values
    return found


def sample_of_counts(sample: Sample, summed: Callable[[Floats], Floats]) -> Sample:
    """A binary sample from confusion counts.

    `summed` sums a value of each `used` cell into the tp, fp, fn and tn of each new slice.
    """
    sums = {"rows": summed(sample.rows_in(sample.used))}
    if sample.spec.has_weights:
        sums[OBSERVATIONS] = sums["rows"]
        sums["weight"] = summed(_of_used(sample, sample.weight))
        sums["sum_w2"] = summed(_of_used(sample, sample.sum_w2))
    slices = np.arange(len(sums["rows"]))
    table = pl.DataFrame(
        {
            "slice": np.repeat(slices, len(CELLS)),
            "true": np.tile([True, False, True, False], len(slices)),
            "pred": np.tile([True, True, False, False], len(slices)),
            **{name: counts.ravel() for name, counts in sums.items()},
        }
    )
    return Sample(spec=sample.spec, table=table, n_slices=len(slices), classes=_TWO_CLASSES, seed=sample.seed)


# The most rows times classes that are held in memory at once.
_SCORES_IN_A_BLOCK = 500_000


def class_blocks(sample: Sample) -> list[range]:
    """Ranges of classes that are small enough for `rows_against_rest` to hold in memory."""
    width, step = len(sample.classes), max(1, _SCORES_IN_A_BLOCK // max(sample.cells.height, 1))
    return [range(start, min(start + step, width)) for start in range(0, width, step)]
