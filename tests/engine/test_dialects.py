"""The queries compile for the back ends that no test can reach, and DuckDB runs each back end's form."""

import math

import ibis
import polars as pl
import pytest
import sqlglot
from polars.testing import assert_frame_equal
from sqlglot import exp

import polars_eval as pe
from polars_eval.engine.sql import ibis_dialects

# Compiling is slow, so `make test` takes only the back ends that have rules of their own below.
BACKENDS = ["bigquery", "mssql", "mysql"]
BACKENDS += [
    pytest.param(name, marks=pytest.mark.engines) for name in ("snowflake", "trino", "athena", "databricks")
]
CHOSEN = pl.DataFrame({"g": ["a", "b", "", None], "threshold": [0.3, 0.5, math.inf, 0.4]})
CAUGHT = pe.ratio_metric("caught", lambda r: r.y_pred * r["w"], lambda r: r["w"], direction="higher")
CALLS = {
    "counts": lambda t: pe.evaluate(t, "kind", y_pred="guess", by="g", average="macro"),
    "losses": lambda t: pe.evaluate(
        t, "flag", y_score="s", threshold=0.5, metrics=["f1", "log_loss", "calibration_error"], by="big"
    ),
    "regression": lambda t: pe.evaluate(t, "amount", y_pred="forecast", by="g", sample_weight="w"),
    "score bins": lambda t: pe.evaluate(t, "y", y_score="s", metrics="average_precision", exact=False),
    "exact ROC AUC": lambda t: pe.evaluate(
        t, "kind", y_score="s", pos_label="CAT", metrics="roc_auc", exact=True, by="half"
    ),
    "chosen thresholds": lambda t: pe.evaluate(t, "y", y_score="s", threshold=CHOSEN, metrics="recall"),
    "per-row scores": lambda t: pe.evaluate(t, value=["flag", "amount"], by="g"),
    "a user's ratio": lambda t: pe.evaluate(t, "flag", y_score="s", threshold=0.5, metrics=CAUGHT),
    "clusters": lambda t: pe.evaluate(
        t, "y", y_score="s", threshold=0.5, metrics=["f1", "brier"], cluster="h", by="half"
    ),
    "comparison": lambda t: pe.compare(t, "y", y_score=["s", "tied"], threshold=0.5, metrics=["f1", "brier"]),
    "threshold table": lambda t: pe.threshold_table(t, "y", "s", thresholds=[0.2, 0.5]),
}


def case_depth(node):
    is_level = isinstance(node, exp.Case) or (
        isinstance(node, exp.If) and not isinstance(node.parent, exp.Case)
    )
    return is_level + max(map(case_depth, node.iter_expressions()), default=0)


def check_sql_server(tree, query):
    """A condition stands where one is expected, and nowhere else. CASE nests at most 10 deep."""
    for node in tree.find_all(exp.Predicate, exp.And, exp.Or, exp.Not):
        while isinstance(node.parent, exp.Paren):
            node = node.parent
        is_tested = isinstance(node.parent, exp.If) and node.arg_key == "this"
        assert is_tested or isinstance(node.parent, exp.And | exp.Or | exp.Not | exp.Where | exp.Join), node
    for node in tree.find_all(exp.If, exp.And, exp.Or, exp.Not, exp.Where):
        assert isinstance(node.this.unnest(), exp.Predicate | exp.And | exp.Or | exp.Not), node
    assert case_depth(tree) <= 10
    assert "'Infinity'" not in tree.sql()
    assert not any(dtype.is_boolean() for dtype in query.schema().types)


def check_bigquery(tree, query):
    for window in query.op().find(ibis.expr.operations.WindowFunction):
        assert not any(key.dtype.is_floating() for key in window.group_by)


def check_mysql(tree, query):
    """Strings meet a literal under their collation, as in the group-by."""
    for node in tree.find_all(exp.EQ):
        assert not (node.expression.is_string and isinstance(node.this, exp.Cast)), node


RULES = {"mssql": check_sql_server, "bigquery": check_bigquery, "mysql": check_mysql}


@pytest.fixture(params=BACKENDS)
def compiled(request, monkeypatch):
    """Every Ibis table passes for one of the back end. This lists the SQL that it would have been sent."""
    backend, queries, run = request.param, [], ibis.Table.to_pyarrow

    def compiling(query, **options):
        queries.append(ibis.to_sql(query, dialect=backend))
        tree = sqlglot.parse_one(queries[-1], dialect={"mssql": "tsql"}.get(backend, backend))
        if backend in RULES:
            RULES[backend](tree, query)
        return run(query, **options)

    monkeypatch.setattr(ibis_dialects, "backend_of", lambda table: backend)
    monkeypatch.setattr(ibis.Table, "to_pyarrow", compiling)
    return queries


@pytest.fixture(scope="module")
def tables(rows):
    frame = rows.with_columns(
        flag=pl.col("y") == 1,
        big=pl.col("w") > 1,
        half=pl.col("h") / 2,
        kind=pl.when(h=1).then(pl.col("kind").str.to_uppercase()).otherwise("kind"),
    )
    return ibis.memtable(frame.to_arrow()), frame


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_a_query_compiles_and_keeps_its_meaning(compiled, tables, call):
    assert_frame_equal(*map(CALLS[call], tables))
    assert compiled


def test_the_size_guard_compiles(compiled, tables, monkeypatch):
    monkeypatch.setenv("POLARS_EVAL_MAX_CELLS", "3")
    with pytest.raises(ValueError, match="past the limit of 3"):
        CALLS["counts"](tables[0])
    assert len(compiled) == 2


def test_the_users_own_part_of_a_query_is_not_rewritten(tables):
    table = tables[0].mutate(s=ibis.literal(math.inf) * tables[0].s)
    with pytest.raises(pe.DataError, match="`s` holds NaN"):
        CALLS["score bins"](table)
