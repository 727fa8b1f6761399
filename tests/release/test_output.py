"""What a release writes and prints, and where."""

import datetime as dt
import json
import os
import stat
import subprocess
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import tirai

CHILDREN = pl.DataFrame({"age": list(range(2, 12)) * 4, "reply": ["=A1", "@x", "-2.5", "no"] * 10})
COLUMNS = {"age": {"as": "quasi", "bands": [6]}, "reply": "keep"}


def test_a_csv_is_safe_in_a_spreadsheet_and_the_report_counts_what_changed(release):
    top = {"output": "out", "format": "csv"}
    result = release(CHILDREN, COLUMNS, anonymize={"k": 5}, top=top)
    written = pl.read_csv("out/people.csv", infer_schema=False)
    assert set(written["age"]) == {"0 to 5", "6 to 11"}
    assert set(written["reply"]) == {"'=A1", "'@x", "-2.5", "no"}
    assert set(result.tables["people"]["age"]) == {"0-5", "6-11"}
    assert json.loads(Path("out/report.json").read_text())["tables"][0]["escaped"] == {"reply": 20}
    assert "20 in reply" in str(result)
    assert "20 cells of reply" in result.recipient.html()

    release(CHILDREN, COLUMNS, anonymize={"k": 5}, top=top | {"escape_formulas": False})
    assert "=A1" in pl.read_csv("out/people.csv")["reply"]


def test_a_policy_writes_xlsx_with_text_as_text(release):
    release(CHILDREN, COLUMNS, anonymize={"k": 5}, top={"output": "out", "format": "xlsx"})
    cells = [cell for row in openpyxl.load_workbook("out/people.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells} == {"s"}
    assert {cell.value for cell in cells} == {"age", "reply", "0-5", "6-11", *CHILDREN["reply"]}


def test_a_sheet_whose_last_rows_are_empty_passes_the_gate(release):
    frame = pl.DataFrame({"x": [1.5, *[None] * 50]})
    result = release(frame, {"x": "keep"}, top={"output": "out", "format": "xlsx"})
    assert result.recipient.data["tables"][0]["rows"] == 51


def test_a_column_that_was_wholly_hidden_is_named(release):
    frame = pl.DataFrame({"job": list("abcdef"), "sex": list("FFFMMM")})
    result = release(frame, dict.fromkeys(frame.columns, "quasi"), anonymize={"k": 3})
    assert "Wholly hidden to reach k: job." in str(result)
    assert "nothing is left of job" in result.approver.html()


@pytest.mark.parametrize("output", [None, "out"])
def test_an_enum_keeps_no_level_of_a_dropped_row(release, output, saved):
    cells = pl.Series(["usual"] * 9 + ["unheard-of"], dtype=pl.Enum(["usual", "unheard-of"]))
    frame = pl.DataFrame({"age": [30] * 9 + [99], "x": cells})
    terms = {"anonymize": {"k": 5, "max_suppression": 0.1}, "top": {"output": output}}
    shared = release(frame, {"age": "quasi", "x": "keep"}, **terms).tables["people"]
    assert shared.schema["x"] == pl.Enum(["usual"])
    assert b"unheard" not in saved(pl.read_parquet("out/people.parquet") if output else shared)


def test_the_approvers_report_and_a_pin_start_private(release, people):
    usual, terms = os.umask(0o022), {"anonymize": {"k": 5, "pin": "pin.json"}}
    release(people, {"sex": "quasi"}, **terms, top={"output": "out"}, options={"pin": True})
    os.umask(usual)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path().rglob("*.json")}
    assert modes == {"out-approval.json": 0o600, "pin.json": 0o600, "report.json": 0o644}


def test_a_mounted_folder_takes_one_release_after_another(release, people, folder):
    (folder / "out").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "out"], capture_output=True).returncode:
        pytest.skip("This user cannot mount")
    try:
        (folder / "out/lost+found").mkdir()
        for ending in ("csv", "parquet"):
            release(people, {"sex": "keep"}, top={"output": "out", "format": ending})
        names = {path.name for path in (folder / "out").iterdir()}
    finally:
        subprocess.run(["umount", "out"], check=True)
    assert names == {"lost+found", "people.parquet", "report.html", "report.json"}


def test_the_last_release_is_not_replaced_by_one_that_reads_it(release, people, files):
    release(people, {"sex": "keep"}, top={"output": "out"})
    before = files()
    with pytest.raises(tirai.TiraiError, match="lies in the output folder"):
        release(pl.scan_parquet("out/*.parquet"), {"sex": "keep"}, top={"output": "out"})
    assert files() == before


def test_options_of_reading_rewrite_only_what_is_used_as_a_number_or_date(policy):
    Path("t.csv").write_text("id;lot;pay;day;seen\n1.234;7.100;1.234,5;31/12/2024;31/12/2024\n")
    columns = {"id": {"as": "token", "domain": "d"}, "lot": "keep", "pay": "quasi"}
    table = {
        "file": "t.csv",
        "read": {"separator": ";", "decimal": ",", "thousands": ".", "date_format": "%d/%m/%Y"},
        "anonymize": {"k": 1},
        "columns": columns | {"day": "month", "seen": "keep"},
    }
    ids = pl.DataFrame({"id": ["1.234"]})
    token = tirai.pseudonymize(ids, "id", key=bytes(range(32)), domain="d").item()
    shared = tirai.release.run(policy({"t": table})).tables["t"]
    assert shared.row(0) == (token, "7.100", "1234.5", "2024-12", "31/12/2024")


def test_safe_harbor_reads_dates_as_spelt_and_needs_the_century(policy):
    Path("t.csv").write_text("dob\n03/04/31\n07/08/85\n")
    table = {"file": "t.csv", "read": {"date_format": "%d/%m/%y"}, "columns": {"dob": "keep"}}
    with pytest.raises(tirai.TiraiError, match="first_year"):
        tirai.release.run(policy({"t": table}, preset="safe-harbor"))
    table["read"]["first_year"] = 1925
    result = tirai.release.run(
        policy({"t": table}, preset="safe-harbor"), as_of=dt.date(2026, 1, 1)
    )
    assert sorted(result.tables["t"]["dob"]) == [1936, 1985]
