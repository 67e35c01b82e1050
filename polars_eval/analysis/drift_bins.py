"""The bins of `drift`.

Each slice of the reference has its own quantiles. Both tables are first counted in fine bins, cut at the
quantiles of all slices, and each slice then merges those into its own coarse bins. So one pass over the rows
serves all slices, and a summary's score bins can be used as the fine bins.
"""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl

from polars_eval.analysis.histograms import Histograms
from polars_eval.core import limits
from polars_eval.core.arrays import Bounds, Floats
from polars_eval.core.columns import IntoColumn, name_of
from polars_eval.core.matching import dtype_with_reference, shared_dtype
from polars_eval.core.slices import SLICING
from polars_eval.engine.quantiles import quantiles_of, ranked
from polars_eval.engine.refusals import Need
from polars_eval.inference.stability import COCHRAN_MINIMUM
from polars_eval.statistics.ranking.score_bins import score_bin

# From here on, neighbouring integers differ by less than `_spelling_range` allows.
_LONG_INTEGER = 1e14


def _rounding_range(values: Floats, dtype: type[np.float16 | np.float32]) -> Bounds:
    """The lowest and the highest Float64 that `dtype` rounds as it does each value."""
    rounded = values.astype(dtype)

    def end(direction: float) -> Floats:
        halfway = (rounded.astype(np.float64) + np.nextafter(rounded, dtype(direction))) / 2
        halfway = np.where(halfway.astype(dtype) == rounded, halfway, np.nextafter(halfway, values))
        return np.where(np.isfinite(halfway), halfway, values)

    return end(-np.inf), end(np.inf)


def _spelling_range(values: Floats) -> Bounds:
    """The range of the Float64 numbers that stand for the same decimal as each value.

    Arithmetic changes the 16th digit, and a 0.1 that was once a Float32 has become 0.10000000149.
    """
    single = values.astype(np.float32)
    widened, decimal = (
        single.astype(np.float64),
        pl.Series(single).cast(pl.String).cast(pl.Float64).to_numpy(),
    )
    has_both = ((values == widened) | (values == decimal)) & (values % 1 != 0)
    spellings = np.where(has_both, [widened, decimal], values)
    slack = np.abs(values) * np.finfo(np.float64).resolution
    return spellings.min(axis=0) - slack, spellings.max(axis=0) + slack


def _with_equal_range(quantiles: pl.DataFrame, dtypes: Collection[pl.DataType]) -> pl.DataFrame:
    """Add the `lowest` and `highest` number that counts as equal to each `value`, in columns of `dtypes`."""
    values = quantiles["value"].to_numpy()
    with np.errstate(all="ignore"):
        if pl.Float16 in dtypes or pl.Float32 in dtypes:
            lowest, highest = _rounding_range(values, np.float16 if pl.Float16 in dtypes else np.float32)
        else:
            lowest, highest = _spelling_range(values)
    return quantiles.with_columns(lowest=lowest, highest=highest)


def _edges(quantiles: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The upper `edge` of each bin but the last, for each slice of the reference."""
    # Quantiles that a narrower type cannot tell apart are one frequent value.
    own_bins = quantiles.filter(pl.col("is_frequent") | (pl.len().over(*keys, "highest") > 1))
    below = own_bins.select(*keys, edge=np.nextafter(own_bins["lowest"].to_numpy(), -np.inf))
    return pl.concat([below, quantiles.select(*keys, edge="highest")]).filter(pl.col("edge").is_finite())


def _stored_quantiles(counts: pl.DataFrame, keys: list[str], bins: int) -> pl.DataFrame:
    """The frequent values and quantiles of a histogram, if each score bin held only its highest value."""
    values = counts.filter(pl.col("bin").is_not_null(), pl.col("count") > 0).sort("bin")
    return quantiles_of(ranked(values.select(*keys, "count", value="high"), keys, bins), keys, bins)


def _stored_cuts(quantiles: pl.DataFrame, keys: list[str], resolution: int) -> pl.DataFrame:
    """The cuts at the edges of score bins. A frequent value's cut keeps its `lowest` and `highest`."""
    cut = score_bin(pl.col("value"), resolution).cast(pl.Int64)
    below = quantiles.filter("is_frequent").select(*keys, cut=cut - 1)
    # In a small reference a few rows share a score bin by chance, and splitting them would show nothing.
    is_crowded = pl.col("count") >= COCHRAN_MINIMUM
    above = quantiles.select(*keys, pl.when(is_crowded).then(pl.col("lowest", "highest")), cut=cut)
    cuts = pl.concat([below, above], how="diagonal")
    return cuts.group_by(*keys, "cut").agg(pl.col("lowest", "highest").max())


def _require_few_values(name: str, histograms: list[pl.DataFrame]) -> None:
    count = pl.concat(each["bin"] for each in histograms).drop_nulls().n_unique()
    limits.DRIFT_VALUES.refuse_past(
        count,
        f"column `{name}` has {count:,} distinct values",
        "it is probably an id or a time, so leave it out of `columns`, group its values",
    )


def _compared_as(side: Histograms, other: Histograms, given: IntoColumn) -> pl.DataType:
    """The column's dtype, except that Booleans are the numbers 0 and 1 if the other table has numbers."""
    dtype = side.column(given).dtype
    is_number = dtype == pl.Boolean and other.column(given).dtype.is_numeric() and side.source.has(Need.ORDER)
    return pl.Int8() if is_number else dtype


def _by_rank(
    histograms: list[pl.DataFrame], keys: list[str], bins: int
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """`fine_counts` with a bin for each distinct value, for integers that Float64 cannot tell apart."""
    values = pl.concat(each["bin"] for each in histograms).drop_nulls().unique().sort()
    rank = pl.col("bin").replace_strict(values, range(len(values)), default=None, return_dtype=pl.Int64)
    counts, reference = (each.with_columns(rank) for each in histograms)
    quantiles = _stored_quantiles(reference.with_columns(high=pl.col("bin").cast(pl.Float64)), keys, bins)
    cut = pl.col("value").cast(pl.Int64)
    cuts = [quantiles.filter("is_frequent").select(*keys, cut=cut - 1), quantiles.select(*keys, cut=cut)]
    return counts, reference, pl.concat(cuts).unique()


def fine_counts(
    ours: Histograms, theirs: Histograms, given: IntoColumn, bins: int
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame | None]:
    """The histograms of both tables in fine bins, and the reference's `cut`s.

    A cut is the number of the last fine bin in a coarse bin. Columns that are not numeric have no cuts.
    """
    name, keys = name_of(given), [SLICING, *theirs.slicings.keys]
    dtypes = {ours: _compared_as(ours, theirs, given), theirs: _compared_as(theirs, ours, given)}
    all_null: dict[Histograms, pl.DataFrame] = {}
    if shared_dtype(*dtypes.values()) is None or pl.Null in dtypes.values():
        # A reader must guess the type of an empty column, so that type means nothing.
        all_null = {side: nulls for side in dtypes if (nulls := side.of_nulls(given)) is not None}
        dtypes |= dict.fromkeys(all_null, pl.Null())
    dtype = dtype_with_reference(name, dtypes[ours], dtypes[theirs])

    def both(histogram: Callable[[Histograms], pl.DataFrame]) -> list[pl.DataFrame]:
        return [all_null[side] if side in all_null else histogram(side) for side in (ours, theirs)]

    if not dtype.is_numeric():
        found = [each.cast({"bin": dtype}) for each in both(lambda side: side.of_values(given))]
        _require_few_values(name, found)
        return found[0], found[1], None
    if resolution := ours.resolution or theirs.resolution:
        counts, reference = both(lambda side: side.in_score_bins(given, resolution))
        quantiles = _with_equal_range(_stored_quantiles(reference, keys, bins), dtypes.values())
        return counts, reference, _stored_cuts(quantiles, keys, resolution)
    if theirs in all_null:
        return ours.between(given, []), all_null[theirs], all_null[theirs].select(*keys, cut="bin").clear()
    quantiles = theirs.quantiles(given, bins)
    is_blurred = pl.col("is_frequent") & (pl.col("value").abs() >= _LONG_INTEGER)
    if all(each.is_integer() for each in dtypes.values()) and quantiles.filter(is_blurred).height:
        return _by_rank(
            [side.of_values(given).cast({"bin": pl.Int128}) for side in (ours, theirs)], keys, bins
        )
    edges = _edges(_with_equal_range(quantiles, dtypes.values()), keys)
    all_edges = edges["edge"].unique().sort()
    counts, reference = both(lambda side: side.between(given, all_edges.to_list()))
    return counts, reference, edges.select(*keys, cut=all_edges.search_sorted(edges["edge"]).cast(pl.Int64))


def with_coarse_bins(counts: pl.DataFrame, cuts: pl.DataFrame) -> pl.DataFrame:
    """`counts` with each fine `bin` replaced by the cut that ends its coarse bin.

    In both tables, `match` is the number of the reference's slice. With score bins, `is_coarse` marks
    those that a frequent value shares with other values, which the rows would have put in other bins.
    """
    # The last coarse bin has no cut, so it gets a number above all others.
    last = pl.when(pl.col("bin").is_not_null()).then(pl.col("cut").fill_null(2**62))
    ended = counts.sort("bin").join_asof(
        cuts.select(pl.selectors.by_name("match", "cut", "lowest", "highest", require_all=False)).sort("cut"),
        left_on="bin",
        right_on="cut",
        by="match",
        strategy="forward",
        check_sortedness=False,
    )
    if "lowest" in cuts.columns:
        is_coarse = (pl.col("low") < pl.col("lowest")) | (pl.col("high") > pl.col("highest"))
        ended = ended.with_columns(is_coarse=is_coarse)
    return ended.with_columns(bin=last).drop("cut")
