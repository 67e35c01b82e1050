import gzip
import math

import polars as pl
import pytest

import polars_eval as pe

C = pl.col
QRELS = pl.DataFrame({"query": ["1", "1", "2"], "doc": ["a", "b", "a"], "relevance": [0, 2, 1]})
RUN = pl.DataFrame({"query": ["1", "1", "9"], "doc": ["a", "b", "a"], "score": [0.9, 0.4, 0.1]})
QUERIES = pl.DataFrame({"query": ["1", "2"], "kind": ["x", "y"]})
CALL = {"qrels": QRELS, "run": RUN, "metrics": "mrr"}


def again(frame, row):
    return pl.concat([frame, frame[row]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"run": again(RUN, 0)}, "`run` repeats the document 'a' for the query '1'"),
        ({"run": again(RUN, 1)}, "`run` repeats the document 'b' for the query '1'"),
        (
            {"run": {"old": RUN, "new": again(RUN, 2)}},
            "the run 'new' repeats the document 'a' for the query '9'",
        ),
        ({"qrels": again(QRELS, 0)}, "`qrels` repeats the document 'a' for the query '1'"),
        ({"queries": again(QUERIES, 1)}, "`queries` repeats the query '2'"),
        ({"run": RUN.with_columns(C("score").replace(0.9, math.nan))}, "`score` of `run` holds NaN .* '1'"),
        ({"qrels": QRELS.with_columns(relevance=math.inf)}, "grade inf, whose linear gain overflows"),
        ({"qrels": QRELS.with_columns(relevance=math.nan)}, "`relevance` of `qrels` holds NaN"),
        (
            {"qrels": QRELS.with_columns(relevance=1024), "gain": "exponential"},
            "grade 1024, whose exponential",
        ),
        (
            {"run": RUN.with_columns(query="q" + C("query"))},
            "`run` shares no query .* 'q1', 'q9', and .* '1', '2'",
        ),
        ({"run": {"old": RUN, "new": RUN.clear()}}, "the run 'new' shares no query"),
        ({"run": RUN.with_columns(score=None)}, "`run` shares no query .* a null in every row"),
        ({"queries": QUERIES.with_columns(query="0" + C("query"))}, "`queries` shares no query"),
        ({"qrels": QRELS.clear()}, "`qrels` has no row"),
    ],
)
def test_bad_values_raise_whatever_is_selected(change, message):
    call = CALL | change
    with pytest.raises(pe.DataError, match=message):
        pe.retrieval.evaluate(**call)
    plan = pe.retrieval.per_query(**call | {"qrels": call["qrels"].lazy()})
    for engine in ("streaming", "in-memory"):
        with pytest.raises(pe.DataError, match=message):
            plan.select(pl.len()).collect(engine=engine)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"metrics": "ndcg@0"}, ValueError, "cut-off '0'; use a whole number of at least 1"),
        ({"metrics": "ndcg@-1"}, ValueError, "cut-off '-1'"),
        ({"metrics": "ndcg@k"}, ValueError, "cut-off 'k'"),
        ({"metrics": f"ndcg@{2**70}"}, ValueError, "beyond any list"),
        ({"metrics": "ndcg_cut.10"}, ValueError, "did you mean 'ndcg@10'"),
        ({"metrics": "P@5"}, ValueError, "did you mean 'precision@5'"),
        ({"metrics": "bpref"}, ValueError, "use one of 'ndcg', 'map'"),
        ({"metrics": ["map", "map"]}, ValueError, "'map' twice"),
        ({"metrics": []}, ValueError, "is empty"),
        ({"metrics": pe.metric("recall")}, TypeError, "pass names"),
        ({"gain": "log"}, ValueError, "`gain` cannot be"),
        ({"min_relevance": math.nan}, ValueError, "`min_relevance` cannot be"),
        (
            {"run": RUN.cast({"query": int})},
            TypeError,
            "`query` of `run` .* Int64, but .* `qrels` has String",
        ),
        ({"run": RUN.with_columns(doc=1)}, TypeError, "`doc` of `run` .* none could match"),
        ({"queries": QUERIES.cast({"query": int})}, TypeError, "`query` of `queries`"),
        ({"run": RUN.with_columns(doc=["a"])}, TypeError, "one string or one integer"),
        ({"run": RUN.cast({"score": str})}, TypeError, "scores must be numbers"),
        ({"run": RUN.rename({"score": "bm25"})}, ValueError, "`run` has no column `score`; set `score`"),
        ({"run": [RUN, RUN]}, TypeError, "name the models"),
        ({"run": {}}, ValueError, "`run` is empty"),
        ({"run": "run.txt"}, TypeError, "`pe.retrieval.read_run`"),
        ({"qrels": {"1": {"a": 1}}}, TypeError, "`qrels` is a dict of dicts"),
        ({"run": {"1": {"a": 0.5}}}, TypeError, "`run` is a dict of dicts"),
        ({"by": "kind"}, ValueError, "`kind`, which is not in `queries`; pass a table"),
        ({"cluster": "kin", "queries": QUERIES}, ValueError, "did you mean 'kind'"),
    ],
)
def test_bad_arguments_raise_at_once(change, error, message):
    with pytest.raises(error, match=message):
        pe.retrieval.evaluate(**CALL | {"qrels": QRELS.lazy()} | change)


def test_one_run_cannot_be_compared():
    with pytest.raises(ValueError, match="needs two runs"):
        pe.retrieval.compare(**CALL)


def test_a_column_of_queries_is_never_overwritten():
    with pytest.raises(ValueError, match="`mrr` is named like a column of the result"):
        pe.retrieval.per_query(**CALL, queries=QUERIES.with_columns(mrr=1))


@pytest.mark.parametrize(
    ("relevant", "retrieved", "error", "message"),
    [
        ([1], [2, 3, 2], pl.exceptions.InvalidOperationError, "column `b` holds a list that repeats"),
        ([1, 1], [2], pl.exceptions.InvalidOperationError, "column `a` holds a list that repeats"),
        ([1], [2, None], pl.exceptions.InvalidOperationError, "column `b` holds a list with a null id"),
        ('["a"]', ["a"], pl.exceptions.InvalidOperationError, "column `a` holds lists as text"),
        (["a"], '["a"]', TypeError, "`retrieved` takes lists; parse them"),
        ([1], ["1"], TypeError, "none could match"),
        ([{"id": 1}], [1], TypeError, "one string or one integer"),
    ],
)
def test_bad_lists(relevant, retrieved, error, message):
    with pytest.raises(error, match=message):
        pl.DataFrame({"a": [relevant], "b": [retrieved]}).select(pe.retrieval.recall("a", "b", k=3))


def test_a_cut_off_of_lists_is_at_least_1():
    with pytest.raises(ValueError, match="`k` cannot be 0"):
        pe.retrieval.ndcg("a", "b", k=0)


@pytest.mark.parametrize(
    "content",
    [
        b'007 0 "a 2\n007 0 NA -1\n',
        b'\xef\xbb\xbf007\t0\t"a\t2\r\n\r\n# a remark\r\n  007  Q0 NA -1.0 ',
        gzip.compress(b'007 0 "a 2\n007 0 NA -1\n', mtime=0),
    ],
    ids=["plain", "windows", "gzip"],
)
def test_trec_files_as_they_are_saved(tmp_path, content):
    (path := tmp_path / "qrels[1].txt").write_bytes(content)
    found = pe.retrieval.read_qrels(path)
    assert found.schema == {"query": pl.String, "doc": pl.String, "relevance": pl.Int64}
    assert found.rows() == [("007", '"a', 2), ("007", "NA", -1)]


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        ("read_qrels", b"1 0 a 1\n\n1 0 b\n1\n", "line 3 of .* has 3 fields, not 4"),
        ("read_qrels", b"1 Q0 a 1 0.5 tag\n", "line 1 of .* has 6 fields, not 4"),
        ("read_qrels", b"1 0 a 1\n1 0 b 0.5\n", "line 2 of .* '0.5', which is not a whole number"),
        ("read_qrels", b"query iteration doc relevance\n", "line 1 of .* the relevance 'relevance'"),
        ("read_run", b"1 Q0 a 1 0.5 tag\n1 Q0 a b 2 0.4 tag\n", "line 2 of .* has 7 fields, not 6"),
        ("read_run", b"1 Q0 a 1 0,5 tag\n", "line 1 of .* the score '0,5'"),
        ("read_run", b"1 Q0 a 1 nan tag\n", "line 1 of .* 'nan', which is not a number"),
        ("read_run", b"", "is empty"),
        ("read_run", b"\n \n", "is empty"),
        ("read_run", "1 Q0 a 1 0.5 tag\n".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, reader, content, message):
    (path := tmp_path / "file.txt").write_bytes(content)
    with pytest.raises(pe.DataError, match=message):
        getattr(pe.retrieval, reader)(path)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_document_ids_that_are_spelled_differently_are_pointed_out(engine):
    runs = {"old": RUN.lazy(), "new": RUN.with_columns(doc="D-" + C("doc"))}
    plan = pe.retrieval.evaluate(QRELS, runs, metrics="mrr").select("value")
    with pytest.warns(UserWarning, match="the run 'new' retrieves no relevant .* '1', .* 'D-a' .* 'b'"):
        assert plan.collect(engine=engine)["value"].to_list() == [0.25, 0]
