"""Whether the first line of a file is its header."""

import polars as pl
import pytest
import tirai
import xlsxwriter
from tirai._io.opening import collect, open_table
from tirai._io.options import Input, Options

TOWNS = [f"Person {n},{['Bath', 'Ely'][n % 2]},{['gout', 'acne'][n % 2]}" for n in range(40)]
HABITS = [f"{['smoker', 'never'][n % 2]},{['other', 'bus', 'car'][n % 3]}" for n in range(40)]
NUMBERS = [f"Land {chr(65 + n)}x,{n * 7},{n * 11 + 1},{n * 13 + 2}" for n in range(26)]


def saved(path, lines):
    rows = [line.split(",") for line in lines]
    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    else:
        mark = "\t" if path.suffix == ".tsv" else ","
        path.write_text("\n".join(map(mark.join, rows)))
    return path


@pytest.mark.parametrize("name", ["in.csv", "in.tsv", "in.xlsx"])
@pytest.mark.parametrize(
    "lines",
    [
        ["SECRET,Bath,rare illness", *TOWNS],
        ["SECRET,Bath,acne", *TOWNS, "SECRET,Bath,acne"],
        ["SECRET,Oban,x y", *TOWNS * 30, "Late,Oban,gout"],
        ["SECRET,5000,3,77.5", *NUMBERS],
        ["SECRET,1,20,300", *NUMBERS],
        ["SECRET,NA,3,?", *NUMBERS],
        ["SECRET,refused,14,15", *NUMBERS],
        ["SECRET,smoker", "Bo,never", "Cy,smoker"],
        ["SECRET,1985", "Bo,1990", "Cy,1971"],
        ["SECRET,03/04/1985", "Bo,01/01/1990"],
        ["Price,SECRET@mail.org", "Bo,b@mail.org"],
        ["SECRET,P00017", "Bo,P00018"],
        ["SECRET,Ann Lee", "Bo,Cy Young", "Di,Ed Wood"],
        ["Bath", "Ely", "Bath"],
    ],
    ids=lambda lines: lines[0],
)
def test_a_row_is_not_taken_for_the_header_or_quoted(tmp_path, name, lines):
    path = saved(tmp_path / name, lines)
    first = lines[0].split(",")
    for columns in (None, first[:1], ["age"]):
        with pytest.raises(tirai.TiraiError, match=r"a row, not a header.*header=True") as raised:
            open_table(path, columns=columns)
        assert "SECRET" not in str(raised.value).replace(str(path), "")
    assert collect(Input(path, header=True)).columns == first


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize(
    "lines",
    [
        ["name,town,illness", *TOWNS],
        ["Nama Lengkap,Kota,Keluhan Utama", *TOWNS],
        ["foo,bar,baz", *TOWNS],
        ["smoker,other,patient_id", *(f"{row},x{n}" for n, row in enumerate(HABITS))],
        ["smoker,transport method", *HABITS],
        ["smoker", "smoker", "never"],
        ["status,asthma,visits", "status,asthma,3", "ok,none,4"],
        ["country,2019,2020,2021", *NUMBERS],
        ["Ward,2019,2020,2021", *NUMBERS],
        ["region,1990,2000,2015", *NUMBERS],
        ["region,0-17,18-64,65-99", *NUMBERS],
        ["id,0.5,2,10", *NUMBERS],
        ["product,2024-01,2024-02,2024-03", *NUMBERS],
        ["0,1,2,3", *NUMBERS],
        [",0,1,2", *NUMBERS],
        ["Q1,Q2,V0001,x_2", *NUMBERS],
        ["Sepal Length,Favourite Fruit"],
    ],
    ids=lambda lines: lines[0],
)
def test_an_ordinary_header_is_one(tmp_path, lines, private):
    found = collect(saved(tmp_path / "in.csv", lines), private=private)
    assert found.columns[-1] == lines[0].split(",")[-1]
    assert found.height == len(lines) - 1


@pytest.mark.parametrize(
    ("first", "is_refused"),
    [
        ("SECRET,Bath,gout", False),
        ("name,town,illness", False),
        ("Ann Lee,Bath,gout", True),
        ("SECRET,Bath,39", True),
        ("SECRET,Bath,1985", True),
        ("SECRET,Bath,3 Mar 1950", True),
        ("Price,Bath,a@mail.org", True),
        ("Price,Bath,+44 20 7946 0958", True),
    ],
)
def test_under_dp_only_the_first_line_decides(tmp_path, first, is_refused):
    def outcome(rows):
        try:
            return collect(saved(tmp_path / "in.csv", [first, *rows]), private=True).columns
        except tirai.TiraiError as error:
            return str(error)

    found = [outcome(rows) for rows in ([], TOWNS, [first], [*TOWNS, first], ["1,2,3"])]
    assert all(each == found[0] for each in found)
    assert ("not a header" in found[0]) == is_refused


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
@pytest.mark.parametrize("copies", [1, 30])
def test_the_headers_of_joined_files_do_not_count_as_people(tmp_path, name, copies):
    lines = ["name,town,illness", *TOWNS * copies]
    path = saved(tmp_path / name, lines * 3)
    with pytest.raises(tirai.TiraiError, match=r"comes again .*\(2 in all\)"):
        open_table(path, columns=["town"])


def test_real_tables_are_refused_without_their_header_and_only_then(real, tmp_path):
    tables = [pl.read_parquet(real(name)) for name in ("adult.parquet", "nltcs.parquet")]
    tables += [collect(real(f"clinic/{name}.csv")) for name in ("patients", "conditions")]
    path = tmp_path / "in.csv"
    for table in tables:
        table.head(99).write_csv(path)
        assert collect(path, private=True).columns == table.columns
        for start in range(10):
            table.slice(start, 99).write_csv(path, include_header=False)
            with pytest.raises(tirai.TiraiError, match="header"):
                collect(path)


def test_under_dp_no_row_decides_whether_a_file_has_one_column(tmp_path):
    (path := tmp_path / "in.csv").write_text("note\n" + "a;b\n" * 9)
    assert collect(path, private=True).height == 9
    path.write_text("age;sex\n")
    assert collect(path, private=True).columns == ["age", "sex"]


def test_under_dp_a_missing_column_lists_names_but_not_a_row_that_passed_for_them(tmp_path):
    for first, listed in (("SECRET,Bath,gout", False), ("SECRET,town,illness", True)):
        given = open_table(saved(tmp_path / "in.csv", [first, *TOWNS]), Options(), private=True)
        with pytest.raises(tirai.TiraiError, match="No column 'age'") as raised:
            given.require_columns(["age"])
        assert ("SECRET" in str(raised.value)) == listed
