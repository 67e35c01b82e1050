"""Validated boxes as NumPy arrays. Images, classes and slices are numbered from 0 in sorted order."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.core.arrays import Flags, Floats
from polars_eval.core.runs import Ints


@dataclass(frozen=True)
class Boxes:
    """Boxes or masks, as arrays with one entry for each, sorted by image and then by row.

    Attributes:
        row: The row number in the user's table.
        area: The area used for IoU. For a mask it counts its pixels, and the corners are its bounding box.
        size: The area that decides the size range. For truths it can come from the `area` column.
        rle: The masks in the form that pycocotools takes, or None if boxes are evaluated.
    """

    row: Ints
    image: Ints
    label: Ints
    x1: Floats
    y1: Floats
    x2: Floats
    y2: Floats
    area: Floats
    size: Floats
    rle: NDArray[np.object_] | None

    def __len__(self) -> int:
        return len(self.row)

    def take(self, chosen: Ints | slice) -> Self:
        taken: dict[str, Any] = {name: None if v is None else v[chosen] for name, v in vars(self).items()}
        return type(self)(**taken)

    def in_size_range(self, low: float, high: float) -> Flags:
        return (self.size >= low) & (self.size <= high)


@dataclass(frozen=True)
class Truths(Boxes):
    crowd: Flags

    def counted(self, low: float, high: float) -> Flags:
        """Whether each truth must be detected in this size range. The others are ignored."""
        return self.in_size_range(low, high) & ~self.crowd


@dataclass(frozen=True)
class Detections(Boxes):
    score: Floats


@dataclass(frozen=True, eq=False)
class SliceNumbers:
    """A grouping of the images, or of the truths, into slices.

    Attributes:
        keys: The key values, with one row for each slice. It has no columns for the overall slicing.
        count: The number of slices.
        slice_of: The slice number of each image or truth.
    """

    keys: pl.DataFrame
    count: int
    slice_of: Ints

    def with_keys(self, slices: Ints | pl.Series, table: pl.DataFrame) -> pl.DataFrame:
        """`table` with the key columns. `slices` is the slice number of each row."""
        return table.with_columns(key.gather(slices) for key in self.keys)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The truths, one model's detections, and the slicings to evaluate them by.

    Attributes:
        normalised: Whether the coordinates are fractions of the image size.
        clusters: The cluster number of each image. Without `cluster`, each image is its own cluster.
        strata: The stratum number of each image, or None without `strata`.
        is_missing: Whether each image has a truth or detection that was left out for a null, or a
            truth whose class is not in `categories`.
        objects: The slicing of the truths by `by_object`, if that was given.
    """

    truths: Truths
    detections: Detections
    image_ids: pl.Series
    classes: pl.Series
    slicings: list[SliceNumbers]
    normalised: bool
    clusters: Ints
    strata: Ints | None
    is_missing: Flags
    objects: SliceNumbers | None

    @property
    def is_blank(self) -> Flags:
        """Whether each image has a truth but no detection."""
        found = np.zeros(len(self.image_ids), np.bool_)
        found[self.truths.image] = True
        found[self.detections.image] = False
        return found

    @property
    def n_object_slices(self) -> int:
        """The number of slices of `by_object`, which is at least 1."""
        return max(self.objects.count, 1) if self.objects else 1
