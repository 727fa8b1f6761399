"""A copy has its source's structure and, if nothing changes them, its very cells."""

import subprocess

import polars as pl
import pytest
import tirai
from tirai._io.databases.catalogue import ForeignKey
from tirai._io.databases.opening import open_database

SHOP = """
CREATE TABLE users (id INTEGER PRIMARY KEY, boss INTEGER REFERENCES users (id),
    "E'mail; ""x"" %s" VARCHAR(40) NOT NULL UNIQUE, age INTEGER CONSTRAINT adult CHECK (age >= 18));
CREATE UNIQUE INDEX any_case ON users (lower("E'mail; ""x"" %s"));
CREATE TABLE "Orders; --" (id INTEGER, line INTEGER, buyer INTEGER REFERENCES users (id),
    PRIMARY KEY (id, line));
CREATE TABLE items (sale INTEGER, line INTEGER, note TEXT,
    FOREIGN KEY (sale, line) REFERENCES "Orders; --" (id, line));
CREATE VIEW adults AS SELECT id, age FROM users;
INSERT INTO users VALUES (3, NULL, 'c''); DROP TABLE users; --', 50);
INSERT INTO users VALUES (2, 3, 'b', 40);
INSERT INTO users VALUES (1, 2, 'a', NULL);
INSERT INTO "Orders; --" VALUES (1, 1, 1), (1, 2, 3);
INSERT INTO items VALUES (1, 2, ''), (1, 2, '\\.'), (1, 1, NULL);
"""
EMAIL = 'E\'mail; "x" %s'

POSTGRES = r"""
CREATE EXTENSION citext; CREATE EXTENSION btree_gist;
CREATE SCHEMA "Other; schema";
CREATE COLLATION plain (locale = 'C');
CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, language = english);
CREATE TEXT SEARCH CONFIGURATION words (COPY = english);
ALTER TEXT SEARCH CONFIGURATION words ALTER MAPPING FOR asciiword WITH stems;
CREATE TYPE mood AS ENUM ('sad', 'it''s "fine"', '');
CREATE TYPE pair AS (a int, b text COLLATE plain);
CREATE TYPE span AS RANGE (subtype = float8, subtype_diff = float8mi);
CREATE DOMAIN code AS varchar(5) NOT NULL DEFAULT 'x' CHECK (VALUE <> 'VALUE');
CREATE SEQUENCE invoices START 100; SELECT nextval('invoices');
CREATE TABLE teams (id serial PRIMARY KEY, lead bigint) WITH (fillfactor = 70);
CREATE TABLE people (
    id bigint GENERATED ALWAYS AS IDENTITY (START 10) PRIMARY KEY, gone int,
    team int REFERENCES teams ON DELETE CASCADE DEFERRABLE, email citext UNIQUE, code code,
    name text COLLATE plain, found tsvector GENERATED ALWAYS AS (to_tsvector('words', name)) STORED,
    stay tstzrange, EXCLUDE USING gist (team WITH =, stay WITH &&));
ALTER TABLE people DROP gone;
ALTER TABLE teams ADD FOREIGN KEY (lead) REFERENCES people;
CREATE FUNCTION known(bigint) RETURNS bool LANGUAGE sql
    AS 'SELECT $1 IN (SELECT id FROM people) -- 100%';
CREATE TABLE "Other; schema"."a.b" (who bigint CHECK (known(who)), n int DEFAULT 1);
CREATE TABLE events (id serial, day date, who bigint REFERENCES people, PRIMARY KEY (id, day),
    CHECK (id > 0)) PARTITION BY RANGE (day);
CREATE TABLE old PARTITION OF events FOR VALUES FROM ('2000-01-01') TO ('2020-01-01');
CREATE TABLE new PARTITION OF events FOR VALUES FROM ('2020-01-01') TO ('2040-01-01');
CREATE INDEX ON events (who) WHERE who > 0;
CREATE UNLOGGED TABLE cells (
    b bool, s smallint, r real, f float8, d numeric(10, 2), nan numeric(4, 1), free numeric,
    mixed numeric, wide numeric(50, 3), day date, forever date, at timestamp, zoned timestamptz,
    t time, midnight time, tz timetz, gap interval, u uuid, j json, jb jsonb, m mood, bin bytea,
    pad char(4), ip inet, cash money, bits bit(3), p pair, sp span, ints int[], grid int[],
    texts text[], us uuid[], ms mood[], days date[], ds numeric(5, 2)[], bins bytea[],
    ats timestamptz[], fs float8[], x xml);
INSERT INTO cells VALUES (
    true, -32768, 1.1, 0.1, -12345678.91, 'NaN', 1.250, 1.5, 1e45, '0001-01-01', 'infinity',
    '1999-12-31 23:59:59.999999', '2024-03-31 02:30+05:45', '01:02:03.000004', '24:00', '12:00+03',
    '1 year 2 days', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a":  1, "a": 2}', '{"b": [null]}',
    'it''s "fine"', '\x00ff5c', 'a', '10.0.0.1', 1.5, '101', (1, 'a,"b'), '[1,2)', '{1,NULL}',
    '{{1},{2}}', ARRAY['a,"b\', 'NULL', '', NULL, E'\n'], '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}',
    '{sad,""}', '{2020-01-01,NULL}', '{1.50}', ARRAY['\x5c00'::bytea], '{2020-01-01 01:00+02}',
    '{NaN,-Infinity}', 'a<b/>');
INSERT INTO cells (r, f, free, mixed, m, bin, ints, texts, days, at) VALUES
    ('NaN', '-Infinity', 0.001, 1.50, '', '', '{}', '{}', '{}', '9999-12-31'),
    ('-0', 5e-324, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO teams VALUES (DEFAULT, NULL);
INSERT INTO people (team, email, name) VALUES (1, 'A@b.c', 'running'), (1, NULL, E'\\.\r\n');
UPDATE teams SET lead = 10;
INSERT INTO "Other; schema"."a.b" VALUES (10, -1);
ALTER TABLE "Other; schema"."a.b" ADD CONSTRAINT later CHECK (n > 0) NOT VALID;
INSERT INTO events (day, who) VALUES ('2010-01-01', 10), ('2030-01-01', 11);
CREATE VIEW by_key AS SELECT id, name FROM people GROUP BY id;
CREATE VIEW above WITH (security_barrier) AS SELECT * FROM by_key;
CREATE MATERIALIZED VIEW sizes AS SELECT count(*) AS n FROM above;
CREATE UNIQUE INDEX ON sizes (n);
CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, initcond = '0');
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.name = upper(NEW.name); RETURN NEW; END';
CREATE TRIGGER loud BEFORE INSERT ON people FOR EACH ROW EXECUTE FUNCTION shout();
CREATE TRIGGER off BEFORE UPDATE ON people FOR EACH ROW EXECUTE FUNCTION shout();
ALTER TABLE people DISABLE TRIGGER off;
CREATE RULE keep AS ON DELETE TO teams DO INSTEAD NOTHING;
CREATE STATISTICS both_ways ON team, name FROM people;
ALTER TABLE people ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON people FOR UPDATE USING (name = current_user) WITH CHECK (name <> '''');
COMMENT ON TABLE people IS 'It''s people'; COMMENT ON COLUMN people.name IS '\';
COMMENT ON CONSTRAINT people_pkey ON people IS 'key'; COMMENT ON TYPE mood IS 'mood';
COMMENT ON FUNCTION known IS 'f'; COMMENT ON INDEX people_pkey IS 'i';
"""

SQLITE = r"""
PRAGMA user_version = 7;
CREATE TABLE loose (id INTEGER PRIMARY KEY AUTOINCREMENT, any_class, n INTEGER, t TEXT, r REAL,
    d DECIMAL(10, 2), day DATE, at DATETIME, b BOOLEAN, twice INT AS (id * 2) STORED);
INSERT INTO loose (any_class, n, t, r, d, day, at, b) VALUES
    (1, 1, '007', 0.1, 1.1, '2020-01-01', '2020-01-01T10:00', 1),
    ('1', 'n/a', x'ff', 9e999, 2, '2020-01-02', '2020-01-01 10:00:00.5Z', 0),
    (1.0, 2.5, 'X''ff''', 'none', NULL, NULL, NULL, NULL),
    (x'01', x'', '''q''', 0.30000000000000004, 19.99, NULL, NULL, 1),
    ('1.0', 9223372036854775807, '1', 1e-300, NULL, NULL, NULL, 1),
    ('Inf', NULL, NULL, NULL, NULL, NULL, NULL, NULL), (0, 0, '', 0, 0, NULL, NULL, 0);
DELETE FROM loose WHERE id = 7;
CREATE TABLE log (what TEXT PRIMARY KEY) WITHOUT ROWID; INSERT INTO log VALUES ('b'), ('a');
CREATE TRIGGER logs AFTER INSERT ON loose BEGIN INSERT INTO log VALUES (NEW.id); END;
CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('secretword');
CREATE TABLE posts (id INTEGER PRIMARY KEY, body TEXT); INSERT INTO posts VALUES (4, 'secretword');
CREATE VIRTUAL TABLE found USING fts5(body, content=posts, content_rowid=id);
INSERT INTO found(found) VALUES ('rebuild');
"""

DUCKDB = """
CREATE SCHEMA other; CREATE TYPE mood AS ENUM ('sad', 'it''s'); CREATE SEQUENCE ids START 5;
CREATE TABLE other.cells (
    id INT PRIMARY KEY DEFAULT nextval('ids'), twice INT GENERATED ALWAYS AS (id * 2), m mood,
    j JSON, u UUID, h HUGEINT, d DECIMAL(20, 3), gap INTERVAL, zoned TIMESTAMPTZ, ns TIMESTAMP_NS,
    s TIMESTAMP_S, forever DATE, t TIME, tz TIMETZ, us UUID[], ms mood[], pairs MAP(TEXT, INT),
    two INT[2], nested STRUCT(x INT, y TEXT[]), bits BIT, bin BLOB);
INSERT INTO other.cells VALUES (
    DEFAULT, 'it''s', '{"a": 1}', uuid(), 170141183460469231731687303715884105727, 1.125,
    '1 month 2 days', '2020-01-01 01:00:00+02', '2020-01-01 00:00:00.123456789', '2020-01-01',
    'infinity', '01:02:03.000004', '12:00:00+03', [uuid()], ['sad'], MAP {'a': 1}, [1, 2],
    {x: 1, y: ['a']}, '101', '\\x00\\xff');
INSERT INTO other.cells (m) VALUES (NULL);
CREATE MACRO plus(a, b := 2) AS a + b; COMMENT ON TABLE other.cells IS 'cells';
"""


def test_the_catalogue_has_keys_and_checks(engine):
    with open_database(engine.create(SHOP)) as database:
        users, orders, items = database.tables.values()
        assert (users.primary_key, orders.primary_key) == (("id",), ("id", "line"))
        assert (users.unique, users.distinct) == (((EMAIL,),), ((EMAIL,),))
        assert users.foreign_keys == (ForeignKey(("boss",), "users", ("id",)),)
        assert items.foreign_keys == (ForeignKey(("sale", "line"), "Orders; --", ("id", "line")),)
        assert [column.nullable for column in users.columns.values()] == [False, True, False, True]
        [check] = users.checks
        assert check.columns == ("age",)
        assert database.violations("users", pl.DataFrame({"age": [17, 30]})) == {check.name}
        assert not database.violations("users", pl.DataFrame({"age": [None, 30]}))
        assert database.count("items") == 3


def test_a_copy_has_the_rows_and_enforces_the_constraints(engine, copy):
    source, target = engine.create(SHOP), engine.create()
    for _ in range(2):
        copy(source, target)
    for table in ("users", '"Orders; --"', "items", "adults"):
        found = [engine.run(url, f"SELECT * FROM {table}") for url in (source, target)]
        assert sorted(found[0], key=str) == sorted(found[1], key=str)
    for row in ("(9, NULL, 'A', 20)", "(9, NULL, 'z', 1)", "(1, NULL, 'z', 20)"):
        with pytest.raises(Exception, match=r"(?i)constraint"):
            engine.run(target, f"INSERT INTO users VALUES {row}")


@pytest.mark.parametrize(
    "spoilt",
    [
        pl.lit(-31337).alias("age"),
        pl.lit("31337").alias(EMAIL),
        pl.lit(None, pl.String).alias(EMAIL),
        pl.lit(31337).alias("boss"),
    ],
)
def test_a_broken_constraint_quotes_no_cell_and_leaves_the_earlier_copy(engine, copy, spoilt):
    source, target = engine.create(SHOP), engine.create()
    copy(source, target)
    with pytest.raises(tirai.InvalidValue, match="users") as caught:
        copy(source, target, lambda name, t: t.with_columns(spoilt) if name == "users" else t)
    assert "31337" not in str(caught.value).replace(target, "")
    assert engine.run(target, "SELECT sum(age) FROM users") == [(90,)]


def test_postgres_dumps_the_copy_as_it_dumps_the_source(postgres, copy):
    from postgres_server import programs

    def dumped(url):
        done = subprocess.run([programs() / "pg_dump", url], capture_output=True, check=True)
        return [line for line in done.stdout.splitlines() if b"restrict " not in line]

    source, target = postgres.create(POSTGRES), postgres.create()
    stale = postgres.create("CREATE TYPE stale AS ENUM ('a'); CREATE TABLE t (x stale)")
    for each in (stale, source, source):
        assert copy(each, target).left_out == ["owners and privileges"]
    assert dumped(target) == dumped(source)
    assert postgres.run(target, "SELECT n FROM sizes") == [(2,)]


def test_postgres_goes_on_after_new_keys_and_keeps_no_raw_value(postgres, copy):
    def change(name, rows):
        keys = {"people": "id", "teams": "lead"}.get(name, "who")
        rows = rows.with_columns(pl.col(keys) + 500) if keys in rows else rows
        return rows.with_columns(name=pl.lit("nobody")) if name == "people" else rows

    source, target = postgres.create(f"{POSTGRES}; ANALYZE"), postgres.create()
    copy(source, target, change)
    added = "INSERT INTO people (name) VALUES ('new') RETURNING id, name, nextval('invoices')"
    assert postgres.run(target, added) == [(512, "NEW", 101)]
    kept = "SELECT count(*) FROM pg_stats WHERE tablename = 'people' AND pg_stats::text ~ 'run'"
    assert (postgres.run(source, kept), postgres.run(target, kept)) == ([(2,)], [(0,)])


def test_postgres_counts_domains_and_partitions_among_the_checks(postgres):
    with open_database(postgres.create(POSTGRES), exact=True) as database:
        assert set(database.tables) == {"teams", "people", "events", "cells", 'Other; schema."a.b"'}
        code = database.tables["people"].columns["code"]
        assert (code.kind, code.length, code.nullable) == ("text", 5, False)
        assert database.violations("people", pl.DataFrame({"code": ["VALUE"]})) == {"code_check"}
        late = pl.DataFrame({"day": ["2041-01-01"], "id": 1})
        assert database.violations("events", late) == {"partition bounds"}


def test_postgres_keeps_the_rows_of_an_heir_apart(postgres, copy):
    source = postgres.create(
        "CREATE TABLE a (x int CHECK (x > 0)); CREATE TABLE b (y int) INHERITS (a);"
        "INSERT INTO a VALUES (1); INSERT INTO b VALUES (2, 3)"
    )
    copy(source, target := postgres.create())
    assert postgres.run(target, "SELECT tableoid::regclass::text, x FROM a") == [("a", 1), ("b", 2)]
    assert len(tirai.class_sizes(f"{source}?table=a", "x")) == 2


def test_sqlite_keeps_every_storage_class_and_no_indexed_word(sqlite, copy, tmp_path):
    source, target = sqlite.create(SQLITE), sqlite.create()
    copy(source, target)
    copy(source, target, lambda _, t: t.with_columns(body=pl.lit("fake")) if "body" in t else t)
    schema = "SELECT sql FROM sqlite_schema ORDER BY name"
    for sql in ("SELECT * FROM loose", "SELECT * FROM log", schema, "PRAGMA user_version"):
        assert repr(sqlite.run(target, sql)) == repr(sqlite.run(source, sql))
    assert sqlite.run(target, "SELECT rowid FROM found('fake')") == [(4,)]
    assert b"secretword" not in (tmp_path / "sqlite1.db").read_bytes()
    assert sqlite.run(target, "INSERT INTO loose (n) VALUES (1) RETURNING id") == [(8,)]
    assert len(sqlite.run(target, "SELECT * FROM log")) == 3


def test_duckdb_keeps_every_type_and_goes_on_after_new_keys(duck, copy):
    source, target = duck.create(DUCKDB), duck.create()
    copy(source, target)
    for sql in (
        "SELECT COLUMNS(*)::VARCHAR FROM other.cells",
        "SELECT sql, comment, plus(1) FROM duckdb_tables()",
    ):
        assert duck.run(target, sql) == duck.run(source, sql)
    copy(source, target, lambda _, rows: rows.with_columns(pl.col("id") + 100))
    assert duck.run(target, "INSERT INTO other.cells (m) VALUES ('sad') RETURNING id") == [(107,)]


def test_a_copy_needs_the_same_engine(sqlite, duck, copy):
    with pytest.raises(tirai.InvalidValue, match="same engine"):
        copy(sqlite.create(SHOP), duck.create())
