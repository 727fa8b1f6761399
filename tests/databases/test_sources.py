"""Tables and queries of a database, wherever a frame is taken."""

import datetime as dt
import gc
import sqlite3
from contextlib import closing
from decimal import Decimal

import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from polars.testing import assert_frame_equal
from tirai._io.databases.address import address_of, is_database
from tirai._io.databases.opening import open_database
from tirai._io.opening import collect, open_table
from tirai.cli import main

KEY = bytes(range(32))
CLINIC = """
CREATE TABLE people (id INTEGER PRIMARY KEY, "Ward; 'x" TEXT, age INTEGER, mail TEXT UNIQUE);
CREATE TABLE visits (id INTEGER PRIMARY KEY, who INTEGER REFERENCES people (id),
    cost DECIMAL(6, 2));
CREATE VIEW old AS SELECT * FROM people WHERE age > 50;
INSERT INTO people VALUES
    (1, 'a', 31, 'p'), (2, 'a', 38, 'q'), (3, 'b', 62, 'r'), (4, 'b', 67, 's');
INSERT INTO visits VALUES (1, 1, 9.5), (2, 1, 0.07), (3, 4, NULL);
"""
WARD = "Ward; 'x"
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
TYPED = pl.DataFrame(
    {
        "flag": [True, None],
        "whole": [-(2**63), None],
        "real": [0.1 + 0.2, float("inf")],
        "price": pl.Series([Decimal("-12.50"), None], dtype=pl.Decimal(8, 2)),
        "huge": pl.Series(
            [Decimal("123456789012345678901234.000001")] * 2, dtype=pl.Decimal(30, 6)
        ),
        "text'; \"--": ["", 'a,"b"\n\\.'],
        "bytes": [b"\0\xff", b""],
        "day": [dt.date(1, 1, 1), None],
        "at": [dt.datetime(2020, 1, 2, 3, 4, 5, 6), dt.datetime(2020, 1, 2)],
        "zoned": [dt.datetime(2020, 1, 2, tzinfo=dt.UTC), None],
    }
)
RICHER = TYPED.with_columns(
    small=pl.Series([1, None], dtype=pl.Int16),
    time=pl.Series([dt.time(1, 2, 3, 4), None]),
    gap=pl.Series([dt.timedelta(days=-400, microseconds=1), None]),
    mood=pl.Series(["it's", "b"], dtype=pl.Enum(["it's", "b"])),
    words=pl.Series([['"', None, "NULL", "\\"], []]),
    days=pl.Series([[dt.date(2020, 1, 1), None], None]),
)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def write(frame, output):
    """Through a public function, which leaves the other columns as they are."""
    keyed = frame.with_columns(id=pl.lit("x"))
    return tirai.pseudonymize(keyed, ["id"], key=KEY, domain="d", output=output)


def test_a_table_a_view_and_a_query_stand_for_a_frame(engine):
    url = engine.create(CLINIC)
    query = "SELECT age > 35 AS older, 'a&b=?' AS mark FROM people WHERE mail LIKE '%'; -- all"
    assert tirai.class_sizes(tirai.Input(url, table="people"), WARD).to_list() == [2] * 4
    assert tirai.k_anonymity(f"{url}?table=OLD", "age") == 1
    for given in (tirai.Input(url, query=query), f"{url}?query={query}"):
        assert sorted(tirai.class_sizes(given, ["older", "mark"])) == [1, 3, 3, 3]
    found = collect(tirai.Input(url, query="SELECT cost FROM visits WHERE id > 1 ORDER BY id"))
    assert_frame_equal(found, pl.DataFrame({"cost": ["0.07", None]}).cast(pl.Decimal(6, 2)))
    none = collect(tirai.Input(url, query="SELECT cost FROM visits WHERE id > 9"))
    assert_frame_equal(none, found.clear())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"has the tables 'people', 'visits'\. Name one"),
        ({"table": "peeple"}, "Did you mean 'people'"),
        ({"table": "people; DROP TABLE visits"}, "has no table"),
        ({"query": "SELECT nothing_here FROM people"}, "nothing_here"),
        ({"query": "DELETE FROM visits RETURNING id"}, "Cannot read"),
        (
            {"query": "SELECT 1) AS x; COMMIT; DELETE FROM visits; SELECT * FROM (SELECT 1"},
            "Cannot",
        ),
    ],
)
def test_a_bad_table_or_query_is_refused_and_changes_nothing(engine, options, message):
    url = engine.create(CLINIC)
    with pytest.raises(tirai.InvalidValue, match=message) as caught:
        collect(tirai.Input(url, **options))
    del caught
    gc.collect()
    assert engine.run(url, "SELECT count(*) FROM visits") == [(3,)]


def test_an_error_on_a_cell_does_not_quote_it(engine):
    url = engine.create("CREATE TABLE t (x TEXT); INSERT INTO t VALUES ('SECRET')")
    failing = "json_extract('{}', x)" if "sqlite" in url[:6] else "CAST(x AS INTEGER)"
    with pytest.raises(tirai.InvalidValue) as caught:
        collect(tirai.Input(url, query=f"SELECT {failing} AS y FROM t"))
    assert "SECRET" not in str(caught.value)
    assert caught.value.__suppress_context__


def test_types_survive_writing_and_reading(engine):
    url = engine.create()
    frame = TYPED if url.startswith("sqlite") else RICHER
    written = write(frame, tirai.Output(url, table='Ta"ble; --'))
    for found in (written.collect(), collect(url, private=True)):
        assert_frame_equal(found.drop("id"), frame, check_exact=True)


def test_tables_of_tirai_are_added_to_and_replaced(engine):
    url = engine.create()
    for table, rows in (("a", RICHER), ("other.b", RICHER), ("a", RICHER.head(1))):
        write(rows, f"{url}?table={table}")
    assert [collect(f"{url}?table={name}").height for name in ("a", "other.b")] == [1, 2]


@pytest.mark.parametrize("to", ["duck", pytest.param("postgres", marks=pytest.mark.slow)])
def test_uuids_and_json_get_their_types_back_unless_they_were_changed(request, to):
    engine = request.getfixturevalue(to)
    source = engine.create(
        f"CREATE TABLE t (id UUID, u UUID, j JSON, us UUID[]);"
        f"""INSERT INTO t VALUES ('{UUID}', '{UUID}', '{{"a":  1}}', ARRAY['{UUID}'::UUID])"""
    )
    target = engine.create()
    tirai.pseudonymize(source, ["id"], key=KEY, domain="d", output=f"{target}?table=t")
    with open_database(target) as database:
        types = [column.base_type for column in database.tables["t"].columns.values()]
    assert types[0] in ("text", "varchar")
    assert types[1:] == ["uuid", "json", "uuid[]"]
    assert collect(target).drop("id").row(0) == (UUID, '{"a":  1}', [UUID])


def test_commands_read_and_write_databases(engine):
    source, target = engine.create(CLINIC), engine.create()
    assert "k" in run("risk", source, "--table", "people", "--quasi", "age").output
    options = ["--quasi", "age", "-k", 2, "--drop", "id,mail", "-o", f"{target}?table=shared"]
    done = run("anonymize", source, "--table", "people", *options)
    assert done.exit_code == 0, done.output
    assert engine.run(target, "SELECT count(*) FROM shared GROUP BY age") == [(2,), (2,)]


@pytest.mark.filterwarnings("ignore:The table is too small")
def test_a_synthetic_table_goes_from_one_engine_to_another(sqlite, duck):
    source, target = sqlite.create(CLINIC), duck.create()
    given = tirai.Input(source, query="SELECT age FROM people")
    terms = {"schema": {"age": range(100)}, "rows": 9, "unit": "row", "seed": 0}
    tirai.synthesize(given, epsilon=1, output=target, **terms)
    assert duck.run(target, "SELECT count(age) FROM duckdb0") == [(9,)]


def test_tables_open_reads_the_keys(engine):
    tables = tirai.Tables.open(engine.create(CLINIC), person="people.id")
    assert tables.foreign_keys == (("visits", ("who",), "people", ("id",)),)
    assert tables.primary_keys == {"people": ("id",), "visits": ("id",)}
    assert tables.unique["people"] == (("id",), ("mail",))
    assert tables["people"].filter(pl.col("age") > 35).select("id").head(2).collect().rows() == [
        (2,),
        (3,),
    ]
    assert tirai.k_anonymity(tables["visits"], "who") == 1


def test_tables_open_leaves_out_columns_with_their_keys(sqlite):
    url = sqlite.create(CLINIC)
    tables = tirai.Tables.open(url, exclude=["visits.who"], foreign_keys={"visits.id": "people.id"})
    assert [link.columns for link in tables.foreign_keys] == [("id",)]
    assert tables["visits"].collect().columns == ["id", "cost"]
    assert list(tirai.Tables.open(url, exclude="people")) == ["visits"]
    with pytest.raises(tirai.InvalidValue, match="no table or column 'visit'"):
        tirai.Tables.open(url, exclude=["visit"])


@pytest.mark.parametrize("of", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_all_tables_are_read_from_one_snapshot(request, of):
    engine = request.getfixturevalue(of)
    url = engine.create("\nPRAGMA journal_mode = wal;" * (of == "sqlite") + CLINIC)
    tables = tirai.Tables.open(url)
    assert tables["people"].collect().height == 4
    engine.run(url, "INSERT INTO people (id) VALUES (5); INSERT INTO visits VALUES (4, 5, 1)")
    assert [table.collect().height for table in tables.values()] == [4, 3]
    assert [table.collect().height for table in tirai.Tables.open(url).values()] == [5, 4]


def test_postgres_notices_a_table_that_was_emptied_since_the_snapshot(postgres):
    with open_database(url := postgres.create(CLINIC)) as database:
        postgres.run(url, "TRUNCATE visits")
        with pytest.raises(tirai.FileError, match="changed while"):
            database.source("visits")


def test_postgres_reads_nothing_that_writes(postgres):
    url = postgres.create("CREATE SEQUENCE s")
    with pytest.raises(tirai.InvalidValue):
        collect(tirai.Input(url, query="SELECT nextval('s')"))
    assert postgres.run(url, "SELECT nextval('s')") == [(1,)]


def test_a_call_leaves_no_lock_on_a_file(sqlite):
    url = sqlite.create(CLINIC)
    gc.disable()
    try:
        found = tirai.anonymize(f"{url}?table=people", "age", k=2, drop=["id", "mail"])
        tirai.risk(f"{url}?table=people", "age")
        with closing(sqlite3.connect(address_of(url).path, timeout=0)) as file:
            file.executescript("DELETE FROM visits")
    finally:
        gc.enable()
    assert found.frame.height == 4


def test_every_pass_gives_the_rows_in_one_order(sqlite):
    url = sqlite.create(
        "CREATE TABLE a (x INT, y INT, z TEXT); CREATE TABLE b (x INT PRIMARY KEY, y INT, z TEXT) "
        "WITHOUT ROWID; CREATE INDEX i ON a (y); CREATE INDEX j ON b (y);"
        "INSERT INTO a VALUES (1, 9, ''), (2, 8, ''); INSERT INTO b SELECT * FROM a"
    )
    for name in "ab":
        assert open_table(f"{url}?table={name}").read(["y"]).collect()["y"].to_list() == [9, 8]


def test_a_late_cell_of_another_class_survives_in_sqlite(sqlite):
    url = sqlite.create(
        "CREATE TABLE t (n INTEGER, r INTEGER, late, at DATETIME, day DATE);"
        "WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 3000) "
        "INSERT INTO t SELECT i, i, NULL, '2020-01-01T10:00', '2020-01-01' FROM s;"
        "INSERT INTO t VALUES ('n/a', 0.5, 7, '2020-01-01 10:00:01.5', '2021-02-30')"
    )
    found = collect(url)
    assert found.row(0) == ("1", 1.0, None, dt.datetime(2020, 1, 1, 10), "2020-01-01")
    assert found.row(-1) == (
        "n/a",
        0.5,
        7,
        dt.datetime(2020, 1, 1, 10, 0, 1, 500_000),
        "2021-02-30",
    )


ODD = {
    "sqlite": (
        "n INTEGER, r REAL, t TEXT, u, d DECIMAL(4, 2), e DECIMAL TEXT(4, 2), m NUMERIC, b BOOLEAN,"
        "day DATE, at DATETIME, z TIMESTAMPTZ, bin BLOB",
        [", ".join([cell] * 12) for cell in ("'x'", "x'ff'", "CAST(x'ff' AS TEXT)", "9e999", "-7")]
        + [", ".join([cell] * 12) for cell in ("99.999", "'9999-99-99'", "9223372036854775807")],
    ),
    "duck": (
        "day DATE, zoned TIMESTAMPTZ, s TIMESTAMP_S, t TIME, gap INTERVAL, h UHUGEINT",
        ["'infinity', '-infinity', 'infinity', '24:00:00', '9999999 years', repeat('3', 39)"],
    ),
    "postgres": (
        "day date, at timestamptz, t time, gap interval, n numeric, d numeric(4, 2), a int[], "
        "days date[], ns numeric[]",
        [
            "'infinity', '-infinity', '24:00', '99999999 years', 1e400, 'NaN', '{{1},{2}}', "
            "'{infinity}', '{NaN}'",
            "'5000000-01-01', '294000-01-01', NULL, '1 month', 'NaN', 1, '[3:3]={1}', NULL, '{.5}'",
        ],
    ),
}


@pytest.mark.parametrize("of", ["sqlite", "duck", pytest.param("postgres", marks=pytest.mark.slow)])
def test_no_private_cell_decides_a_type_or_an_error(request, of):
    engine, (columns, rows) = request.getfixturevalue(of), ODD[of]
    url = engine.create(f"CREATE TABLE t ({columns})")

    def read():
        ways = (url, tirai.Tables.open(url)["t"], tirai.Input(url, query="SELECT * FROM t"))
        return [collect(given, private=True) for given in ways]

    before = read()
    engine.run(url, f"INSERT INTO t VALUES ({'), ('.join(rows)})")
    for empty, found in zip(before, read(), strict=True):
        assert (found.schema, found.height) == (empty.schema, len(rows))
    assert open_table(url).schema != before[0].schema


def test_a_sample_is_spread_over_the_table(engine):
    counting = "WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < 1999)"
    url = engine.create(f"CREATE TABLE t (i INTEGER); INSERT INTO t {counting} SELECT i FROM s")
    with open_database(url) as database:
        rows, height = database.sample("t", 200)
        assert_frame_equal(database.sample("t", 200)[0], rows)
    assert (height, 160 < rows.height <= 200) == (2000, True)
    assert 800 < rows["i"].mean() < 1200
    assert (rows["i"] % 10).n_unique() == 10


def test_addresses(tmp_path, monkeypatch, duck):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hive.db").mkdir()
    assert not any(map(is_database, ["hive.db", "s3://b/x.db", "a.db.csv", "a.csv", 3]))
    assert address_of("sqlite:///a/b.db").path == tmp_path / "a/b.db"
    assert address_of("sqlite:////a/b%3F.db?table=x%26y").url == "sqlite:////a/b%3F.db?table=x%26y"
    assert address_of("b.sqlite?table=t").within("in") == "sqlite:///in/b.sqlite?table=t"
    assert address_of("sqlite:///b.db").relative_to("in") == "sqlite:///../b.db"
    assert address_of(address_of(duck.create("CREATE TABLE t (x INT)")).path).engine == "duckdb"
    server = address_of("postgresql+psycopg://me@[::1]:5/d?sslmode=require&table=t")
    assert (str(server), server.table) == ("postgresql://me@[::1]:5/d?sslmode=require", "t")
    assert address_of("postgres://h:5/d?query=SELECT ':@', password = 1").query.endswith("= 1")


def test_a_file_that_is_missing_or_no_database_is_refused(tmp_path):
    with pytest.raises(tirai.FileError, match="there is no file"):
        tirai.scan(tmp_path / "none.db")
    assert not list(tmp_path.iterdir())
    (tmp_path / "text.db").write_text("a,b\n" * 99)
    with pytest.raises(tirai.FileError, match="not a database"):
        tirai.scan(tmp_path / "text.db")
