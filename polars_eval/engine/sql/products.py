"""SQL queries for the sums of products from which paired and clustered variances are computed."""

import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import chain, combinations_with_replacement, compress
from typing import Any

import narwhals as nw
import polars as pl

from polars_eval.core import labels
from polars_eval.core.arithmetic import as_float, ratio, where
from polars_eval.core.errors import DataError
from polars_eval.core.nested_tables import struct_of
from polars_eval.engine.cell_query import CellQuery
from polars_eval.engine.sql.native import Window, aggregated, with_partners, with_windows
from polars_eval.engine.sql.rows import sql_col
from polars_eval.engine.sql.steps import Steps
from polars_eval.inference.clusters import MOST_LEVERAGE
from polars_eval.inference.influence import WEIGHT
from polars_eval.statistics.counts.confusion_counts import NAME
from polars_eval.statistics.products import (
    CELL,
    CROSSES,
    EXAMPLE,
    LEFT,
    LEVERAGES,
    OTHER_ROWS,
    PATTERN,
    PRODUCTS,
    RIGHT,
    SUPPORT,
    SUPPORTS,
    UNIT,
)
from polars_eval.statistics.sample import EXAMPLES, OBSERVATIONS, STRATUM
from polars_eval.statistics.statistic import Parts

# Whether a cell's rows count in a value, and how many pairs of totals a fetched row sums.
COUNTED, PAIRS = "counted", "pairs"


def _linear_terms(query: CellQuery) -> tuple[Parts, dict[str, tuple[str, str]]]:
    """The terms in which the influence functions are linear, and the pair of terms in each product."""
    weights, terms = query.weights, dict(query.terms())
    terms[WEIGHT] = as_float(weights.counted, pl.Boolean) if weights.weight is None else weights.weight
    own = ([name for name in query.linear_columns(each) if name in terms] for each in query.statistics)
    pairs = dict.fromkeys(
        pair for names in own for pair in combinations_with_replacement([WEIGHT, *names], 2)
    )
    return {name: terms[name] for pair in pairs for name in pair}, {
        f"product {n}": pair for n, pair in enumerate(pairs)
    }


def row_products(query: CellQuery) -> Parts:
    """Each row's contribution to each product. A row with a frequency weight counts as that many rows."""
    terms, pairs = _linear_terms(query)
    products = {name: query.multiply(terms[a], terms[b]) for name, (a, b) in pairs.items()}
    return {name: query.for_one_observation(product) for name, product in products.items()}


def with_nested_products(query: CellQuery, cells: pl.DataFrame) -> pl.DataFrame:
    """The fetched cells with their products in the one column `PRODUCTS`."""
    pairs, by_first = _linear_terms(query)[1], defaultdict[str, list[pl.Expr]](list)
    for name, (first, second) in pairs.items():
        by_first[first].append(pl.col(name).alias(second))
    products = struct_of({first: pl.struct(sums) for first, sums in by_first.items()})
    return cells.with_columns(products.alias(PRODUCTS)).drop(pairs)


def _supports(query: CellQuery, cells: Mapping[str, pl.DataType]) -> list[pl.Expr]:
    """For each set of rows that a metric rests on, whether a cell belongs to it.

    The first is all rows. For a long table the last is no rows, which leaves the products unadjusted.
    """
    spec, counts, found = query.spec, query.plan.counts, [query.col("rows") > 0]
    subsets = sorted(subset for subset in counts.supports if any(subset) and not all(subset))
    for index in query.groups[0] if subsets else ():
        model, predicted = spec.models[index], query.column(counts, "pred", index)
        sides = []
        for name, given in (("true", spec.truth), (predicted, model.prediction or model.score)):
            if given is not None and name in cells:
                read = given.with_expr(query.col(name), cells[name])
                truth = spec.truth if name == predicted and spec.truth else read
                sides.append(labels.predicted_positive(truth, read, spec.options.pos_label)[0])
        first, last = (where(side, 1, 0) != int(spec.swaps_classes) for side in (sides[0], sides[-1]))
        outcomes = [first & last, ~first & last, first & ~last, ~first & ~last]
        found += [reduce(operator.or_, compress(outcomes, subset)) for subset in subsets]
    found += [query.col(key) == 1 for key in query.plan.layout.called(cells, SUPPORTS)]
    return [*found, ~found[0]] if spec.model_key else found


def merge_of(query: CellQuery, column: str) -> str:
    """The aggregate function of a term. Those that are no part of a statistic are summed."""
    layout = query.plan.layout
    return layout[column].merge if column in layout else "sum"


def _total(term: str) -> str:
    return f"total of {term}"


def _adjusted(part: str, support: int) -> str:
    return f"{part} for support {support}"


def cluster_terms(query: CellQuery) -> Parts:
    """The terms whose totals in a cluster `cluster_products` multiplies."""
    return {_total(name): term for name, term in _linear_terms(query)[0].items()}


def cluster_products(
    query: CellQuery, totals: Any, slices: Sequence[str], keys: Sequence[str], sums: Sequence[str]
) -> Any:
    """One query for the cells and for `SummedClusters`, so that both come from the same reading of the rows.

    `totals` has the `sums` of each cluster in each cell, whose keys are `slices` and `keys`. The result has a
    row for each two cells that share a cluster. The models of a long table share theirs.
    """
    name, col, (terms, pairs) = query.name, query.col, _linear_terms(query)
    schema, rows = totals.collect_schema().to_polars(), name("rows")
    supports = _supports(query, {key: schema[name(key)] for key in keys})

    def in_slice(*without: str) -> list[str]:
        return [name(key) for key in [*slices, COUNTED] if key not in without]

    def in_cluster(*without: str) -> list[str]:
        return [*in_slice(*without), name("cluster")]

    # A cell has one number for both kinds of unit, whose centres may differ by rounding.
    cell = [name(key) for key in keys if UNIT not in slices or key not in query.centred]
    cell += [name(NAME)] if NAME in slices else []
    weights = {f"h{index}": where(each, col(_total(WEIGHT)), 0.0) for index, each in enumerate(supports)}
    of_slice = {f"{h}_all": Window("sum", h, in_slice()) for h in weights}
    of_slice["number"] = Window("row_number", "", in_slice(NAME, UNIT), cell)
    of_slice[name(LEFT)] = Window("dense_rank", "", in_slice(NAME, UNIT), cell)
    totals = with_windows(totals.with_columns(**weights), of_slice)
    totals = with_windows(totals, {"in_all": Window("count", rows, in_cluster(*query.spec.key_columns))})
    of_cluster = {f"{h}_own": Window("sum", h, in_cluster()) for h in weights}
    of_cluster["own"] = Window("count", rows, in_cluster())
    partners = {term: f"partner{index}" for index, term in enumerate(terms)}
    copied = {name(RIGHT): name(LEFT), "partner_number": "number"}
    copied |= {partners[term]: name(_total(term)) for term in terms}
    paired = with_partners(totals, in_cluster(NAME), copied, of_cluster)

    steps, own = Steps(), sql_col("own").cast(nw.Float64)
    is_own_partner = sql_col("number") == sql_col("partner_number")
    # Each of a cluster's `own` cells has an equal part of its leverage.
    part_of_cluster = steps.named(where(is_own_partner, 1.0 / own))
    products = {
        product: steps.named(query.multiply(col(_total(first)), sql_col(partners[second])))
        for product, (first, second) in pairs.items()
    }
    summed = {part: where(is_own_partner, col(part)) for part in ["rows", *sums]}
    summed[CROSSES] = as_float(own < sql_col("in_all"), pl.Boolean)
    for number, weight in enumerate(weights):
        h = steps.named(ratio(sql_col(f"{weight}_own"), sql_col(f"{weight}_all")).fill_null(0.0))
        factor = steps.named(1.0 / where(h < MOST_LEVERAGE, 1.0 - h, 1.0))
        a = h * h * factor
        for part, x in zip(LEVERAGES, (as_float(h > 0, pl.Boolean), h * h, a, a * a), strict=True):
            summed[_adjusted(part, number)] = x * part_of_cluster
        if query.spec.strata:
            # Strata take the place of CR2's adjustment, except in the examples of one model.
            factor = where(col(UNIT) == EXAMPLE, factor, 1.0) if UNIT in slices else 1.0
        summed |= {_adjusted(product, number): each * factor for product, each in products.items()}
    by = list(map(name, [*slices, *keys, COUNTED, LEFT, RIGHT]))
    values = {name(part): each for part, each in summed.items()}
    values[name(PATTERN)] = reduce(operator.add, (where(each, 2**n, 0) for n, each in enumerate(supports)))
    merged = {name(part): (merge_of(query, part), name(part)) for part in summed}
    terms_of_pairs = steps.added_to(paired).select(*by, **values)
    return aggregated(terms_of_pairs, [*by, name(PATTERN)], {name(PAIRS): ("count", "*"), **merged})


def cells_and_pairs(query: CellQuery, fetched: pl.DataFrame, slices: Sequence[str]) -> pl.DataFrame:
    """The result of `cluster_products` in the layout of `statistics.products`."""
    if fetched[RIGHT].has_nulls():
        raise DataError(OTHER_ROWS)
    sums = [*_linear_terms(query)[1], *LEVERAGES]
    supports = [{_adjusted(x, n): x for x in sums} for n in range(len(_supports(query, fetched.schema)))]
    # The engine has numbered the cells within each slice.
    first = pl.struct(*slices, COUNTED).rank("dense").cast(pl.Int64) * (pl.max(LEFT).cast(pl.Int64) + 1)
    fetched = fetched.with_columns(pl.col(LEFT, RIGHT).cast(pl.Int64) + first)
    cells = fetched.filter(pl.col("rows") > 0).rename({LEFT: CELL})
    cells = cells.drop(*chain(*supports), RIGHT, CROSSES, COUNTED, PAIRS)
    keys = pl.selectors.by_name(*slices, NAME, UNIT, STRATUM, LEFT, RIGHT, CROSSES, require_all=False)
    pairs = pl.concat(
        fetched.filter(pl.col(COUNTED) == 1).select(keys, *names, pl.lit(number).alias(SUPPORT)).rename(names)
        for number, names in enumerate(supports)
    )
    return with_extra_rows(cells, pairs.with_columns(pl.col(sums).fill_null(0.0)))


def with_extra_rows(cells: pl.DataFrame, extra: pl.DataFrame) -> pl.DataFrame:
    """The cells, and after them rows that count in no value."""
    counts = {"rows", "weight", OBSERVATIONS, EXAMPLES} & set(cells.columns)
    extra = extra.with_columns(pl.lit(0, cells.schema[name]).alias(name) for name in counts)
    return pl.concat([cells, extra], how="diagonal_relaxed")
