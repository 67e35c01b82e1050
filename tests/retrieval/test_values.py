"""Values against trec_eval, and tables against the per-row scores that they are made of."""

import numpy as np
import polars as pl
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from polars_eval.core import groups

C = pl.col
WHOLE = {"ndcg": "ndcg", "map": "map", "mrr": "recip_rank", "precision": "set_P", "recall": "set_recall"}
CUT = {"ndcg": "ndcg_cut", "map": "map_cut", "precision": "P", "recall": "recall", "hit_rate": "success"}
MEASURES = WHOLE | {f"{ours}@{k}": f"{theirs}_{k}" for ours, theirs in CUT.items() for k in (1, 5, 49)}
EXPRESSIONS = {"map": "average_precision", "mrr": "reciprocal_rank"}
SOME = ["ndcg@10", "mrr", "hit_rate@1"]


def nested(frame):
    lists = frame.group_by("query").agg(pl.all())
    return {query: dict(zip(docs, numbers, strict=True)) for query, docs, numbers in lists.rows()}


def trec_eval(qrels, run, min_relevance=1):
    """With `-c`, under which a judged query without results scores 0."""
    # trec_eval indexes a table by a query's highest grade, which must therefore not be negative.
    judged = {query: docs | {"never retrieved": 0} for query, docs in nested(qrels).items()}
    found = pytrec_eval.RelevanceEvaluator(judged, set(MEASURES.values()), min_relevance).evaluate(
        nested(run)
    )
    rows = [
        {"query": query, **{name: found.get(query, {}).get(theirs, 0.0) for name, theirs in MEASURES.items()}}
        for query in sorted(judged)
    ]
    return pl.DataFrame(rows)


def about(qrels):
    number = C("query").str.slice(1).cast(int)
    return qrels.select("query").unique().with_columns(g=number % 2, user=number // 4, w=1 + number % 3)


def test_the_stored_output_of_trec_eval(shared_data):
    qrels = pe.retrieval.read_qrels(shared_data / "retrieval/qrels.txt")
    run = pe.retrieval.read_run(shared_data / "retrieval/run.txt")
    stored = {"map": 0.1785, "mrr": 0.4064, "ndcg": 0.4021, "ndcg@10": 0.3016}
    stored |= {"precision@10": 0.3, "recall@100": 0.4980, "hit_rate@10": 0.6667}
    found = pe.retrieval.evaluate(qrels, run, metrics=list(stored))
    assert dict(found.select("metric", C("value").round(4)).rows()) == stored
    assert set(found["n"]) == {3}


@pytest.mark.parametrize(("seed", "min_relevance"), [(0, 1), (1, 1), (2, 1), (3, 2), (4, 2), (5, 3)])
def test_each_query_equals_pytrec_eval(drawn, seed, min_relevance):
    qrels, run = drawn(seed)
    found = pe.retrieval.per_query(qrels, run, metrics=list(MEASURES), min_relevance=min_relevance)
    assert_frame_equal(found, trec_eval(qrels, run, min_relevance), rel_tol=1e-12, abs_tol=0)


def test_a_chunk_may_hold_a_single_query_that_either_table_lacks(drawn, monkeypatch):
    monkeypatch.setattr(groups, "ROWS_IN_A_CHUNK", 10)
    qrels, run = drawn(6, n_queries=6)
    found = pe.retrieval.per_query(qrels, run, metrics=list(WHOLE))
    assert_frame_equal(found, trec_eval(qrels, run).select(found.columns), rel_tol=1e-12, abs_tol=0)


def test_exponential_gains_are_linear_ones_of_other_grades(drawn):
    qrels, run = drawn(6)
    found = pe.retrieval.per_query(qrels, run, metrics=["ndcg", "ndcg@5"], gain="exponential")
    gains = qrels.with_columns(relevance=2 ** C("relevance").clip(0) - 1)
    assert_frame_equal(found, trec_eval(gains, run).select(found.columns), rel_tol=1e-12)


def test_cut_offs_that_trec_eval_lacks(drawn):
    found = pe.retrieval.per_query(*drawn(7), metrics=["mrr", "mrr@2", "hit_rate"])
    assert found["mrr@2"].to_list() == [value if value >= 0.5 else 0 for value in found["mrr"]]
    assert found["hit_rate"].to_list() == [value > 0 for value in found["mrr"]]


@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt64, pl.Categorical, pl.Enum(map(str, range(30)))])
def test_ties_fall_by_the_text_of_any_kind_of_id(drawn, dtype):
    qrels, run = drawn(8)
    expected = pe.retrieval.per_query(qrels, run, metrics=SOME)
    judged = qrels.cast({"doc": pl.Int64 if dtype.is_numeric() else pl.String})
    assert_frame_equal(pe.retrieval.per_query(judged, run.cast({"doc": dtype}), metrics=SOME), expected)


@pytest.mark.parametrize(
    ("scores", "mrr"),
    [([1 + 1e-12, 1.0], 1.0), ([2**60 + 1, 2**60], 1.0), ([0.0, -0.0], 0.5), ([True, False], 1.0)],
)
def test_only_equal_scores_tie(scores, mrr):
    qrels, run = {"query": [1], "doc": ["a"], "relevance": [True]}, {"query": 1, "doc": ["a", "b"]}
    assert pe.retrieval.per_query(qrels, run | {"score": scores}, metrics="mrr").rows() == [(1, mrr)]


def test_a_perfect_run_scores_exactly_1():
    qrels = pl.DataFrame({"query": 0, "doc": range(49), "relevance": np.linspace(1, 2, 49)})
    names = ["ndcg", "ndcg@20", "map", "mrr", "precision@49", "recall"]
    assert pe.retrieval.per_query(qrels, qrels, score="relevance", metrics=names).rows() == [(0, *[1.0] * 6)]


def test_a_grade_of_0_can_be_relevant_but_an_unjudged_document_cannot():
    qrels, run = {"query": 1, "doc": ["b"], "relevance": 0}, {"query": 1, "doc": ["a", "b"], "score": [2, 1]}
    assert pe.retrieval.per_query(qrels, run, metrics=["mrr", "ndcg"], min_relevance=0).rows() == [
        (1, 0.5, 0)
    ]


def test_a_row_with_a_null_is_left_out():
    qrels = {
        "query": [1, 1, 1, 2, None],
        "doc": ["a", "b", None, "a", "a"],
        "relevance": [1, None, 1, None, 1],
    }
    run = {"query": [1, 1, 1, None], "doc": ["c", None, "a", "d"], "score": [None, 3, 2, 4]}
    assert pe.retrieval.per_query(qrels, run, metrics=["mrr", "recall"]).rows() == [(1, 1.0, 1.0)]


def test_columns_under_other_names_as_expressions_and_in_pandas(drawn):
    qrels, run = drawn(9)
    qrels = qrels.filter(C("relevance") > 0)
    expected = pe.retrieval.per_query(qrels, run, metrics="map", queries=about(qrels))
    names = {"query": "doc", "doc": "*"}
    found = pe.retrieval.per_query(
        qrels.drop("relevance").rename(names).to_pandas().assign(unused=object()),
        run.with_columns(-C("score")).rename(names | {"score": "distance"}).to_arrow(),
        metrics="map",
        queries=about(qrels).rename({"query": "doc"}).to_pandas(),
        **names,
        relevance=pl.lit(1),
        score=-C("distance"),
    )
    assert_frame_equal(found, expected.rename({"query": "doc"}))


def test_queries_adds_columns_and_no_rows(drawn):
    qrels, run = drawn(10)
    queries = pl.DataFrame({"query": ["q1", "unjudged", None], "^g.*$": [1, 2, 3]})
    found = pe.retrieval.per_query(qrels, {"z": run, "a": run}, metrics="mrr", queries=queries)
    assert found.columns == ["query", "^g.*$", "model", "mrr"]
    assert found.height == 80
    assert [row[:3] for row in found.head(3).rows()] == [("q0", None, "z"), ("q0", None, "a"), ("q1", 1, "z")]
    assert pe.retrieval.per_query(qrels, run, metrics="mrr", queries=queries.select("query")).width == 2


@pytest.mark.parametrize("options", [{}, {"by": pe.cube("g"), "cluster": "user"}, {"sample_weight": "w"}])
@pytest.mark.parametrize("function", ["evaluate", "compare"])
def test_tables_are_those_of_per_row_scores(drawn, function, options):
    (qrels, old), (_, new) = drawn(11), drawn(12)
    runs, queries = {"old": old, "new": new}, about(qrels)
    extra = queries.to_pandas().assign(unused=object())
    found = getattr(pe.retrieval, function)(qrels, runs, metrics=SOME, queries=extra, **options)
    for name in SOME:
        wide = pe.retrieval.per_query(qrels, runs, metrics=name, queries=queries).pivot("model", values=name)
        mean = pe.metric("mean", bounds=(0, 1), name=name)
        expected = getattr(pe, function)(wide, value=list(runs), metrics=mean, **options)
        kept = pl.exclude("p_adjusted", "n_missing", "n_examples", "missing_share")
        assert_frame_equal(
            found.filter(C("metric").str.starts_with(name)).select(kept), expected.select(kept)
        )


def test_compare_is_the_paired_t_test(drawn):
    (qrels, old), (_, new) = drawn(13), drawn(14)
    found = pe.retrieval.compare(qrels, {"new": new, "old": old, "same": old}, metrics="map", baseline="old")
    test = stats.ttest_rel(trec_eval(qrels, new)["map"], trec_eval(qrels, old)["map"])
    assert found.select("baseline_model", "model").rows() == [("old", "new"), ("old", "same")]
    assert found.select("p_value", "low", "high").row(0) == pytest.approx(
        (test.pvalue, *test.confidence_interval())
    )


def test_tables_go_on_to_gates_gaps_and_charts(drawn):
    qrels, run = drawn(15)
    estimates = pe.retrieval.evaluate(qrels.lazy(), run, metrics=SOME, queries=about(qrels), by="g")
    assert set(pe.check(estimates, at_least={"ndcg@10": 0.9}).collect()["verdict"]) == {"fail", None}
    gaps = pe.disparities(estimates, reference=0).collect().filter(metric="mrr_difference", g=1)
    assert gaps["value"].item() == pytest.approx(estimates.collect().filter(metric="mrr")["value"].diff()[1])
    assert "ndcg@10" in pe.plot.estimates(estimates).to_json()


@pytest.mark.parametrize("function", ["per_query", "evaluate", "compare"])
def test_a_lazy_call_is_a_plan_that_scans_each_table_once(drawn, function):
    (qrels, old), (_, new), scans = drawn(16), drawn(17), []

    def watched(name, frame):
        def scan(columns, keep, *_):
            scans.append(name)
            yield frame.filter(True if keep is None else keep).select(columns or frame.columns)

        return register_io_source(scan, schema=frame.schema, is_pure=True)

    def call(table):
        runs = {"old": table("old", old), "new": table("new", new)}
        queries = table("queries", about(qrels))
        return getattr(pe.retrieval, function)(table("qrels", qrels), runs, metrics=SOME, queries=queries)

    plan, eager = call(watched), call(lambda _, frame: frame)
    assert (plan.collect_schema(), scans) == (eager.schema, [])
    assert_frame_equal(plan.collect(engine="streaming"), eager)
    assert sorted(scans) == ["new", "old", "qrels", "queries"]
    assert_frame_equal(plan.collect(engine="in-memory"), eager)
    assert "PYTHON SCAN" not in call(lambda _, frame: frame.lazy()).explain()


IDS = st.lists(st.integers(0, 11), unique=True, max_size=8)


@settings(max_examples=10)
@given(st.lists(st.tuples(IDS, IDS), min_size=10, max_size=30))
def test_lists_equal_pytrec_eval(rows):
    schema = dict.fromkeys(["relevant", "retrieved"], pl.List(pl.Int64))
    frame = pl.DataFrame([([1], [2, 1]), *rows], schema, orient="row").with_row_index("query")
    text = C("query", "doc").cast(str)
    qrels = frame.select("query", doc=pl.concat_list("relevant", -1)).explode("doc")
    qrels = qrels.select(text, relevance=(C("doc") >= 0).cast(int))
    run = frame.select("query", doc="retrieved").explode("doc").drop_nulls()
    expected = trec_eval(qrels, run.select(text, score=-pl.int_range(pl.len()) * 1.0))
    expected = expected.sort(C("query").cast(int)).drop("query")

    def expression(name):
        base, _, k = name.partition("@")
        function = getattr(pe.retrieval, EXPRESSIONS.get(base, base))
        return function("relevant", "retrieved", k=int(k) if k else None).alias(name)

    for engine in ("streaming", "in-memory"):
        found = frame.lazy().select(map(expression, MEASURES)).collect(engine=engine)
        assert_frame_equal(found, expected, rel_tol=1e-12, abs_tol=0)


@pytest.mark.parametrize(
    "name", ["ndcg", "average_precision", "reciprocal_rank", "precision", "recall", "hit_rate"]
)
def test_a_null_list_is_a_missing_row_and_an_empty_one_scores_0(name):
    frame = pl.DataFrame({"a": [["x"], None, ["x"], [], ["x"]], "b": [["x"], ["x"], None, ["x"], []]})
    value = getattr(pe.retrieval, name)("a", "b", k=1)
    assert frame.select(value).to_dict(as_series=False) == {f"{name}@1": [1, None, None, 0, 0]}
    assert pe.evaluate(frame, value=value).select("value", "n", "n_missing").row(0) == (1 / 3, 3, 2)
    assert frame.clear().select(value).schema == {f"{name}@1": pl.Float64}
    assert frame.group_by(pl.lit(0)).agg(value.sum()).row(0) == (0, 1)
    assert pl.DataFrame({"a": [[]], "b": [[]]}).select(value).item() == 0


def test_one_relevant_id_and_an_array_of_neighbours():
    frame = pl.DataFrame({"answer": [7, 3, None], "found": np.array([[1, 7], [4, 5], [1, 2]], np.uint32)})
    assert frame.select(pe.retrieval.reciprocal_rank("answer", "found")).to_series().to_list() == [
        0.5,
        0,
        None,
    ]
    assert frame.select(pe.retrieval.recall(pl.lit([4, 5]), "found")).to_series().to_list() == [0, 1, 0]


def test_a_query_that_finds_nothing_prints_as_0():
    qrels, run = {"query": 1, "doc": ["a"], "relevance": 1}, {"query": 1, "doc": ["b"], "score": 1}
    with pytest.warns(UserWarning, match="no relevant document"):
        table = pe.retrieval.per_query(qrels, run, metrics=["ndcg", "map"])
    assert table.write_csv().split()[1] == "1,0.0,0.0"


def test_a_selector_picks_among_the_columns_of_queries(drawn):
    qrels, run = drawn(18)
    call = {"metrics": "mrr", "queries": about(qrels).select("query", "g")}
    found = pe.retrieval.evaluate(qrels, run, **call, by=pl.exclude("query"))
    assert_frame_equal(found, pe.retrieval.evaluate(qrels, run, **call, by="g"))
