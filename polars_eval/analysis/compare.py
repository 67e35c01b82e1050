"""Two models on the same rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval.analysis.estimate_table import numbers
from polars_eval.analysis.estimates import (
    LEADING,
    Columns,
    Words,
    admits_no_interval,
    note_undefined,
    stack_metrics,
    with_zero_division,
)
from polars_eval.analysis.fits import Fitter
from polars_eval.analysis.fits.fit import Fit
from polars_eval.analysis.plan import built_in_metrics, plan_reading
from polars_eval.analysis.uncertainty import Design, interval
from polars_eval.core.columns import IntoColumn
from polars_eval.core.errors import listed
from polars_eval.core.frames import Frame, frame_function, result_like
from polars_eval.core.labels import Label, PosLabel
from polars_eval.core.options import confidence_level, whole_number
from polars_eval.core.slices import By
from polars_eval.metrics.confusion import Average, ConfusionMetric
from polars_eval.metrics.requests import IntoMetrics, MetricRequest
from polars_eval.stats import intervals, tests
from polars_eval.stats.gaps import Estimates, gap_interval, gap_p_value
from polars_eval.stats.groups import extreme_by
from polars_eval.stats.intervals import Floats, critical_value
from polars_eval.summary.data import Data
from polars_eval.summary.inputs import Arguments, IntoModels, WeightKind
from polars_eval.summary.sample import Sample
from polars_eval.summary.tasks import Task
from polars_eval.summary.thresholds import IntoThreshold

_COLUMNS = LEADING | {
    "baseline": pl.Float64(),
    "candidate": pl.Float64(),
    "p_value": pl.Float64(),
    "p_adjusted": pl.Float64(),
    "n": pl.Int64(),
    "n_missing": pl.Int64(),
    "support": pl.Int64(),
    "std_error": pl.Float64(),
    "confidence": pl.Float64(),
    "interval_method": pl.String(),
    "note": pl.String(),
}


def _mcnemar(old: Floats, new: Floats, sample: Sample, confidence: float) -> dict[str, Floats]:
    """From each row's hit under both models, which is NaN outside the metric's support."""
    weight = sample.row_column("weight")
    gains, losses, pairs = (
        sample.row_total(weight * rows) for rows in (new > old, new < old, ~np.isnan(old))
    )
    low, high = tests.paired_share_difference(gains, losses, pairs, critical_value(confidence))
    std_error = np.sqrt(gains + losses - (gains - losses) ** 2 / pairs) / pairs
    return {"low": low, "high": high, "p_value": tests.mcnemar(gains, losses), "std_error": std_error}


def _linearised(old: Fit, new: Fit, design: Design, confidence: float, *, counts: bool) -> dict[str, Floats]:
    """From the difference of each row's influence on the two values. For ROC AUC this is DeLong's test."""
    sample, influences = design.sample, (old.influence(), new.influence())
    influence = influences[1] - influences[0]
    variance = design.independent_variance(influence)
    spread = design.spread(replace(new, variance=variance, influence=lambda: influence, behind=None))
    variance = spread.variance + old.hidden_variance + new.hidden_variance
    # If few rows differ, their variance is too low. Add two that do, as Bonett and Price do for counts.
    sway = np.fmax(*map(np.abs, influences)) * sample.row_column("spread") / sample.row_column("weight")
    sway = extreme_by(sample.row_slices, sway, sample.size, np.maximum)
    only_rounding = variance < 1e-18 * sway**2
    variance = variance + np.where(counts | only_rounding, 2 * sway**2, 0.0)
    # The variance of a class with one row is not known.
    difference, std_error = new.value - old.value, np.sqrt(variance) + 0 * (old.variance + new.variance)
    low, high = intervals.symmetric(difference, std_error, critical_value(confidence, spread.dof))
    p_value = 2 * intervals.upper_tail(np.abs(difference) / std_error, spread.dof)
    return {"low": low, "high": high, "p_value": p_value, "std_error": std_error}


def _unpaired(old: Fit, new: Fit, design: Design, confidence: float, seed: int) -> dict[str, Floats]:
    """From the two models' own intervals, which is wider than needed but never a point."""
    z = critical_value(confidence)
    first, second = (
        Estimates.plain(fit.value, interval(fit, design.spread(fit), confidence, seed), z)
        for fit in (new, old)
    )
    low, high = gap_interval(first, second, z, "difference")
    return {"low": low, "high": high, "p_value": gap_p_value(first, second)}


def _tested(
    request: MetricRequest, old: Fit, new: Fit, design: Design, confidence: float, seed: int
) -> tuple[dict[str, Floats], Words]:
    """The interval and the test by the best method that applies, and that method's name."""
    difference, method = new.value - old.value, Words(design.sample.size)
    if old.hits and new.hits and not design.suffix:
        found, name = _mcnemar(old.hits(), new.hits(), design.sample, confidence), "mcnemar"
    else:
        found = _linearised(old, new, design, confidence, counts=isinstance(request.record, ConfusionMetric))
        name = "paired-delong" if new.method == "delong-logit" else "paired-linearised"
        no_spread = ~(found["std_error"] > 1e-13 * np.abs(new.value)) & ~np.isnan(difference)
        if no_spread.any():
            apart = _unpaired(old, new, design, confidence, seed)
            found |= {column: np.where(no_spread, apart[column], found[column]) for column in apart}
            method.say(f"unpaired{design.suffix}", no_spread & ~np.isnan(found["low"]))
    width = new.range[1] - new.range[0]
    found |= {column: np.clip(found[column], -width, width) for column in ("low", "high")}
    found = {column: np.where(np.isnan(difference), np.nan, values) for column, values in found.items()}
    method.say(f"{name}{design.suffix}", ~np.isnan(found["low"]))
    return found, method


def _difference(
    request: MetricRequest, fitters: Sequence[Fitter], design: Design, confidence: float | None, seed: int
) -> Columns:
    sample, (old, new) = design.sample, (fitter.fit(request) for fitter in fitters)
    method, note = Words(sample.size), Words(sample.size)
    note_undefined(note, request, new.value - old.value, sample)
    found = dict.fromkeys(("low", "high", "p_value", "std_error"), np.full(sample.size, np.nan))
    if confidence is not None and new.limits is None:
        note.say(admits_no_interval(request))
    elif confidence is not None:
        found, method = _tested(request, old, new, design, confidence, seed)
        note.say("no interval: there are too few rows or clusters", np.isnan(found["low"]))
    baseline, candidate = (with_zero_division(fit.value, request) for fit in (old, new))
    return {
        **found,
        "value": candidate - baseline,
        "baseline": baseline,
        "candidate": candidate,
        "n": sample.counted,
        "n_missing": sample.missing,
        "support": np.minimum(old.support, new.support),
        "confidence": np.full(sample.size, confidence or np.nan),
        "interval_method": method,
        "note": note,
    }


@frame_function
def compare(
    frame: object,
    y_true: IntoColumn | None = None,
    *,
    y_pred: IntoModels | None = None,
    y_score: IntoModels | None = None,
    threshold: IntoThreshold = None,
    metrics: IntoMetrics = None,
    by: By = None,
    task: Task | None = None,
    pos_label: PosLabel = None,
    average: Average | None = None,
    labels: Sequence[Label] | None = None,
    zero_division: float | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
    weight_kind: WeightKind = "sampling",
    cluster: IntoColumn | None = None,
    confidence: float | None = 0.95,
    seed: int = 0,
) -> Frame:
    """New minus old, for `y_score=[old, new]` or `y_pred=[old, new]`, paired on the rows that both have.

    Pairing takes out the noise that the two share, so it sees differences that two separate intervals hide.
    ROC AUC gets DeLong's test, and accuracy and recall McNemar's exact one. Arguments are `evaluate`'s.

    Returns:
        The keys, then `metric value low high baseline candidate p_value p_adjusted n n_missing support
        std_error confidence interval_method note`. `p_adjusted` is Holm's over the table.

    >>> frame = {"y": [1, 1, 1, 0, 0], "old": [0, 0, 1, 0, 1], "new": [1, 1, 1, 0, 0]}
    >>> compared = pe.compare(frame, "y", y_pred=["old", "new"], metrics="accuracy")
    >>> compared.select("metric", "value", "p_value").rows()
    [('accuracy_difference', 0.6, 0.25)]
    """
    level, seed = confidence_level(confidence), whole_number("seed", seed, 0)
    arguments = Arguments(
        y_true,
        y_pred,
        y_score,
        threshold,
        by,
        pos_label,
        labels,
        from_logits,
        sample_weight,
        weight_kind,
        cluster,
    )
    data = Data.of(frame, arguments, _COLUMNS)
    data.refuse_without_rows(
        "`compare` pairs the models row by row, and", "`evaluate` both and read their intervals"
    )
    inputs = data.inputs
    if len(inputs.models) != 2:
        given = listed(model.name for model in inputs.models if model.score or model.prediction)
        raise ValueError(
            f"`compare` needs two models, but got {given}; pass `y_score=[old, new]` or `y_pred=[old, new]`, "
            f"from the columns {listed(inputs.source.schema, most=20)}"
        )
    task, settled = data.settle(metrics, task, average, zero_division)
    requests = built_in_metrics(settled, "`compare`")
    if metrics is None:
        requests = [
            r for r in requests if not isinstance(r.record, ConfusionMetric) or r.record.needs_prediction
        ]
    needs = replace(
        plan_reading(data, task, settled, exact=True, spread=level is not None).needs, paired=True
    )

    def compute() -> pl.DataFrame:
        old, new = data.read(needs, "always")

        def table(sample: Sample) -> pl.DataFrame:
            fitters, design = [Fitter(sample), Fitter(replace(sample, coded=new))], Design(sample)
            columns = {f"{r.name}_difference": _difference(r, fitters, design, level, seed) for r in requests}
            return stack_metrics(sample.size, columns)

        found = replace(data, inputs=replace(inputs, several=False)).by_slice([old], table)
        return found.with_columns(
            p_adjusted=pl.Series(tests.holm(numbers(found, "p_value")), nan_to_null=True)
        )

    return result_like(frame, compute, inputs.slicings.schema | _COLUMNS)
