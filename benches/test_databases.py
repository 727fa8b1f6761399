"""PostgreSQL as a source and as a target, beside ADBC and beside pg_dump piped to psql."""

import os
import subprocess
import sys
import time

import postgres_server
import pytest
import shop
import tables
import tirai

ROWS = int(os.environ.get("TIRAI_DATABASE_ROWS", tables.ROWS))
PEOPLE = f"""
    CREATE TABLE people AS SELECT (random() * 80)::int AS age, (ARRAY['F', 'M'])[1 + i % 2] AS sex,
        'Region ' || (random() * 50)::int AS region, (10000 + (random() * 89999)::int)::text AS zip,
        date '1940-01-01' + (random() * 24000)::int AS born
    FROM generate_series(1, {ROWS}) i"""
UNCHANGED = """
from tirai._io.databases.opening import open_database
from tirai._io.databases.target import copying
def copy(source, target):
    with open_database(source, exact=True) as database, copying(database, target) as draft:
        return sum(
            draft.load(name, database.source(name).batches(list(table.columns)))
            for name, table in database.tables.items()
        )
"""


@pytest.fixture(scope="module")
def server():
    """With PostgreSQL's default settings."""
    if not postgres_server.programs():
        pytest.skip("PostgreSQL is not installed.")
    with postgres_server.running({}) as running:
        yield running


def _filled(server, sql):
    url = server.create(sql)
    server.run(url, "VACUUM ANALYZE")
    server.run(url, "CHECKPOINT")
    return url


@pytest.fixture(scope="module")
def people(server):
    return _filled(server, PEOPLE)


@pytest.fixture(scope="module")
def dumped(server):
    """The shop's URL, and the seconds that it takes to pipe its dump into an empty database."""
    source = _filled(server, shop.statements(ROWS))
    programs, target = postgres_server.programs(), server.create()
    start = time.perf_counter()
    with subprocess.Popen([programs / "pg_dump", source], stdout=subprocess.PIPE) as dump:
        restore = [programs / "psql", "-qX", "-v", "ON_ERROR_STOP=1", "-o", os.devnull, target]
        subprocess.run(restore, stdin=dump.stdout, check=True)
    return source, time.perf_counter() - start


def _staged(server, alone, source, folder):
    """The release alone is timed, since a policy is written once and run every night."""
    policy, key = folder / "policy.toml", {"TIRAI_KEY": bytes(range(32)).hex()}
    scan = ["scan", source, "--preset", "staging", "--to", server.create(), "-o", policy]
    scan.append("--no-model")
    subprocess.run([sys.executable, "-m", "tirai", *scan], check=True, env=os.environ | key)
    return alone(f"bool(tirai.release.run({str(policy)!r}))", environment=key)


@pytest.mark.parametrize("quasi", ["age,sex,region", "zip,born,sex"])
def test_risk_beside_fetching_its_columns(race, people, quasi):
    from adbc_driver_postgresql import dbapi

    def fetch():
        with dbapi.connect(people) as connection, connection.cursor() as cursor:
            cursor.execute(f"SELECT {quasi} FROM people")
            return cursor.fetch_arrow_table()

    race(lambda: tirai.risk(people, quasi.split(",")), {"ADBC": fetch}, within=1.2, rounds=2)


def test_a_copy_of_unchanged_rows(figure, alone, server, dumped):
    """The floor of a staging copy: what reading, loading and the constraints take."""
    source, seconds = dumped
    done = alone(f"copy({source!r}, {server.create()!r})", UNCHANGED)
    assert done.result >= ROWS
    note = f"tirai {done.seconds:.3g} s in {done.gigabytes:.2g} GB, pg_dump {seconds:.3g} s"
    figure("times as long", done.seconds / seconds, note=note)


def test_a_staging_copy(figure, alone, server, dumped, tmp_path):
    source, seconds = dumped
    done = _staged(server, alone, source, tmp_path)
    note = f"tirai {done.seconds:.3g} s in {done.gigabytes:.2g} GB, pg_dump {seconds:.3g} s"
    figure("times as long", done.seconds / seconds, at_most=2.5, note=note)


def test_the_memory_of_a_staging_copy_of_ten_times_the_rows(figure, alone, server, tmp_path):
    done = _staged(server, alone, _filled(server, shop.statements(10 * ROWS)), tmp_path)
    figure("gigabytes", done.gigabytes, at_most=1.5, note=f"{done.seconds:.3g} s")
