"""What holds for every public function that takes a table. A new one must be added to `CALLS`."""

import dataclasses
import importlib
import inspect
import io
import os
import pickle
import pkgutil
import traceback
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai import audit, learn, mechanisms, release, synth
from tirai._base.errors import InputChanged
from tirai._io import folders
from tirai._io.formats import csv
from tirai._io.frames import Frame

SECRET = "a SECRET that one row has"
KEY = bytes(range(32))
ROWS = range(240)
# The first row is alone in its class, so anonymizing drops it.
TABLE = pl.DataFrame(
    {
        "pid": [f"p{row}" for row in ROWS],
        "ward": [SECRET, *(f"a ward with a long name, {row % 2}" for row in ROWS[1:])],
        "topic": [SECRET, *(f"a topic with a long name, {row % 3}" for row in ROWS[1:])],
        "age": [str(30 + row % 4) for row in ROWS],
        "day": [f"2024-03-1{row % 5}" for row in ROWS],
    }
)
WARDS = TABLE["ward"][1:3].to_list()
K = {"k": 5, "max_suppression": 0.1, "max_levels": {"ward": 0}, "drop": "pid"}
DP = {"epsilon": 5, "seed": 0}
COPY = {"schema": {"ward": WARDS}, "unit": "row", **DP}
POLICY = {
    "version": 1,
    "purpose": "research",
    "format": "parquet",
    "tables": {
        "t": {
            "unit": "row",
            "columns": {"ward": "quasi", "topic": "keep"},
            "anonymize": {"k": 5, "max_suppression": 0.1},
        }
    },
}


class Model:
    classes_ = np.array(WARDS)

    def predict_proba(self, rows):
        return np.full((len(rows), 2), 0.5)


def private(frame):
    return tirai.private(frame, tirai.Budget(9, 1e-6), unit="row")


def counted(table):
    return table.agg(tirai.count(), epsilon=1, seed=0)


def vault_codes(table):
    vault = tirai.Vault("codes.vault", key=KEY)
    return vault.pseudonymize(table, ["ward", "topic"], domain="d").drop("ward", "topic")


# Each passes `t` for every table that the function takes, and `out` as its output if it has one.
def linked(table):
    tables = tirai.Tables({"visits": table}, person="visits.pid")
    return tirai.private(tables, tirai.Budget(99, 1e-6), max_groups=1, max_rows=1)


def in_sql(keys):
    pytest.importorskip("sqlglot")
    query = "SELECT *, COUNT(*) FROM visits GROUP BY ALL"
    return pl.DataFrame(private(TABLE).sql(query, keys=keys, **DP))


CALLS = {
    "k_anonymity": lambda t: tirai.k_anonymity(t, "ward"),
    "class_sizes": lambda t: tirai.class_sizes(t, "ward"),
    "risk": lambda t: tirai.risk(t, "ward", sensitive="age", population=t),
    "mic": lambda t: tirai.mic(t),
    "anonymize": lambda t, **out: tirai.anonymize(t, "ward", **K, **out).frame,
    "tradeoff": lambda t: str(tirai.tradeoff(t, "ward", ks=[2], drop="pid")),
    "Generalization.apply": lambda t, **out: (
        tirai.anonymize(TABLE, "ward", **K).generalization.apply(t, **out).frame
    ),
    "scan": lambda t: tirai.scan(t),
    "find_identifiers": lambda t: tirai.find_identifiers(t),
    "find_spans": lambda t: tirai.find_spans(t, "topic", model=None),
    "redact": lambda t: tirai.redact(t, ["ward", "topic"], model=None, lists={"secret": SECRET}),
    "mask": lambda t: tirai.mask(t, ["ward", "topic"]),
    "pseudonymize": lambda t, **out: tirai.pseudonymize(
        t, ["ward", "topic"], key=KEY, domain="d", **out
    ),
    "fake": lambda t, **out: tirai.fake(
        t, {"ward": "email", "topic": "name"}, key=KEY, domain="d", **out
    ),
    "Vault.pseudonymize": vault_codes,
    "shift_dates": lambda t: tirai.shift_dates(t, "day", person="pid", key=KEY, domain="d"),
    "private": lambda t: counted(private(t).group_by("ward")),
    "PrivateTable.join": lambda t: counted(private(TABLE.select("pid")).join(t, on="pid")),
    "PrivateTable.group_by": lambda t: counted(private(TABLE).group_by(*TABLE.columns, keys=t)),
    "Queryable.sql": in_sql,
    "Tables.__init__": lambda t: counted(linked(t)["visits"].group_by("ward")),
    "synthesize": lambda t, **out: tirai.synthesize(t, rows=50, **COPY, **out).select("ward"),
    "fit": lambda t: synth.fit(t, **COPY).sample(50).select("ward"),
    "evaluate": lambda t: str(synth.evaluate(t, t)),
    "Attacker.__init__": lambda t: bool(audit.Attacker(t, t, trials=20)),
    "exposure": lambda t: str(audit.exposure(t, t, quasi=["ward"], sensitive=["age"], trials=20)),
    "membership": lambda t: str(learn.membership(Model(), t, t, target="ward")),
    "inversion": lambda t: str(learn.inversion(Model(), t, t, target="ward", secret="age")),
    "ReusableHoldout.__init__": lambda t: mechanisms.ReusableHoldout(t, t, **DP).mean(
        pl.col("ward") == WARDS[0]
    ),
    "multiplicative_weights": lambda t: (
        mechanisms.multiplicative_weights(
            t, [pl.col("ward") == WARDS[0]], schema={"ward": WARDS}, **DP
        ).cells
    ),
    "smooth_median": lambda t: mechanisms.smooth_median(t, "age", bounds=(0, 99), **DP).value,
    "vector_mean": lambda t: list(mechanisms.vector_mean(t, ["age"], radius=99, **DP).value),
    "run": lambda t: release.run(POLICY, {"t": t}, key=KEY).tables["t"].sort(pl.all()),
}
# In a frame, these need a column of numbers.
NUMERIC = {"smooth_median", "vector_mean"}
# Their samples differ from run to run.
SAMPLING = {"synthesize", "fit"}
PRIVATE = {*SAMPLING, "private", "multiplicative_weights"}
every_call = pytest.mark.parametrize("name", CALLS)


@pytest.fixture(autouse=True)
def _quiet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="ignore"):
        yield


def table_for(name):
    return TABLE.cast({"age": pl.Float64}) if name in NUMERIC else TABLE


def taking_tables():
    """The public functions and methods with an argument that can be any frame, by name."""
    packages = [each.name for each in pkgutil.iter_modules(tirai.__path__) if each.name[0] != "_"]
    public = [name for name in packages if name in tirai.__all__]
    for module in (tirai, *(importlib.import_module(f"tirai.{name}") for name in public)):
        for thing in (getattr(module, name) for name in getattr(module, "__all__", ())):
            methods = inspect.getmembers(thing, inspect.isfunction) * inspect.isclass(thing)
            for name, function in [("", thing), *methods]:
                if inspect.isfunction(function) and (name[:1] != "_" or name == "__init__"):
                    types = [str(each) for each in inspect.get_annotations(function).values()]
                    if any("ArrowStream" in each or "Frame" in each.split() for each in types):
                        yield function.__qualname__, function


def test_every_function_that_takes_a_table_is_tested_here(monkeypatch):
    def mode(frame: Frame): ...

    monkeypatch.setattr(tirai, "mode", mode, raising=False)
    monkeypatch.setattr(tirai, "__all__", [*tirai.__all__, "mode"])
    assert dict(taking_tables()).keys() - CALLS.keys() == {mode.__qualname__}


@every_call
@pytest.mark.parametrize("ending", ["csv", "jsonl", "arrow"])
def test_a_path_gives_what_its_frame_gives(name, ending):
    table = table_for(name)
    write = {"csv": table.write_csv, "jsonl": table.write_ndjson, "arrow": table.write_ipc}
    write[ending](path := f"t.{ending}")
    found, expected = CALLS[name](path), CALLS[name](table)
    if name in SAMPLING:
        assert set(found["ward"]) == set(expected["ward"]) == set(WARDS)
    elif isinstance(expected, pl.DataFrame):
        assert_frame_equal(pl.DataFrame(found), pl.DataFrame(expected))
    elif isinstance(expected, pl.Series):
        assert found.equals(expected)
    else:
        assert found == expected


@pytest.mark.parametrize("name", sorted(PRIVATE))
def test_under_dp_no_row_of_a_file_decides_whether_it_is_read(name):
    Path("t.csv").write_text(TABLE.write_csv() * 2)
    with pytest.raises(tirai.TiraiError, match="comes again among its rows"):
        tirai.scan("t.csv")
    assert len(CALLS[name]("t.csv"))


@every_call
def test_no_error_quotes_a_cell(name):
    """Polars' own error for the failed cast quotes the cell."""
    failing = pl.when(pl.col("topic").str.replace("^a topic.*", "1").cast(pl.Int8) > 0)
    plan = table_for(name).lazy().select(failing.then(pl.all()).name.keep())
    with pytest.raises(pl.exceptions.PolarsError, match="SECRET"):
        plan.collect()
    with pytest.raises(tirai.TiraiError, match="Polars could not") as raised:
        CALLS[name](plan)
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@every_call
def test_a_parquet_file_that_changes_is_noticed(name, monkeypatch):
    table_for(name).write_parquet("t.parquet")
    listed = folders.Files.at

    def listed_then_touched(path, **options):
        files = listed(path, **options)
        os.utime(path, ns=(0, Path(path).stat().st_mtime_ns + 1))
        return files

    monkeypatch.setattr(folders.Files, "at", listed_then_touched)
    with pytest.raises(InputChanged):
        CALLS[name]("t.parquet")


@every_call
def test_a_csv_that_grows_while_it_is_read_is_noticed(name, monkeypatch):
    TABLE.write_csv("t.csv")
    read = csv._Table.read

    def grown_then_read(*arguments):
        with Path("t.csv").open("a") as file:
            file.write(TABLE.tail(1).write_csv(include_header=False))
        return read(*arguments)

    monkeypatch.setattr(csv._Table, "read", grown_then_read)
    with pytest.raises(InputChanged):
        CALLS[name]("t.csv")


def bytes_of(result):
    """A pickle and an Arrow file keep whole buffers, and every level of an Enum."""
    if isinstance(result, pl.DataFrame):
        pl.DataFrame(result).write_ipc(file := io.BytesIO())
        return file.getvalue() + pickle.dumps(pl.DataFrame(result))
    return pickle.dumps(dataclasses.asdict(result) if dataclasses.is_dataclass(result) else result)


@every_call
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_a_result_holds_no_byte_of_a_cell_that_it_does_not_show(name, dtype):
    result = CALLS[name](table_for(name).cast({"ward": dtype, "topic": dtype}))
    shown = isinstance(result, pl.DataFrame) and SECRET in str(result.rows())
    assert shown == (name in ("shift_dates", "PrivateTable.group_by", "Queryable.sql"))
    assert (SECRET.encode() in bytes_of(result)) == shown


def writes(function):
    return "Output" in str(inspect.get_annotations(function).get("output"))


@pytest.mark.parametrize("name", sorted({name for name, f in taking_tables() if writes(f)}))
def test_an_output_holds_no_byte_of_a_hidden_cell_and_replaces_no_input(name):
    TABLE.write_ipc("t.arrow")
    CALLS[name]("t.arrow", output="out.arrow")
    assert pl.read_ipc("out.arrow").height
    assert SECRET.encode() not in Path("out.arrow").read_bytes()
    with pytest.raises(tirai.TiraiError, match="is an input"):
        CALLS[name]("t.arrow", output="t.arrow")
