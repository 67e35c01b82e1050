"""All models, or all pairs of them, in one query: each row is repeated, and each copy picks its columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import polars as pl

from polars_eval.core.arithmetic import where
from polars_eval.core.slices import MODEL
from polars_eval.engine.cell_query import CellQuery
from polars_eval.engine.plan import Plan
from polars_eval.engine.sql.native import repeated
from polars_eval.engine.sql.steps import Steps
from polars_eval.statistics.sample import NULLS, PAIR, of_model
from polars_eval.statistics.statistic import FAULT, Parts, cell_column


def picked(index: Any, options: Sequence[Any], first: int = 0) -> Any:
    """The option at `index`. Halving keeps the expression shallow, as engines limit the depth."""
    half = len(options) // 2
    if not half:
        return options[0]
    return where(
        index < first + half,
        picked(index, options[:half], first),
        picked(index, options[half:], first + half),
    )


def has_row(index: int) -> str:
    """In a pivoted long table, the name in `spec.others` of whether a model has a row for the example."""
    return f"model {index} has a row"


def stacks_pairs(plan: Plan) -> bool:
    """Whether each pair gets cells of its own. Cells by the predictions of many models would be the rows."""
    return plan.pairing is not None and len(plan.spec.models) > 2


def of_one_pair(plan: Plan) -> Plan:
    """The plan of the cells of each pair, if any, in which the old model has the index 0 and the new 1."""
    return replace(plan, spec=replace(plan.spec, models=plan.spec.models[:2])) if plan.pairing else plan


def _only(table: Any, values: Parts, name: Callable[[str], str]) -> tuple[Any, list[str]]:
    named = {name(column): expr for column, expr in values.items()}
    # `select` would make one row of a table of literals.
    return table.with_columns(**named).select(*named), list(values)


def model_rows(table: Any, query: CellQuery, shared: Parts, steps: Steps) -> tuple[Any, list[str]]:
    """The row values of all models, and their names. `shared` has further columns for all of them.

    `steps` gathers the columns that the values read. Where they are stacked, `MODEL` has the index of a row's
    model, or `PAIR` the number of its pair.
    """
    plan, name, count = query.plan, query.name, len(query.spec.models)
    if count == 1:
        values = shared | query.row_values([0])
        return _only(steps.added_to(table), values, name)
    alone = replace(query, plan=replace(plan, pairing=None))
    each = [alone.row_values([index]) for index in range(count)]
    wide = {of_model(part, index): values[part] for index, values in enumerate(each) for part in values}
    listed = {has_row(index): query.spec.others.get(has_row(index)) for index in range(count)}
    wide |= {label: where(column.expr, 1, 0) for label, column in listed.items() if column}
    table = _only(steps.added_to(table), shared | wide, lambda column: name(f"wide {column}"))[0]

    def of(part: str, index: Any) -> Any:
        options = [query.col(f"wide {of_model(part, model)}") for model in range(count)]
        is_same = part != FAULT and part != "true" and cell_column("", part, 0).model is None
        return options[index] if isinstance(index, int) else options[0] if is_same else picked(index, options)

    values = {column: query.col(f"wide {column}") for column in shared}
    if plan.pairing is None:
        table = repeated(table, name(MODEL), range(count))
        values |= {MODEL: query.col(MODEL)} | {part: of(part, query.col(MODEL)) for part in each[0]}
        return _only(table, values, name)
    sides: Sequence[Any] = [0, 1]
    if stacks_pairs(plan):
        table = repeated(table, name(PAIR), [old * count + new for old, new in plan.pairing.pairs])
        values[PAIR] = pair = query.col(PAIR)
        table = table.with_columns(old=pair // count, new=pair % count)
        sides = [nw.col("old"), nw.col("new")]
        if plan.pairing.is_pairwise and all(listed.values()):
            # An example that only other models have is not missing from this pair.
            flags = [query.col(f"wide {label}") for label in listed]
            table = table.filter(picked(sides[0], flags) + picked(sides[1], flags) > 0)
    marker = NULLS if NULLS in each[0] else "true"
    needed = sides if plan.pairing.is_pairwise else range(count)
    lacks: Any = nw.any_horizontal(*(of(marker, index).is_null() for index in needed), ignore_nulls=False)
    for side, index in enumerate(sides):
        for part in each[0]:
            own = where(~lacks, of(part, index)) if part in (marker, "true") else of(part, index)
            values.setdefault(cell_column("", part, side).name, own)
    values[FAULT] = nw.coalesce(*(of(FAULT, index) for index in sides))  # type: ignore[assignment]
    return _only(table, values, name)


def by_model(cells: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """Cells of stacked pairs as cells of stacked models, for checks whose errors name a model's columns."""
    parts, count = [], len(plan.spec.models)
    for side, index in enumerate((pl.col(PAIR) // count, pl.col(PAIR) % count)):
        own = {
            name: each._replace(model=None).name for name, each in plan.layout.items() if each.model == side
        }
        parts.append(cells.rename(own, strict=False).with_columns(index.alias(MODEL)))
    return pl.concat(parts, how="diagonal_relaxed")
