"""The `retrieval` command."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import polars as pl

import polars_eval as pe
from polars_eval.cli import flags
from polars_eval.cli.cautions import check_rows
from polars_eval.cli.gate import Gate
from polars_eval.cli.inputs import collected, given, open_files
from polars_eval.cli.output import Output
from polars_eval.cli.slice_flags import SliceFlags, keys_of
from polars_eval.cli.status import Status
from polars_eval.cli.terminal import progress, warn
from polars_eval.core.columns import column_named
from polars_eval.core.errors import listed
from polars_eval.core.problems import Problem
from polars_eval.io.tables import scan_table
from polars_eval.io.tables.input_files import InputFile, explain_read_errors, plain_texts
from polars_eval.io.tables.names import MissingColumnError, normalized
from polars_eval.io.tables.request import Dialect, Role

_DEFAULT_METRICS = ["ndcg@10", "map", "mrr", "recall@100"]
_DIFFERENCE = "_difference"
_IF_A_TABLE = "if it is a table, name its columns with `--query` and `--doc`"


def _as_text(ids: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    # pandas saves integers as floats if one of them is missing.
    return ids.cast(pl.String).str.strip_suffix(".0") if dtype.is_float() else ids.cast(pl.String)


@dataclass(frozen=True)
class _Files:
    """Reads the command's files. All ids become text, as in TREC files, so that formats can be mixed."""

    query: str
    doc: str
    ascending: bool | None
    dialect: Dialect

    def _table(self, sources: Sequence[InputFile], roles: dict[str, Role], dialect: Dialect) -> pl.LazyFrame:
        table = scan_table(sources, roles, dialect)
        ids = {
            name: dtype for name, dtype in table.collect_schema().items() if name in (self.query, self.doc)
        }
        return table.with_columns(_as_text(column_named(name), dtype) for name, dtype in ids.items())

    def _has_header(self, text: InputFile) -> bool:
        """Whether one of the first lines names an id column. TREC files can end in .tsv too."""
        with explain_read_errors(text), text.path.open(encoding="utf-8-sig") as file:
            lines = [line for line in file.read(4096).splitlines() if not line.startswith("#")]
        names = "|".join(re.escape(normalized(name)) for name in (self.query, self.doc))
        return any(
            re.search(rf'(?:^|[\t,;|]) *"?(?:{names})"? *(?:[\t,;|]|$)', normalized(line)) for line in lines
        )

    def _trec(self, source: InputFile, number: str, are_judged: bool) -> pl.LazyFrame:
        from polars_eval.io import trec

        layout = trec.QRELS if are_judged else trec.RUN
        with explain_read_errors(source):
            try:
                rows = trec.parse_trec(source.path, layout, source.name)
            except pe.DataError as error:
                problem = Problem.of(error)
                raise ValueError(Problem(problem.cause, *problem.fixes, _IF_A_TABLE)) from None
        if self.ascending and not are_judged:
            # The flag is about tables. In a TREC file the highest score always comes first.
            rows = rows.with_columns(-pl.col("score"))
        return rows.lazy().rename({"query": self.query, "doc": self.doc, layout.number: number})

    def documents(self, argument: str, number: str, *, are_judged: bool) -> pl.LazyFrame:
        """Read judgements or a run: as a table if the file has a header, and as a TREC file otherwise."""
        sources = open_files([argument])
        dialect = replace(self.dialect, where=None)
        if sources[0].format == "CSV":
            sources = plain_texts(sources, dialect.encoding)
            dialect = replace(dialect, encoding=None)
            if not self._has_header(sources[0]):
                return pl.concat(self._trec(source, number, are_judged) for source in sources)
        roles = {self.query: Role.IDENTIFIER, self.doc: Role.IDENTIFIER, number: Role.NUMBER}
        try:
            table = self._table(sources, roles, dialect)
        except MissingColumnError as error:
            if are_judged or error.name != number:
                raise
            raise ValueError(
                f"the file `{argument}` has no column `{number}`; name the column to rank by with `--score`, "
                "and add `--ascending` if its lowest value is best, as in `--score rank --ascending`"
            ) from None
        check_rows(table, list(roles), [])
        return table

    def queries(self, argument: str, roles: dict[str, Role]) -> pl.LazyFrame:
        return self._table(open_files([argument]), roles | {self.query: Role.IDENTIFIER}, self.dialect)


def _model_names(runs: Sequence[str]) -> list[str]:
    """The file names without their extensions, or the whole paths if two names are the same."""
    if len(set(runs)) < len(runs):
        raise click.UsageError("A run is given twice; give each once.")
    short = [Path(re.sub(r"\.(gz|bz2|zst)$", "", run)).stem for run in runs]
    return short if len(set(short)) == len(runs) else list(runs)


def _warn_of_absent(judged: pl.LazyFrame, other: pl.LazyFrame, query: str, name: object, effect: str) -> None:
    """Warn about the judged queries that are missing from the file `name`."""
    ids, own = (
        collected(table.select(column_named(query)).unique())[query] for table in (judged.drop_nulls(), other)
    )
    if len(absent := ids.filter(~ids.is_in(own.drop_nulls().implode())).sort()):
        which = f"{len(absent):,} of {len(ids):,} judged queries ({listed(absent, most=3)})"
        warn(f"the file `{name}` lacks {which}, {effect}")


def _column_flag(name: str, what: str) -> flags.Decorator:
    return click.option(f"--{name}", default=name, metavar="COL", help=f"{what} in a table, if not {name}.")


@click.command()
@click.argument("qrels")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--queries", metavar="FILE", help="A table with a row for each query, for --by.")
@flags.where
@flags.by
@flags.name_list("--metric", "metrics", metavar="NAME", help="Such as ndcg@10. Repeat for more.")
@click.option(
    "--compare", "is_paired", is_flag=True, help="Give each later run minus the first, with a paired test."
)
@click.option("--min-relevance", type=float, metavar="X", help="The lowest relevant grade; 1 unless given.")
@click.option(
    "--gain", type=click.Choice(["linear", "exponential"]), help="NDCG's gain; linear unless given."
)
@flags.weight
@flags.design
@flags.confidence
@_column_flag("query", "The query's id")
@_column_flag("doc", "The document's id")
@_column_flag("relevance", "The grade")
@_column_flag("score", "The score")
@click.option(
    "--ascending/--descending",
    default=None,
    help="Whether a table's lowest score is best, as for ranks and distances.",
)
@flags.dialect
@flags.gate
@flags.output
def retrieval(
    qrels: str,
    runs: Sequence[str],
    queries: str | None,
    by: Any,
    metrics: list[str],
    is_paired: bool,
    dialect: Dialect,
    gate: Gate,
    output: Output,
    **options: Any,
) -> Status:
    """NDCG, MAP, MRR and related metrics, from judgements and one or more runs.

    QRELS and each RUN are TREC files, or tables with a row for each query and document. The metrics are ndcg,
    map, mrr, precision, recall and hit_rate, each with an optional cut-off. --by, --where, --weight,
    --cluster and --strata name columns of --queries.

    \b
    Examples:
      polars-eval retrieval qrels.txt run.txt --queries queries.csv --by language --at-least ndcg@10=0.4
      polars-eval retrieval qrels.txt old.txt new.txt --compare --at-least mrr_difference=-0.01
    """
    names = _model_names(runs)
    query = options["query"]
    roles = {
        **dict.fromkeys([options["cluster"], *options["strata"]], Role.IDENTIFIER),
        **dict.fromkeys(keys_of(by), Role.KEY),
        options["sample_weight"]: Role.NUMBER,
    }
    roles.pop(None, None)
    if queries is None and (set(roles) - {query} or dialect.where is not None):
        raise click.UsageError(
            "--by, --where, --weight, --cluster and --strata name columns of a table; give it with --queries."
        )
    if is_paired and len(runs) < 2:
        raise click.UsageError("--compare needs two runs; give the old one, then the new one.")
    for name in gate.metrics:
        if name.endswith(_DIFFERENCE) != is_paired:
            fix = f"limit {name}{_DIFFERENCE}, or drop --compare" if is_paired else "add --compare"
            raise click.UsageError(f"The result would have no {name} to check against its limit; {fix}.")
    limited = [name.removesuffix(_DIFFERENCE) for name in gate.metrics]
    metrics = list(dict.fromkeys([*(metrics or _DEFAULT_METRICS), *limited]))
    with progress("Reading"):
        files = _Files(query, options["doc"], options["ascending"], dialect)
        judged = files.documents(qrels, options["relevance"], are_judged=True)
        found = [files.documents(run, options["score"], are_judged=False) for run in runs]
        query_table = None if queries is None else files.queries(queries, roles)
        if query_table is not None and dialect.where is not None:
            judged, *found = (rows.join(query_table, on=query, how="semi") for rows in (judged, *found))
    with progress("Computing"):
        function = pe.retrieval.compare if is_paired else pe.retrieval.evaluate
        run = dict(zip(names, found, strict=True)) if len(runs) > 1 else found[0]
        arguments = given(by=SliceFlags(by).argument, **options) | {"ascending": options["ascending"]}
        result = collected(function(judged, run, metrics=metrics, queries=query_table, **arguments))
        for name, table in zip(runs, found, strict=True):
            _warn_of_absent(judged, table, query, name, "which score 0")
        if query_table is not None:
            _warn_of_absent(judged, query_table, query, queries, "whose columns are taken as missing")
    result = gate.judge(result)
    output.write(result)
    if is_paired:
        output.explain_difference(runs)
    return gate.conclude(result)
