import json
import re
import shlex
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from tirai._engine.create import from_frame
from tirai._io.formats.registry import ENDINGS
from tirai._io.opening import collect
from tirai._io.output import open_sink
from tirai.cli import main

CLEAN = "zip,age,note\n02180,34,flu\n02180,36,cold\n02181,61,café\n02181,63,flu\n"


def write(table, path):
    open_sink(path).write(from_frame(table), table.schema)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(CLEAN, "utf-8")
    return tmp_path


def run(line, code=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def lines_of(path):
    return sorted(path.read_text("utf-8").splitlines())


def test_risk_prints_its_fields_as_json_for_csv_and_parquet():
    pl.read_csv("in.csv", infer_schema=False).write_parquet("in.parquet")
    for name in ("in.csv", "in.parquet"):
        found = json.loads(
            run(f"risk {name} --quasi zip --sensitive note,age --ordered age --json").stdout
        )
        assert list(found) == [field.name for field in fields(tirai.Risk)]
        assert (found["k"], found["classes"], found["l"], found["sizes"]) == (2, 2, 2, {"2": 2})
        assert found["sensitive"]["age"]["t"] == pytest.approx(1 / 3)
    assert "singled out    4 by age" in run("risk in.csv --quasi zip,age --singling-out 2").stdout


def test_risk_of_a_sample_writes_its_rows_and_its_chart(folder):
    found = run("risk in.csv --quasi age --population 4e2 --by-row r.csv --chart c.svg --json")
    expected = tirai.risk("in.csv", "age", population=400)
    assert json.loads(found.stdout)["expected_matches"] == expected.expected_matches
    assert pl.read_csv("r.csv").equals(expected.by_row)
    assert (folder / "c.svg").exists()
    assert "households" in run("risk in.csv --quasi zip --sample-weight age --household zip").stdout
    assert "journalist" in run("risk in.csv --quasi zip --population in.csv").stdout
    run("risk in.csv --quasi zip --by-row in.csv", 2)


@pytest.mark.parametrize(
    ("content", "cure"),
    [
        (("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(), ""),
        (CLEAN.replace(",", ", ").encode(), ""),
        ((CLEAN.replace("cold\n", "cold\n\n") + ",,\n").encode(), ""),
        (CLEAN.replace(",", ";").encode(), "--separator ;"),
        (("Patients\n" + CLEAN).encode(), "--skip-lines 1"),
        (("Patients,,\n" + CLEAN).encode(), "--skip-lines 1"),
        (CLEAN.encode("cp1252"), "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
    ],
)
def test_a_file_as_saved_gives_the_clean_result_or_names_its_cure(folder, content, cure):
    (folder / "saved.csv").write_bytes(content)
    options = "--quasi zip --sensitive note --json"
    assert run(f"risk saved.csv {options} {cure}").stdout == run(f"risk in.csv {options}").stdout
    if "cp1252" in cure:
        assert "--encoding" in run(f"risk saved.csv {options}", 2).stderr
    else:
        assert run(f"risk saved.csv {options}").stdout == run(f"risk in.csv {options}").stdout


def test_anonymize_keeps_untouched_text_and_can_be_repeated(folder):
    shown = run(
        "anonymize in.csv --quasi zip,age -k 2 -o out.csv --hierarchy age=bands:10 --save g.json"
    )
    expected = [
        *("02180,30 to 39,cold", "02180,30 to 39,flu", "02181,60 to 69,café", "02181,60 to 69,flu"),
        "zip,age,note",
    ]
    assert lines_of(folder / "out.csv") == expected
    assert "k = 2, recounted" in shown.stdout
    run("anonymize in.csv --apply g.json -o again.csv")
    assert lines_of(folder / "again.csv") == expected
    run("anonymize in.csv --quasi age -k 2 -o m.parquet --method mondrian")
    assert pl.read_parquet("m.parquet")["age"].sort().to_list() == ["30-40"] * 2 + ["60-65"] * 2
    assert "suppressed" in run("anonymize in.csv --quasi zip,age --tradeoff --chart k.svg").stdout
    assert (folder / "k.svg").exists()


def test_synth_takes_a_schema_or_votes_on_the_types(folder):
    random = np.random.default_rng(0)
    real = pl.DataFrame(
        {
            "zip": random.choice(["02180", "02181"], 9000),
            "age": random.integers(20, 40, 9000).astype(str),
        }
    )
    real.write_csv("big.csv")
    assert "noisy vote" in run("synth big.csv --epsilon 1 -o a.csv").stderr
    assert set(pl.read_csv("a.csv", infer_schema=False)["zip"]) == {"02180", "02181"}

    pl.concat([real, pl.DataFrame({"zip": "9", "age": "old"})]).write_csv("big.csv")
    (folder / "s.toml").write_text(
        'version = 1\n[columns]\nzip = ["02180", "02181"]\nage = { low = 0, high = 99 }'
    )
    done = run(
        "synth big.csv --epsilon 1 --delta 0 --schema s.toml --method privbc "
        "--rows 50 -o b.parquet --save m.json"
    )
    assert done.stderr == "Note: 'age' is read as Int64. Other cells are null.\n"
    assert pl.read_parquet("b.parquet").schema == {"zip": pl.String, "age": pl.Int64}
    assert tirai.synth.load("m.json").method == "privbc"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("risk in.csv --quasi zipp", "Did you mean 'zip'"),
        ("risk missing.csv --quasi zip", "does not exist"),
        ("anonymize in.csv --quasi zip -k 9 -o out.csv", "the table has 4 rows"),
        ("anonymize in.csv --quasi zip -k 2 -o in.csv", "is an input"),
        ("anonymize in.csv --quasi zip -k 2", "-k with -o"),
        (
            "anonymize in.csv --quasi zip -k 2 -o out.csv --hierarchy zip=no.csv",
            "Cannot read no.csv",
        ),
        ("anonymize in.csv --quasi zip -k 2 -o out.csv --hierarchy zip=bands:x", "--hierarchy"),
        ("synth in.csv --epsilon 0 -o out.csv", "epsilon must be greater than 0"),
        ("synth in.csv --epsilon 1 -o out.doc", "'.csv'"),
        ("synth in.csv --epsilon 1 -o no/out.csv", "no folder"),
        ("synth in.csv --epsilon 1 -o out.csv --schema in.csv", "is not TOML"),
    ],
)
def test_bad_input_is_a_message_and_leaves_nothing(folder, line, message):
    assert message in run(line, 2).stderr
    assert [path.name for path in folder.iterdir()] == ["in.csv"]
    assert (folder / "in.csv").read_text("utf-8") == CLEAN


def test_real_files_as_published(real):
    adult = json.loads(run(f"risk {real('as-saved/adult.test')} --quasi sex,race --json").stdout)
    bank = json.loads(
        run(f"risk {real('as-saved/bank.csv')} --quasi marital --separator ; --json").stdout
    )
    assert (adult["rows"], adult["classes"], bank["rows"], bank["k"]) == (16_281, 10, 4521, 528)


def test_whole_bounds_keep_fractions_and_dates_take_timestamps(folder):
    (folder / "big.csv").write_text("cost,day\n" + "272.80,2020-05-01T10:00:00Z\n" * 5000)
    (folder / "s.toml").write_text(
        "version = 1\n[columns]\ncost = { low = 0, high = 999 }\n"
        "day = { low = 2020-01-01, high = 2020-12-31 }"
    )
    run("synth big.csv --epsilon 5 --schema s.toml -o b.csv")
    assert "272.8,2020-05-01" in (folder / "b.csv").read_text()


def test_whole_numbers_get_equal_distance_unless_they_are_declared_ordered():
    line = "risk in.csv --quasi zip --sensitive age"
    assert "t = 0.333 by ordered distance" in run(line + " --ordered age").stdout
    assert "t = 0.500 by equal distance" in run(line).stdout
    assert "t = 0.500 by equal distance" in run(line + " --unordered age").stdout
    assert "Name it in one" in run(line + " --unordered age --ordered age", 2).stderr


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_command_reads_and_writes_every_format(folder, ending):
    if ending in (".dta", ".sav"):
        pytest.importorskip("pyreadstat")
    write(collect("in.csv"), f"same{ending}")
    options = "--quasi zip --sensitive age"
    assert run(f"risk same{ending} {options}").stdout == run(f"risk in.csv {options}").stdout
    run(f"anonymize same{ending} --quasi age --hierarchy age=bands:10 -k 2 -o out{ending}")
    band = "60 to 69" if ending in (".csv", ".tsv") else "60-69"
    assert ("02181", band, "café") in collect(f"out{ending}").rows()
    run(f"synth same{ending} --epsilon 1 --method privbayes --rows 3 -o copy{ending}")
    assert collect(f"copy{ending}").columns == ["zip", "age", "note"]


NUMBERS = ["980", "12500", "1234", "87000"]
DAYS = ["1990-01-02", "1990-01-03", "1961-07-04", "1961-07-05"]


@pytest.mark.parametrize(
    ("clean", "saved", "choices"),
    [
        (["7.2", "6.8", "-19.25", "3"], ["7,2", "6,8", "-19,25", "3"], 1),
        (NUMBERS, ["980", "12,500", "1,234", "87,000"], 2),
        (NUMBERS, ["980", "12.500", "1.234", "87.000"], 1),
        (NUMBERS, ["980", "12\u00a0500", "1 234", "87 000"], 1),
        (DAYS, ["02/01/1990", "03/01/1990", "04/07/1961", "05/07/1961"], 2),
        (DAYS, ["2 Jan 90", "3 Jan 90", "4 July 61", "5 July 61"], 1),
    ],
)
def test_another_spelling_stops_with_the_flags_that_give_the_clean_result(
    folder, clean, saved, choices
):
    pl.DataFrame({"x": clean, "y": "a"}).write_csv("in.csv")
    pl.DataFrame({"x": saved, "y": "a"}).write_csv("saved.csv")
    message = run("anonymize saved.csv --quasi x -k 2 -o out.csv", 2).stderr
    assert saved[1] not in message
    cures = re.search(r"Pass (.*?['0])(, whichever|\. In)", message)[1].split(" or ")
    assert len(cures) == choices
    run("anonymize in.csv --quasi x -k 2 -o clean.csv")
    run(f"anonymize saved.csv --quasi x -k 2 -o out.csv {cures[0]}")
    assert lines_of(folder / "out.csv") == lines_of(folder / "clean.csv")
    run("anonymize saved.csv --quasi y -k 2 -o untouched.csv")
    assert collect("untouched.csv")["x"].sort().to_list() == sorted(saved)


def test_no_cell_of_a_declared_column_changes_what_synth_says(folder):
    (folder / "s.toml").write_text("version = 1\n[columns]\nx = { low = 0, high = 9 }")
    said = set()
    for cells in ("", "1\n", '"1,5"\n', "01/02/2024\n"):
        (folder / "in.csv").write_text("x\n" + cells)
        output = run("synth in.csv --epsilon 1 --schema s.toml --rows 1 -o out.csv").output
        said.add(re.sub(r"Warning: .* noisy .*\n", "", output))
    assert len(said) == 1


def test_values_that_only_look_diverse_count_as_one(folder):
    (folder / "in.csv").write_text(CLEAN.replace("cold", "Flu."), "utf-8")
    assert " l = 1, entropy" in run("risk in.csv --quasi zip --sensitive note").stdout


@pytest.mark.parametrize("separator", ";,\t")
def test_a_hierarchy_is_read_as_a_spreadsheet_saves_it(folder, separator):
    lines = "\ufeff34;30s;*;\r\n36;30s;*;\r\n;;;\r\n61; 60s;*;\r\n63;60s;*;\r\n"
    (folder / "h.csv").write_bytes(lines.replace(";", separator).encode())
    run("anonymize in.csv --quasi age --hierarchy age=h.csv -k 2 -o out.csv")
    assert collect("out.csv")["age"].sort().to_list() == ["30s", "30s", "60s", "60s"]


def test_a_title_above_a_hierarchy_is_not_taken_for_a_value(folder):
    (folder / "h.csv").write_text("Ages;;\n34;30s;*\n")
    line = "anonymize in.csv --quasi age --hierarchy age=h.csv -k 2 -o out.csv"
    assert "If it is a title" in run(line, 2).stderr


def test_identifiers_are_refused_with_flags_to_paste_and_a_saved_run_drops_them_again(folder):
    rows = [(f"p{n % 20}", f"m{n}@example.org", 30 + n % 20 // 10) for n in range(60)]
    pl.DataFrame(rows, ["patient_id", "e mail", "age"], orient="row").write_csv("in.csv")
    line = "anonymize in.csv --quasi age -k 2 -o out.csv"
    assert "--unit row" in run(line, 2).stderr
    cure = re.search(r"\((--drop .*?)\)", run(line + " --unit row", 2).stderr)[1]
    assert not (folder / "out.csv").exists()
    assert (
        "left out: 'patient_id', 'e mail'" in run(f"{line} --unit row {cure} --save g.json").stdout
    )
    run("anonymize in.csv --apply g.json -o again.csv")
    assert lines_of(folder / "again.csv") == lines_of(folder / "out.csv")
    said = run("anonymize in.csv --apply g.json --person patient_id --keep 'e mail' -o kept.csv")
    assert "k = 10," in said.stdout
    assert collect("kept.csv").columns == ["e mail", "age"]


def test_options_of_spelling_rewrite_only_the_columns_used_as_numbers_or_dates(folder):
    cells = ["1.234", "1.250", "7,10", "7,5"]
    unchanged = ["zip", "listed", "other", "person", "coded"]
    columns = dict.fromkeys(["pay", "cost", *unchanged], cells * 2)
    pl.DataFrame(columns).write_csv("in.csv")
    (folder / "h.csv").write_text("".join(f"{cell};*\n" for cell in cells))
    spelling = "--decimal , --thousands ."
    said = run(
        f"anonymize in.csv {spelling} --quasi pay,zip,listed --hierarchy listed=h.csv -k 1 "
        "-o out.csv --sensitive cost,coded --unordered coded --person person --keep person,other"
    ).stdout
    out = collect("out.csv")
    assert all(set(out[name]) == set(cells) for name in unchanged)
    assert set(out["pay"]) == set(out["cost"]) == {"1234", "1250", "7.10", "7.5"}
    assert "spelled plainly in 'pay', 'cost'." in said
    assert "No cell outside" not in said


def test_formulas_are_escaped_and_counted_unless_that_is_turned_off(folder):
    (folder / "in.csv").write_text(CLEAN.replace("cold", "=1+1"), "utf-8")
    line = "anonymize in.csv --quasi zip -k 2 -o out.csv"
    assert "1 in 'note'" in run(line).stdout
    assert "'=1+1" in collect("out.csv")["note"]
    assert "No cell outside" in run(line + " --no-escape-formulas").stdout
    assert "=1+1" in collect("out.csv")["note"]
