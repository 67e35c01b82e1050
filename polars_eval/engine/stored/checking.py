"""Checking a table of cells, which gives the contents of a summary."""

from dataclasses import replace

import polars as pl

from polars_eval.core.columns import Column
from polars_eval.core.plans import collect
from polars_eval.core.slices import MODEL, SLICING, is_key_column
from polars_eval.engine.cell_checks import checked
from polars_eval.engine.plan import make_plan
from polars_eval.engine.sliced_cells import WIDTH
from polars_eval.engine.stored.contents import PREFIX, Contents
from polars_eval.engine.stored.description import Description, cell_column
from polars_eval.engine.stored.source import SummarySource
from polars_eval.spec.arguments import Arguments
from polars_eval.spec.spec import EvalSpec
from polars_eval.spec.thresholds import ChosenThresholds
from polars_eval.statistics.counts.confusion_counts import ONES, ConfusionCounts
from polars_eval.statistics.sample import NULLS
from polars_eval.statistics.statistic import FAULT


def _spec_of_rows(source: SummarySource, description: Description) -> EvalSpec:
    """The spec of the call that made the cells, as far as their checks read it."""
    spec, recipe = source.resolve(Arguments(), ()), description.recipe
    keys = {name: Column(pl.lit(None), pl.Null(), name) for name in description.threshold_keys}
    models = []
    for model in spec.models:
        if recipe.threshold[model.name]:
            model = replace(model, threshold=ChosenThresholds(pl.LazyFrame(), keys))
        if model.score and recipe.class_scores:
            model = replace(model, score=replace(model.score, dtype=pl.List(pl.Float64)))
        models.append(model)
    names = description.column_names
    spec = replace(spec, models=tuple(models), task=recipe.task)
    return spec.map_columns(lambda column, _: replace(column, name=names.get(column.name, column.name)))


def _run_checks(contents: Contents, description: Description) -> None:
    """Raise for bad values. The first slicing has every row, and all that the checks read."""
    source = SummarySource(contents)
    spec = _spec_of_rows(source, description)
    plan = make_plan(source, spec, [ConfusionCounts()])
    cells = contents.cells.filter(pl.col(PREFIX + SLICING) == 0).lazy()
    own = (pl.col(PREFIX + name).alias(name) for name, each in contents.layout.items() if not each.statistic)
    indices = {model.name: index for index, model in enumerate(spec.models)}
    models = (pl.col(key).replace_strict(indices) for key in plan.model_keys)
    collect(checked(plan, cells.select(*own, *models), description.faults), is_small=True)


def _unusable(contents: Contents, description: Description) -> dict[str, dict[str, str]]:
    """For each model, the error of each loss that its values were invalid for."""
    recipe, found = contents.metadata, dict[str, dict[str, str]]()
    columns = {each.statistic: PREFIX + name for name, each in contents.layout.items() if each.part == FAULT}
    for model in recipe.y_pred:
        own = contents.cells.filter(pl.col(MODEL) == model) if recipe.several_models else contents.cells
        faults = {loss: own[column].min() for loss, column in columns.items() if loss}
        found[model] = {loss: description.faults[n] for loss, n in faults.items() if isinstance(n, int)}
    return found


def contents_of(description: Description, table: pl.DataFrame) -> Contents:
    """The summary of a table that has the columns of its description. Raises for bad values."""
    recipe = description.recipe
    own = (column for column in table.columns if column.startswith(PREFIX))
    cells = table.rename({column: PREFIX + cell_column(column, recipe.losses) for column in own})
    if PREFIX + NULLS not in cells.columns:
        # The call names no truth and no prediction, so only a null weight leaves a row out.
        is_kept = pl.col(f"{PREFIX}true").is_not_null()
        cells = cells.with_columns(pl.when(is_kept).then(pl.lit(0, pl.Int64)).alias(PREFIX + NULLS))
    if any(recipe.threshold.values()) and recipe.task == "binary":
        # SQLite and MySQL store Booleans as integers.
        cells = cells.cast({f"{PREFIX}pred": pl.Boolean})
    contents = Contents(cells, recipe, description.metrics, {})
    if recipe.task != "multilabel":
        _run_checks(contents, description)
    if PREFIX + WIDTH in cells.columns:
        width = cells.select(pl.col(PREFIX + WIDTH).max().fill_null(1)).item()
        recipe = replace(recipe, labels=list(range(width)))
    for_checks = [
        PREFIX + name
        for name, column in contents.layout.items()
        if column.part in (FAULT, ONES, WIDTH) or is_key_column(name)
    ]
    unusable = _unusable(contents, description)
    bins = {PREFIX + name: pl.Int64 for name, column in contents.layout.items() if column.part == "bin"}
    cells = cells.drop(for_checks).cast(bins)  # type: ignore[arg-type]
    return Contents(cells, recipe, description.metrics, unusable, cells.height).merged()
