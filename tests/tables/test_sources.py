"""Compressed files, folders and patterns, Delta Lake, Stata, SPSS and SAS, and large text."""

import csv
import datetime as dt
import gzip
import io
import json
import random
import subprocess
import sys

import polars as pl
import pyarrow as pa
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._engine.create import from_frame
from tirai._io.formats import text_file
from tirai._io.opening import collect, open_table
from tirai._io.output import open_sink

TABLE = pl.DataFrame({"zip": ["02180", "02181", None] * 99, "note": ["a, b", 'é\n"x"', "c"] * 99})


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_blocks(little_memory, monkeypatch):
    monkeypatch.setattr(text_file, "_BLOCK_BYTES", 997)


def save(name, text):
    """PyArrow compresses a file as its ending says."""
    with pa.output_stream(name) as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    return name


@pytest.mark.parametrize("packing", ["", ".gz", ".zst"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("ending", [".csv", ".jsonl"])
def test_text_streams_however_it_is_packed(small_blocks, packing, encoding, ending):
    text = TABLE.write_csv() if ending == ".csv" else TABLE.write_ndjson()
    source = open_table(save(f"t{ending}{packing}", text.encode(encoding)))
    assert source.rereads
    assert len(list(source.batches(["note"]))) > 2
    assert_frame_equal(source.collect(), TABLE)


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_read_back_in_any_dialect_and_blocks(small_blocks, seed):
    draw = random.Random(seed)
    names = ["name", "Age, in years", "town", "note"][: draw.randint(3, 4)]
    rows = [
        ["".join(draw.choices('a0,;|\t"\n é#', k=draw.randrange(20))) for _ in names]
        for _ in range(150)
    ]
    dialect = {"delimiter": ",;\t|"[seed % 4], "quoting": draw.choice([0, csv.QUOTE_ALL])}
    csv.writer(text := io.StringIO(), **dialect).writerows([names, *rows])
    trimmed = [tuple(cell.strip(" ") or None for cell in row) for row in rows]
    expected = pl.DataFrame([row for row in trimmed if any(row)], names, orient="row")
    source = open_table(save("t.csv", text.getvalue()), private=True)
    assert_frame_equal(source.collect(), expected)
    assert_frame_equal(source.read(names[:0:-1]).collect(), expected.select(names[:0:-1]))
    objects = "\n".join(
        json.dumps({k: v for k, v in row.items() if v}) for row in expected.to_dicts()
    )
    assert_frame_equal(collect(save("t.jsonl", objects)), expected, check_column_order=False)


def test_damaged_text_gives_a_table_or_an_error_of_tirais():
    draw, refused = random.Random(0), 0
    whole = {".csv": TABLE[:6].write_csv().encode(), ".jsonl": TABLE[:6].write_ndjson().encode()}
    for _ in range(200):
        ending = draw.choice(list(whole))
        text = bytearray(whole[ending])
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(text))
            text[at : at + draw.randrange(3)] = bytes(draw.choices(b'",;\r\n\0\xff# {', k=2))
        try:
            collect(save(f"t{ending}", bytes(text)), private=draw.random() < 0.5)
        except tirai.TiraiError:
            refused += 1
    assert 50 < refused < 200


def test_a_late_fault_of_a_large_file_is_found_in_a_column_that_is_not_used(small_blocks):
    save("t.csv", "zip,note\n" + "1,a\n" * 999 + "1,a,SECRET\n")
    source = open_table("t.csv")
    with pytest.raises(tirai.TiraiError, match=r"Line 1,001 .* more cells"):
        tirai.risk(source, "zip")


def test_a_large_file_takes_an_expression_over_all_its_rows(small_blocks):
    TABLE.write_csv("t.csv")
    assert tirai.k_anonymity("t.csv", pl.col("note") == pl.col("note").max()) == 99


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.zst"])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, name):
    whole = (tmp_path / save(name, TABLE.write_csv())).read_bytes()
    (tmp_path / name).write_bytes(whole[:-9])
    with pytest.raises(tirai.TiraiError, match="not a whole"):
        collect(name)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It needs /proc.")
def test_a_small_archive_of_a_huge_line_is_refused_in_little_memory(tmp_path):
    gigabytes = gzip.compress(b"x" * 2**24) * 256
    starts = {"a.csv.gz": b"", "b.csv.gz": b'age,town\n1,"', "c.jsonl.gz": b'{"age": "'}
    for name, start in starts.items():
        (tmp_path / name).write_bytes(gzip.compress(start) + gigabytes)
    program = f"""
import re, tirai
for name in {list(starts)}:
    try:
        tirai.risk(name, "age")
    except tirai.InvalidValue as error:
        assert "33,554,432 bytes, the limit" in str(error), error
    else:
        raise AssertionError(name)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert int(run.stdout) < 500_000


def test_a_folder_or_pattern_of_csv_is_one_table(tmp_path):
    for year in ("2023", "2024"):
        (tmp_path / "t" / f"year={year}").mkdir(parents=True)
    save("t/year=2023/a.csv", TABLE.write_csv())
    save("t/year=2024/b.csv.gz", TABLE.select("note", "zip").write_csv(separator=";"))
    save("t/_SUCCESS", "")
    save("t/year=2024/empty.csv", "")
    expected = pl.concat(TABLE.with_columns(year=pl.lit(year)) for year in ("2023", "2024"))
    for path in ("t", "t/*/*.csv*", "t/**"):
        assert_frame_equal(collect(path), expected)
    assert_frame_equal(collect("t/year=2023/*.csv"), TABLE)
    with pytest.raises(tirai.TiraiError, match="is an input"):
        tirai.pseudonymize(
            "t/*/*.csv", "zip", key=bytes(range(32)), domain="d", output="t/year=2023/c.csv"
        )
    with pytest.raises(tirai.TiraiError, match="holds no"):
        collect("t/*.tsv")
    save("t/year=2023/c.csv", "zip,note\n1,2,3\n")
    with pytest.raises(tirai.TiraiError, match=r"Line 2 of .*year=\*/c\.csv"):
        collect("t")
    save("t/year=2023/c.csv", "zip,town\n1,Ely\n")
    with pytest.raises(tirai.TiraiError, match=r"c\.csv has other columns"):
        collect("t")


def test_a_delta_table_has_the_rows_that_its_log_says_are_current():
    delta = pytest.importorskip("deltalake")
    rows = pl.DataFrame({"id": range(6), "ward": list("aabbcc")})
    delta.write_deltalake("t", rows.to_arrow(), partition_by=["ward"])
    delta.DeltaTable("t").delete("id = 0")
    delta.DeltaTable("t").update({"ward": "'a'"}, predicate="id = 5")
    opened = open_table(tirai.Input("t"))
    delta.write_deltalake("t", rows.to_arrow(), mode="append")
    assert sorted(opened.collect().rows()) == [(1, "a"), (2, "b"), (3, "b"), (4, "c"), (5, "a")]
    assert tirai.risk("t", "ward").sizes == {3: 1, 4: 2}


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_labels_and_declared_missing_values_are_read(ending):
    readstat, pandas = pytest.importorskip("pyreadstat"), pytest.importorskip("pandas")
    refused = 99 if ending == "sav" else "a"
    cells = {"sex": [1, 2, 3, refused], "age": [34, 90, refused, 7], "town": ["Ely", "", "é", "x"]}
    labels = {"sex": {1: "M", 2: "F", refused: "refused"}, "age": {90: "90+", refused: "refused"}}
    missing = {
        "missing_ranges" if ending == "sav" else "missing_user_values": dict.fromkeys(
            labels, (refused,)
        )
    }
    missing = {key: {n: list(v) for n, v in each.items()} for key, each in missing.items()}
    write = getattr(readstat, f"write_{ending}")
    write(pandas.DataFrame(cells), path := f"t.{ending}", variable_value_labels=labels, **missing)
    assert collect(path).rows() == [
        ("M", 34, "Ely"),
        ("F", 90, None),
        ("3", None, "é"),
        (None, 7, "x"),
    ]
    assert collect(path).dtypes == [pl.Categorical, pl.Int64, pl.String]


def test_a_sas_transport_file_is_read():
    readstat = pytest.importorskip("pyreadstat")
    table = pl.DataFrame({"AGE": [34.5, None], "SEX": ["F", "M"]})
    readstat.write_xport(table, "t.xpt")
    assert_frame_equal(collect("t.xpt"), table)


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_random_tables_read_back_from_stata_and_spss(ending):
    pytest.importorskip("pyreadstat")

    draw = random.Random(0)
    makers = {
        "id": lambda: draw.randrange(2**52),
        "count": lambda: draw.randrange(-9, 9),
        "rate": draw.random,
        "text": lambda: "".join(draw.choices("aé,=", k=draw.randint(1, 300))),
        "ward": lambda: draw.choice("abc"),
        "day": lambda: dt.date(1900, 1, 1) + dt.timedelta(draw.randrange(50_000)),
        "at": lambda: dt.datetime(2020, 1, 1) + dt.timedelta(milliseconds=draw.randrange(10**11)),
    }
    cells = {
        n: [draw.choice([make(), make(), None]) for _ in range(99)] for n, make in makers.items()
    }
    table = pl.DataFrame(cells).cast({"ward": pl.Categorical}).with_columns(large=2**62 + 1)
    open_sink(path := f"t.{ending}").write(from_frame(table), table.schema)
    assert_frame_equal(collect(path), table.cast({"large": pl.String}))
    with pytest.raises(tirai.TiraiError, match="column called 'a b'"):
        open_sink(path).require_fit(pl.Schema({"a b": pl.Int64}))


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_under_dp_no_row_of_a_survey_decides_a_type(ending):
    readstat = pytest.importorskip("pyreadstat")
    at = dt.datetime(2020, 1, 2, 3)
    row = pl.DataFrame({"n": 1.0, "b": True, "s": "x", "day": at.date(), "at": at, "t": at.time()})
    schemas = []
    for table in (row, row.clear(1), row.clear()):
        getattr(readstat, f"write_{ending}")(table, path := f"t.{ending}")
        schemas.append(open_table(path, private=True).schema)
    assert schemas[0] == schemas[1] == schemas[2]
