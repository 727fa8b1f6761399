import json
from dataclasses import fields
from pathlib import Path

import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from tirai.cli import main


@pytest.fixture(autouse=True)
def _tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pl.select(id=pl.int_range(600)).with_columns(
        zip=(pl.col("id") % 300 + 2100).cast(pl.String).str.zfill(5),
        sex=pl.when(pl.col("id") % 2 == 0).then(pl.lit("female")).otherwise(pl.lit("male")),
        income=pl.col("id") * 7,
    )
    table[:300].write_csv("real.csv")
    table[:300].write_csv("bars.csv", separator="|")
    table[300:].write_parquet("control.parquet")


def run(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_two_files_give_rates_and_say_how_to_get_a_verdict():
    printed = run("audit real.csv real.csv").stdout
    for expected in ("exact linkage", "inference of income", "no verdict", "--control"):
        assert expected in printed
    assert "leak" not in printed.lower()
    found = json.loads(run("audit real.csv real.csv --json").stdout)
    assert {each["leaks"] for each in (found, *found["attacks"])} == {None}


@pytest.mark.parametrize("mark", [",", "."])
def test_decimal_commas_are_compared_as_numbers_however_the_release_spells_them(mark):
    row = pl.int_range(200)
    table = pl.select(code=pl.format("1,{}", row), kg=pl.format("{},5", row))
    table[:100].write_csv("real.csv")
    table[100:].write_csv("control.csv")
    table[:100].with_columns(pl.col("kg").str.replace(",", mark)).write_csv("out.csv")
    line = "audit real.csv out.csv --control control.csv --quasi kg --key code --json"
    assert "--decimal" in run(line, 2).stderr
    found = json.loads(run(f"{line} --decimal ,").stdout)
    linkage, *_, copies = found["attacks"]
    assert (found["leaks"], linkage["rate"], copies["rate"]) == (True, 1, 1)


def test_an_anonymized_csv_links_one_person_of_each_class():
    run("anonymize real.csv --quasi zip -k 10 --hierarchy zip=prefixes:5 --keep id -o out.csv")
    line = "audit real.csv out.csv --control control.parquet --quasi zip --key id --json"
    found = json.loads(run(line).stdout)
    assert list(found) == [field.name for field in fields(tirai.audit.Exposure)]
    assert found["held_out"]
    assert found["attacks"][0]["rate"] == pytest.approx(1 / 10)


def test_a_hierarchy_file_explains_the_labels():
    Path("sex.csv").write_text("female;A;*\nmale;B;*\n")
    released = pl.read_csv("real.csv").with_columns(
        pl.col("sex").replace({"female": "A", "male": "B"})
    )
    released.write_csv("out.csv")
    found = run("audit real.csv out.csv --quasi sex --hierarchy sex=sex.csv --json").stdout
    assert json.loads(found)["attacks"][0]["rate"] == pytest.approx(2 / 300)


def test_the_options_of_reading_reach_the_release_on_request():
    Path("old.csv").write_text(Path("bars.csv").read_text().replace("|", "|é", 1), "cp1252")
    run("audit old.csv real.csv --encoding cp1252")
    assert "--read-alike" in run("audit old.csv old.csv --encoding cp1252", 2).stderr
    run("audit old.csv old.csv --encoding cp1252 --read-alike")


def test_a_wrong_column_is_named():
    assert "Did you mean 'zip'" in run("audit real.csv real.csv --quasi zipp", 2).stderr
