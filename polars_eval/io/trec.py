"""Readers of TREC's judgements (qrels) and runs, and of BEIR's judgements."""

import os
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from polars_eval.core.errors import DataError
from polars_eval.core.problems import Problem


@dataclass(frozen=True)
class LineFormat:
    """The fields of a line, and the name of the numeric field to read."""

    fields: tuple[str, ...]
    number: str


QRELS = LineFormat(("query", "iteration", "doc", "relevance"), "relevance")
RUN = LineFormat(("query", "Q0", "doc", "rank", "score", "tag"), "score")
_BEIR = LineFormat(("query", "doc", "relevance"), "relevance")
_BEIR_HEADER = ["query-id", "corpus-id", "score"]


def _split_lines(path: Path, layout: LineFormat) -> tuple[pl.LazyFrame, LineFormat]:
    """The `line` number and `fields` of each line but the comments, and the layout that the file has."""
    lines = pl.scan_lines(path, name="text", row_index_name="line", row_index_offset=1, glob=False)
    # Files that were joined end to end can have a byte-order mark on any line.
    spaced = pl.col("text").str.strip_prefix("\ufeff").str.replace_all(r"[\t\r]", " ")
    fields = spaced.str.split(" ").list.filter(pl.element() != "")
    split = lines.select("line", fields=fields)
    if layout == QRELS and split.head(1).collect()["fields"].to_list() == [_BEIR_HEADER]:
        table = pl.scan_csv(path, separator="\t", infer_schema=False, glob=False)
        rows = table.select(fields=pl.concat_list(pl.all()).list.drop_nulls()).with_row_index("line", 2)
        return rows.filter(pl.col("fields").list.len() > 0), _BEIR
    return split.filter(~pl.col("fields").list.first().str.starts_with("#")), layout


def parse_trec(path: Path, layout: LineFormat, name: str) -> pl.DataFrame:
    """The query, the document and the grade or score of each line. `name` is used in error messages."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {name}; check the path")
    split, layout = _split_lines(path, layout)
    is_whole = layout != RUN
    count = pl.col("fields").list.len()
    number = pl.col(layout.number)

    def field(name: str) -> pl.Expr:
        return pl.col("fields").list.get(layout.fields.index(name), null_on_oob=True).alias(name)

    rows = split.with_columns(
        field("query"), field("doc"), field(layout.number).cast(pl.Float64, strict=False)
    )
    is_number = (number == number.floor()) & (number.abs() < 2**53) if is_whole else number.is_not_nan()
    fits = count == len(layout.fields)
    if layout == RUN:
        # trec_eval ignores fields after the tag. A word in place of the rank shows an id with a space.
        fits |= (count > len(layout.fields)) & field("rank").cast(pl.Float64, strict=False).is_not_null()
    bad = pl.when(~fits | ~is_number.fill_null(False)).then("line")
    table = rows.select("query", "doc", number, bad=bad).collect()
    if table["bad"].count():
        line = table["bad"].drop_nulls()[0]
        found, has_fields = split.filter(line=line).select("fields", fits.alias("fits")).collect().row(0)
        if has_fields:
            text = found[layout.fields.index(layout.number)][:40]
            kind = "whole " if is_whole else ""
            fault = f"the {layout.number} {text!r}, which is not a {kind}number"
        else:
            fault = f"{len(found)} field{'' if len(found) == 1 else 's'}, not {len(layout.fields)}"
        raise DataError(
            Problem(
                f"line {line} of {name} has {fault}",
                f"write each line as `{' '.join(layout.fields)}`, with "
                f"{'tabs' if layout == _BEIR else 'spaces or tabs'} between the fields",
            )
        )
    if table.is_empty():
        raise DataError(f"{name} is empty; check the step that wrote it")
    return table.select("query", "doc", number.cast(pl.Int64) if is_whole else number)


def _read(path: str | os.PathLike[str], layout: LineFormat) -> pl.DataFrame:
    name = f"`{os.fspath(path)}`"
    try:
        return parse_trec(Path(path).expanduser(), layout, name)
    except pl.exceptions.ComputeError as error:
        raise DataError(f"{name} cannot be read ({error}); save it as UTF-8 text") from None


def read_qrels(path: str | os.PathLike[str]) -> pl.DataFrame:
    """The judgements in a TREC file, whose lines are `query iteration doc relevance`.

    BEIR's tab-separated files, which have the header `query-id corpus-id score`, are read too.

    Parameters
    ----------
    path
        A file of UTF-8 text, which may be compressed with gzip or zstd. Blank lines, and lines that start
        with `#`, are skipped.

    Returns
    -------
    DataFrame
        The columns `query` and `doc` as strings, and `relevance` as integers.

    Raises
    ------
    FileNotFoundError
        At the call, if there is no such file.
    DataError
        At the call, if the file is empty or not UTF-8, or has a malformed line, whose number the message
        gives.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "qrels.txt")).write_text("301 0 FR-17 2")
    ...     pe.retrieval.read_qrels(path).rows()
    [('301', 'FR-17', 2)]
    """
    return _read(path, QRELS)


def read_run(path: str | os.PathLike[str]) -> pl.DataFrame:
    """The results in a TREC file, whose lines are `query Q0 doc rank score tag`.

    Parameters
    ----------
    path
        A file of UTF-8 text, which may be compressed with gzip or zstd. Blank lines, and lines that start
        with `#`, are skipped.

    Returns
    -------
    DataFrame
        The columns `query` and `doc` as strings, and `score` as Float64. As in trec_eval, the ranks in the
        file and any fields after the tag are ignored.

    Raises
    ------
    FileNotFoundError
        At the call, if there is no such file.
    DataError
        At the call, if the file is empty or not UTF-8, or has a malformed line, whose number the message
        gives.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "run.txt")).write_text("301 Q0 FR-17 1 12.5 bm25")
    ...     pe.retrieval.read_run(path).rows()
    [('301', 'FR-17', 12.5)]
    """
    return _read(path, RUN)
