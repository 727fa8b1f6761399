"""One table, saved in many ways, in Python, in a command and in a policy."""

import datetime as dt
import re
from pathlib import Path

import polars as pl
import pytest
import tirai
import xlsxwriter
from click.testing import CliRunner
from tirai._io.opening import collect
from tirai.cli import main

BORN = [dt.date(1985, 11, 23), dt.date(1979, 1, 15), dt.date(1990, 3, 4), dt.date(1990, 3, 5)]
QUASI = ["town", "age", "born"]


def saved(day="%Y-%m-%d", mark=",", above="", first="", last="", header="id,town,age,born,fee"):
    def spelled(date):
        return day(date) if callable(day) else f'"{date:{day}}"'

    rows = [
        [str(n), ["Ely", "Bath"][n % 2], str(30 + n % 3), spelled(BORN[n % 4]), f"{n}.5"]
        for n in range(60)
    ]
    lines = "".join(mark.join(row) + "\n" for row in rows)
    Path("t.csv").write_text(f"{above}{header.replace(',', mark)}\n{first}{lines}{last}")


def serial(date):
    return str((date - dt.date(1899, 12, 30)).days)


def in_python(**options):
    return tirai.anonymize(tirai.Input("t.csv", **options), QUASI, k=5, drop="id").frame


def by_command():
    command = "anonymize t.csv --quasi town,age,born -k 5 --drop id -o out.csv"
    run = CliRunner().invoke(main, command.split())
    if run.exit_code:
        raise tirai.InvalidValue(run.stderr)
    return collect("out.csv")


def by_policy():
    columns = dict.fromkeys(QUASI, "quasi") | {"fee": "keep"}
    table = {"file": "t.csv", "unit": "row", "columns": columns, "anonymize": {"k": 5}}
    return tirai.release.run({"version": 1, "purpose": "test", "tables": {"t": table}}).tables["t"]


every_way = pytest.mark.parametrize("job", [in_python, by_command, by_policy])


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@every_way
@pytest.mark.parametrize(
    "terms",
    [
        {"mark": ";", "day": "%d.%m.%Y", "above": "Visits of 2024\n\n"},
        {"mark": "\t", "day": "%Y%m%d", "header": "ID,Town,AGE,Born,fee"},
        {"mark": "|", "day": "%b %d, %Y", "above": "sep=|\n"},
        {"day": "%m/%d/%Y", "above": "# Saved: today\n"},
    ],
    ids=str,
)
def test_a_file_as_saved_gives_the_clean_result(job, terms):
    saved()
    clean = sorted(job().rows())
    saved(**terms)
    assert sorted(job().rows()) == clean
    assert {row[2] for row in clean} == set(map(str, BORN))


@pytest.mark.parametrize("day", ["%Y/%m/%d", "%d %B %Y", "%d%b%Y", "%A, %B %d, %Y", "%Y-%b-%d"])
def test_a_spelling_with_one_reading_needs_no_option(day):
    saved(day)
    assert in_python()["born"][:4].to_list() == list(map(str, BORN))


@every_way
@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"last": "Total,,1860,,1800.0\n"}, "Line 62 of .*t.csv seems to hold units, totals"),
        ({"first": ",,years,,EUR\n"}, "Line 2 of .*t.csv seems to hold units"),
        ({"above": "Visits\n", "last": "\n9,Ely,SECRET,1990-03-04,1\n"}, "'age' .* line 64 of"),
        ({"day": serial}, "'born' .* 45657.*date.format.{1,3}.excel"),
        (
            {"day": lambda date: f"{date:%m/%m/%Y}".replace("/03/", "/04/")},
            "%d/%m/%Y.* or .*%m/%d/%Y",
        ),
    ],
    ids=["totals", "units", "a word", "serials", "two readings"],
)
def test_what_is_in_doubt_stops_the_job_with_its_line_or_its_option(job, terms, message):
    saved(**terms)
    with pytest.raises(tirai.TiraiError, match=message) as raised:
        job()
    assert "SECRET" not in str(raised.value)


def test_the_options_settle_what_is_in_doubt_and_win():
    saved(serial)
    assert in_python(date_format="excel")["born"][:4].to_list() == list(map(str, BORN))
    saved(lambda date: serial(date) if date.year == 1990 else str(date), header="id,town,age,x,fee")
    mixed = tirai.anonymize(tirai.Input("t.csv", date_format="excel"), "x", k=5, drop="id")
    assert mixed.frame["x"][:4].to_list() == list(map(str, BORN))
    saved(lambda date: f"{date:%m}/02/2024")
    assert in_python(date_format="%m/%d/%Y")["born"][0] == "2024-11-02"
    saved(last="9,Ely,unknown,1990-03-04,1\n" * 2)
    assert in_python(null="unknown").height == 62
    saved(last="Total,,1860,,1800.0\n")
    assert collect(tirai.Input("t.csv", header=True)).height == 61
    saved(mark=";")
    assert collect(tirai.Input("t.csv", separator=",", header=True)).width == 1


def test_dates_in_both_orders_are_not_guessed():
    saved(lambda date: f"{date:%d/%m/%Y}" if date.year > 1980 else f"{date:%m/%d/%Y}")
    with pytest.raises(tirai.TiraiError, match="whichever the file means"):
        in_python()


def test_the_totals_of_a_large_file_or_a_sheet_are_noticed_whatever_columns_are_used(little_memory):
    saved(last="Total,,1860,,1800.0\n")
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        for at, line in enumerate(Path("t.csv").read_text().splitlines()):
            sheet.write_row(at, 0, line.split(","))
    for name in ("t.csv", "t.xlsx"):
        with pytest.raises(tirai.TiraiError, match="Line 62"):
            tirai.risk(name, "town")


@pytest.mark.parametrize(
    "top", ["age;town\n", "sep=;\nage;town\n", "# From: a, b\nVisits;;\n;;\nage;town;\n", "age\n"]
)
def test_under_dp_no_row_decides_how_another_is_read(top):
    def read(*rows):
        Path("t.csv").write_text(top + "".join(f"{row}\n" for row in rows))
        return collect("t.csv", private=True)

    usual = read(*["34;Ely"] * 3)
    assert usual.columns[0] == "age"
    for row in ("a|b|c|d", "x\ty", "Total;9", "# note", "sep=|", '5" x', "age;town"):
        assert read(row, *["34;Ely"] * 3)[1:].equals(usual)
        assert read(*["34;Ely"] * 3, row)[:3].equals(usual)
        assert read(row).columns == usual.columns


@pytest.mark.parametrize(
    "header", ["#,name,age", "# of visits,age", "#id:int,town", "#tag", "name", "name,,"]
)
@pytest.mark.parametrize("private", [False, True])
def test_a_header_is_not_taken_for_a_comment_or_a_title(header, private):
    Path("t.csv").write_text(f"{header}\n" + ",".join("x" * bool(c) for c in header.split(",")))
    assert collect("t.csv", private=private).columns == [*filter(None, header.split(","))]


@pytest.mark.parametrize("header", ["# of visits: all,town,dx", ",,dx"])
@pytest.mark.parametrize("private", [False, True])
def test_a_row_never_replaces_a_header_that_looks_like_a_note(header, private):
    Path("t.csv").write_text(f"{header}\nAnn,York,heart disease\nBob,Hull,flu\nCy,Bath,gout\n")
    with pytest.raises(tirai.InvalidValue, match=r"Line 1 of t\.csv may be its header"):
        collect("t.csv", private=private)


def test_a_bare_title_stops_a_private_job_before_it_pays():
    Path("t.csv").write_text("Visits of March\ntown;age\nYork;3\n")
    budget = tirai.Budget(1)
    with pytest.raises(tirai.InvalidValue, match="may be a title"):
        tirai.synthesize("t.csv", epsilon=1, budget=budget)
    assert budget.spent == tirai.Budget(1).spent
    assert collect(tirai.Input("t.csv", skip_lines=1), private=True).columns == ["town", "age"]


@pytest.mark.parametrize("private", [False, True])
def test_commas_in_names_do_not_outvote_the_separator(private):
    Path("t.csv").write_text("Weight, kg;Height, m\n61,5;1,7\n")
    table = collect("t.csv", private=private)
    assert table.rows(named=True) == [{"Weight, kg": "61,5", "Height, m": "1,7"}]


def test_doubled_carriage_returns_add_nothing_to_cells_or_rows():
    Path("t.csv").write_bytes(b'name,note\r\r\nAnn,"a\r\nb"\r\r\nBob,c\r\r\n')
    assert collect("t.csv").rows() == [("Ann", "a\nb"), ("Bob", "c")]


def test_the_folder_of_a_single_file_is_no_column():
    Path("year=1").mkdir()
    Path("year=1/t.csv").write_text("age\n3\n")
    assert collect("./year=1/t.csv").columns == ["age"]


@pytest.mark.parametrize("value", ["[1]", "1e999", "1e-999", '{"x": [1]}'])
def test_no_value_in_json_lines_stops_a_private_job(value):
    Path("t.jsonl").write_text(f'{{"a": {{"x": 1}}}}\n{{"a": {value}, "b": 2}}\n{{"a": 3}}\n')
    expected = [('{"x": 1}', None), (value, "2"), ("3", None)]
    assert collect("t.jsonl", private=True).rows() == expected


def test_a_file_without_keys_does_not_stop_a_folder_of_json_lines():
    Path("t").mkdir()
    for name, text in enumerate(['{"a": 1}\n', "\n", "{}\n"]):
        Path(f"t/{name}.jsonl").write_text(text)
    assert collect("t", private=True).rows() == [("1",), (None,)]


@pytest.mark.parametrize(
    ("ending", "shown", "number", "value"),
    [
        ("dta", "%tcDDmonCCYY_HH:MM:SS", 1500.0, dt.datetime(1960, 1, 1, 0, 0, 1, 500_000)),
        ("dta", "%tdDD/NN/CCYY", -1.0, dt.date(1959, 12, 31)),
        ("sav", "EDATE10", 86_400.0, dt.date(1582, 10, 15)),
        ("sav", "TIME8", 3660.0, dt.time(1, 1)),
    ],
)
def test_no_date_in_a_survey_decides_a_type_or_an_error_under_dp(ending, shown, number, value):
    write = getattr(pytest.importorskip("pyreadstat"), f"write_{ending}")

    def read(*numbers, private=True):
        table = pl.DataFrame({"x": numbers}, {"x": pl.Float64})
        write(table, f"t.{ending}", variable_format={"x": shown})
        return collect(f"t.{ending}", private=private)["x"]

    assert read(number, 9e15).to_list() == [value, None]
    assert read(None).dtype == read(number).dtype
    with pytest.raises(tirai.InvalidValue, match="outside the years"):
        read(9e15, private=False)
    if shown == "TIME8":
        assert read(90_000.0, private=False).item() == dt.timedelta(hours=25)


@pytest.mark.parametrize("path", ["t.dta", "t.sav"])
def test_a_survey_holds_a_null_beside_long_text(path):
    pytest.importorskip("pyreadstat")
    table = pl.DataFrame({"ward": "A", "note": ["x" * 3000, None], "blank": [None, None]})
    tirai.anonymize(table, "ward", k=2, keep=["note", "blank"], output=path)
    assert set(collect(path).rows()) == set(table.rows())


def test_a_name_in_another_case_must_fit_one_column():
    Path("t.csv").write_text("Age,AGE,Town\n1,2,Ely\n1,3,Ely\n")
    assert tirai.k_anonymity("t.csv", ["Age", "town"]) == 2
    with pytest.raises(tirai.TiraiError, match="No column 'age'"):
        tirai.k_anonymity("t.csv", "age")
    assert tirai.mask("t.csv", "town").columns == ["Age", "AGE", "town"]


@pytest.mark.parametrize("mark", ",;")
def test_a_command_takes_a_name_with_a_comma(mark):
    pl.DataFrame({"Age, in years": [31, 31, 5], "ward": list("abc")}).write_csv(
        "t.csv", separator=mark
    )
    for quasi, classes in (("Age, in years", 2), ("ward,age, in years", 3)):
        run = CliRunner().invoke(main, ["risk", "t.csv", "--quasi", quasi, "--json"])
        assert re.search(f'"classes": {classes},', run.stdout), run.stderr


def test_published_files_need_no_option(real):
    shapes = {"as-saved/bank.csv": 17, "as-saved/adult.test": 15, "arx-adult/adult.csv": 9}
    for name, width in shapes.items():
        table = collect(real(name))
        assert table.shape == (len(real(name).read_text().strip().splitlines()) - 1, width)
        assert table.equals(collect(real(name), private=True))
