"""The `report` function, which puts the sections of the page in order."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Literal, get_args

import polars as pl

from polars_eval.analysis.fairness import Favorable
from polars_eval.core.columns import IntoColumn
from polars_eval.core.frames import EagerTable
from polars_eval.core.labels import Label, PosLabel, Task
from polars_eval.core.options import require_choice, whole_number
from polars_eval.core.plans import collect
from polars_eval.core.slices import By
from polars_eval.metrics.confusion import Average
from polars_eval.metrics.requests import IntoMetrics
from polars_eval.plot.files import vega_bundle
from polars_eval.reporting import amounts, checked, findings, mistakes, over_time, overview
from polars_eval.reporting.audit import Audit, RatioOptions
from polars_eval.reporting.cautions import overall_cautions, pooling_cautions
from polars_eval.reporting.content import Figure, Part, Section
from polars_eval.reporting.evaluation import Evaluation
from polars_eval.reporting.limits import Limits
from polars_eval.reporting.page import Report, render
from polars_eval.reporting.rows import read_once, widened
from polars_eval.reporting.score_sections import score_sections
from polars_eval.reporting.slices import slices_section
from polars_eval.reporting.small_slices import MIN_ROWS
from polars_eval.reporting.table_models import Comparison
from polars_eval.results.estimate_table import MAX_MISSING
from polars_eval.results.text import counted, value_text
from polars_eval.spec.arguments import IntoColumns, IntoModels, IntoThreshold, WeightKind
from polars_eval.summary import Summary


def report(
    frame: pl.LazyFrame | EagerTable | Summary,
    y_true: IntoColumn | None = None,
    *,
    y_pred: IntoModels | None = None,
    y_score: IntoModels | None = None,
    threshold: IntoThreshold = None,
    value: IntoModels | None = None,
    proxy: IntoModels | None = None,
    model: IntoColumn | None = None,
    baseline: str | None = None,
    metrics: IntoMetrics = None,
    by: By = None,
    folds: IntoColumns | None = None,
    task: Task | None = None,
    per_class: bool = False,
    pos_label: PosLabel = None,
    average: Average | None = None,
    labels: Sequence[Label] | None = None,
    zero_division: float | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
    weight_kind: WeightKind = "sampling",
    cluster: IntoColumn | None = None,
    strata: IntoColumns | None = None,
    on: IntoColumns | None = None,
    confidence: float | None = 0.95,
    seed: int = 0,
    exact: bool | None = None,
    title: str = "Model evaluation",
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    use: Literal["interval", "value"] = "interval",
    min_support: float = 0,
    max_missing: float = MAX_MISSING,
    favorable: Favorable | None = None,
    reference: object = "highest",
    min_size: int = 30,
    min_share: float = 0,
    notes: str | None = None,
    min_rows: int = MIN_ROWS,
) -> Report:
    """The whole evaluation as one page that opens offline. Needs the `report` extra.

    The page says how good the model is, where it is worse, how certain that is and what was checked, and then
    gives the details. It contains no rows of the data.

    With a time in `by`, it says when a level changed. With several models, it says which won.

    Parameters
    ----------
    frame
        The data: a Polars, pandas, Arrow, DuckDB, Spark or Ibis table, a dict of arrays, or a `Summary`.
    y_true
        The column of true labels or numbers, as a name or an expression.
    y_pred
        The column of predicted labels or numbers. For several models, pass a list of columns or a mapping of
        model name to column.
    y_score
        The column of scores or probabilities, with one number in each row or one for each class. For several
        models, pass a list of columns or a mapping of model name to column.
    threshold
        A score at or above the threshold is a positive prediction. Pass a number, an expression, a mapping of
        model name to number, or the result of `choose_threshold`.
    value
        A column that already holds a result for each row, such as 1 for a correct answer. It replaces
        `y_true` and the predictions. For several models, pass a list of columns or a mapping of model name to
        column.
    proxy
        A cheap stand-in for `value` that every row has, such as a judge's score, or one for each model. The
        mean over all rows is then estimated from the few that have a `value`, by prediction-powered inference
        (PPI++). Those must be a random sample of their slice. `support` counts them, and no row is missing.
    model
        In a long table, the column that names each row's model. `on` must then name the example.
    baseline
        The model that the others are compared with. The default is the first, or the best of five or more.
    metrics
        The metrics to compute: names such as "recall", results of `pe.metric`, metrics that you have defined,
        or aggregating Polars expressions, which get no interval. The default is a standard set for the task,
        or "mean" with `value`.
    by
        The columns or expressions to group the rows by. Each group is called a slice. Use `grouping_sets` or
        `cube` for several groupings at once.
    folds
        The column that holds each row's cross-validation fold, or the columns of the repeat and the fold.
        Values are then means over the folds, and the uncertainty allows for the overlap of the training sets.
    task
        "binary", "multiclass", "multilabel" or "regression". By default it is inferred from the column types
        and the other arguments. Set it when these are ambiguous, as integers can be classes or amounts.
    per_class
        Compute the metrics for each class against the rest, and add the column `class`.
    pos_label
        The label of the positive class, or a list of labels that all count as positive. It is not needed for
        Booleans or 0/1 labels.
    average
        How to average a per-class metric, such as recall, over the classes: "macro", "micro", "weighted", or
        "samples" for multilabel data, as in scikit-learn.
    labels
        All class labels, in order. With a score for each class, this is the order of the scores.
    zero_division
        The value to use where a metric is undefined. By default the value is null.
    from_logits
        Whether the scores are logits instead of probabilities.
    sample_weight
        The column that holds each row's weight.
    weight_kind
        What the weights mean. With "sampling", each row is one observation, however large its weight. With
        "frequency", a row stands for as many observations as its weight.
    cluster
        A column that marks groups of dependent rows, such as a patient id. The intervals allow for the
        dependence within each group.
    strata
        The columns that the sample was stratified by. The intervals then take the number of rows, or of
        clusters, in each stratum as fixed. Pass the sampling weights as `sample_weight`.
    on
        The columns that identify an example with several rows, such as a problem with several attempts in
        `pass_at_k`. Each example counts as a cluster, unless `cluster` names a larger group.
    confidence
        The confidence level of the intervals, or None to compute no intervals.
    seed
        The random seed for methods that resample the data.
    exact
        Whether ranking metrics such as ROC AUC use every distinct score (True) or narrow bins of scores
        (False). By default they are exact in Polars, and binned for other engines and summaries. An engine
        ranks a slice again without bins if they are too coarse for it.
    title
        The page's heading.
    at_least
        The lowest acceptable value of each metric, such as `{"recall": 0.9}`. It is checked overall and in
        every slice. A built-in metric that is not in `metrics` is added.
    at_most
        The highest acceptable value of each metric, such as `{"fpr": 0.1}`. It is checked like `at_least`. A
        limit also tells which way is better for a mean, such as that of a latency.
    use
        Whether the whole "interval" must meet the limits, or only the "value".
    min_support
        An estimate is "skipped" if its `support` (the number of rows that it rests on) and its `n_missing`
        add up to less than this.
    max_missing
        The share of rows that may be missing in an estimate that passes, as in `check`.
    favorable
        The prediction that is good for a person: "positive" for a loan approval, "negative" for a risk score.
        If it is set, the report also looks for slices that get this prediction less often, and has a bias
        audit with each group's impact ratio and the criteria of `fairness`. Limits can then name those
        criteria, and the impact ratio as "selection_rate_ratio", or "rejection_rate_ratio" for "negative".
    reference
        The group that the audit's impact ratios divide by, as in `disparities`: "highest", "lowest",
        "largest", a value of the `by` column, or a mapping of `by` column to value.
    min_size
        "highest" and "lowest" pick no group with fewer rows, unless all have fewer.
    min_share
        A group with less than this share of the rows is no reference, and gets no impact ratio and no verdict
        on it. The audit still shows its size and rate.
    notes
        Your own text, such as the model's version and the data's origin. It is shown as plain text.
    min_rows
        The page, with its charts and downloads, hides the figures of a slice or bin that has fewer rows,
        because they would reveal single rows. Limits still apply to such a slice, and `estimates` has it.
        This is no guarantee of privacy: a reader can work them out from the total and the other slices.

    Returns
    -------
    Report
        An object with the page as `html`, the table behind it as `estimates`, and the sentences at the top of
        the page as `warnings`. Write it to a file with `save`.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or a metric needs a column or an option that was not
        given.
    TypeError
        If an argument or a column has the wrong type.
    DataError
        If the data holds a value that cannot be evaluated, such as a NaN score.
    ModuleNotFoundError
        If the `report` extra is not installed.

    Examples
    --------
    >>> frame = {"y": [0, 1] * 100, "p": [0, 1] * 80 + [1, 1] * 20, "g": ["a"] * 160 + ["b"] * 40}
    >>> page = pe.report(frame, "y", y_pred="p", by="g", title="Churn, March", notes="Version 12")
    >>> page.warnings[0]
    'g = b: the false positive rate is 100.0%, against 0.0% for all other rows. ...'
    >>> page.save("report.html")  # doctest: +SKIP
    """
    require_choice("favorable", favorable, [None, *get_args(Favorable)])
    if not isinstance(notes, str | None):
        raise TypeError(f"`notes` takes text, not {type(notes).__name__}; join several lines with newlines")
    # Without the extra, this fails before the data is read.
    vega_bundle()
    min_rows = whole_number("min_rows", min_rows, 0)
    limits = Limits(at_least, at_most, use=use, min_support=min_support, max_missing=max_missing)
    options: dict[str, Any] = {
        "y_true": y_true,
        "y_pred": y_pred,
        "y_score": y_score,
        "threshold": collect(threshold) if isinstance(threshold, pl.LazyFrame) else threshold,
        "value": value,
        "proxy": proxy,
        "metrics": metrics,
        "by": by,
        "folds": folds,
        "task": task,
        "per_class": per_class,
        "pos_label": pos_label,
        "average": average,
        "labels": labels,
        "zero_division": zero_division,
        "from_logits": from_logits,
        "sample_weight": sample_weight,
        "weight_kind": weight_kind,
        "cluster": cluster,
        "strata": strata,
        "on": on,
        "confidence": confidence,
        "seed": seed,
        "exact": exact,
    }
    with read_once(frame, options | {"model": model}) as rows:
        if model is not None:
            rows, options = widened(rows, options, model)
        evaluation = Evaluation(rows, options, limits, favorable, min_rows)
        if baseline is not None:
            require_choice("baseline", baseline := str(baseline), evaluation.models)
        audit = Audit(evaluation, RatioOptions(reference, min_size, min_share))
        return _page(evaluation, Comparison(evaluation, baseline), audit, title, notes)


def _page(
    evaluation: Evaluation, comparison: Comparison, audit: Audit, title: str, notes: str | None
) -> Report:
    differences = comparison.differences
    is_one_model = len(evaluation.models) < 2
    timeline = evaluation.history and over_time.Timeline(evaluation, evaluation.history)
    details = []
    predictions = []
    if evaluation.has_details:
        featured = copy(evaluation)
        featured.featured = comparison.featured
        predictions = _prediction_sections(featured)
        details = [
            findings.all_findings_section(evaluation),
            comparison.section(),
            over_time.time_section(evaluation, timeline.table() if timeline else []),
            slices_section(evaluation),
            *predictions,
            checked.definitions_section(evaluation),
        ]

    figures = (figure for section in predictions for part in section.parts for figure in part.figures)
    picture = next(figures, None)
    weakness = next(filter(None, (each.weakness for each in predictions)), None)
    has_outcomes = predictions and evaluation.task == "binary" and evaluation.model.predicts
    if timeline and (is_one_model or timeline.changes):
        picture = timeline.lead_chart()
    elif has_outcomes and is_one_model:
        picture = mistakes.outcomes_chart(featured)
    elif not (picture and is_one_model):
        picture = comparison.lead_chart()

    first = timeline.parts() if timeline else []
    if evaluation.times and not timeline:
        first.append(Part(remark="No changes were sought, because the periods have no intervals."))
    first += [Part(sentences=pooling_cautions(evaluation)), comparison.summary()]
    leader = next(iter(comparison.ranked), None)
    worst: Figure | None = differences.clearest_chart() or findings.worst_slices(evaluation, leader)
    if worst is None:
        worst = mistakes.error_rates_chart(featured) if has_outcomes else weakness
    intervals = overview.intervals_chart(evaluation, leader if len(evaluation.models) > 2 else None)
    sentences = [*audit.sentences, *overall_cautions(evaluation)]
    terms = checked.terms_text(evaluation)
    answers = [
        overview.overall_section(evaluation, first, sentences, picture, terms, comparison.ranked),
        findings.findings_section(evaluation, [differences.by_slice()], worst),
        audit.section,
        findings.certainty_section(evaluation, comparison.gaps_chart() or intervals),
        checked.inputs_section(evaluation, notes),
    ]
    weight = evaluation.spec.weight
    threshold = evaluation.thresholds_text
    subtitle = overview.subtitle(
        evaluation,
        audit.estimates,
        counted(evaluation.n_rows, evaluation.unit),
        weight and f"weighted by {value_text(weight.name)}",
        threshold and f"threshold {threshold}",
    )
    return render(title, subtitle, answers, details, audit.estimates)


def _prediction_sections(evaluation: Evaluation) -> list[Section]:
    """The sections that compare the predictions with the truth, which depend on the task."""
    model = evaluation.model
    if model.value:
        return [amounts.values_section(evaluation)]
    if evaluation.spec.truth is None or evaluation.task is None:
        return []
    if evaluation.task == "regression":
        # The user's own expressions alone do not say whether `y_pred` holds classes or amounts.
        is_guess = all(isinstance(request, pl.Expr) for request in evaluation.requests.values())
        return [] if is_guess else [amounts.residuals_section(evaluation)]
    # The error rates need a label, so they can rest on far fewer rows than the call's own metrics.
    if evaluation.has_small(evaluation.overall):
        return []
    sections = list(score_sections(evaluation)) if model.score else []
    # A second confusion matrix beside the slider's would look as if it should move too.
    sliders = [part.slider for section in sections for part in section.parts if part.slider]
    if model.predicts and not (sliders and all(slider.chosen for slider in sliders)):
        sections.insert(0, mistakes.classes_section(evaluation))
    return sections
