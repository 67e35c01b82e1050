"""One fixture that puts a Polars frame on each engine, and the tables that the tests share."""

from itertools import count

import duckdb
import numpy as np
import polars as pl
import pytest

from tests.engine.servers import mysql_server, postgres_server, spark_cluster

EMBEDDED = ["duckdb", "sqlite"]
SERVERS = SPARK, POSTGRES = [pytest.param(name, marks=pytest.mark.engines) for name in ("spark", "postgres")]
# Ibis takes seconds to compile a large query, so a test that is not about dialects runs with the servers.
SLOW_SQLITE = pytest.param("sqlite", marks=pytest.mark.engines)


def without_spark(fixture, *others):
    """Leave out Spark, which takes seconds for each query, where other tests send it the same kind."""
    return pytest.mark.parametrize(fixture, [*others, *EMBEDDED, POSTGRES], indirect=True)


_SQL_TYPES = {
    pl.Boolean: "boolean",
    pl.Int32: "integer",
    pl.Int64: "bigint",
    pl.Float32: "real",
    pl.Float64: "double precision",
    pl.Decimal: "numeric(18, 6)",
    pl.String: "text",
    pl.Date: "date",
    pl.Datetime: "timestamptz",
}
# The tests run many queries on few rows, so compiling them well costs more than it saves.
_QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SMALL_QUERIES = {
    "spark.driver.extraJavaOptions": _QUICK_START,
    "spark.executor.extraJavaOptions": _QUICK_START,
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.subexpressionElimination.enabled": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
_table_numbers = count()


@pytest.fixture(scope="session")
def spark():
    from pyspark.sql import SparkSession

    # Each folder that imports this fixture gets its own copy, but a process has one session to stop.
    if running := SparkSession.getActiveSession():
        yield running
        return
    with spark_cluster(SMALL_QUERIES) as session:
        yield session


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as connection:
        yield connection


@pytest.fixture(scope="session")
def mysql():
    with mysql_server() as connection:
        yield connection


@pytest.fixture(scope="session", name="duckdb")
def duckdb_connection():
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


@pytest.fixture(scope="session")
def sqlite():
    import ibis

    connection = ibis.sqlite.connect()
    yield connection
    connection.disconnect()


def _on_sqlite(connection, frame):
    if any(column.dtype.is_float() and column.is_nan().any() for column in frame):
        pytest.skip("SQLite stores NaN as null")
    if pl.Float32 in frame.dtypes or pl.Datetime in frame.dtypes:
        pytest.skip("SQLite has no Float32 and no time zones")
    name = f"rows{next(_table_numbers)}"
    columns = (f"c{place} {_SQL_TYPES[dtype.base_type()]}" for place, dtype in enumerate(frame.dtypes))
    connection.con.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
    stored = frame.cast({pl.Date: pl.String, pl.Decimal: pl.Float64})
    connection.con.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * frame.width)})", stored.rows())
    return connection.table(name).rename({column: f"c{place}" for place, column in enumerate(frame.columns)})


def _on_mysql(connection, frame):
    name = f"rows{next(_table_numbers)}"
    columns = (f"`{column}` {_SQL_TYPES[dtype.base_type()]}" for column, dtype in frame.schema.items())
    with connection.begin() as cursor:
        cursor.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
        cursor.executemany(f"INSERT INTO {name} VALUES ({', '.join(['%s'] * frame.width)})", frame.rows())
    return connection.table(name)


def _on_postgres(connection, frame):
    """Row by row, because Ibis's own upload turns NaN into null."""
    from psycopg import sql

    name = f"rows{next(_table_numbers)}"
    columns = sql.SQL(", ").join(
        sql.Identifier(column) + sql.SQL(f" {_SQL_TYPES[dtype.base_type()]}")
        for column, dtype in frame.schema.items()
    )
    with connection.begin() as cursor:
        cursor.execute(sql.SQL(f"CREATE TABLE {name} ({{}})").format(columns))
        with cursor.copy(f"COPY {name} FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)
    return connection.table(name)


def _loader(request, tmp_path):
    engine = request.getfixturevalue(request.param) if request.param != "polars" else None

    def on_spark(frame):
        path = tmp_path / f"rows{next(_table_numbers)}.parquet"
        frame.rename({name: f"c{place}" for place, name in enumerate(frame.columns)}).write_parquet(path)
        return engine.read.parquet(str(path)).toDF(*frame.columns)

    return {
        "polars": lambda frame: frame,
        "duckdb": lambda frame: engine.from_arrow(frame.to_arrow()),
        "sqlite": lambda frame: _on_sqlite(engine, frame),
        "spark": on_spark,
        "mysql": lambda frame: _on_mysql(engine, frame),
        "postgres": lambda frame: _on_postgres(engine, frame),
    }[request.param]


@pytest.fixture(params=["polars", *EMBEDDED, *SERVERS])
def load(request, tmp_path):
    """A function that puts a Polars frame on the engine, for each engine."""
    return _loader(request, tmp_path)


@pytest.fixture(params=[*EMBEDDED, *SERVERS])
def load_elsewhere(request, tmp_path):
    """The same for each engine but Polars."""
    return _loader(request, tmp_path)


@pytest.fixture(scope="session")
def rows():
    """Predictions for each task, with nulls in keys, truths, scores and weights."""
    random, size = np.random.default_rng(0), 400
    label, kind = random.integers(0, 2, size), random.choice(["cat", "dog", "eel"], size)
    amount = random.gamma(3, size=size) + 1
    frame = pl.DataFrame(
        {
            "y": label,
            "s": 1 / (1 + np.exp(0.7 - random.normal(size=size) - 1.5 * label)),
            "tied": np.round(random.random(size) * 0.7 + 0.3 * label, 1),
            "kind": kind,
            "guess": np.where(random.random(size) < 0.6, kind, random.permutation(kind)),
            "amount": amount,
            "forecast": amount * np.exp(random.normal(size=size) * 0.2),
            "w": random.random(size) * 3,
            "times": random.integers(0, 4, size),
            "g": random.choice(["a", "b", ""], size),
            "h": random.integers(0, 2, size),
        }
    )
    holes = {name: pl.Series(random.random(size) < 0.05) for name in frame.columns if name != "h"}
    return frame.with_columns(pl.when(~pl.lit(hole)).then(name).alias(name) for name, hole in holes.items())
