"""Each model's AP and AR for every row of a result, with the jackknife values that give their intervals.

The jackknife splits the images into blocks, and computes each metric again without each block.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_eval.core import limits
from polars_eval.core.arrays import Flags, Floats, quotient, sum_by
from polars_eval.core.errors import warn
from polars_eval.core.plans import in_parallel
from polars_eval.core.problems import Problem
from polars_eval.core.runs import Ints
from polars_eval.detection.arguments import DetectionInputs
from polars_eval.detection.cautions import check_max_detections
from polars_eval.detection.curves import Blocks, ByGroup, ClassGroups, SizeRange, ranking
from polars_eval.detection.dataset import Dataset, SliceNumbers
from polars_eval.detection.loading import load_datasets
from polars_eval.detection.matching import match_boxes
from polars_eval.detection.protocols import EvalProtocol
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.jackknife import GROUPS, Jackknife, random_groups, stratified_groups
from polars_eval.results.columns import Columns, Notes
from polars_eval.results.notes import Note


class MetricValues(NamedTuple):
    """One metric, with an entry for each row of the result.

    Attributes:
        left_out: The value without each block of images, indexed by row and block.
        smooth_change: How much the value rises without each block, which measures its bias. To keep the noise
            low, it uses smooth AP and skips the classes that have no truth outside the block.
    """

    value: Floats
    support: Floats
    n_classes: Floats
    left_out: Floats
    smooth_change: Floats

    def estimate(self, jackknife: Jackknife) -> Estimate:
        return jackknife.estimate(self.value, self.left_out, self.smooth_change, self.support)


class ModelResults(NamedTuple):
    """One model's metrics by name. `has_row` marks the rows that it would have if it were evaluated alone."""

    dataset: Dataset
    metrics: dict[str, MetricValues]
    has_row: Flags


@dataclass(frozen=True, eq=False)
class SlicingResults:
    """All models' metrics for one slicing. A row is a slice, or a class or a group of objects within one.

    Attributes:
        keys: The key columns: those of `by` and `by_object`, and `class`.
        slices: A number that is the same for rows that differ only in their class.
        slice_of: The number of each image's slice.
        image_slices: The number of each row's slice of images.
        jackknife: The sizes of the blocks, or None if there are no intervals.
        too_many: Whether intervals were requested, but there are more rows than the limit allows.
    """

    keys: list[pl.Series]
    slices: Ints
    slice_of: Ints
    image_slices: Ints
    models: list[ModelResults]
    jackknife: Jackknife | None
    too_many: bool

    def count_images(self, chosen: Flags | None) -> Floats:
        """For each row, the number of images in its slice that are `chosen`, or of all of them."""
        return np.bincount(self.slice_of, chosen, minlength=1)[self.image_slices].astype(np.float64)

    @property
    def n_images(self) -> Floats:
        return self.count_images(None)

    def image_counts(self, is_missing: Flags) -> Columns:
        return {"n": self.count_images(~is_missing), "n_missing": self.count_images(is_missing)}

    def notes(self, metric: MetricValues) -> Notes:
        """The `note` column: why a row has no value, no interval, or only a rough interval."""
        notes, limit = Notes(len(self.slices)), limits.RESAMPLED_SLICES
        notes.add(Note.NO_OBJECTS, metric.support == 0)
        if self.too_many:
            notes.add(
                Note.TOO_MANY_SLICES.text(f"{len(self.slices):,}", f"{limit.value:,}", limit.how_to_raise)
            )
        if self.jackknife is not None:
            notes.add(Note.ONE_IMAGE, self.jackknife.units.sum(1) < 2)
            # Without the one block that has all the truths, the value is undefined.
            notes.add(Note.ONE_BLOCK, np.isnan(metric.left_out.sum(1)))
        return notes

    def with_keys(self, parts: Sequence[tuple[pl.DataFrame, Flags]]) -> pl.DataFrame:
        """Join the tables of several models or pairs of models, and add the key columns.

        Each part is a table with one row for each row and metric, and a mask of the rows to keep. The result
        is sorted by slice, part and class.
        """
        row = np.arange(len(self.slices)).repeat(len(self.models[0].metrics))
        keys = [key.gather(row) for key in self.keys]
        table = pl.concat(part.with_columns(keys) for part, _ in parts)
        kept = np.flatnonzero(np.concatenate([keep[row] for _, keep in parts]))
        return table[kept[np.argsort(np.tile(self.slices[row], len(parts))[kept], kind="stable")]]


def evaluate_slicings(
    inputs: DetectionInputs, protocol: EvalProtocol, *, per_class: bool, seed: int | None
) -> Iterator[SlicingResults]:
    """Match each model once, and evaluate every slicing. The jackknife runs only if there is a `seed`."""
    datasets, matched = load_datasets(inputs, protocol), []
    if datasets[0].normalised:
        warn(
            Problem(
                f"the coordinates in {inputs.truths.columns['box']} end at about 1, so the boxes count "
                "as normalised and the metrics for small, medium and large objects are null",
                "give the boxes in pixels to get them",
            )
        )
        protocol = protocol.without_sizes()
    for dataset in datasets:
        matches = match_boxes(dataset, protocol)
        check_max_detections(dataset, matches, protocol)
        # Recall needs no ranking of the false detections.
        ranked = ranking(dataset.detections, matches) if dataset.objects is None else None
        matched.append((dataset, matches, ranked))
    for slicing in datasets[0].slicings:
        yield _results([ClassGroups(*each, slicing) for each in matched], slicing, protocol, per_class, seed)


def _results(
    models: list[ClassGroups],
    slicing: SliceNumbers,
    protocol: EvalProtocol,
    per_class: bool,
    seed: int | None,
) -> SlicingResults:
    dataset = models[0].dataset
    n_classes, n_object_slices = max(len(dataset.classes), 1), dataset.n_object_slices
    model_rows = [groups.keys if per_class else groups.keys // n_classes for groups in models]
    is_dense = not per_class and dataset.objects is None
    rows = np.arange(slicing.count) if is_dense else np.unique(np.concatenate(model_rows))
    slices = rows // n_classes if per_class else rows
    image_slices = slices // n_object_slices
    keys = [key.gather(image_slices) for key in slicing.keys]
    keys += [key.gather(slices % n_object_slices) for key in dataset.objects.keys] if dataset.objects else []
    keys += [dataset.classes.gather(rows % n_classes).alias("class")] if per_class else []

    too_many = seed is not None and len(rows) > limits.RESAMPLED_SLICES.value
    blocks, jackknife = np.zeros(len(dataset.image_ids), np.int8), None
    if seed is not None and not too_many:
        blocks, units = _assign_blocks(dataset, slicing, seed)
        jackknife = Jackknife(units[image_slices])
    results = [
        ModelResults(
            groups.dataset,
            _means(
                groups, np.searchsorted(rows, row), len(rows), protocol, blocks, GROUPS if jackknife else 0
            ),
            np.isin(rows, row) | is_dense,
        )
        for groups, row in zip(models, model_rows, strict=True)
    ]
    return SlicingResults(keys, slices, slicing.slice_of, image_slices, results, jackknife, too_many)


def _assign_blocks(dataset: Dataset, slicing: SliceNumbers, seed: int) -> tuple[Blocks, Floats]:
    """The jackknife block of each image, and the number of clusters in each block of each slice."""
    n_images = max(len(dataset.image_ids), 1)
    units, unit_of = np.unique(slicing.slice_of * n_images + dataset.clusters, return_inverse=True)
    slices = units // n_images
    if dataset.strata is None:
        blocks = random_groups(np.bincount(slices), seed)
    else:
        of_clusters = dataset.strata[np.unique(dataset.clusters, return_index=True)[1]]
        blocks = stratified_groups(of_clusters, seed)[units % n_images]
    counts = np.bincount(slices * GROUPS + blocks, minlength=slicing.count * GROUPS)
    return blocks.astype(np.int8)[unit_of], counts.reshape(-1, GROUPS).astype(np.float64)


def _means(
    groups: ClassGroups, row: Ints, n_rows: int, protocol: EvalProtocol, blocks: Blocks, n_blocks: int
) -> dict[str, MetricValues]:
    """Each metric's mean over the classes that have truths. `row` is the result row of each group."""

    def of_all_images(size: int) -> tuple[SizeRange, dict[str, ByGroup]]:
        size_range = SizeRange(groups, protocol, size, blocks)
        return size_range, dict(size_range.metrics(without=None))

    def mean(found: ByGroup) -> tuple[Floats, Floats]:
        classes = sum_by(row, found.support > 0, n_rows)
        return quotient(sum_by(row, found.value, n_rows), classes), classes

    sizes, results = in_parallel(of_all_images, range(len(protocol.sizes))), {}
    for _, metrics in sizes:
        for name, found in metrics.items():
            (value, classes), support = mean(found), sum_by(row, found.support, n_rows)
            results[name] = MetricValues(value, support, classes, *np.empty((2, n_rows, n_blocks)))

    def leave_out(job: tuple[tuple[SizeRange, dict[str, ByGroup]], int]) -> None:
        (size_range, metrics), block = job
        for name, found in size_range.metrics(without=block):
            change, result = (found.smooth - metrics[name].smooth) * (found.support > 0), results[name]
            result.left_out[:, block] = mean(found)[0]
            result.smooth_change[:, block] = quotient(sum_by(row, change, n_rows), result.n_classes)

    in_parallel(leave_out, list(product(sizes, range(n_blocks))))
    return {name: results[name] for name in sorted(results, key=lambda name: name.startswith("AR"))}
