import codecs
import csv
import datetime as dt
import io
import random

import polars as pl
import pytest
import tirai
import xlsxwriter
from polars.testing import assert_frame_equal
from tirai._base.errors import OtherSpelling
from tirai._io.opening import collect, open_table
from tirai._io.options import Input, Options

CLEAN = 'zip,note,id\n02180,"a, b",12345678901234567890\n02181,,7\n,café,8\n'
ROWS = [("02180", "a, b", "12345678901234567890"), ("02181", None, "7"), (None, "café", "8")]


@pytest.fixture
def read(tmp_path):
    def read(content, name="in.csv", columns=None, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(tmp_path / name, Options(**options), columns=columns).collect()

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        *(CLEAN.replace(",", mark).replace(f"a{mark} b", "a, b") for mark in ";\t|"),
        "sep=:\r\n" + CLEAN.replace(",", ":").replace("a: b", "a, b"),
        "Export of 2024\n\n" + CLEAN,
        "Export,,\n,,\n" + CLEAN,
        "# Saved: Nov 27, 2017, by me\n# wards\n" + CLEAN,
        "Wards, by town\n" + CLEAN.replace(",", ";").replace("a; b", "a, b"),
        "\n,,\n" + CLEAN.replace("7\n", "7\n\n  \n,,\n") + "\n\n",
        'zip , note , id\r\n02180 , "a, b" , 12345678901234567890 \r\n02181, "", 7\r\n , café, 8',
    ],
)
def test_a_file_as_saved_reads_as_the_clean_one(read, content):
    assert (read(content).columns, read(content).rows()) == (["zip", "note", "id"], ROWS)
    assert read(content, columns=["note"]).rows() == [("a, b",), (None,), ("café",)]


def test_random_cells_read_back_as_the_csv_module_wrote_them(read):
    draw = random.Random(0)
    for _ in range(30):
        rows = [
            ["".join(draw.choices('a0,;"\n é', k=draw.randrange(5))) for _ in "abc"]
            for _ in range(20)
        ]
        csv.writer(text := io.StringIO()).writerows([list("abc"), *rows])
        trimmed = [tuple(cell.strip(" ") or None for cell in row) for row in rows]
        assert read(text.getvalue()).rows() == [row for row in trimmed if any(row)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\nSECRET,2,3\n", "Line 3 .* more cells"),
        ("a,b,\n1,2,\n1,2,SECRET\n", "Line 3 .* more cells"),
        ('a,b\n1,2\n1,"5" SECRET\n3,4\n', "Line 3 .* quote=''"),
        ('a,b\n1,2\n1,"SECRET\n3,4\n', "Line 3 .* stray quote"),
        (b"a,b\n" + b"1,2\n" * 99 + b"1,SECRET\xe9\n", "Line 101 .* encoding="),
        ("a,b;c,d\nSECRET;2\n1;2\n", r"separator=';'\)\.$"),
        ('a,"b\nSECRET,2\n', "Line 1 .* stray quote"),
        ("SECRET,SECRET\n1,2\n", "Columns 1 and 2"),
        ("", "is empty"),
    ],
)
@pytest.mark.parametrize("columns", [None, ["a"]])
def test_a_fault_is_named_by_its_line_and_cure_and_not_its_cell(read, content, message, columns):
    with pytest.raises(tirai.TiraiError, match=message) as raised:
        read(content, columns=columns)
    assert "SECRET" not in str(raised.value)


def test_quotes_can_be_text(read):
    assert read('a,b\n5" disk,x\n3" disk,y\n')["a"].to_list() == ['5" disk', '3" disk']
    assert read('a\tb\n5"\t"x\n', "in.tsv", quote="").rows() == [('5"', '"x')]


def test_declared_spellings_are_rewritten_cell_by_cell(read):
    cells = {
        "1.234,5": "1234.5",
        "-0,25": "-0.25",
        "12.500": "12500",
        "1.2": "1.2",
        "007": "007",
        "a, b": "a, b",
        "01/02/2024": "2024-02-01",
        "1/2/24": "1/2/24",
        "31/02/2024": "31/02/2024",
        "3 Mar 1950 13:05": "1950-03-03T13:05:00",
        "NA": None,
    }
    options = {"decimal": ",", "thousands": ".", "date_format": ["%d/%m/%Y", "%d %b %Y %H:%M"]}
    for some in (list(cells), *([cell] for cell in cells)):
        content = "a;b\n" + "".join(f"{cell};{cell}\n" for cell in some)
        found = Options(**options).normalized(read(content, separator=";", null="NA"), ["a"])
        assert found.rows() == [(cells[cell], cells[cell] and cell) for cell in some]


def test_semicolons_never_leave_the_decimal_mark_to_a_silent_guess(read, tmp_path):
    table = read("pay;rate\n1.234;1.234\n800;0.5\n", separator=";")
    open_marks = Options(separator=";")
    with pytest.raises(OtherSpelling, match=r"'pay'.*decimal='\.'.* or .*decimal=','"):
        open_marks.normalized(table, ["pay"])
    assert_frame_equal(open_marks.normalized(table, ["rate"]), table)
    assert_frame_equal(Options(separator=";", decimal=".").normalized(table, ["pay"]), table)
    with pytest.raises(OtherSpelling, match="decimal commas"):
        Options(decimal=",").normalized(table, ["pay"])
    assert_frame_equal(open_table(tmp_path / "in.csv", open_marks, private=True).collect(), table)
    assert_frame_equal(open_marks.normalized(table, ["pay"], private=True), table)


def test_null_holds_in_all_text_and_the_other_options_in_the_named_columns(tmp_path):
    cells = ["1,5", "NA"]
    kinds = {"text": pl.String, "coded": pl.Categorical, "ref": pl.String, "level": pl.Enum(cells)}
    pl.DataFrame(dict.fromkeys(kinds, cells), kinds).write_parquet(path := tmp_path / "in.parquet")
    pl.read_parquet(path).write_parquet(tmp_path / "folder" / "0.parquet", mkdir=True)
    for place in (path, tmp_path / "folder"):
        given = open_table(place, Options(null="NA", decimal=",", thousands="."))
        found = (
            given.normalized(["text", "absent"]).normalized(["text", "coded"]).read(kinds).collect()
        )
        assert found.rows() == [("1.5", "1.5", "1,5", "1,5"), (None,) * 4]
        assert found.schema == pl.read_parquet_schema(path)


def dates(name, cells, private=False, **options):
    reader = Options(**{"date_format": "%d/%m/%y"} | options)
    return reader.normalized(pl.DataFrame({name: cells}), [name], private=private)[name].to_list()


@pytest.mark.parametrize("first", [1900, 1930, 1970, 2001])
def test_two_digit_years_lie_in_the_hundred_years_from_the_first(first):
    years = range(first, first + 100)
    cells = [f"03/04/{year % 100:02}" for year in years]
    assert dates("dob", cells, first_year=first) == [f"{year}-04-03" for year in years]
    both = ["%d/%m/%y %H:%M", "%d/%m/%Y"]
    found = dates("dob", [f"{cells[0]} 13:05", "03/04/1850"], date_format=both, first_year=first)
    assert found == [f"{first}-04-03T13:05:00", "1850-04-03"]


@pytest.mark.parametrize(
    ("name", "cell", "shape"),
    [("seen", "03/04/68", "%d/%m/%y"), ("seen", "03/04/68", "%D"), ("BirthDate", "03/04/15", "%D")],
)
def test_a_century_in_doubt_is_not_guessed(name, cell, shape):
    with pytest.raises(tirai.TiraiError, match="first_year=") as raised:
        dates(name, ["01/02/85", cell], date_format=shape)
    assert cell not in str(raised.value)


def test_a_century_that_is_beyond_doubt_needs_no_option():
    assert dates("seen", ["01/02/85", "01/02/24", "x"]) == ["1985-02-01", "2024-02-01", "x"]
    assert dates("dob", ["01/02/85", None]) == ["1985-02-01", None]


def test_under_dp_two_digit_years_need_their_century_whatever_the_rows(tmp_path):
    (path := tmp_path / "in.csv").write_text("seen\n")
    pl.DataFrame({"seen": ["01/02/24"]}).write_parquet(typed := tmp_path / "in.parquet")
    for each in (path, typed):
        with pytest.raises(tirai.TiraiError, match="first_year="):
            open_table(each, Options(date_format="%d/%m/%y"), private=True)
    assert collect(Input(path, date_format="%d/%m/%y", first_year=1930), private=True).is_empty()


def test_a_json_number_keeps_every_digit(read):
    long = ["12345678901234567.89", "-0.12345678901234567890123", "9" * 45, "9007199254740993.0"]
    plain = {"0.30000000000000004": "0.30000000000000004", "1.10": "1.1", "7.0": "7"}
    note = "a:12345678901234567.89"
    lines = [f'{{"note": "{note}", "n": {number}, "m": 2.50}}' for number in [*long, *plain]]
    found = read("\r\n".join(lines) + "\n\n", "in.jsonl")
    assert found.rows() == [(note, number, "2.5") for number in [*long, *plain.values()]]
    nested = read(f'{{"n": [1.5, {long[0]}]}}\n{{"n": [2]}}', "in.jsonl")
    assert long[0] in nested["n"][0]


@pytest.mark.parametrize(
    "options",
    [
        {"separator": ";;"},
        {"quote": "«"},
        {"encoding": "rot13"},
        {"skip_lines": -1},
        {"decimal": ";"},
        {"thousands": "."},
        {"null": [1]},
        {"first_year": 30},
        {"date_format": "dd/mm/yyyy"},
        {"date_format": "%m/%Y"},
        {"date_format": "%Q"},
        {"date_format": ["%d/%m/%Y", "%m/%d/%Y"]},
    ],
    ids=str,
)
def test_an_unusable_option_is_refused_before_any_file_is_read(options):
    with pytest.raises(tirai.TiraiError):
        Options(**options)


def test_a_value_or_key_first_seen_late_breaks_nothing(read):
    assert read("a\n" + "1\n" * 100_000 + "x\n")["a"][-1] == "x"
    lines = '{"a":1}\n' * 100_000 + '{"a":"x","id":123456789012345678901234}\n'
    assert read("\ufeff" + lines, "in.jsonl").row(-1) == ("x", "123456789012345678901234")


def test_limits_are_enforced(read, tmp_path):
    with pytest.raises(tirai.TiraiError, match="limit is 16,384"):
        read(",".join(f"c{n}" for n in range(16_385)))
    assert read("a\n" + "x" * 2**20).height == 1
    with pytest.raises(tirai.TiraiError, match=r"Line 3 .* column 'a'"):
        read("a\nx\n" + "x" * (2**20 + 1))
    pl.DataFrame({"a": [b"x" * (2**20 + 1)]}).write_parquet(tmp_path / "in.parquet")
    with pytest.raises(tirai.TiraiError, match="1,048,576 bytes"):
        open_table(tmp_path / "in.parquet", Options(), hold=True).collect()


@pytest.mark.parametrize("name", ["in.parquet", "in.arrow", "in.jsonl", "in.xlsx"])
@pytest.mark.parametrize("content", ["", "SECRET,1\n" * 9])
def test_a_file_of_another_format_is_refused(read, name, content):
    with pytest.raises(tirai.TiraiError, match="Cannot read") as raised:
        read(content, name)
    assert "SECRET" not in str(raised.value)


def test_names_that_polars_takes_for_patterns_are_plain_names(read):
    assert read("*,^a.*$,ab\n 1,2,NA\n", null=["NA"]).rows() == [("1", "2", None)]


def test_a_sheet_reads_as_it_is_shown(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "in.xlsx") as book:
        book.add_worksheet("notes")
        sheet = book.add_worksheet("people")
        sheet.write("B2", "Patients")
        sheet.write_row("B4", ["zip", "long", "born", "seen", "x"])
        sheet.write("B5", 2180, book.add_format({"num_format": "00000"}))
        sheet.write("C5", 21800001, book.add_format({"num_format": r"00000\-0000"}))
        sheet.write("D5", dt.date(1950, 1, 2), book.add_format({"num_format": "dd/mm/yy"}))
        sheet.write("E5", dt.datetime(2020, 1, 2, 3, 4), book.add_format({"num_format": 22}))
        sheet.write("F5", 0.123456789012)
        sheet.write_row("B7", [" 00501", 34, "NA", True, "1.50"])
    with pytest.raises(tirai.TiraiError, match="sheet="):
        collect(path)
    expected = {
        "zip": ["02180", "00501"],
        "long": ["02180-0001", "34"],
        "born": ["1950-01-02", "NA"],
        "seen": ["2020-01-02 03:04:00", "true"],
        "x": ["0.123456789012", "1.50"],
    }
    for options in ({}, {"skip_lines": 3}):
        assert_frame_equal(collect(Input(path, sheet="people", **options)), pl.DataFrame(expected))
