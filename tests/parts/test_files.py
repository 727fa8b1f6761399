"""Folders in and out: partitions, the manifest, input that changes, a full disk, and Ctrl-C."""

import itertools
import json
import os
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow.dataset
import pytest
import tirai
from click.testing import CliRunner
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal
from tirai._engine import sizes
from tirai._io.opening import collect, open_table
from tirai.cli import main

TOKENS = {"key": bytes(range(32)), "domain": "study"}
posix = pytest.mark.skipif(sys.platform != "linux", reason="It needs signals, limits and /proc.")


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": np.arange(2000),
            "age": random.integers(18, 90, 2000),
            "note": [f"the long note about person {n}" for n in range(2000)],
            "area": pl.Series(["north", "a/b = c", "*", None, "30"]).gather(np.arange(2000) % 5),
        }
    )


@pytest.fixture
def folder(people, tmp_path):
    (path := tmp_path / "in").mkdir()
    for number, part in enumerate(people.iter_slices(500)):
        part.write_parquet(path / f"{number}.parquet")
    return path


def test_hive_partitions_are_read_and_drafts_are_not(people, tmp_path, little_memory):
    people.write_parquet(tmp_path / "in", partition_by="age")
    (tmp_path / "in" / "_SUCCESS").touch()
    (tmp_path / "in" / "_temporary").mkdir()
    people.write_parquet(tmp_path / "in" / "_temporary" / "0.parquet")
    assert tirai.risk(tmp_path / "in", ["age", "area"]) == tirai.risk(people, ["age", "area"])


def test_the_manifest_keeps_its_first_format(tmp_path):
    table = pl.DataFrame({"id": [1, 2, 3], "area": ["north", "a/b", "north"]})
    output = tirai.Output(tmp_path / "out", partition_by="area")
    tirai.pseudonymize(table, "id", output=output, **TOKENS)
    first = Path(__file__).with_name("manifest-1.json")
    assert (tmp_path / "out.manifest.json").read_text() == first.read_text()


def test_hive_partitions_are_written_with_a_manifest(people, tmp_path, little_memory):
    output = tirai.Output(tmp_path / "out", partition_by="area")
    written = tirai.pseudonymize(people.lazy(), "id", output=output, **TOKENS)
    expected = tirai.pseudonymize(people, "id", **TOKENS)
    arrow = pyarrow.dataset.dataset(tmp_path / "out", partitioning="hive").to_table()
    for found in (written.collect(), pl.DataFrame(arrow), open_table(tmp_path / "out").collect()):
        assert_frame_equal(found, expected, check_row_order=False)
    manifest = json.loads((tmp_path / "out.manifest.json").read_text())
    assert (manifest["format"], manifest["version"], manifest["rows"]) == (
        "tirai manifest",
        1,
        2000,
    )
    assert {each["path"]: each["rows"] for each in manifest["files"]} == {
        file.relative_to(tmp_path / "out").as_posix(): pl.read_parquet(file).height
        for file in (tmp_path / "out").rglob("*.*")
    }


@pytest.mark.parametrize("ending", ["parquet", "arrow", "csv", "jsonl", "xlsx"])
def test_one_file_is_written_from_parts_and_holds_no_dropped_row(
    people, ending, tmp_path, little_memory
):
    people = people.with_columns(age=pl.when(pl.col("id") == 777).then(120).otherwise("age"))
    terms = {"k": 5, "keep": "id", "max_suppression": 0.01, "max_levels": {"age": 0}}
    for name, frame in {"parts": people.lazy(), "held": people}.items():
        found = tirai.anonymize(frame, "age", output=tmp_path / f"{name}.{ending}", **terms)
        assert (found.suppressed, found.frame.collect().height) == (1, 1999)
    assert_frame_equal(*(collect(tmp_path / f"{n}.{ending}").sort("id") for n in ("parts", "held")))
    assert b"person 777" not in (tmp_path / f"parts.{ending}").read_bytes()


def test_the_commands_take_and_write_folders(folder, people, tmp_path, little_memory):
    def run(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
        return result.stdout

    found = json.loads(run("risk", folder, "--quasi", "age", "--sensitive", "area", "--json"))
    assert found["t"] == tirai.risk(people, "age", sensitive="area").t
    run(
        "anonymize",
        folder,
        "--quasi=age",
        "-k40",
        "--keep=id",
        "-o",
        tmp_path / "k",
        "--partition-by=area",
    )
    assert tirai.k_anonymity(tmp_path / "k", "age") >= 40
    run("synth", folder, "--epsilon=5", "--rows=77", "--method=privbc", "-o", tmp_path / "copy")
    assert pl.read_parquet(tmp_path / "copy").shape == (77, 4)


def written_in_python(reader):
    def batches(names, *_):
        return (pl.DataFrame(batch).select(names or pl.all()) for batch in reader)

    return register_io_source(batches, schema=pl.Schema(reader.schema))


@pytest.mark.parametrize(
    "given", [lambda each: each, pl.scan_arrow_c_stream, duckdb.from_arrow, written_in_python]
)
def test_a_stream_that_can_be_read_once_is_spooled(people, given, tmp_path, little_memory):
    def stream():
        return given(people.to_arrow().to_reader(max_chunksize=100))

    found = tirai.anonymize(stream(), ["age", "area"], k=5, keep="id", output=tmp_path / "out")
    assert_frame_equal(
        found.frame.collect().sort("id"), tirai.anonymize(people, ["age", "area"], k=5).frame
    )
    table = tirai.private(stream(), tirai.Budget(1e10))
    assert [table.agg(tirai.count(), epsilon=1e9)["count"].item() for _ in "12"] == [2000, 2000]


@pytest.mark.parametrize("given", [lambda each: each, written_in_python])
@pytest.mark.parametrize(
    "refused",
    [
        lambda rows, budget: tirai.private(rows, budget, person="id"),
        lambda rows, budget: tirai.private(rows, budget, person="di", max_groups=1, max_rows=1),
        lambda rows, budget: tirai.private(rows, budget, time="age"),
        lambda rows, budget: tirai.synth.fit(rows, epsilon=1, person="di"),
        lambda rows, budget: tirai.synth.fit(rows, epsilon=1, method="none"),
        lambda rows, budget: tirai.synthesize(rows, epsilon=-1),
        lambda rows, budget: tirai.risk(rows, "age", sensitive="aera"),
        lambda rows, budget: tirai.anonymize(rows, "aeg", k=5, output="out"),
        lambda rows, budget: tirai.anonymize(rows, "age", k=0, output="out"),
        lambda rows, budget: tirai.pseudonymize(rows, "di", output="out", **TOKENS),
    ],
)
def test_a_refused_job_in_parts_leaves_a_stream_unread(
    people, given, refused, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    stream = given(people.to_arrow().to_reader(max_chunksize=100))
    with pytest.raises(tirai.TiraiError):
        refused(stream, tirai.Budget(1))
    assert tirai.risk(stream, "age").rows == 2000


@posix
@pytest.mark.parametrize("target", ["2024", "2024/0.parquet", ".", ".."])
def test_a_link_counts_no_row_twice(folder, target, tmp_path):
    (table := tmp_path / "table").mkdir()
    (table / "2024").symlink_to(folder)
    (table / "_latest").symlink_to(target)
    assert tirai.risk(table, "id").rows == 2000
    (table / "_latest").rename(table / "latest")
    with pytest.raises(tirai.TiraiError, match="would count twice"):
        tirai.risk(table, "id")


def test_a_hard_link_counts_no_row_twice(folder, tmp_path):
    (tmp_path / "backup.parquet").hardlink_to(folder / "0.parquet")
    assert tirai.risk(folder, "id").rows == 2000
    (folder / "latest.parquet").hardlink_to(folder / "0.parquet")
    with pytest.raises(tirai.TiraiError, match="would count twice"):
        tirai.risk(folder, "id")


def test_a_local_uri_is_refused_as_input_and_as_output(folder):
    before = (file := folder / "0.parquet").read_bytes()
    with pytest.raises(tirai.TiraiError, match="Give its plain path"):
        tirai.risk(folder.as_uri(), "id")
    with pytest.raises(tirai.TiraiError, match="Give its plain path"):
        tirai.pseudonymize(file, "id", output=file.as_uri(), **TOKENS)
    assert file.read_bytes() == before


def test_a_file_added_after_the_listing_is_not_read(folder, people, little_memory):
    table = tirai.private(folder, tirai.Budget(1e10))
    people.write_parquet(folder / "9.parquet")
    assert table.agg(tirai.count(), epsilon=1e9)["count"].item() == 2000


@pytest.mark.parametrize(
    "change", [os.unlink, lambda file: pl.read_parquet(file)[1:].write_parquet(file)]
)
def test_a_file_that_changes_fails_a_query_before_its_charge(folder, change):
    table = tirai.private(folder, budget := tirai.Budget(1))
    change(folder / "2.parquet")
    with pytest.raises(tirai.TiraiError, match="changed while it was being read"):
        table.agg(tirai.count(), epsilon=1)
    assert budget.spent == 0


@pytest.mark.parametrize("name", ["out", "out.parquet", "out.csv"])
def test_the_rows_that_were_counted_are_written_though_the_input_changes_afterwards(
    folder, people, name, tmp_path, little_memory, monkeypatch
):
    from tirai import _core

    def search(*arguments, real=_core.search_lattice):
        part = pl.read_parquet(folder / "3.parquet")
        at = part["age"].index_of(40)
        part.with_columns(part["age"].scatter(at, 1040)).write_parquet(folder / "3.parquet")
        return real(*arguments)

    monkeypatch.setattr(_core, "search_lattice", search)
    found = tirai.anonymize(pl.scan_parquet(folder), "age", k=50, keep="id", output=tmp_path / name)
    monkeypatch.undo()
    assert found.risk == tirai.anonymize(people, "age", k=50, keep="id").risk


def test_outputs_that_would_mix_with_other_files_are_refused_at_once(folder, people, tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "old.parquet").touch()
    for output, message in {
        folder / "out": "is an input or another output, or lies in the folder",
        tmp_path / "taken": "not an empty folder",
        tmp_path / "no" / "out": "there is no folder",
        tmp_path / "out.txt": "ending",
        tirai.Output(tmp_path / "out", partition_by="aera"): "Did you mean 'area'",
    }.items():
        with pytest.raises(tirai.TiraiError, match=message):
            tirai.anonymize(folder, "age", k=5, output=output)
        with pytest.raises(tirai.TiraiError, match=message):
            tirai.synthesize(
                folder, epsilon=1, output=output, budget=(budget := tirai.Budget(1, 1e-6))
            )
        assert budget.spent == 0


def test_a_folder_that_is_not_one_table_is_refused_without_a_cell(folder, people, tmp_path):
    for name, fill in {
        "other.parquet": people.with_columns(age=pl.lit("secret")).write_parquet,
        "cut.parquet": lambda path: path.write_bytes((folder / "0.parquet").read_bytes()[:-9]),
        "read-me.txt": lambda path: path.write_text("secret"),
    }.items():
        fill(folder / name)
        with pytest.raises(tirai.TiraiError, match="only whole Parquet files") as raised:
            tirai.risk(folder, "age")
        assert "secret" not in str(raised.value)
        (folder / name).unlink()
    people.write_parquet(tmp_path / "starred", partition_by="area")
    with pytest.raises(tirai.TiraiError, match="Spell that %2A"):
        tirai.risk(tmp_path / "starred", "age")
    for path, message in {tmp_path / "a.csv": "No such file", tmp_path / "a.pq": "missing"}.items():
        with pytest.raises(tirai.TiraiError, match=message):
            tirai.risk(path, "age")


@posix
def test_temporary_files_are_private_have_no_name_and_are_closed(
    people, tmp_path, little_memory, monkeypatch
):
    def open_files():
        links = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))  # noqa: PTH208
        return [link for link in links if os.path.realpath(link).startswith(str(tmp_path))]

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    kept = open_table(people.lazy()).read().persist()
    [status] = map(os.stat, open_files())
    assert (stat.S_IMODE(status.st_mode), status.st_nlink) == (0o600, 0)
    assert_frame_equal(kept.collect(), people)
    del kept
    tirai.risk(people.lazy(), ["id", "note"], sensitive="age", person="area")
    assert open_files() == list(tmp_path.iterdir()) == []


_JOB = """
import resource, signal, sys, numpy as np, polars as pl, tirai
from tirai._engine import sizes as _sizes
_sizes.HELD, _sizes.PART = 400_000, 200_000
rows = pl.DataFrame({{"id": np.arange(200_000), "age": np.arange(200_000) % 70}}).lazy()
key, budget = {{"key": bytes(range(32)), "domain": "d"}}, tirai.Budget(1, 1e-6)
{before}
try:
    {job}
except (tirai.TiraiError, KeyboardInterrupt) as error:
    print(type(error).__name__, error, "spent", budget.spent)
"""


def start(tmp_path, before, job):
    code, settings = _JOB.format(before=before, job=job), os.environ | {"TMPDIR": str(tmp_path)}
    return subprocess.Popen(
        [sys.executable, "-c", code], cwd=tmp_path, env=settings, stdout=subprocess.PIPE, text=True
    )


@posix
@pytest.mark.parametrize(
    "job",
    [
        *(f"tirai.pseudonymize(rows, 'id', output={n!r}, **key)" for n in ("o", "o.pq", "o.csv")),
        "tirai.risk(rows, 'id')",
        "tirai.private(rows, budget).agg(tirai.mean('id', bounds=(0, 1)), epsilon=1)",
        "tirai.synth.fit(rows, epsilon=1, budget=budget)",
    ],
)
@pytest.mark.slow
def test_a_full_disk_leaves_nothing_and_spends_nothing(job, tmp_path):
    full = "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    said = start(tmp_path, full, job).communicate(timeout=120)[0]
    assert said.startswith("FileError Cannot")
    assert "File too large" in said
    assert said.endswith("spent 0.0\n")
    assert not list(tmp_path.iterdir())


@posix
@pytest.mark.parametrize("name", ["out", "out.parquet"])
@pytest.mark.slow
def test_ctrl_c_leaves_no_output(name, tmp_path):
    model = "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    model += "model = tirai.synth.fit(rows.head(5000), epsilon=9)"
    job = start(tmp_path, model, f"model.sample(10**10, output={name!r})")
    try:
        for _ in itertools.takewhile(lambda _: job.poll() is None, range(2400)):
            if any(file.is_file() and file.stat().st_size for file in tmp_path.rglob("*")):
                break
            time.sleep(0.05)
        job.send_signal(signal.SIGINT)
        assert job.communicate(timeout=120)[0].startswith("KeyboardInterrupt")
    finally:
        job.kill()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "keys", [["01", "1"], ["007", "8"], ["1.10", "1.1"], ["true", "True"], [7, None], [True, False]]
)
def test_hive_keys_come_back_as_they_were_below_any_folder(keys, tmp_path):
    (above := tmp_path / "run=5").mkdir()
    frame = pl.DataFrame({"id": [1, 2], "key": keys})
    output = tirai.Output(above / "out", partition_by="key")
    written = tirai.pseudonymize(frame, "id", output=output, **TOKENS)
    expected = tirai.pseudonymize(frame, "id", **TOKENS)
    for found in (written.collect(), open_table(output.path).collect()):
        assert_frame_equal(found, expected, check_row_order=False)


def test_partitions_that_would_be_misplaced_or_misread_are_refused(tmp_path):
    (above := tmp_path / "run=5").mkdir()
    for columns, message in [
        ({"../../key": ["a", "b"]}, "cannot name a folder"),
        ({"a=b": ["a", "b"]}, "cannot name a folder"),
        ({"key": ["__HIVE_DEFAULT_PARTITION__", None]}, "takes for null"),
        ({"key": ["a", "b"], "run": [1, 2]}, "read as the column 'run'"),
    ]:
        output = tirai.Output(above / "out", partition_by=next(iter(columns)))
        with pytest.raises(tirai.TiraiError, match=message):
            tirai.pseudonymize(
                pl.DataFrame(columns | {"id": [1, 2]}), "id", output=output, **TOKENS
            )
        assert list(tmp_path.rglob("*")) == [above]


def test_a_type_that_names_no_partition_is_refused_before_the_charge(people, tmp_path):
    frame, budget = people.cast({"age": pl.Float64}), tirai.Budget(1, 1e-6)
    output = tirai.Output(tmp_path / "out", partition_by="age")
    with pytest.raises(TypeError, match="cannot be named by 'age'"):
        tirai.synthesize(frame, epsilon=1, budget=budget, output=output)
    assert budget.spent == 0
    assert tirai.anonymize(frame, "age", k=100, drop="id", output=output).risk.k >= 100


def test_ctrl_c_as_the_sink_starts_leaves_no_thread_waiting(
    people, tmp_path, little_memory, monkeypatch
):
    started = []

    def submit(pool, work, *arguments, real=ThreadPoolExecutor.submit):
        future = real(pool, work, *arguments)
        if arguments and isinstance(arguments[0], pl.LazyFrame):
            started.append(future)
            raise KeyboardInterrupt
        return future

    monkeypatch.setattr(ThreadPoolExecutor, "submit", submit)
    with pytest.raises(KeyboardInterrupt):
        tirai.pseudonymize(people.lazy(), "id", output=tmp_path / "out.parquet", **TOKENS)
    assert started[0].done()
    assert not list(tmp_path.iterdir())


def test_a_duckdb_connection_is_busy_only_while_it_is_read(people, little_memory):
    connection = duckdb.connect()
    table = connection.sql("select * from people")
    with pytest.raises(ValueError, match="aeg") as raised:
        tirai.risk(table, "aeg")
    assert raised.traceback  # A notebook holds on to it.
    quasi = ["id", pl.col("age") > pl.col("age").mean()]
    found, expected = (tirai.risk(each, quasi, population=each) for each in (table, people))
    assert found == expected
    once = connection.from_arrow(people.to_arrow().to_reader())
    assert tirai.risk(once, "age") == tirai.risk(people, "age")


def test_a_command_runs_outside_the_main_thread(folder):
    results = []
    command = ["risk", str(folder), "--quasi", "age"]
    thread = threading.Thread(target=lambda: results.append(CliRunner().invoke(main, command)))
    thread.start()
    thread.join()
    assert results[0].exit_code == 0


def test_a_folder_above_the_table_replaces_no_column(people, tmp_path):
    people = people.with_columns(half=pl.col("id") % 2)
    people.write_parquet(whole := tmp_path / "age=0" / "whole", partition_by="half", mkdir=True)
    assert tirai.risk(whole, ["age", "half"]) == tirai.risk(people, ["age", "half"])
    bare = tmp_path / "age=0" / "bare"
    people.drop("half").write_parquet(bare / "half=0" / "0.parquet", mkdir=True)
    with pytest.raises(tirai.TiraiError, match="read as the column 'age'"):
        tirai.risk(bare, "age")


def test_counts_of_few_classes_are_merged_in_memory_however_many_parts_there_are(monkeypatch):
    """Each part's counts are distinct, so only a sample from all over shows that they repeat."""
    for name, size in {"HELD": 2**23, "PART": 2**22}.items():
        monkeypatch.setattr(sizes, name, size)
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    rows = pl.LazyFrame({"zip": np.random.default_rng(0).integers(0, 20_000, 2_000_000)})
    assert tirai.risk(rows, "zip").classes == 20_000


def test_no_row_goes_to_another_disk_than_that_of_tmpdir(folder, little_memory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(folder / "absent"))
    budget = tirai.Budget(1)
    with pytest.raises(tirai.TiraiError, match="TMPDIR is"):
        tirai.private(folder, budget).agg(tirai.count(), epsilon=1)
    assert budget.spent == 0
