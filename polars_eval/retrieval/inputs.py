"""Validates the input tables from their schemas, and builds the plan that scores each query."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any, get_args

import polars as pl

from polars_eval.core.columns import Column, IntoColumn, column_named, resolve_column
from polars_eval.core.errors import DataError, listed
from polars_eval.core.guards import require_numbers
from polars_eval.core.options import number, require_choice
from polars_eval.core.plans import collect, require_whole
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import key_column
from polars_eval.inputs.conversion import as_lazy
from polars_eval.retrieval.documents import Names
from polars_eval.retrieval.formulas import parse_rank_metrics
from polars_eval.retrieval.ids import id_dtype
from polars_eval.retrieval.rankings import Gain, Scoring, require_overlap

_JUDGED, _MISSING = " judged", " missing"
# The names of columns in which the best result has the lowest number.
_LOWEST_FIRST = re.compile(r"(?:(?i:(?:^|[\W_])(?:rank|ranking|position|distance|dist))|Rank|Distance)s?$")


@dataclass(frozen=True, eq=False)
class _Table:
    """One input table: its rows, its name in error messages, and its columns by argument name."""

    rows: pl.LazyFrame
    name: str
    columns: dict[str, Column]

    @classmethod
    def of(cls, frame: object, name: str, columns: Mapping[str, IntoColumn], used: object) -> "_Table":
        rows = as_lazy(frame, name.strip("`"), used)
        schema = rows.collect_schema()
        for argument, column in columns.items():
            if isinstance(column, str) and column not in schema:
                fix = f"set {arg(argument)} to one of {listed(schema, most=20)}"
                if argument == "score" and (ranks := list(filter(_LOWEST_FIRST.search, schema))):
                    fix = (
                        f"to put the lowest first, pass {arg('score', ranks[0])} and {arg('ascending', True)}"
                    )
                raise ValueError(Problem(f"{name} has no column `{column}`", fix))
        return cls(rows, name, {key: resolve_column(value, key, schema) for key, value in columns.items()})

    def names(self, number: str) -> Names:
        return Names(self.name, str(self.columns[number]))

    def by_query(self, number: str, dtypes: Mapping[str, pl.DataType], what: str) -> pl.LazyFrame:
        """A row for each `query`, with Lists of `doc` and `number`, which is the relevance or the score."""
        column = self.columns[number]
        require_numbers(column, what)
        ids = {argument: self.columns[argument].expr.cast(dtype) for argument, dtype in dtypes.items()}
        values = column.expr if column.dtype.is_numeric() else column.expr.cast(pl.Float64)
        return (
            self.rows.select(**ids, number=values).drop_nulls("query").group_by("query").agg("doc", "number")
        )


def _is_table(value: object) -> bool:
    return isinstance(value, pl.LazyFrame | Mapping) or hasattr(value, "columns")


def _named_runs(run: Any) -> dict[str, object] | None:
    """The runs by model name, or None if `run` is a single table."""
    if isinstance(run, list | tuple):
        raise TypeError('`run` is a list; name the models, as in `{"old": old_run, "new": new_run}`')
    # A dict of arrays is one run.
    if not isinstance(run, Mapping) or (run and not _is_table(next(iter(run.values())))):
        return None
    runs = {str(name): table for name, table in run.items()}
    if not runs or len(runs) < len(run):
        cause = "has two models with the same name" if runs else "is empty"
        raise ValueError(f"`run` {cause}; pass a table, or a mapping of different names to tables")
    return runs


def _refuse_other_forms(frame: object, argument: str) -> None:
    """Raise a helpful error for inputs that other tools take: a path, or a dict of dicts."""
    if isinstance(frame, str | PathLike):
        raise TypeError(f"`{argument}` is a path; read a TREC file with `pe.retrieval.read_{argument}`")
    first = next(iter(frame.values()), None) if isinstance(frame, Mapping) else None
    if isinstance(first, Mapping) and all(isinstance(value, Real) for value in first.values()):
        raise TypeError(
            f"`{argument}` is a dict of dicts; make it a table with one row for each query and document, "
            "from `[(q, d, x) for q, docs in nested.items() for d, x in docs.items()]`"
        )


def _ordering_column(score: IntoColumn) -> str | None:
    """The name of the column that `score` is, or whose order it keeps, as a cast does."""
    if not isinstance(score, pl.Expr):
        return score if isinstance(score, str) else None
    names = score.meta.root_names()
    if len(names) != 1:
        return None
    try:
        probed = pl.DataFrame({names[0]: [1, 2]}).select(score.cast(pl.Float64).diff().last() > 0).item()
    except pl.exceptions.PolarsError:
        return None
    return names[0] if probed else None


def _is_ascending(score: IntoColumn, ascending: bool | None) -> bool | None:
    """Whether the lowest score ranks first, which must be stated for ranks or distances.

    It is None if only the values can tell that they are no ranks.
    """
    require_choice("ascending", ascending, [True, False, None])
    if ascending is not None:
        return ascending
    name = _ordering_column(score)
    if name is not None and _LOWEST_FIRST.search(name):
        raise ValueError(
            Problem(
                f"the column `{name}` seems to hold ranks or distances, but the highest score is ranked "
                "first",
                f"pass {arg('ascending', True)} to put the lowest first",
                "rename the column if its highest is best",
            )
        )
    return None if name is not None and "score" not in name.casefold() else False


def _check_queries(name: str, queries: pl.DataFrame) -> None:
    if (repeated := queries.filter(pl.col("query").is_duplicated())).height:
        cause = f"{arg('queries')} repeats the query {repeated['query'][0]!r}"
        raise DataError(Problem(cause, "keep one row for each query"))
    require_overlap(name, queries)


@dataclass(frozen=True, eq=False)
class QueryScores:
    """The metrics of every model, with one row for each query of the judgements or a run.

    Attributes:
        rows: The `keys` columns, `_JUDGED`, and for each model a Struct of metrics and a flag whose name
            ends in `_MISSING`. The Struct is null for a query without judgements, and the flag for a
            query that only other runs have.
        keys: The dtypes of the query id and of the columns of `queries`.
        models: The name of each model's column in `rows`.
        metrics: The names of the Structs' fields.
        several: Whether the runs were given as a mapping, in which case results have a `model` column.
        has_queries: Whether a table of queries was given.
        is_lazy: Whether any of the tables was a LazyFrame.
    """

    rows: pl.LazyFrame
    keys: dict[str, pl.DataType]
    models: dict[str, str]
    metrics: list[str]
    several: bool
    has_queries: bool
    is_lazy: bool

    def result(self, plan: pl.LazyFrame) -> pl.LazyFrame | pl.DataFrame:
        return plan if self.is_lazy else collect(plan)

    @property
    def table(self) -> pl.LazyFrame:
        """The keys and metrics of the judged queries."""
        return self.rows.filter(_JUDGED).drop(
            _JUDGED, *(column + _MISSING for column in self.models.values())
        )

    def is_missing(self, models: Iterable[str]) -> pl.Expr:
        """Whether a query is missing for any of these models. It is null if it concerns none of them."""
        return pl.max_horizontal(self.models[name] + _MISSING for name in models)


def _with_columns_of(
    queries: _Table, table: pl.LazyFrame, dtype: pl.DataType, names: Mapping[str, str]
) -> pl.LazyFrame:
    """Join columns of `queries` to `table`. `names` maps the user's column names to those in the plan."""
    columns = (column_named(name).alias(own) for name, own in names.items())
    rows = queries.rows.select(*columns, query=queries.columns["query"].expr.cast(dtype)).drop_nulls("query")
    flags = pl.col("is_judged", "is_in_other").fill_null(False)
    both = table.join(rows.with_columns(is_in_other=True), on="query", how="full", coalesce=True)
    check = partial(_check_queries, queries.name)
    checked = require_whole(both.with_columns(flags), check, "query", "is_judged", "is_in_other")
    # A query that is neither judged nor listed was not asked about.
    return checked.filter(pl.any_horizontal(flags))


def score_queries(
    qrels: object,
    run: object,
    metrics: str | Sequence[str],
    queries: object,
    query: IntoColumn,
    doc: IntoColumn,
    relevance: IntoColumn,
    score: IntoColumn,
    ascending: bool | None,
    min_relevance: float,
    gain: Gain,
    used: object = None,
) -> QueryScores:
    """Build the plan for every metric of every run.

    `used` holds the arguments that refer to columns of `queries`, so that only those are converted. With
    None, all columns are.
    """
    asked, lowest = parse_rank_metrics(metrics), number("min_relevance", min_relevance)
    require_choice("gain", gain, get_args(Gain))
    named, ids = _named_runs(run), {"query": query, "doc": doc}
    given = {f"the run {name!r}": table for name, table in named.items()} if named else {"`run`": run}
    _refuse_other_forms(qrels, "qrels")
    for frame in (run, *given.values()):
        _refuse_other_forms(frame, "run")
    judged = _Table.of(qrels, "`qrels`", ids | {"relevance": relevance}, [ids, relevance])
    runs = [_Table.of(table, name, ids | {"score": score}, [ids, score]) for name, table in given.items()]
    listing = [] if queries is None else [_Table.of(queries, "`queries`", {"query": query}, used)]
    dtypes = {
        argument: id_dtype({f"{t.columns[argument]} of {t.name}": t.columns[argument].dtype for t in tables})
        for argument, tables in (("query", [judged, *runs, *listing]), ("doc", [judged, *runs]))
    }
    grades = judged.by_query("relevance", dtypes, "grades of relevance").cache()
    scoring = Scoring(asked, judged.names("relevance"), lowest, gain, _is_ascending(score, ascending))
    models = {name: f" model{index}" for index, name in enumerate(named or ["run"])}
    table, *others = (
        scoring.values(grades, each.by_query("score", dtypes, "scores"), each.names("score")).select(
            "query",
            "is_judged",
            pl.col("is_missing").alias(column + _MISSING),
            pl.struct(*asked).alias(column),
        )
        for each, column in zip(runs, models.values(), strict=True)
    )
    for other in others:
        both = table.join(other.drop("is_judged"), on="query", how="full", coalesce=True)
        table = both.with_columns(pl.col("is_judged").fill_null(False))
    id_name, names = judged.columns["query"].name, {}
    if listing:
        other_columns = (name for name in listing[0].rows.collect_schema() if name != id_name)
        names = {name: key_column(index) for index, name in enumerate(other_columns)}
        table = _with_columns_of(listing[0], table, dtypes["query"], names)
    columns = [pl.col(own).alias(name) for name, own in ({id_name: "query"} | names).items()]
    keys = dict(table.select(columns).collect_schema())
    values = pl.when("is_judged").then(pl.col(models.values()))
    flags = [pl.col("is_judged").alias(_JUDGED), *(pl.col(each + _MISSING) for each in models.values())]
    rows = table.sort("query").select(*columns, values, *flags).cache()
    is_lazy = any(isinstance(frame, pl.LazyFrame) for frame in (qrels, *given.values(), queries))
    return QueryScores(rows, keys, models, list(asked), named is not None, bool(listing), is_lazy)
