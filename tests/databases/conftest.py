import itertools
import sqlite3
from contextlib import closing

import pytest
from tirai._io.databases.address import address_of
from tirai._io.databases.opening import open_database
from tirai._io.databases.target import copying


class Files:
    """Makes and queries files of SQLite or DuckDB, as the fixture `postgres` does databases."""

    def __init__(self, name, folder):
        self.name, self._folder, self._numbers = name, folder, itertools.count()

    def create(self, sql=""):
        url = f"{self.name}:///{self._folder}/{self.name}{next(self._numbers)}.db"
        if sql:
            self.run(url, sql)
        return url

    def run(self, url, sql):
        path = address_of(url).path
        if self.name == "duckdb":
            with pytest.importorskip("duckdb").connect(path) as file:
                return file.execute(sql).fetchall()
        with closing(sqlite3.connect(path, isolation_level=None)) as file:
            is_query = sql.startswith(("SELECT", "PRAGMA")) or "RETURNING" in sql
            return (file.execute if is_query else file.executescript)(sql).fetchall()


@pytest.fixture
def postgres(postgres):
    """Files are removed far more quickly before they reach the disk."""
    listed, url = "SELECT datname FROM pg_database", postgres.url("postgres")
    before = postgres.run(url, listed)
    yield postgres
    for (name,) in set(postgres.run(url, listed)) - set(before):
        postgres.run(url, f"DROP DATABASE {name} (FORCE)")


@pytest.fixture
def sqlite(tmp_path):
    return Files("sqlite", tmp_path)


@pytest.fixture
def duck(tmp_path):
    pytest.importorskip("duckdb")
    return Files("duckdb", tmp_path)


@pytest.fixture(params=["sqlite", "duck", pytest.param("postgres", marks=pytest.mark.slow)])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def copy():
    """Copies a database, children first, after `change` of each table's name and rows."""

    def run(source, target, change=lambda _, rows: rows):
        with open_database(source, exact=True) as database, copying(database, target) as draft:
            for name in reversed(database.tables):
                draft.load(name, [change(name, database.source(name).collect())])
            return database.structure

    return run
