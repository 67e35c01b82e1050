"""Comparing and ranking the models of a table of predictions, as far as its source allows."""

from functools import partial

import polars as pl

from polars_eval import plot
from polars_eval.analysis.compare import compare
from polars_eval.analysis.leaderboard import leaderboard
from polars_eval.core.slices import MODEL, OVERALL, SLICING, grouping_sets
from polars_eval.engine.plan import Pairing, plan_metrics
from polars_eval.engine.refusals import FEATURES
from polars_eval.metrics.records import DIRECTION
from polars_eval.metrics.requests import MetricRequest, metric
from polars_eval.reporting import content
from polars_eval.reporting.assessment import Slicing, split
from polars_eval.reporting.cautions import doubts_accuracy
from polars_eval.reporting.content import Cell, Dots, Figure, Part, Row, Sentence
from polars_eval.reporting.estimate_view import EstimateView
from polars_eval.reporting.evaluation import Evaluation
from polars_eval.reporting.models import Differences
from polars_eval.reporting.slices import MOST_SLICINGS
from polars_eval.results.text import counted, joined, value_text

# The result of `compare` has columns with these names, so such a key gets a space after its name.
_RESERVED = {"baseline", "candidate", "p_value", "p_adjusted", "baseline_model"}
# With more models than this, only the best get charts of their own and differences by slice.
_MOST_FEATURED = 4
_MOST_DRAWN = 12
_ABOUT_RANKS = "A model's possible ranks count the models that are clearly better and clearly worse than it."


class Comparison:
    """The comparison of the models. `baseline` is the one that the user wants the others set against.

    Attributes:
        ranked: The models from best to worst, or else in their own order.
        featured: The best few models if there are too many to show each in detail, and else none.
        differences: Those from the baseline, which among many models is the leader by default.
    """

    def __init__(self, evaluation: Evaluation, baseline: str | None) -> None:
        self._evaluation = evaluation
        self._remarks = list[Part]()
        self.ranked = evaluation.models
        metrics = self._comparable() if len(self.ranked) > 1 and evaluation.has_details else []
        self._board = None
        ranked_by = self._ranking_metric(metrics)
        self._metric = ranked_by.name if ranked_by else ""
        if ranked_by and len(self.ranked) > 2:
            board = evaluation.compute(leaderboard, metric=ranked_by)
            if board["rank"].count() and not evaluation.has_small(board):
                self._board = board
                self.ranked = board[MODEL].to_list()
        self.featured = self.ranked[:_MOST_FEATURED] if len(self.ranked) > _MOST_FEATURED else []
        baseline = baseline or next(iter(self.featured or evaluation.models), "")
        self.differences = Differences(
            evaluation, self._compared(metrics, baseline) if metrics else [], baseline
        )

    def _comparable(self) -> list[MetricRequest]:
        """The metrics at the top of the page that the source can compare, with a remark on any others."""
        evaluation = self._evaluation
        if refusal := evaluation.source.refusal(FEATURES["pairs"].of("a comparison")):
            self._remarks.append(content.not_shown(refusal))
            return []
        requests = [
            each
            for each in evaluation.headline_requests
            if isinstance(each, MetricRequest)
            and each.record.needs_prediction
            and not each.record.reads_background
        ]
        plan = partial(plan_metrics, evaluation.source, evaluation.spec, exact=True, with_variance=True)
        if unpaired := [each.name for each in requests if plan({each.name: each}, pairing=Pairing()).refusal]:
            names = joined(evaluation.names(unpaired))
            self._remarks.append(Part(remark=f"Not compared in {names}, because that needs a Polars frame."))
        return [each for each in requests if each.name not in unpaired]

    def _ranking_metric(self, metrics: list[MetricRequest]) -> MetricRequest | None:
        """A metric with a limit, or else the first with a direction, but no accuracy that says little."""
        requests = [each for each in metrics if each.record.direction != "neither" and each.record.interval]
        requests.sort(key=lambda each: each.name not in self._evaluation.limits.metrics)
        if requests and doubts_accuracy(self._evaluation):
            others = (each for each in requests if each.record.name not in ("accuracy", "error_rate"))
            return next(others, metric("balanced_accuracy"))
        return next(iter(requests), None)

    def _compared(self, metrics: list[MetricRequest], baseline: str) -> list[Slicing]:
        evaluation = self._evaluation
        keys = self._evaluation.keys
        sets = [(), *(each.keys for each in evaluation.untimed[:MOST_SLICINGS])]
        by = (
            [keys.keys[key].expr.alias(f"{key} ") if key in _RESERVED else keys.entry(key) for key in names]
            for names in sets
        )
        table = evaluation.compute(compare, by=grouping_sets(*by), baseline=baseline, metrics=metrics)
        if self.featured:
            table = table.filter(pl.col(MODEL).is_in(self.featured) | (pl.col(SLICING) == OVERALL))
        sets = [[f"{key} " if key in _RESERVED else key for key in names] for names in sets]
        return split(evaluation.shown(table), sets)

    def summary(self) -> Part:
        """Which model won, and on which rows."""
        evaluation = self._evaluation
        board = self._board
        sentences = self.differences.summary() if board is None else [self._leader_sentence(board)]
        if sentences:
            size = min((self.differences.slicings[0].estimates if board is None else board)["n"])
            if size < evaluation.n_rows:
                text = (
                    "Some answers are missing, so models are compared on the "
                    f"{counted(size, evaluation.unit)} that all of them have. The table has each model on "
                    f"all its own {evaluation.unit}s, where one that skipped hard ones can look the best."
                )
                sentences.append(Sentence(text))
        return Part(sentences=sentences)

    def _leader_sentence(self, board: pl.DataFrame) -> Sentence:
        leader = board.row(0, named=True)
        words = self._evaluation.words(self._metric)
        text = f"Model {value_text(leader[MODEL])} leads in {words.name}, with {words.estimate(leader)}."
        if close := joined([*map(value_text, board[1:].filter(rank_low=1)[MODEL])]):
            text += f" It cannot be told from {close}."
        if beaten := (board["rank_low"] > 1).sum():
            text += f" Clearly not the best: {beaten:,} of the {board.height:,} models."
        return Sentence(text + words.assumption, "Leader", "note")

    def lead_chart(self) -> Figure | None:
        """The leaderboard, or else each model's value of one metric."""
        evaluation = self._evaluation
        board = self._board
        if board is not None:
            best = board.head(_MOST_DRAWN).with_columns(metric=pl.lit(evaluation.words(self._metric).title))
            notes = content.cut_notes("The best {} models", _MOST_DRAWN, board.height)
            return content.figure(plot.leaderboard(best), "", *notes)
        rows = evaluation.headline.drop_nulls("value")
        names = (name for name in [self._metric, *rows["metric"]] if name in rows["metric"])
        return next((EstimateView(evaluation, rows).chart(name) for name in names), None)

    def gaps_chart(self) -> Dots | None:
        """The overall differences in the metric that ranks the models."""
        if not self.differences.slicings:
            return None
        table = self.differences.slicings[0].estimates.filter(metric=self._metric)
        if self.featured:
            table = table.filter(pl.col(MODEL).is_in(self.featured))
        return self.differences.chart(Slicing((), table), self._metric) if table.height else None

    def _line(self, row: Row) -> list[Cell]:
        ends = dict.fromkeys(str(row[end]) for end in ("rank_low", "rank_high") if row[end])
        return [
            Cell(value_text(row[MODEL])),
            Cell(f"{row['rank'] or 'none'}", row["rank"]),
            Cell(" to ".join(ends), row["rank_low"]),
            self._evaluation.words(self._metric).cell(row),
            content.count_cell(row["n"]),
        ]

    def section(self) -> content.Section:
        evaluation = self._evaluation
        parts = []
        if self._board is not None:
            title = evaluation.words(self._metric).title
            header = ["Model", "Rank", "Possible ranks", title, evaluation.size_heading]
            parts = content.listing(
                "leaderboard", self._board.drop(DIRECTION), header, self._line, "Leaderboard"
            )
            parts.append(Part(remark=_ABOUT_RANKS))
        if names := joined([*map(value_text, self.featured)]):
            parts.append(
                Part(remark=f"Differences by slice, curves and matrices are shown only for {names}.")
            )
        return self.differences.section(parts + self._remarks)
