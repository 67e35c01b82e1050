"""Turns the rows of the judgements and of a run into a `Ranking` for each judged query."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import Literal, TypeAlias

import polars as pl

from polars_eval.core.errors import DataError, listed, warn
from polars_eval.core.groups import GroupChunk, GroupResults, map_groups
from polars_eval.core.plans import require_whole
from polars_eval.core.problems import Problem, arg
from polars_eval.inputs.class_scores import number_dtype
from polars_eval.retrieval.documents import (
    DOC,
    GROUP,
    HASH,
    NUMBER,
    RANK,
    Names,
    complete_rows,
    refuse_repeats,
    with_ranks,
)
from polars_eval.retrieval.formulas import Ranking, RankMetric

Gain: TypeAlias = Literal["linear", "exponential"]

# With higher grades, a sum of gains can overflow.
_HIGHEST_GRADE = {"linear": 2.0**1000, "exponential": 1000}
# So many first results must be another spelling of the best document to rule out chance.
_FEWEST_RESPELT = 3
_RANKING = Ranking(*map(pl.col, Ranking._fields))
_FLAGS = ("is_judged", "is_in_other", "is_partial", "has_found", "has_several", "are_ranks")


def require_overlap(name: str, queries: pl.DataFrame) -> None:
    """Raise unless some query `is_judged` and `is_in_other`, the table called `name`."""
    judged, own = (queries.filter(flag)["query"].sort() for flag in ("is_judged", "is_in_other"))
    if judged.is_empty():
        raise DataError("`qrels` has no row with a query, a document and a relevance; check that table")
    if own.is_empty():
        raise DataError(
            f"{name} shares no query with the judgements, as it is empty or has a null in every row; "
            "check that table"
        )
    if not queries.select((pl.col("is_judged") & pl.col("is_in_other")).any()).item():
        raise DataError(
            f"{name} shares no query with the judgements: it has {listed(own, most=3)}, and they have "
            f"{listed(judged, most=3)}; write the ids in the same way in both"
        )


def _is_respelt(first: object, second: object) -> bool:
    """Whether two ids differ only in case, spaces, a prefix without digits, leading zeros or an extension."""
    short, long = sorted((str(each).strip() for each in (first, second)), key=len)
    return bool(re.fullmatch(rf"\D*0*{re.escape(short)}(\.\w+)?", long, re.IGNORECASE))


def _refuse_ranks(run: Names, queries: pl.DataFrame) -> None:
    if queries["are_ranks"].all() and queries["has_several"].any():
        raise DataError(
            Problem(
                f"{run.number} of {run.table} counts the results of every query, so it seems to hold ranks, "
                "but the highest score is ranked first",
                f"pass {arg('ascending', True)} to put the lowest first",
                "rename the column to `score` if its highest is best",
            )
        )


def _warn_if_nothing_found(name: str, queries: pl.DataFrame) -> None:
    """A run that scores 0 on every query most likely spells the document ids differently."""
    answerable = queries.drop_nulls(["top", "best"])
    if answerable.height and not answerable["has_found"].any():
        query, top, best = answerable.select("query", "top", "best").sort("query").row(0)
        message = (
            f"{name} retrieves no relevant document for any query, so every metric is 0 (for the query "
            f"{query!r}, its first result is {top!r} and the best document is {best!r}); check that the "
            "document ids are written in the same way in the run and the judgements"
        )
        if sum(starmap(_is_respelt, answerable.select("top", "best").iter_rows())) >= _FEWEST_RESPELT:
            raise DataError(message)
        warn(message)


def _check_run(run: Names, queries: pl.DataFrame) -> None:
    require_overlap(run.table, queries)
    _refuse_ranks(run, queries)
    _warn_if_nothing_found(run.table, queries)


def _by_query(rows: pl.DataFrame, **aggregations: pl.Expr | str) -> pl.DataFrame:
    return rows.set_sorted("group").group_by(GROUP).agg(**aggregations)


@dataclass(frozen=True, eq=False)
class Scoring:
    """The metrics, with the options that turn grades into relevance and scores into ranks.

    `ascending` is None if the highest score is best unless the numbers turn out to be ranks.
    """

    metrics: Mapping[str, RankMetric]
    qrels: Names
    min_relevance: float
    gain: Gain
    ascending: bool | None

    def _judgements(self, queries: pl.DataFrame) -> pl.DataFrame:
        """The judged documents of each query, best first, with their `gain` and whether each `is_hit`."""
        judged = complete_rows(queries.select("query", doc="judged", number="grade"), self.qrels)
        refuse_repeats(judged, queries["query"], self.qrels)
        grade = NUMBER.cast(pl.Float64)
        if (highest := judged.select(grade.max()).item() or 0) > _HIGHEST_GRADE[self.gain]:
            raise DataError(
                f"{self.qrels.number} of `qrels` holds the grade {highest:g}, whose {self.gain} gain "
                "overflows; put the grades on a scale such as 0 to 4"
            )
        gain = (grade if self.gain == "linear" else 2.0**grade - 1).clip(lower_bound=0)
        judged = judged.sort(GROUP, grade, descending=[False, True], maintain_order=True)
        return judged.select(GROUP, DOC, HASH, gain=gain, is_hit=grade >= self.min_relevance)

    def _results(self, queries: pl.DataFrame, run: Names) -> pl.DataFrame:
        """The ranked results of each query. They may repeat past every cut-off, as an index pads with -1."""
        results = with_ranks(complete_rows(queries, run), ascending=bool(self.ascending))
        depth = max(metric.k or math.inf for metric in self.metrics.values())
        counted = results if depth == math.inf else results.filter(RANK.le(depth))
        refuse_repeats(counted, queries["query"], run)
        return results

    def _rankings(self, queries: pl.DataFrame, run: Names) -> pl.DataFrame:
        """For each query, the fields of a `Ranking` and what the checks of a run read."""
        judged, results = self._judgements(queries), self._results(queries, run)
        # A document that is not relevant and has no gain counts the same as an unjudged one.
        useful = judged.filter(pl.col("is_hit") | (pl.col("gain") > 0))
        candidates = results.filter(HASH.is_in(useful["hash"].implode()))
        found = candidates.join(useful, on=["group", "doc"]).sort(GROUP, RANK)
        # If the scores are ranks, this is the same on all rows of a query: its size, or one more.
        end = NUMBER.cast(pl.Float64) + RANK
        are_ranks = (end.min() == end.max()) & (end.max() - pl.len()).is_in([0.0, 1.0])
        if self.ascending is not None:
            are_ranks = pl.lit(False)
        n_rows = pl.sum_horizontal(pl.col("doc", "judged").list.len())
        rankings = queries.select(group=pl.row_index().cast(pl.UInt32), n_rows=n_rows)
        for part in (
            _by_query(judged, n_judged=pl.len(), n_relevant=pl.sum("is_hit")),
            _by_query(useful, best=DOC.first(), ideal_gains="gain"),
            _by_query(results, n_retrieved=pl.len(), are_ranks=are_ranks),
            results.filter(RANK == 1).select(GROUP, top=DOC),
            _by_query(found, hits=RANK.filter("is_hit"), ranks=RANK, gains="gain"),
        ):
            rankings = rankings.join(part, on="group", how="left", maintain_order="left")
        return rankings.with_columns(pl.col("hits", "ranks", "gains").fill_null([]))

    def _of_chunk(self, run: Names, chunk: GroupChunk) -> GroupResults:
        values = self._rankings(chunk.table, run).select(
            *(metric.of(_RANKING).alias(name) for name, metric in self.metrics.items()),
            "top",
            "best",
            "are_ranks",
            is_judged=pl.col("n_judged").is_not_null(),
            is_in_other=pl.col("n_retrieved").is_not_null(),
            is_partial=pl.sum_horizontal("n_judged", "n_retrieved") < pl.col("n_rows"),
            has_found=pl.col("ranks").list.len() > 0,
            has_several=pl.col("n_retrieved") > 1,
        )
        return values, 1

    def values(self, qrels: pl.LazyFrame, run: pl.LazyFrame, names: Names) -> pl.LazyFrame:
        """Each metric for every query of either table. Both have Lists of `doc` and `number` by `query`.

        A query `is_missing` if either table lacks it or some of its rows. Only one that `is_judged` has
        meaningful metrics.
        """
        both = run.join(
            qrels.rename({"doc": "judged", "number": "grade"}), "query", how="full", coalesce=True
        )
        examples = dict.fromkeys(("top", "best"), number_dtype(run.collect_schema()["doc"]))
        facts = dict.fromkeys(_FLAGS, pl.Boolean()) | examples
        queries = map_groups(
            both,
            partial(self._of_chunk, names),
            dict.fromkeys(self.metrics, pl.Float64()) | facts,
            keys=["query"],
            lists=["doc", "number"],
            scalars=["query", "judged", "grade"],
        )
        is_missing = pl.any_horizontal(
            ~pl.col("is_judged", "is_in_other"),
            "is_partial",
            # A run that finds nothing may spell its ids differently, and must not be a baseline to beat.
            ~pl.col("has_found").any(),
        )
        return (
            require_whole(queries, partial(_check_run, names), "query", *facts)
            .filter(pl.any_horizontal("is_judged", "is_in_other"))
            .select("query", "is_judged", *self.metrics, is_missing=is_missing)
        )
