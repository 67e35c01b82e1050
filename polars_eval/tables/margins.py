"""Each class's counts against the rest, without the confusion matrix between them.

A thousand classes make a million cells, and grouping by so many is several times as slow as counting hits,
false alarms and misses apart. Each of the three is read like the predictions of a model that has no truth,
so that they share one scan and the usual checks.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval.core.columns import Column
from polars_eval.metrics.confusion import Counts
from polars_eval.summary.class_counts import require_room
from polars_eval.summary.data import Data
from polars_eval.summary.inputs import Model
from polars_eval.summary.rows import Needs
from polars_eval.summary.sample import Sample
from polars_eval.tables.columns import in_slice

# With no more classes than this, the one group-by of a confusion matrix is the faster.
FEW_CLASSES = 100


def margins_pay(data: Data, *, is_lazy: bool) -> bool:
    """Whether the labels are in Polars, compare without a conversion, and may be many."""
    truth = data.inputs.require_truth("`class_report`")
    predictions = [model.prediction for model in data.inputs.models]
    if not (data.has_rows and all(column and column.dtype == truth.dtype for column in predictions)):
        return False
    if is_lazy:
        # Even a look at the first rows could run the whole of the user's query.
        return True
    some = data.inputs.source.table.select(truth.expr.gather_every(97).n_unique())
    return bool(some.collect(engine="in-memory").item() > FEW_CLASSES)


def _outcomes(truth: Column, model: Model) -> list[Model]:
    """The class of each hit, of each false alarm and of each miss, and null on the other rows."""
    assert model.prediction is not None
    hit = truth.expr == model.prediction.expr
    parts = [("", truth, hit), ("\0fp", model.prediction, ~hit), ("\0fn", truth, ~hit)]
    return [
        Model(model.name + suffix, column.holding(pl.when(counted).then(column.expr)), None, None)
        for suffix, column, counted in parts
    ]


def _class_totals(sample: Sample) -> pl.DataFrame:
    classes = sample.coded.coding.classes
    require_room(sample, len(classes), "a table", "slice by fewer keys")
    slices, places = np.indices((sample.size, len(classes))).reshape(2, sample.size * len(classes))
    codes = sample.cell_slices * len(classes) + sample.column("pred")
    totals = np.bincount(codes, sample.column("weight"), len(slices)).astype(np.float64)
    return pl.DataFrame({"slice": slices, "class": classes.gather(places), "tp": totals})


def class_margins(data: Data) -> pl.DataFrame:
    """The keys, then `class tp fp fn tn`."""
    truth = data.inputs.require_truth("`class_report`")
    outcomes = tuple(outcome for model in data.inputs.models for outcome in _outcomes(truth, model))
    apart = replace(data, inputs=replace(data.inputs, truth=None, models=outcomes))
    coded = [replace(each, inputs=data.inputs) for each in apart.read(Needs("multiclass"))]
    hits, alarms, misses = (data.by_slice(coded[start::3], _class_totals) for start in range(3))
    keys = list(data.key_schema())
    counts = Counts.of_class(
        pl.col("tp"), pl.col("fp"), pl.col("fn"), lambda part: in_slice(part.sum(), keys)
    )
    return hits.with_columns(fp=alarms["tp"], fn=misses["tp"]).with_columns(tn=counts.tn)
