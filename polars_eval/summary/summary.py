"""Summaries that stand in for the rows, add up, and are saved as small files."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

import polars as pl

from polars_eval.core.errors import listed
from polars_eval.core.files import PathLike
from polars_eval.core.frames import EagerTable, engine_of
from polars_eval.engine.source import Source, StoresCells
from polars_eval.engine.stored.contents import PREFIX, Contents
from polars_eval.engine.stored.source import SummarySource
from polars_eval.engine.stored.tables import read_table
from polars_eval.io import summary_file as file_format
from polars_eval.io.summary_folders import read_and_add
from polars_eval.spec.spec import Inputs
from polars_eval.statistics.sample import NULLS, lacks


class Summary(StoresCells):
    """Counts and sums that stand in for the rows. Make one with `summarize` or `read_summary`.

    Summaries add with `+` or `sum`, and `evaluate`, `fairness` and the tables take one in place of a frame.

    >>> frame = pl.DataFrame({"y": [1, 0, 1], "p": [1, 0, 0], "day": [1, 1, 2]})
    >>> pe.summarize(frame, "y", y_pred="p", by="day").filter(pl.col("day") < 2)
    <Summary of 2 rows in 2 cells: binary, keys ['day']>
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @property
    def keys(self) -> list[str]:
        """The columns that the summary can be sliced by. A filter can use those that all slicings have."""
        return self._contents.keys

    def __repr__(self) -> str:
        contents, metadata = self._contents.merged(), self._contents.metadata
        rows = pl.col(f"{PREFIX}rows").sum()
        most = (
            contents.cells_with(())
            .select((rows.over(self.keys[0]).max() if metadata.several_models else rows).fill_null(0))
            .item()
        )
        cells = contents.cells.height
        return f"<Summary of {most:,} rows in {cells:,} cells: {metadata.task}, keys {self.keys}>"

    def _as_source(self) -> Source:
        return SummarySource(self._contents)

    def _dropped_rows(self) -> tuple[int, int]:
        """The number of rows that have a null, and the total, for the model that lost the most rows."""
        metadata, count = self._contents.metadata, pl.col(f"{PREFIX}rows")
        count = pl.col(f"{PREFIX}weight") if metadata.weight_kind == "frequency" else count
        sums = (
            count.filter(lacks(pl.col(PREFIX + NULLS), Inputs.ALL)).sum().alias("dropped"),
            count.sum().alias("all"),
        )
        models = (
            self._contents.cells_with(())
            .group_by(self.keys[0] if metadata.several_models else pl.lit(0))
            .agg(sums)
        )
        dropped, rows = max(models.select("dropped", "all").rows(), default=(0, 0))
        return round(dropped), round(rows)

    def _with_keys(self, change: Callable[[pl.LazyFrame], pl.LazyFrame]) -> "Summary":
        """The summary with `change` applied to its cells, to cast key columns."""
        return Summary(replace(self._contents, cells=change(self._contents.cells.lazy()).collect()))

    def __add__(self, other: "Summary") -> "Summary":
        if not isinstance(other, Summary):
            return NotImplemented
        return Summary(self._contents.plus(other._contents))

    def __radd__(self, other: int) -> "Summary":
        """`sum` starts from 0."""
        return self if other == 0 else NotImplemented

    def filter(self, *predicates: pl.Expr, **constraints: Any) -> "Summary":
        """The summary of only the rows whose keys match, as with `DataFrame.filter`.

        Parameters
        ----------
        *predicates
            Boolean expressions over the summary's keys, which are the `by` columns that it was made with.
        **constraints
            Values that keys must equal, such as `day=1`.

        Returns
        -------
        Summary
            A new summary of the rows that meet all the conditions.

        Raises
        ------
        ValueError
            If a condition uses a column that is not a key of each of the summary's slicings.
        TypeError
            If a predicate is not an expression.

        Examples
        --------
        >>> frame = {"y": [1, 0, 1], "p": [1, 0, 0], "day": [1, 1, 2]}
        >>> summary = pe.summarize(frame, "y", y_pred="p", by="day")
        >>> pe.evaluate(summary.filter(day=1), metrics="accuracy")["value"].to_list()
        [1.0]
        """
        if not all(isinstance(predicate, pl.Expr) for predicate in predicates):
            raise TypeError('`filter` takes expressions over the keys, such as `pl.col("day") > start`')
        read = (name for predicate in predicates for name in predicate.meta.root_names())
        shared = self._contents.metadata.shared_keys
        for name in (*constraints, *read):
            if name not in self.keys:
                raise ValueError(
                    f"the summary has no key `{name}`, only {listed(self.keys)}; "
                    "filter the rows and summarize again, or add the column to `by`"
                )
            if name not in shared:
                raise ValueError(
                    f"the summary keeps its slicings apart, and only some have the key `{name}`; filter by "
                    f"the keys that all have, which are {listed(shared) or 'none'}, or slice by it and "
                    "filter the result"
                )
        return Summary(self._contents.filtered(*predicates, **constraints))

    def write_parquet(self, path: PathLike) -> None:
        """Save the summary as a Parquet file, which `read_summary` opens.

        Parameters
        ----------
        path
            The file to write. An existing file is replaced only once the new one is complete.

        Raises
        ------
        ValueError
            If `path` is a folder or a device.
        OSError
            If the folder does not exist, or the file cannot be written.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> summary = pe.summarize({"y": [1, 0], "p": [1, 1], "day": [1, 2]}, "y", y_pred="p", by="day")
        >>> with TemporaryDirectory() as folder:
        ...     summary.write_parquet(f"{folder}/days.parquet")
        ...     pe.read_summary(f"{folder}/days.parquet").keys
        ['day']
        """
        file_format.write(path, self._contents)


def read_summary(
    path: PathLike | Iterable[PathLike] | pl.LazyFrame | EagerTable, *, allow_copies: bool = False
) -> Summary:
    """Open the files that `Summary.write_parquet` saved, or a table from `summary_table`, and add them up.

    Parameters
    ----------
    path
        A file, a folder, a pattern such as "days/2024-*.parquet", or a list of these. A folder is searched
        at any depth for `.parquet` files and files without an extension, skipping names that start with `_`
        or a dot. A file that is named twice is counted once. Or a table of cells on any engine, which may be
        filtered by the keys that all its slicings have. That engine adds the cells.
    allow_copies
        Whether to add files with the same checksum, or cells that a table holds several times. By default
        these are an error, because their rows would count twice.

    Returns
    -------
    Summary
        The sum of all the summaries.

    Raises
    ------
    ValueError
        If a file is not a summary, is damaged, has a newer format, or cannot be added to the others. The
        message names the file. Also if a table lacks a column, or holds cells that cannot be added.
    DataError
        If a table is empty, or was made from rows with a value that cannot be evaluated, such as a NaN score.
    TypeError
        If `path` holds something that is not a path.
    FileNotFoundError
        If a path or pattern matches no file, or a folder has no `.parquet` file.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     pe.summarize({"y": [1, 0], "p": [1, 1]}, "y", y_pred="p").write_parquet(f"{folder}/day.parquet")
    ...     summary = pe.read_summary(f"{folder}/day.parquet")
    >>> pe.evaluate(summary, metrics="precision")["value"].to_list()
    [0.5]
    """
    if isinstance(path, pl.LazyFrame | Mapping) or engine_of(path) or hasattr(path, "columns"):
        return Summary(read_table(path, allow_copies=allow_copies))
    return Summary(read_and_add(cast(Iterable[PathLike], path), allow_copies=allow_copies))
