import csv
import datetime as dt

import openpyxl
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._engine.create import from_frame, from_partitions
from tirai._io.formats.csv_writing import unescaped
from tirai._io.formats.registry import ENDINGS, has_types
from tirai._io.opening import collect
from tirai._io.output import open_sink


def write(table, path):
    open_sink(path).write(from_frame(table), table.schema)


@pytest.mark.parametrize("ending", ENDINGS)
def test_text_comes_back_from_every_format(tmp_path, ending):
    if ending in (".dta", ".sav"):
        pytest.importorskip("pyreadstat")
    cells = ["02180", "1.50", "1" * 25, 'a,"b"\tc\nd', "1=1", "é👩", None]
    table = pl.DataFrame({"a": cells, "A": cells[::-1]})
    write(table, path := tmp_path / f"out{ending}")
    assert_frame_equal(collect(path), table)


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".arrow", ".jsonl", ".xlsx"])
def test_every_flat_type_is_written_with_its_values_apart(tmp_path, four_values, ending):
    table = pl.DataFrame({"row": list("abcd"), "value": four_values})
    write(table, path := tmp_path / f"out{ending}")
    found = collect(path)
    if has_types(path):
        assert_frame_equal(found, table)
    assert found["value"].n_unique() == four_values.n_unique()


def test_an_arrow_file_holds_nothing_of_dropped_rows_or_of_values_under_nulls(tmp_path):
    secret = "a SECRET of some length"
    table = pl.DataFrame({"text": [secret, "what may be shown", "and what else may"]}).with_columns(
        category=pl.col("text").cast(pl.Categorical),
        binary=pl.col("text").cast(pl.Binary),
        nested=pl.concat_list(pl.struct("text")),
        masked=pl.Series([int.from_bytes(b"SECRET", "little")] * 3).scatter([1, 2], None),
    )
    write(table.slice(1), path := tmp_path / "out.arrow")
    assert b"SECRET" not in path.read_bytes()
    assert b"what may be shown" in path.read_bytes()
    assert_frame_equal(pl.read_ipc(path), table.slice(1))


def test_a_sheet_holds_no_formula_and_no_rounded_number(tmp_path):
    table = pl.DataFrame(
        {
            "=name": ["=1+1", "{=1+1}", "http://example.org"],
            "id": [1, 2, 2**62 + 1],
            "age": [1, None, 3],
            "day": [dt.date(2020, 1, 2)] * 3,
        }
    )
    write(table, path := tmp_path / "out.xlsx")
    columns = list(openpyxl.load_workbook(path).active.columns)
    assert {(cell.data_type, cell.hyperlink) for cell in columns[0]} == {("s", None)}
    assert [cell.value for cell in columns[0]] == ["=name", *table["=name"]]
    assert [column[3].value for column in columns[1:]] == [
        str(2**62 + 1),
        3,
        dt.datetime(2020, 1, 2),
    ]


@pytest.mark.parametrize(
    ("cells", "name", "message"),
    [
        (["x" * 32_768], "out.xlsx", "32,767 characters"),
        (pl.zeros(2**20, eager=True), "out.xlsx", "1,048,575 rows"),
        ([[1]], "out.csv", "nested"),
        ([[b"x"]], "out.jsonl", "bytes"),
        ([1], "out.doc", "ending"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_leaves_no_file(tmp_path, cells, name, message):
    with pytest.raises(tirai.TiraiError, match=message):
        write(pl.DataFrame({"a": cells}), tmp_path / name)
    assert not list(tmp_path.iterdir())


LIVE = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", "  =1", "\n=1", "\xa0+A1", "\ufeff=1", "="]
LIVE += [
    "\uff1d1",
    "\uff0bA1",
    "\uff0dA1",
    "\uff20A",
    "+1-555-0100",
    "-5 or null",
    "-1\n+A1",
    "--1",
]
INERT = [
    "-5",
    "+3.2",
    "-1e5",
    "-1,234.5",
    "-5,2",
    "-12%",
    "-inf",
    "-",
    "+",
    " -7",
    "-.5",
    "-1 234,5",
]
INERT += ["-$5.00", "5-9", "a=1", "'=1", " a", "", "é", "2024-12"]


def cells_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


@pytest.mark.parametrize("ending", [".csv", ".tsv"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(LIVE + INERT)])
def test_text_that_a_spreadsheet_would_run_is_escaped_and_counted(tmp_path, ending, dtype):
    table = pl.DataFrame({"=a": pl.Series([*LIVE, *INERT, None], dtype=dtype)})
    table = table.with_columns(n=-1.5, plain=pl.lit("x"))
    output = tirai.Output(path := tmp_path / f"out{ending}")
    parts = from_partitions(lambda: table.iter_slices(7))
    back = open_sink(output).write(parts, table.schema).collect()
    expected = [*(f"'{cell}" for cell in LIVE), *INERT]
    assert cells_of(path) == [["'=a", "n", "plain"], *([c, "-1.5", "x"] for c in [*expected, ""])]
    assert output.escaped == {"=a": len(LIVE) + 1}
    assert back["=a"].to_list() == [*expected, None]
    assert table["=a"].to_list() == [*LIVE, *INERT, None]
    assert unescaped(back["=a"]).head(len(LIVE)).to_list() == LIVE

    output = tirai.Output(path, escape_formulas=False)
    open_sink(output).write(from_frame(table), table.schema)
    assert [row[0] for row in cells_of(path)] == ["=a", *LIVE, *INERT, ""]
    assert not output.escaped


def test_only_a_csv_respells_bands_and_only_those_of_labels(tmp_path):
    spelled = {
        "8-15": "8 to 15",
        "1990-1999": "1990 to 1999",
        "1.5-2.5 or NaN or null": "1.5 to 2.5 or NaN or null",
        "-10 to -1": "'-10 to -1",
    }
    same = ["2024-12", "0001-12", "2024-12-31", "2024-Q1", "12-3**", "[0.5, 1)", ">=90", "*", "-3"]
    table = pl.DataFrame({"label": [*spelled, *same, None]}).with_columns(own=pl.lit("5-9"))

    def written(name):
        return open_sink(tmp_path / name).write(from_frame(table), table.schema, labels=["label"])

    expected = table.with_columns(pl.col("label").replace(spelled))
    assert_frame_equal(written("out.csv").collect(), expected)
    for ending in (".parquet", ".arrow", ".jsonl", ".xlsx"):
        assert_frame_equal(written(f"out{ending}").collect(), table)
