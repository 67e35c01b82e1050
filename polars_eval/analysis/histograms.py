"""Histograms of a column in each slice, from the rows on any engine or from a summary."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from polars_eval.core import limits
from polars_eval.core.arithmetic import ratio
from polars_eval.core.binning import Bins
from polars_eval.core.caching import cached_property
from polars_eval.core.columns import Column, IntoColumn, name_of
from polars_eval.core.errors import DataError, listed
from polars_eval.core.plans import collect
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import MODEL, SLICING, By, Slicings, slicing_label
from polars_eval.engine import open_source
from polars_eval.engine.cell_checks import require_nested
from polars_eval.engine.plan import make_plan
from polars_eval.engine.quantiles import score_quantiles
from polars_eval.engine.refusals import FEATURES, Need
from polars_eval.engine.sliced_cells import Slices
from polars_eval.engine.source import Source
from polars_eval.spec.arguments import Arguments
from polars_eval.spec.spec import EvalSpec, Inputs
from polars_eval.statistics.counts.confusion_counts import ConfusionCounts
from polars_eval.statistics.ranking.score_bins import score_bin
from polars_eval.statistics.ranking.score_counts import ScoreCounts
from polars_eval.statistics.sample import NULLS
from polars_eval.statistics.statistic import Parts, RowWeights, Statistic, Value

# Polars' streaming group-by keeps its memory bounded only up to a few thousand groups.
_FEW_EDGES = 1_000
_WITHOUT_DESIGN = {
    "cluster": "a distinct value for each independent row",
    "strata": "one value for all rows if they were not stratified",
}


@dataclass(frozen=True, kw_only=True)
class _BinCounts(ScoreCounts):
    """Counts by score bin that do not keep each bin's lowest and highest score."""

    def terms(self, value: Value, weights: RowWeights) -> Parts:
        return {}


@dataclass(frozen=True, eq=False)
class Histograms:
    """One of the two tables that `drift` compares.

    The tables that its methods return have the column `slicing` and every key of `slicings`. In a histogram,
    `n` is the number of rows in a `bin`, `count` their effective number under a summary's weights, and
    `n_missing` the number of rows that a summary left out.

    Attributes:
        frame: The table as the user passed it.
        argument: The name of the argument that it was passed as, for error messages.
        source: The opened table.
        slicings: How it is sliced.
        design: The columns of any clusters and strata, by the names under which the histograms keep them
            apart: `cluster`, `stratum0`, `stratum1` and so on.
    """

    frame: object
    argument: str
    source: Source
    slicings: Slicings
    design: Mapping[str, Column] = field(default_factory=dict)

    @classmethod
    def open(
        cls, frame: object, argument: str, by: By, used: object, reserved: Collection[str]
    ) -> "Histograms":
        """Open a table. `used` lists the columns that will be read besides those of `by`."""
        source = open_source(frame, Arguments(by=by), used, argument)
        return cls(frame, argument, source, source.resolve(Arguments(by=by), reserved).slicings)

    @property
    def resolution(self) -> int | None:
        """For a summary with score bins, the `bins` that it was made with."""
        return self.source.resolution

    @property
    def _stored_scores(self) -> list[tuple[str, str]]:
        """For a summary with score bins, the name of each model and of its score column."""
        models = self.source.resolve(Arguments(), ()).models if self.resolution else ()
        return [(model.name, model.score.name) for model in models if model.score]

    def with_design(self, cluster: IntoColumn | None, strata: Sequence[IntoColumn]) -> "Histograms":
        entries = {f"stratum{index}": ("strata", given) for index, given in enumerate(strata)}
        if cluster is not None:
            entries["cluster"] = "cluster", cluster
        for argument, given in entries.values():
            self.source.require(FEATURES["other_argument"].of(f"{arg(argument)} in {arg(self.argument)}"))
            if isinstance(given, str) and given not in self.source.schema:
                cause = f"{arg(argument)} names `{given}`, which {arg(self.argument)} lacks"
                raise ValueError(Problem(cause, f"add it there, with {_WITHOUT_DESIGN[argument]}"))
        return replace(self, design={name: self.key(given) for name, (_, given) in entries.items()})

    @property
    def strata(self) -> list[str]:
        return [name for name in self.design if name != "cluster"]

    @cached_property
    def stratum_sizes(self) -> pl.DataFrame:
        """The `strata`, with their numbers of units in the whole table as `stratum_size`."""
        whole = replace(self, slicings=Slicings({}, ((),), labelled=True))
        spec = whole._spec(None, whole.slicings)
        units, size = whole._counted(spec, None), pl.sum("n")
        if cluster := self.design.get("cluster"):
            require_nested(
                replace(spec, cluster=cluster), units.select(pl.len().over("cluster").max()).item()
            )
            size = pl.len()
        return units.group_by(self.strata).agg(stratum_size=size.cast(pl.Float64))

    def _model_with_score(self, name: str) -> str | None:
        """The summary's model that is called `name`, or whose score column is."""
        return next((model for model, score in self._stored_scores if name in (model, score)), None)

    def key(self, given: IntoColumn) -> Column:
        """A column as the source reads it for `by`."""
        (key,) = self.source.resolve(Arguments(by=[given]), ()).slicings.keys.values()
        return key

    def column(self, given: IntoColumn) -> Column:
        """Resolve an entry of `columns`. A summary offers only its scores and its non-numeric keys."""
        name, schema = name_of(given), self.source.schema
        if not self.source.has(Need.ORDER):
            if isinstance(given, str) and self._model_with_score(name) is not None:
                return Column(pl.col(name), pl.Float64(), name)
            if not isinstance(given, str) or name not in schema or schema[name].is_numeric():
                held = [score for _, score in self._stored_scores]
                held += [key for key, dtype in schema.items() if not dtype.is_numeric()]
                raise ValueError(
                    Problem(
                        f"{arg(self.argument)} is a summary that holds no bins of `{name}`, only of "
                        f"{listed(held)}",
                        f"summarize the rows with that column as {arg('y_score')} and no {arg('metrics')}",
                        "pass the rows",
                    )
                )
        elif isinstance(given, str) and name not in schema:
            raise ValueError(
                Problem(
                    f"`columns` names `{name}`, which {arg(self.argument)} lacks",
                    f"it has {listed(schema, most=20)}",
                )
            )
        column = self.key(given)
        if column.dtype.is_nested() or column.dtype == pl.Object:
            raise TypeError(
                f"{column} in `columns` has type {column.dtype}, which has no bins; "
                "give each of its parts a column of its own"
            )
        return column

    def _spec(self, scores: IntoColumn | None, slicings: Slicings) -> EvalSpec:
        spec = self.source.resolve(Arguments(y_score=scores if self.source.has(Need.ORDER) else None), ())
        # Only the counts matter here, so the task is the one that reads no labels.
        return replace(spec, slicings=replace(slicings, labelled=True), task="values")

    def _counted(self, spec: EvalSpec, scores: ScoreCounts | None, model: str | None = None) -> pl.DataFrame:
        if self.design:
            return self._by_design(spec, scores)
        # Null is a value like any other. Stored sums may lack a row's score or weight, but never its keys.
        reads_rows = self.source.has(Need.ORDER)
        counts = ConfusionCounts(readings=frozenset([Inputs.ALL if reads_rows else Inputs.NONE]))
        statistics: list[Statistic] = [counts, scores] if scores else [counts]
        may_lack_rows = not reads_rows and (scores is not None or spec.weight is not None)
        is_kept = pl.col(NULLS).is_not_null() if may_lack_rows else pl.lit(True)
        size = pl.col("weight" if spec.frequency else "rows")
        weight, sum_w2 = (pl.col("weight"), pl.col("sum_w2")) if spec.weight else (size, size)
        sums = {"n": size * is_kept, "n_missing": size * ~is_kept, "count": weight * is_kept}
        sums["sum_w2"] = sum_w2 * is_kept

        def table(slices: Slices) -> pl.LazyFrame:
            totals = {name: values.cast(pl.Float64).sum() for name, values in sums.items()}
            if scores is None:
                return slices.cells.group_by(slices.keys).agg(**totals)
            if not isinstance(scores, _BinCounts):
                totals |= {"low": pl.col("low").min(), "high": pl.col("high").max()}
            return slices.cells.group_by(*slices.keys, "bin").agg(**totals)

        found = self.source.by_slice(make_plan(self.source, spec, statistics), table)
        if spec.several:
            found = found.filter(pl.col(MODEL) == (model or spec.models[0].name)).drop(MODEL)
        # The counts of a slice add up to Kish's effective sample size. Rounding keeps whole counts whole.
        scale = ratio(pl.col("count").sum(), pl.col("sum_w2").sum()).over(SLICING, *self.slicings.keys)
        count = (pl.col("count") * scale).round(9).fill_null(0.0)
        return collect(found).with_columns(count).drop("sum_w2")

    def _with_keys(
        self, spec: EvalSpec, keys: Mapping[str, Column], scores: ScoreCounts | None
    ) -> pl.DataFrame:
        """The counts with more keys in every slicing, which leaves the slicings' names as they are."""
        sets = {(*names, *keys): names for names in spec.slicings.sets}
        slicings = Slicings({**spec.slicings.keys, **keys}, tuple(sets), labelled=True)
        found = self._counted(replace(spec, slicings=slicings), scores)
        labels = {slicing_label(longer): slicing_label(names) for longer, names in sets.items()}
        return found.with_columns(pl.col(SLICING).replace(labels))

    def _by_design(self, spec: EvalSpec, scores: ScoreCounts | None) -> pl.DataFrame:
        found = replace(self, design={})._with_keys(spec, self.design, scores)
        for name, column in self.design.items():
            if found[name].has_nulls():
                what = "stratum" if name in self.strata else name
                cause = f"{column} is null on a row of {arg(self.argument)}, so its {what} is not known"
                raise DataError(Problem(cause, f"give every row a {what}"))
        return found

    def of_values(self, given: IntoColumn) -> pl.DataFrame:
        """The histogram that has each distinct value as a `bin`."""
        return self._with_keys(self._spec(None, self.slicings), {"bin": self.column(given)}, None)

    def _of_scores(self, given: IntoColumn, scores: ScoreCounts) -> pl.DataFrame:
        model = self._model_with_score(name_of(given))
        return self._counted(self._spec(given, self.slicings), scores, model).cast({"bin": pl.Int64})

    def between(self, given: IntoColumn, edges: Sequence[float]) -> pl.DataFrame:
        """The histogram of numbers in the bins that end at `edges`. It needs the rows."""
        binning = Bins(edges or [0.0], right_closed=True)
        has_many_bins = len(edges) > _FEW_EDGES
        if has_many_bins and not self.source.has(Need.ROWS):
            sizes = self.between(given, [])["n"]
            if sizes.sum() <= min(len(sizes) * len(edges), limits.CELLS.value):
                # An engine searches so many edges slowly, and they would leave nearly a cell for each value.
                found = self._counted(self._spec(given, self.slicings), _BinCounts(binning=lambda each: each))
                return found.with_columns(binning(pl.col("bin")).cast(pl.Int64))
        return self._of_scores(given, _BinCounts(binning=binning, has_many_bins=has_many_bins))

    def in_score_bins(self, given: IntoColumn, resolution: int) -> pl.DataFrame:
        """The histogram of numbers in the bins of a summary, with the `low` and `high` number in each."""
        binning = partial(score_bin, resolution=resolution)
        return self._of_scores(given, ScoreCounts(binning=binning, has_many_bins=True))

    def of_nulls(self, given: IntoColumn) -> pl.DataFrame | None:
        """The histogram of a column that is null on every row, or None for any other column."""
        if not self.column(given).dtype.is_numeric():
            found = self.of_values(given)
        else:
            found = self.in_score_bins(given, self.resolution) if self.resolution else self.between(given, [])
        if found["bin"].count():
            return None
        none = pl.lit(None, pl.Float64)
        return found.with_columns(bin=pl.lit(None, pl.Int64), low=none, high=none)

    def quantiles(self, given: IntoColumn, steps: int) -> pl.DataFrame:
        """Each slice's frequent values and quantiles, as `quantiles_of` gives them. It needs the rows."""
        spec = self._spec(given, self.slicings)
        return spec.slicings.stack(
            score_quantiles(self.frame, self.source, spec, names, steps) for names in spec.slicings.sets
        )
