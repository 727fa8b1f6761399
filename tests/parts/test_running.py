"""A plan that Polars cannot run to its end gives no result."""

import datetime as dt
import itertools
import subprocess
import sys

import duckdb
import polars as pl
import pyarrow as pa
import pytest
import tirai
from click.testing import CliRunner
from polars.io.plugins import register_io_source
from tirai._io.source import batches_of
from tirai.cli import main

TOKENS = {"key": bytes(range(32)), "domain": "study"}
JOBS = {
    "risk": lambda table, _: tirai.risk(table, ["word", "n"]),
    "class sizes": lambda table, _: tirai.class_sizes(table, ["word", "n"]),
    "anonymize": lambda table, _: tirai.anonymize(table, "word", k=2),
    "anonymize to a file": lambda table, _: tirai.anonymize(table, "word", k=2, output="out.pq"),
    "pseudonymize": lambda table, _: tirai.pseudonymize(table, "n", output="out", **TOKENS),
    "query": lambda table, budget: (
        tirai.private(table, budget).group_by("word", keys=["w1"]).agg(tirai.count(), epsilon=1)
    ),
    "synthesis": lambda table, budget: tirai.synth.fit(table, epsilon=1, budget=budget),
}


@pytest.fixture
def damaged(tmp_path, monkeypatch):
    """A folder with a byte in its middle file that makes Polars panic, and not raise an error."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "in").mkdir()
    rows = pl.DataFrame({"word": [f"w{n % 7}" for n in range(200)], "n": range(200)})
    for number in range(3):
        rows.write_parquet(folder / f"{number}.parquet", compression="uncompressed")
    whole = (file := folder / "1.parquet").read_bytes()
    for at in range(4, 200):
        file.write_bytes(whole[:at] + b"\x7f" + whole[at + 1 :])
        try:
            pl.read_parquet(file, columns=["word"])
        except pl.exceptions.PanicException:
            return folder
        except (pl.exceptions.PolarsError, OSError):
            continue
    pytest.skip("This Polars does not panic on a damaged page.")


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("given", [str, pl.scan_parquet], ids=["path", "lazy"])
def test_a_damaged_file_gives_no_result_from_the_rows_before_it(damaged, given, job, little_memory):
    budget = tirai.Budget(1, 1e-6)
    with pytest.raises(tirai.TiraiError, match=r"whole Parquet files|damaged|could not be read"):
        JOBS[job](given(damaged), budget)
    assert (budget.spent, list(damaged.parent.iterdir())) == (0, [damaged])


@pytest.mark.parametrize("given", [str, pl.scan_parquet], ids=["path", "lazy"])
def test_no_damaged_byte_brings_in_the_rows_of_another_period(given, tmp_path):
    """The default reader of a LazyFrame may still lose the rows of a damaged page."""
    day, file = dt.date(2026, 1, 1), tmp_path / "days.parquet"
    days = [day + dt.timedelta(n % 7) for n in range(200)]
    pl.DataFrame({"day": days, "n": range(200)}).write_parquet(file, compression="uncompressed")
    whole, answers = file.read_bytes(), set()
    for at, byte in itertools.product(range(4, 100), [b"\0", b"\x7f"]):
        file.write_bytes(whole[:at] + byte + whole[at + 1 :])
        try:
            pl.read_parquet(file)
        except (pl.exceptions.PanicException, pl.exceptions.PolarsError, OSError):
            budget = tirai.Budget(1e9, period="day").on(day)
            table = tirai.private(given(file), budget, time="day").filter(pl.col("n") >= 0)
            try:
                answers.add(table.agg(tirai.count(), epsilon=1e9)["count"].item())
            except tirai.TiraiError:
                answers.add(f"refused, and {float(budget.spent):g} spent")
    assert answers - ({29} if given is str else {0, 29}) == {"refused, and 0 spent"}


def test_a_command_names_the_damaged_folder(damaged):
    result = CliRunner().invoke(main, ["risk", "in", "--quasi", "word"], catch_exceptions=False)
    assert (result.exit_code > 0, result.stdout) == (True, "")
    assert "Cannot read in" in result.stderr


@pytest.mark.parametrize("kind", ["arrow", "duckdb", "python"])
def test_a_stream_that_breaks_off_gives_no_result(kind, little_memory):
    def breaking(*_):
        yield from [pl.DataFrame({"n": range(1000)})] * 3
        raise ConnectionError

    if kind == "arrow":
        batches = (each.to_arrow().to_batches()[0] for each in breaking())
        table = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches)
    elif kind == "duckdb":
        late = "if(range < 2500000, range % 9, error('lost'))"
        table = duckdb.connect().sql(f"select {late} as n from range(3000000)")
    else:
        table = register_io_source(breaking, schema={"n": pl.Int64})
    with pytest.raises(tirai.TiraiError, match="could not give the columns"):
        tirai.risk(table, "n")


@pytest.mark.parametrize("rows", [0, 1, 300_000])
@pytest.mark.parametrize("names", [[], [""], ["*", "^a$", "_", "__", "#", "####"]], ids=len)
def test_the_batches_are_the_rows_and_no_more(names, rows):
    cells = pl.Series([None, False, True]).gather(pl.int_range(rows, eager=True) % 3)
    frame = pl.DataFrame(dict.fromkeys(names, cells))
    assert pl.concat(batches_of(frame.lazy())).equals(frame)


@pytest.mark.skipif(sys.platform != "linux", reason="It needs signals.")
def test_polars_works_after_ctrl_c_while_batches_are_unread():
    """A notebook keeps the exception, and so the reader."""
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # Polars' import wraps it.
import polars as pl
from tirai._io.source import batches_of
next(batches := batches_of(pl.concat([pl.LazyFrame({"n": range(200_000)})] * 50)))
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print(pl.LazyFrame({"n": [1, 2]}).sum().collect().item())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "3\n")
