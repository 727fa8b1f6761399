"""A target is written whole or not at all, is never the source, and holds only tirai's tables."""

import os
import signal
import subprocess
import sys
import traceback

import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from tirai._io.databases.address import address_of
from tirai._io.databases.opening import open_database
from tirai._io.databases.target import check_target, copying
from tirai._io.opening import collect
from tirai.cli import main

ONE = "CREATE TABLE t (x INTEGER); INSERT INTO t VALUES (1), (2)"
ROWS = pl.DataFrame({"x": ["a"]})
MARKS = {
    "sqlite": "PRAGMA application_id = 1298122089",
    "duckdb": "CREATE MACRO written_by_tirai_1() AS ['f9ef41307691705acc49c8e78c236181']",
    "postgresql": "COMMENT ON TYPE t IS 'Written by tirai 1.'",
}
KILLED = """
import os, sys, polars as pl
from tirai._io.databases.opening import open_database
from tirai._io.databases.target import copying
with open_database(sys.argv[1], exact=True) as source, copying(source, sys.argv[2]) as target:
    target.load("t", [pl.select(x=pl.int_range(50_000))])
    target.finish()
    os.kill(os.getpid(), 9)
"""


def write(frame, output):
    return tirai.pseudonymize(frame, ["x"], key=bytes(range(32)), domain="d", output=output)


def test_a_target_with_a_table_of_anybody_else_is_refused(engine, copy):
    source, target = engine.create(ONE), engine.create(ONE)
    for attempt in (lambda: copy(source, target), lambda: write(ROWS, f"{target}?table=new")):
        with pytest.raises(tirai.InvalidValue, match="tables that tirai did not write"):
            attempt()
    engine.run(target, "DROP TABLE t")
    copy(source, target)
    engine.run(target, "CREATE TABLE mine (y INTEGER)")
    with pytest.raises(tirai.InvalidValue, match="mine"):
        copy(source, target)
    assert engine.run(target, "SELECT sum(x) FROM t") == [(3,)]


def test_the_marks_of_version_1_are_known(engine):
    target = engine.create("CREATE TABLE t (x INTEGER)")
    engine.run(target, MARKS[address_of(target).engine])
    write(ROWS, f"{target}?table=t")
    assert len(engine.run(target, "SELECT x FROM t")[0][0]) == 32


@pytest.mark.parametrize("of", ["sqlite", "duck"])
def test_a_file_is_never_its_own_target(request, of, copy, tmp_path, monkeypatch):
    engine = request.getfixturevalue(of)
    copy(engine.create(ONE), source := engine.create())
    path = address_of(source).path
    monkeypatch.chdir(tmp_path)
    (tmp_path / "soft.db").symlink_to(path)
    os.link(path, tmp_path / "hard.db")
    for spelled in ("soft.db", "hard.db", f"{engine.name}:///./{path.name}", path):
        with pytest.raises(tirai.InvalidValue, match="being read"):
            copy(source, spelled)
        with pytest.raises(tirai.InvalidValue, match=r"is an input|being read"):
            write(source, tirai.Output(spelled, table="other"))
        with pytest.raises(tirai.InvalidValue, match=r"is an input|being read"):
            write(tirai.Tables.open(source)["t"], spelled)
    with pytest.raises(tirai.InvalidValue, match="being read"):
        copy(source, f"{engine.name}:///{path.name}-wal")


def test_a_server_is_never_its_own_target(postgres, copy):
    copy(postgres.create(ONE), source := postgres.create())
    name, port = source.rpartition("/")[2], postgres.port
    for spelled in (
        source.replace("postgresql", "postgres").replace("/db", "/%64b"),
        f"postgresql:///{name}?host={postgres.folder}&port={port}&user=tirai",
        f"postgresql://tirai@127.0.0.1:{port}/postgres?dbname={name}",
    ):
        with pytest.raises(tirai.InvalidValue, match="being read"):
            copy(source, spelled)
        with pytest.raises(tirai.InvalidValue, match="being read"):
            write(f"{source}?table=t", tirai.Output(spelled, table="other"))
    check_target(postgres.create(), [source])


@pytest.mark.slow
def test_a_kill_leaves_the_earlier_copy(engine, copy):
    source, target = engine.create(ONE), engine.create()
    copy(source, target)
    assert subprocess.call([sys.executable, "-c", KILLED, source, target]) == -signal.SIGKILL
    assert engine.run(target, "SELECT sum(x) FROM t") == [(3,)]
    copy(source, target)


def test_an_error_leaves_no_new_target(engine, tmp_path):
    source, target = engine.create(ONE), engine.create()
    before = set(tmp_path.iterdir())

    def batches():
        yield pl.DataFrame({"x": [1]})
        raise KeyboardInterrupt

    with (
        pytest.raises(KeyboardInterrupt),
        open_database(source, exact=True) as database,
        copying(database, target) as draft,
    ):
        draft.load("t", batches())
    assert set(tmp_path.iterdir()) == before
    if target.startswith("postgresql"):
        assert not engine.run(target, "SELECT FROM pg_tables WHERE tablename = 't'")


@pytest.mark.parametrize("lost", [0, 1], ids=["source", "target"])
def test_a_lost_connection_leaves_the_earlier_copy(postgres, copy, lost):
    urls = postgres.create(ONE), postgres.create()
    copy(*urls)
    postgres.run(
        urls[0], "ALTER TABLE t ADD y text; INSERT INTO t SELECT 0, repeat('y', 999) "
        "FROM generate_series(1, 70000)",
    )  # fmt: skip

    def cut(batches):
        yield next(batches).head(1)
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        postgres.run(urls[lost], f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
        yield from (batch.head(1) for batch in batches)

    with (
        pytest.raises(tirai.FileError),
        open_database(urls[0], exact=True) as database,
        copying(database, urls[1]) as draft,
    ):
        draft.load("t", cut(database.source("t").batches(["x", "y"])))
    assert postgres.run(urls[1], "SELECT * FROM t") == [(1,), (2,)]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:{}@127.0.0.1:{}/d",
        "postgres://me:a/b?c@{}@127.0.0.1:{}/d",
        "postgresql://me:12/{}@127.0.0.1:{}/d",
        "postgresql://me:12?{}@127.0.0.1:{}/d",
        "postgresql://me@127.0.0.1:{1}/d?sslmode=prefer&pass%77ord={0}",
        "postgresql://me@127.0.0.1:{1}/d?query=SELECT 1&password={0}",
        "host=127.0.0.1 port={1} password={0}",
        "mysql://me:{}@127.0.0.1:{}/d",
    ],
)
def test_a_password_in_a_url_is_refused_and_not_shown(postgres, url, tmp_path):
    url = url.format("hunter2", postgres.port)
    ROWS.write_csv(file := tmp_path / "rows.csv")
    for arguments in (
        ["risk", url, "--quasi", "x"],
        ["scan", url],
        ["anonymize", str(file), "--quasi", "x", "-k", "1", "-o", url],
    ):
        done = CliRunner().invoke(main, arguments)
        assert (done.exit_code, "hunter2" in done.output) == (2, False)
    for attempt in (tirai.scan, tirai.Tables.open, lambda _: write(ROWS, url)):
        with pytest.raises(tirai.InvalidValue, match=r"PGPASSWORD|reads and writes") as caught:
            attempt(url)
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_plain_role_logs_in_by_the_environment_or_the_file(postgres, copy, monkeypatch, tmp_path):
    source, target = postgres.create(ONE), postgres.create()
    postgres.run(source, "CREATE ROLE dev LOGIN PASSWORD 'hunter2'; GRANT SELECT ON t TO dev")
    postgres.run(target, "GRANT CREATE ON SCHEMA public TO dev")
    as_dev = [url.replace("tirai@", "dev@") for url in (source, target)]
    monkeypatch.setenv("PGPASSFILE", str(file := tmp_path / "pgpass"))
    monkeypatch.setenv("PGPASSWORD", "hunter3")
    with pytest.raises(tirai.FileError, match="PGPASSWORD") as caught:
        collect(as_dev[0])
    assert "hunter" not in str(caught.value)
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    copy(*as_dev)
    monkeypatch.delenv("PGPASSWORD")
    file.touch(0o600)
    file.write_text("*:*:*:dev:hunter2\n")
    copy(*as_dev)
    assert collect(as_dev[1]).height == 2
    postgres.run(source, "ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    with pytest.raises(tirai.InvalidValue, match="privilege"):
        copy(*as_dev)


@pytest.mark.parametrize("names", [("a" * 64, "b"), ("a", "A")])
def test_a_table_that_cannot_be_written_costs_no_budget(postgres, sqlite, names):
    target = (sqlite if "A" in names else postgres).create()
    frame, budget = pl.DataFrame({name: [1] for name in names}), tirai.Budget(1, 1e-6)
    with pytest.raises(tirai.InvalidValue, match=r"63 bytes|only in case"):
        tirai.synthesize(frame, epsilon=1, unit="row", budget=budget, output=target)
    tirai.private(frame, budget, unit="row").agg(tirai.count(), epsilon=1)
