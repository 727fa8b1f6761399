"""A release of tables that are not held is the one that memory gives."""

import datetime as dt
import errno
import itertools
import json
import pickle
import shutil
import tomllib
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import tirai
from click.testing import CliRunner
from polars.testing import assert_frame_equal
from tirai._engine import disk, sizes
from tirai._engine.create import from_frame, from_partitions
from tirai._engine.shuffle import shuffled
from tirai._io.source import Source
from tirai.cli import main
from tirai.identity import find_in_parts
from tirai.release import GateFailed, _result, _run
from tirai.release._checks import attacks, proxies
from tirai.release._steps import read

KEY, TODAY = bytes(range(32)), dt.date(2024, 6, 1)
TOKEN, ID = {"as": "token", "domain": "patient"}, {"as": "keep", "allow": ["key"]}
HEAD = {"version": 1, "purpose": "research", "key": {"fingerprint": tirai.fingerprint(KEY)}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, little_memory):
    monkeypatch.chdir(tmp_path)


def as_folder(frame, name):
    Path(name).mkdir()
    for number, rows in enumerate(frame.iter_slices(frame.height // 3 + 1)):
        rows.write_parquet(f"{name}/{number}.parquet")
    return name


def cut(frame, *ends):
    spans = list(itertools.pairwise([0, *ends, frame.height]))
    return from_partitions(lambda: (frame[start:end] for start, end in spans))


def run(tables, frames, top=(), **options):
    frames = dict(frames)
    consent = frames.pop("consent", None)
    policy = HEAD | {"tables": tables} | dict(top) | ({} if consent is None else {"consent": {}})
    return tirai.release.run(policy, frames, consent=consent, key=KEY, as_of=TODAY, **options)


def is_held(parts):
    return isinstance(parts, type(from_frame(pl.DataFrame())))


def assert_same(found, expected):
    assert not all(map(is_held, found.tables._tables.values()))
    for each in (found, expected):
        for table in each.approver.data["tables"]:
            del table["sha256"]
    assert found.approver.data == expected.approver.data
    for name, table in expected.tables.items():
        assert_frame_equal(found.tables[name], table, check_row_order=False)


@pytest.fixture
def export():
    random, count = np.random.default_rng(0), 400

    def days(rows, start, span):
        return pl.Series(np.datetime64(start) + random.integers(0, span, rows))

    patients = pl.DataFrame(
        {
            "id": random.permutation(count) + 1000,
            "name": [f"Maria Quux{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(count)],
            "birth_date": days(count, "1930-01-01", 25_000),
            "sex": random.choice(["F", "M"], count),
            "zip": random.choice(
                ["02180", "02181", "60614", "89301"], count, p=[0.33] * 3 + [0.01]
            ),
            "illness": random.choice(["influenza", "gout", "asthma"], count),
            "filler": random.integers(0, 3, count),
        }
    ).with_columns(title=pl.col("sex").replace({"F": "Ms", "M": "Mr"}))
    who = random.integers(1000, 1000 + count + 9, 700)
    visits = pl.DataFrame(
        {
            "visit": np.arange(700),
            "patient": pl.Series(who).cast(pl.String).scatter([3, 500], None),
            "day": days(700, "2018-01-01", 2000).cast(pl.String).scatter([9], None),
            "ward": random.choice(list("abcd"), 700, p=[0.5, 0.3, 0.195, 0.005]),
            "cost": random.integers(0, 20, 700),
        }
    )
    names = dict(patients.select(pl.col("id").cast(pl.String), "name").rows())
    notes = [
        f"Came in for visit {n} and " + (f"{names.get(p)} rang" if n % 50 == 0 else "felt well")
        for n, p in enumerate(visits["patient"])
    ]
    claims = pl.DataFrame({"visit": random.integers(0, 720, 900), "sum": np.arange(900) % 7})
    agreed = [(str(n), "granted", "2020-01-01") for n in range(1010, 1000 + count)]
    withdrawn = [(f"{'0' * (n % 2)}{n}", "withdrawn", "2021-01-01") for n in range(1020, 1040)]
    again = [(str(n), "granted", "2022-01-01") for n in range(1030, 1040)]
    consent = pl.DataFrame(
        [*again, *agreed, *withdrawn], ["person", "status", "time"], orient="row"
    )
    return {
        "patients": patients,
        "visits": visits.with_columns(note=pl.Series(notes)),
        "claims": claims,
        "consent": consent.with_columns(purpose=pl.lit("research")),
    }


LINKED = {
    "patients": {
        "person": "id",
        "anonymize": {"k": 4, "l": 2, "max_suppression": 0.2},
        "columns": {"id": TOKEN, "illness": "sensitive", "title": "keep"}
        | dict.fromkeys(["birth_date", "sex", "zip"], "quasi"),
    },
    "visits": {
        "person": "patient",
        "foreign_keys": {"patient": "patients.id"},
        "retention": {"column": "day", "years": 6},
        "anonymize": {"k": 5, "t": 0.4, "max_suppression": 0.1},
        "columns": {"patient": TOKEN, "day": "shift", "ward": "quasi", "cost": "sensitive"}
        | {
            "note": {"as": "keep", "allow": ["name", "key"]},
            "visit": {"as": "mask", "keep_end": 1},
        },
    },
    "claims": {"foreign_keys": {"visit": "visits.visit"}, "columns": {"sum": "keep"}},
}
TOP = {"shift": {"domain": "study"}, "attacks": {"hold_out": 0.1}, "output": "out"}


@pytest.mark.parametrize("kind", ["folder", "cluster"])
def test_linked_tables_give_the_same_rows_and_reports(export, kind, request, monkeypatch):
    for module, name, most in [
        (proxies, "EXAMINED", 200),
        (read, "SCANNED", 150),
        (attacks, "_MOST_ROWS", 100),
        (attacks, "_MOST_SEARCHED", 300),
    ]:
        monkeypatch.setattr(module, name, most)
    expected = run(LINKED, export, TOP)
    if kind == "folder":
        frames = {name: as_folder(frame, name) for name, frame in export.items()}
    else:
        import dask.dataframe as dd

        request.getfixturevalue("cluster")
        monkeypatch.setattr(sizes, "PART", 10**6)
        tables = {n: each.to_pandas(use_pyarrow_extension_array=True) for n, each in export.items()}
        frames = {name: dd.from_pandas(table, npartitions=2) for name, table in tables.items()}
        frames["claims"] = export["claims"]
    found = run(LINKED, frames, TOP)
    assert_same(found, expected)
    for name, table in found.tables.items():
        assert_frame_equal(pl.read_parquet(f"out/{name}.parquet"), table)

    report = found.approver.data
    reasons = {each["reason"] for source in report["sources"] for each in source["rows_removed"]}
    assert len(reasons) == 8
    flagged = {(each["column"], each["how"]) for each in report["giveaways"]}
    assert {("name", "repeats"), ("sex", "predicts")} <= flagged
    assert "searched in a sample" in json.dumps(report["attacks"])
    tokens = tirai.pseudonymize(
        pl.DataFrame({"id": range(1020, 1040)}), "id", key=KEY, domain="patient"
    )
    released = tokens["id"].is_in(found.tables["patients"]["id"].implode())
    assert (released[:10].any(), released[10:].any()) == (False, True)


@pytest.mark.parametrize("seed", [0, None], ids=["in the same order", "in another"])
def test_a_lost_worker_lets_no_expired_row_through(seed, cluster, monkeypatch):
    import dask.dataframe as dd

    def partition(number):
        ids = np.random.default_rng(seed).permutation(100) + 100 * number
        days = np.where(ids % 2, np.datetime64("2001-01-01"), np.datetime64("2024-06-01"))
        return pl.DataFrame({"id": ids, "day": days}).to_pandas()

    def losing(*given, real=_run.anonymize_all):
        cluster.restart_workers(list(cluster.scheduler_info()["workers"]))
        return real(*given)

    monkeypatch.setattr(_run, "anonymize_all", losing)
    tables = {"t": {"retention": {"column": "day", "days": 9}, "columns": {"id": ID}}}
    frames = {"t": dd.from_map(partition, range(2), meta=partition(0)[:0])}
    if seed is None:
        with pytest.raises(tirai.TiraiError, match="compute again changed"):
            run(tables, frames)
    else:
        assert sorted(run(tables, frames).tables["t"]["id"]) == list(range(0, 200, 2))


@pytest.mark.parametrize("terms", [{"method": "mondrian"}, {"pin": "levels.json"}], ids=str)
@pytest.mark.parametrize("top", [{}, {"output": "out", "format": "csv"}], ids=len)
def test_safe_harbor_codes_pins_and_mondrian_give_the_same(export, terms, top):
    columns = dict.fromkeys(["birth_date", "sex", "zip"], "quasi") | {"name": "keep"}
    columns["id"] = {"as": "code", "domain": "study"}
    tables = {"patients": {"person": "id", "anonymize": {"k": 5} | terms, "columns": columns}}
    top = top | {"preset": "safe-harbor", "vault": "codes.vault"}
    frames = {name: export[name] for name in ("patients", "consent")}
    found = run(tables, {name: each.lazy() for name, each in frames.items()}, top, pin=True)
    coded = tirai.Vault("codes.vault", key=KEY).mapping(domain="study")
    assert_same(found, run(tables, frames, top))
    assert set(coded["code"]) == set(found.tables["patients"]["id"])


def test_the_clinic_gives_the_same(real, monkeypatch):
    monkeypatch.setattr(sizes, "HELD", 400_000)
    monkeypatch.setattr(sizes, "PART", 400_000)
    policy = tomllib.loads((Path(__file__).parents[1] / "release/clinic.toml").read_text())
    names = policy["tables"]
    frames = {name: pl.read_csv(real(f"clinic/{name}.csv"), infer_schema=False) for name in names}
    frames["consent"] = frames["patients"][1:].select(
        person="Id", purpose=pl.lit("research"), status=pl.lit("granted"), time=pl.lit("2020-01-01")
    )
    found = run(names, {name: as_folder(frame, name) for name, frame in frames.items()})
    assert_same(found, run(names, frames))


@pytest.mark.parametrize("count", [2, 3], ids=["at once", "in a square"])
def test_every_order_is_as_likely(count, monkeypatch):
    monkeypatch.setattr(sizes, "FAN", 1)
    rows = 24_000
    parts = shuffled(cut(pl.DataFrame({"n": range(rows)}), *(9000, 20_000)[: count - 1]))
    order = parts.collect()["n"].to_numpy()
    assert (parts.collect()["n"].to_numpy() == order).all()
    assert sorted(order) == list(range(rows))
    # Rows that were together are in any order, and those from anywhere go anywhere.
    fours = np.argsort(np.argsort(order).reshape(-1, 4))
    seen = np.array(list(Counter(map(bytes, fours)).values()))
    moves = np.histogram2d(order, np.arange(rows), 5)[0].ravel()
    for counts, cells in ((seen, 24), (moves, 25)):
        assert len(counts) == cells
        assert ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 80


def test_no_text_of_a_dropped_row_survives(saved):
    cells = [f"a long and {'lapsed secret' if n % 7 == 0 else 'common value'}" for n in range(700)]
    days = [None if "lapsed" in cell else TODAY for cell in cells]
    frame = pl.DataFrame(dict.fromkeys("abc", cells) | {"day": days}).cast({"c": pl.Categorical})
    table = {"retention": {"column": "day", "days": 1}, "anonymize": {"k": 2}}
    table["columns"] = {"a": "keep", "b": "quasi", "c": "keep"}
    shared = run({"t": table}, {"t": frame.lazy()}).tables["t"]
    assert shared.height == 600
    assert b"lapsed" not in saved(shared)


@pytest.mark.parametrize("lazy", [False, True])
def test_buffers_show_neither_the_order_nor_the_value_under_a_label(lazy):
    villages = [f"village number {n % 60}" for n in range(600)]
    lines = (f"{name};county number {n % 3};*" for n, name in enumerate(villages[:60]))
    Path("places.csv").write_text("\n".join(lines))
    frame = pl.DataFrame({"place": villages, "text": [f"row number {n:04}" for n in range(600)]})
    columns = {"place": {"as": "quasi", "hierarchy": "places.csv"}, "text": ID}
    tables = {"t": {"anonymize": {"k": 50}, "columns": columns}}
    shared = run(tables, {"t": frame.lazy() if lazy else frame}).tables["t"]
    assert shared["place"].n_unique() == 3
    # Each row has its own copy of its text, in the released order, and nothing else lies there.
    for chunk in (chunk for column in pa.table(shared).columns for chunk in column.chunks):
        assert chunk.type == pa.string_view()
        _, views, *texts = chunk.buffers()
        places = np.frombuffer(views, "<u4").reshape(-1, 4)[: len(chunk), 2:].tolist()
        assert all(one < other for one, other in itertools.pairwise(places))
        assert b"".join(texts).decode() == "".join(chunk.to_pylist())
    laid = shared["text"]
    assert 0.4 < (laid[1:] > laid[:-1]).mean() < 0.6


def test_identifiers_are_counted_as_in_the_whole_column():
    random = np.random.default_rng(0)
    codes = random.integers(4 * 10**15, 5 * 10**15, 600)
    site = "https://example.org/terms"
    frame = pl.DataFrame(
        {
            "codes": np.append(codes[1:], 4111111111111111),
            "cards": [7] * 598 + [4111111111111111] * 2,
            "system": [site] * 600,
            "sites": [site] * 599 + ["none"],
            "notes": ["ask jo@example.org", "fine", None] * 200,
        }
    )
    expected = tirai.identity.find_identifiers(frame).select("column", "kind", "rows").rows()
    assert [name for name, _, _ in expected] == ["cards", "sites", "notes"]
    source = Source.of(cut(frame, 10, 300, 599), frame.schema)
    assert find_in_parts(source, frame.columns, ["email", "card", "url"]) == expected


def test_free_text_alone_under_a_shared_key_is_released():
    people = pl.DataFrame({"id": range(600), "h": np.arange(600) % 100, "name": "Maria Smith"})
    notes = [f"Came in for the visit number {n} and felt quite well after it" for n in range(600)]
    tables = {
        "people": {"person": "id", "columns": {"id": TOKEN}},
        "notes": {"foreign_keys": {"h": "people.h"}, "columns": {"note": ID}},
    }
    frames = {"people": people, "notes": people.select("h", note=pl.Series(notes)).lazy()}
    assert run(tables, frames).tables["notes"].height == 600


def test_the_gate_counts_people_in_the_written_file(monkeypatch):
    frame = pl.DataFrame({"id": np.arange(1200) // 6, "x": np.arange(1200) // 24})
    tables = {"t": {"person": "id", "gate": {"k": 4}, "columns": {"x": "quasi"}}}
    found = run(tables, {"t": frame.lazy()}, {"output": "out"})
    assert found.recipient.data["tables"][0]["k"] == 4

    def spoiled(policy, product, path, real=_run.write):
        real(policy, product, path)
        x = pl.col("x").clip(1).shift(1, fill_value=0)
        pl.read_parquet(path).with_columns(x).write_parquet(path)

    monkeypatch.setattr(_run, "write", spoiled)
    with pytest.raises(GateFailed, match="smallest class has 1 person"):
        run(tables, {"t": frame.lazy()}, {"output": "out"})


PRIVATE = {
    "patients": {"person": "id"},
    "visits": {
        "person": "patient",
        "max_rows": 20,
        "foreign_keys": {"patient": "patients.id"},
        "synthesize": {"epsilon": 100, "rows": 3000, "method": "privbayes"},
        "statistics": {"n": {"epsilon": 10_000, "count": True, "people": True}},
        "columns": {
            "ward": {"as": "private", "categories": list("abcd")},
            "cost": {"as": "private", "low": 0, "high": 20},
        },
    },
}


def test_a_private_release_reads_no_dropped_column_and_counts_the_same_rows(export):
    del export["claims"]
    frames = {name: frame.lazy() for name, frame in export.items()}
    frames["visits"] = frames["visits"].with_columns(pl.col("note").cast(pl.Int8))
    found, expected = (
        run(PRIVATE, each, {"output": "out"}, budget=tirai.Budget(10_100, 1e-6))
        for each in (frames, export)
    )
    sources = [each.approver.data["sources"][1] for each in (found, expected)]
    assert sources[0].pop("column_distance")["ward"] < 0.1
    assert sources[0] | {"column_distance": sources[1]["column_distance"]} == sources[1]
    assert found.tables["n"]["count"].item() == sources[0]["rows_used"]
    assert_frame_equal(found.tables["n"], expected.tables["n"])
    assert found.tables["visits"].shape == (3000, 2)


def test_statistics_on_a_cluster_count_the_same_rows_and_need_no_room(export, cluster, monkeypatch):
    import dask.dataframe as dd

    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Disk", (), {"free": 0}))
    table = PRIVATE["visits"] | {"synthesize": None, "foreign_keys": {}}
    visits = export["visits"].to_pandas(use_pyarrow_extension_array=True)
    found, expected = (
        run({"visits": table}, {"visits": each}, budget=tirai.Budget(10_000)).tables["n"]
        for each in (dd.from_pandas(visits, npartitions=2), export["visits"])
    )
    assert_frame_equal(found, expected)


def test_synthesis_on_a_cluster_is_charged_once_and_follows_the_rows(export, cluster):
    import dask.dataframe as dd

    table = PRIVATE["visits"] | {"statistics": {}, "foreign_keys": {}}
    visits = dd.from_pandas(export["visits"].to_pandas(use_pyarrow_extension_array=True), 3)
    budget = tirai.Budget(1000, 1e-6)
    made = run({"visits": table}, {"visits": visits}, budget=budget).tables["visits"]
    assert (made.shape, budget.spent) == ((3000, 2), pytest.approx(100))
    for ward in "abcd":
        real = (export["visits"]["ward"] == ward).mean()
        assert (made["ward"] == ward).mean() == pytest.approx(real, abs=0.08)


@pytest.mark.parametrize("fault", ["input", "room"])
def test_a_fault_comes_before_any_charge(export, fault, monkeypatch):
    frames = {name: export[name].lazy() for name in PRIVATE}
    if fault == "input":
        frames["visits"] = frames["visits"].with_columns(cost=pl.col("note").cast(pl.Int8))
    else:
        monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Disk", (), {"free": 90_000}))
    budget = tirai.Budget(10_100, 1e-6)
    with pytest.raises(tirai.TiraiError, match=r"Nothing was spent|TMPDIR") as caught:
        run(PRIVATE, frames, budget=budget)
    assert (budget.spent, "Came in" in str(caught.value)) == (0, False)


SIMPLE = {"t": {"person": "id", "columns": {"id": TOKEN, "illness": "sensitive"}}}


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_fault_in_mid_write_leaves_the_last_release(export, fault, monkeypatch):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def failing(self, place, real=disk.SpillFile.read):
        if list(Path().glob(".tirai-*/new/t.parquet")):
            raise fault
        return real(self, place)

    frames = {"t": pl.concat([export["patients"]] * 3).lazy()}
    run(SIMPLE, frames, {"output": "out"})
    before = files()
    monkeypatch.setattr(disk.SpillFile, "read", failing)
    with pytest.raises(type(fault)):
        run(SIMPLE, frames, {"output": "out"})
    assert files() == before


@pytest.mark.parametrize("broken", ["patients", "consent"])
def test_a_frame_that_polars_cannot_read_is_not_quoted(export, broken):
    frames = {name: export[name].lazy() for name in ("patients", "consent")}
    column = {"patients": "illness", "consent": "status"}[broken]
    frames[broken] = frames[broken].cast({column: pl.Int8})
    with pytest.raises(tirai.TiraiError, match="Collect it yourself") as caught:
        run({"patients": SIMPLE["t"]}, frames)
    assert export[broken][column][0] not in "".join(traceback.format_exception(caught.value))


def test_files_that_change_between_passes_fail_the_release(export, monkeypatch):
    def changing(self, most, real=Source.sample):
        found = real(self, most)
        export["patients"].head(9).write_parquet("t/0.parquet")
        return found

    monkeypatch.setattr(Source, "sample", changing)
    with pytest.raises(tirai.TiraiError, match="changed while it was being read"):
        run(SIMPLE, {"t": as_folder(export["patients"], "t")}, {"output": "out"})
    assert [path.name for path in Path().iterdir()] == ["t"]


@pytest.mark.parametrize(
    ("top", "says"),
    [
        ({"output": "t/out"}, "lies in the folder of an input"),
        ({"output": "."}, "not the path|lies in the output"),
        ({"output": "s3://lake/out"}, "must be on this machine"),
    ],
)
def test_the_output_is_local_and_apart_from_the_input(export, top, says):
    with pytest.raises(tirai.TiraiError, match=says):
        run(SIMPLE, {"t": as_folder(export["patients"], "t")}, top)


def test_tables_are_frames_however_they_are_asked_for(export):
    def fresh():
        return run(SIMPLE, {"t": export["patients"].lazy()}, dry_run=True).tables

    for get in [
        lambda tables: tables.get("t"),
        lambda tables: next(iter(tables.values())),
        lambda tables: next(iter(tables.items()))[1],
        lambda tables: {**tables}["t"],
        lambda tables: dict(tables)["t"],
        lambda tables: pickle.loads(pickle.dumps(tables))["t"],
    ]:
        assert "t" in (tables := fresh())
        assert not tables._loaded
        assert get(tables).shape == (400, 2)


def command(*words):
    result = CliRunner().invoke(main, words, catch_exceptions=False, env={"TIRAI_KEY": KEY.hex()})
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_starter_of_folders_finds_their_keys_and_is_released_unloaded(export, monkeypatch):
    monkeypatch.setattr(read, "SCANNED", 100)
    monkeypatch.setattr(_result.ReleasedTables, "__getitem__", None)
    visits = export["visits"].select("ward", visit_id="visit", patient_id="patient")
    visits.write_parquet("visits", partition_by="ward")
    as_folder(export["patients"].with_columns(title=pl.concat_list("title")), "patients")
    assert "700 rows, judged by 100" in command("scan", "visits", "patients/", "-o", "p.toml")
    text = Path("p.toml").read_text()
    table = tomllib.loads(text)["tables"]["visits"]
    assert (table["file"], table["foreign_keys"]) == ("visits", {"patient_id": "patients.id"})
    pin = f'fingerprint = "{tirai.fingerprint(KEY)}"'
    Path("p.toml").write_text(text.replace('# fingerprint = ""', pin))
    assert "The gate passed" in command("release", "p.toml", "--pin")
    assert set(pl.read_parquet("release/visits.parquet")["ward"]) >= set("abc")
