"""Metrics, their values and lists of names in plain words."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from polars_eval.metrics.confusion import CELLS
from polars_eval.metrics.requests import MetricRequest
from polars_eval.reporting.content import FLAG, Cell, Row, Sentence, Texts
from polars_eval.reporting.small_slices import HIDDEN, hidden_notes
from polars_eval.results.text import (
    capitalized,
    count_text,
    first_few,
    joined,
    number_text,
    number_texts,
    percent_text,
    value_text,
)
from polars_eval.search.searched import CALIBRATION_GAP

# Any other built-in name reads well with spaces for its underscores.
_NAMES = {
    "tpr": "true positive rate",
    "fnr": "false negative rate",
    "fpr": "false positive rate",
    "fdr": "false discovery rate",
    "npv": "negative predictive value",
    "tp": "true positives",
    "fp": "false positives",
    "fn": "false negatives",
    "tn": "true negatives",
    "f1": "F1 score",
    "fbeta": "F-beta score",
    "hamming_loss": "Hamming loss",
    "jaccard": "Jaccard index",
    "mcc": "Matthews correlation",
    "cohen_kappa": "Cohen's kappa",
    "youden_j": "Youden's J",
    "roc_auc": "ROC AUC",
    "gini": "Gini coefficient",
    "ks_statistic": "KS statistic",
    "brier": "Brier score",
    "brier_skill": "Brier skill",
    "top_k_accuracy": "top-k accuracy",
    "mse": "mean squared error",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "mape": "mean absolute percentage error",
    "smape": "symmetric mean absolute percentage error",
    "wape": "weighted absolute percentage error",
    "rmsle": "root mean squared log error",
    "max_error": "largest error",
    "r2": "R²",
    "recall_at_fpr": "recall at a set false positive rate",
    "fpr_at_recall": "false positive rate at a set recall",
    "precision_at_recall": "precision at a set recall",
    "observed_expected_ratio": "ratio of observed to expected positives",
    "concordance": "Concordance correlation",
    "pearson": "Pearson correlation",
    "spearman": "Spearman correlation",
}
# The rates, each with what its denominator counts.
_RATES = {
    **dict.fromkeys(("recall", "tpr", "fnr"), "positives"),
    **dict.fromkeys(("specificity", "fpr"), "negatives"),
    **dict.fromkeys(("precision", "fdr"), "predicted positives"),
    **dict.fromkeys(("npv", "false_omission_rate"), "predicted negatives"),
    **dict.fromkeys(("accuracy", "baseline_accuracy", "top_k_accuracy", "error_rate"), "rows"),
    **dict.fromkeys(("selection_rate", "rejection_rate", "prevalence"), "rows"),
}
_MOST_ALIKE = 3
_ADVICE = {"higher": "Higher is better.", "lower": "Lower is better.", "zero": "Nearer 0 is better."}


def few(names: Texts, most: int = 3) -> str:
    """The first names, which may hold commas, and how many more there are: "a; b; c; and 2 more"."""
    return first_few(names[:most], len(names))


def some(words: Texts, most: int) -> str:
    """Like `few`, for words inside a sentence: "a, b and 2 more"."""
    return joined([*words[:most], f"{len(words) - most} more"] if len(words) > most else words)


def about(model: str, text: str) -> str:
    """A sentence that starts with the name of its model, unless that is empty."""
    return f"Model {model}: {text}" if model else capitalized(text)


def once_or_by_model(texts: Mapping[str, str], separator: str) -> str:
    """The text that all models share, or else each model's name and text."""
    if len(distinct := set(texts.values())) <= 1:
        return "".join(distinct)
    return separator.join(f"{name}: {text}" for name, text in texts.items())


def alike_as_one(sentences: Iterable[tuple[object, str, Sentence]]) -> list[Sentence]:
    """Sentences, each after its kind and model. Those that differ only in their model become one.

    If many are of one kind, the first stands for the others.
    """
    kinds = dict[object, dict[str, Sentence]]()
    kept = list[Sentence]()
    for kind, model, sentence in sentences:
        kinds.setdefault(kind, {})[model] = sentence
    for alike in kinds.values():
        first, *others = alike
        texts = {sentence.text.removeprefix(about(model, "")) for model, sentence in alike.items()}
        if others and len(texts) == 1:
            kept.append(alike[first]._replace(text=f"Models {joined([*alike])}: {texts.pop()}"))
        elif len(alike) <= _MOST_ALIKE:
            kept += alike.values()
        else:
            likewise = (
                f" Likewise, with their own figures, for {len(others):,} more models: {joined(others)}."
            )
            kept.append(alike[first]._replace(text=alike[first].text + likewise))
    return kept


@dataclass(frozen=True)
class MetricWords:
    """How a metric's name and values are written.

    Attributes:
        name: Its name inside a sentence.
        title: Its name as a heading. A user-defined metric keeps its spelling.
        definition: What it is, and which way is better.
        denominator: What a rate is a share of.
        is_percent: Whether it is written in percent, and a gap in it in points.
        is_count: Whether it counts rows.
        is_plain: Whether it is a built-in metric under its usual name, and not an average over classes.
        is_weighted: Whether its rows have sampling weights, so that it is no share of their number.
        is_gap: Whether the values are differences, which have a sign.
        assumption: For a mean, a sentence on which way is better. The default is wrong for a latency.
    """

    name: str
    title: str
    definition: str = ""
    denominator: str = ""
    is_percent: bool = False
    is_count: bool = False
    is_plain: bool = False
    is_weighted: bool = False
    is_gap: bool = False
    assumption: str = ""

    @classmethod
    def of(cls, name: str, request: MetricRequest | pl.Expr, column: str = "value") -> "MetricWords":
        """The wording for a metric. `column` ends the name of a mean."""
        given_name = value_text(name)
        if isinstance(request, pl.Expr):
            return cls(given_name, given_name, "Your own expression.")
        record = request.record
        average = request.average
        kind = record.name
        direction = record.direction
        words = _NAMES.get(kind, kind.replace("_", " "))
        over = ""
        if average == "samples":
            words = f"per-row {words}"
            over = " of each row's labels, as a mean over the rows"
        elif average:
            words = f"{average} {words}"
            over = f", as a {average} average over the classes"
        elif kind == "mean":
            words = f"mean {column}"
        elif kind == "pass_at_k":
            words = f"pass@{record.options['k']}"
        definition = f"{record.definition}{over}. {_ADVICE.get(direction, '')}".strip()
        if record is CALIBRATION_GAP.record:
            return cls("calibration gap", "Calibration gap", definition)
        if not record.is_built_in:
            return cls(given_name, given_name, definition)
        title = capitalized(words)
        if name.rstrip("_") not in (kind, f"{kind}_{average}", words):
            words = title = f"{given_name} ({words})"
        assumption = f" Here a {direction.replace('zero', 'smaller')} value counts as better."
        return cls(
            words,
            title,
            definition,
            "" if average else _RATES.get(kind, ""),
            is_percent=kind in (*_RATES, "balanced_accuracy", "hamming_loss", "pass_at_k"),
            is_count=kind in CELLS,
            is_plain=name == kind and not average,
            assumption=assumption if kind == "mean" and direction != "neither" else "",
        )

    @property
    def gaps(self) -> "MetricWords":
        """The wording for differences in this metric."""
        return replace(self, is_gap=True)

    def _texts(self, *numbers: float | None) -> list[str]:
        """Numbers that are read together, in one notation."""
        if self.is_percent or self.is_count:
            text_of = percent_text if self.is_percent else count_text
            texts = [text_of(x) if x is not None and math.isfinite(x) else number_text(x) for x in numbers]
        else:
            texts = number_texts(numbers)
        if self.is_gap:
            return [f"+{text}" if (x or 0) > 0 else text for x, text in zip(numbers, texts, strict=True)]
        return texts

    def value(self, value: float | None, *read_with: float | None) -> str:
        text = self._texts(value, *read_with)[0]
        return text.replace("%", " points") if self.is_gap else text

    def size(self, gap: float) -> str:
        """The size of a difference, without its sign."""
        return self.gaps.value(abs(gap)).removeprefix("+")

    def interval(self, row: Row, *, is_brief: bool = False) -> str:
        """The interval of a row of estimates, with any error bound from binned scores."""
        parts = []
        if row["low"] is not None:
            parts.append(" to ".join(self._texts(row["value"], row["low"], row["high"])[1:]))
        if bound := row.get("error_bound"):
            parts.append(f"± {number_text(bound)} from bins")
        text = ", ".join(parts)
        return text.replace("%", "") if is_brief or self.is_gap else text

    def estimate(self, row: Row) -> str:
        """A value, with its interval in brackets."""
        if row.get("note") in hidden_notes():
            return HIDDEN
        value = self.value(row["value"], row["low"], row["high"])
        interval = self.interval(row)
        return f"{value} ({interval})" if interval else value

    def number_cell(self, value: float | None, *remarks: str, flag: str | None = None) -> Cell:
        # JavaScript must be able to read the number that the cell is sorted by.
        return Cell(self.value(value), value and max(min(value, 1e308), -1e308), remarks, flag)

    def cell(self, row: Row) -> Cell:
        """A table cell with a value, and below it the interval and, for a rate, what it rests on."""
        if row.get("note") in hidden_notes():
            return Cell(HIDDEN, flag=row.get(FLAG))
        base = ""
        if self.denominator and "support" in row:
            count = count_text(row["support"])
            base = f"from {count} rows" if self.is_weighted else f"of {count}"
        return self.number_cell(row["value"], self.interval(row, is_brief=True), base, flag=row.get(FLAG))


def denominators(metrics: Iterable[MetricWords]) -> str:
    """A note for a table that says what the denominator of each rate counts."""
    counted = joined(
        [
            f"{words.denominator} for the {words.name}"
            for words in metrics
            if words.denominator not in ("", "rows", "observations")
        ]
    )
    return counted and f"Below a rate are its interval and how many it rests on, which counts {counted}."
