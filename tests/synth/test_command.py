"""`tirai synth`: its unit, its ledger, and what it refuses before the charge."""

import shlex
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
import tirai
from click.testing import CliRunner
from tirai._engine.create import from_frame
from tirai._io.output import open_sink
from tirai.cli import main


@pytest.fixture(autouse=True)
def budget(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = {"age": [30, 40] * 3000, "rate": [0.5, 1.5] * 3000, "job": ["=cook", "vet"] * 3000}
    pl.DataFrame(rows).write_csv("in.csv")
    return tirai.Budget(1.5, 1e-6, ledger="ledger.csv")


def synth(line, code=0, file="in.csv"):
    words = ["synth", file, "--epsilon=1", "--method=privbayes", *shlex.split(line)]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def test_a_ledger_is_charged_once_and_stops_the_run_that_it_cannot_pay(budget):
    assert "epsilon=0.5 left" in synth("--ledger ledger.csv -o a.csv")
    synth("--ledger ledger.csv -o b.csv --save m.json", 3)
    assert budget.history()["epsilon"].to_list() == [1]
    assert {path.name for path in Path().iterdir()} == {"in.csv", "ledger.csv", "a.csv"}


@pytest.mark.parametrize(
    ("line", "schema", "message"),
    [
        ("-o ledger.csv", "", "is an input"),
        ("-o a.csv --save ledger.csv", "", "is an input"),
        ("-o a.csv --save ledger.csv-journal", "", "is an input"),
        ("-o out --save out.manifest.json", "", "another output"),
        ("-o a.csv --save no/m.json", "", "no folder"),
        (f"-o a.csv --save {'m' * 300}", "", "too long"),
        ("-o a.xlsx --rows 2000000", "", "A sheet holds"),
        ("-o out --partition-by rate", "[columns]\nrate = { low = 0.5, high = 2 }", "partition"),
        ("-o a.xlsx", f'[columns]\njob = ["{"a" * 40_000}"]', "32,767 characters"),
        ("-o out --partition-by job", f'[columns]\njob = ["{"a" * 300}"]', "too long to name"),
        ("-o out --partition-by pay", "", "No column"),
        ("-o a.csv --method aim --target pay", "", "No column"),
        ("-o a.csv --unit row --person age --max-rows 1", "", "contradict"),
        ("-o a.csv --person age --max-rows 1", '[columns]\nage = "text"', "is made up"),
        ("-o a.csv", '[columns]\nage = [1, "a"]', "cannot hold"),
        ("-o a.csv", "[columns]\nage = [1, 2024-01-01]", "cannot hold"),
        ("-o a.csv", 'orderings = [["age", "job"]]\n[columns]\njob = "text"', "needs numbers"),
        ("-o a.csv", "impossible = [{ age = [1, 2] }]\n[columns]\nage = [1, 2]", "every category"),
        (
            "-o a.csv",
            'orderings = [["age", "rate"]]\n[columns]\nage = [30]\nrate = { low = 0, high = 2.5 }',
            "Swap them",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_sure_to_fail_costs_nothing(budget, line, schema, message):
    Path("s.toml").write_text(f"version = 1\n{schema}")
    assert message in synth(f"--ledger ledger.csv --schema s.toml {line}", 2)
    assert budget.spent == 0


def test_an_output_in_python_does_not_replace_the_ledger(budget):
    with pytest.raises(ValueError, match="is the ledger"):
        tirai.synthesize("in.csv", epsilon=1, budget=budget, output="ledger.csv")
    assert budget.spent == 0


def test_a_vote_gives_a_partition_a_type_that_can_name_it():
    synth("-o out --partition-by rate")
    assert {path.name for path in Path("out").iterdir()} == {"rate=0.5", "rate=1.5"}


def test_a_noisy_count_of_rows_is_cut_to_a_sheet(monkeypatch):
    monkeypatch.setattr("tirai._io.formats.xlsx.MOST_ROWS", 50)
    assert "Wrote 50 synthetic rows" in synth("-o a.xlsx")


def test_formulas_are_escaped_and_counted_unless_that_is_turned_off():
    assert "in 'job'" in synth("-o a.csv")
    assert "apostrophe" not in synth("-o b.csv --no-escape-formulas")
    assert [set(pl.read_csv(name)["job"]) - {"vet"} for name in ("a.csv", "b.csv")] == [
        {"'=cook"},
        {"=cook"},
    ]


def test_a_persons_key_stops_synthesis_by_its_name_before_a_row_is_read(budget):
    table = pl.DataFrame({"patient_id": range(3000), "flag": True})
    table.write_csv("visits.csv")
    assert "--unit row" in synth("--ledger ledger.csv -o a.csv", 2, "visits.csv")
    assert "for each row" in synth("--unit row -o a.csv", 0, "visits.csv")
    assert "each person" in synth("--person patient_id --max-rows 1 -o a.csv", 0, "visits.csv")
    arrow = table.to_arrow()
    stream = pa.RecordBatchReader.from_batches(arrow.schema, arrow.to_batches())
    with pytest.raises(ValueError, match="person's key"):
        tirai.synthesize(stream, epsilon=1, budget=budget)
    assert (budget.spent, stream.read_all().num_rows) == (0, 3000)


def test_an_error_does_not_list_a_first_row_that_passed_for_a_header():
    Path("bare.csv").write_text("Quentin,gout\nRosa,flu\n")
    assert "Quentin" not in synth("--person who --max-rows 1 -o a.csv", 2, "bare.csv")


@pytest.mark.parametrize("ending", ["jsonl", "xlsx"])
def test_every_format_without_types_is_voted_on(ending):
    table = pl.DataFrame({"n": [1, 2] * 500, "x": 0.5, "flag": True, "zip": "02180"})
    open_sink(f"in.{ending}").write(from_frame(table), table.schema)
    synth("-o a.parquet", file=f"in.{ending}")
    assert pl.read_parquet("a.parquet").dtypes == [pl.Int64, pl.Float64, pl.Boolean, pl.String]


def test_the_hint_for_unreadable_cells_names_the_flag():
    pl.DataFrame({"pay": [f"{n:,}" for n in range(5000, 11_000)]}).write_csv("pay.csv")
    assert "with --thousands or --decimal" in synth("-o a.csv", 2, "pay.csv")
    synth("--thousands , -o a.csv", 0, "pay.csv")


def test_a_schema_declares_what_a_column_follows():
    starts = range(0, 600_000, 37)
    pl.DataFrame({"start": starts, "stop": [x + 40 for x in starts]}).write_csv("calls.csv")
    Path("s.toml").write_text('version = 1\n[follows]\nstart = "stop"')
    synth("--schema s.toml -o a.csv", file="calls.csv")
    assert pl.read_csv("a.csv").select(pl.col("stop") - pl.col("start")).median().item() == 40
    Path("s.toml").write_text('version = 1\n[follows]\nstart = "stop"\nstop = "start"')
    assert "in a circle" in synth("--schema s.toml -o b.csv", 2, file="calls.csv")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The tables have too few", "ignore:Too sparse")
def test_several_files_give_a_folder_of_files_that_join():
    pl.DataFrame({"id": range(300), "age": [30, 40, 50] * 100}).write_csv("people.csv")
    visits = {"who": [*range(300)] * 2, "day": ["2024-01-01"] * 300 + ["2024-01-08"] * 300}
    pl.DataFrame(visits).write_csv("visits.csv")
    keys = "--person people.id --foreign-key visits.who=people.id --order visits.day"
    words = f"synth people.csv visits.csv {keys} --epsilon 50 --rows 40 -o copy --save model.json"
    result = CliRunner().invoke(main, words.split())
    assert "Wrote 40 synthetic people" in result.output
    people, made = (
        pl.read_csv(f"copy/{n}.csv", try_parse_dates=True) for n in ("people", "visits")
    )
    assert set(made["who"]) == set(people["id"]) == set(range(1, 41))
    assert made.select(pl.col("day").diff().over("who").dt.total_days().median()).item() == 7
    assert tirai.synth.load("model.json").sample(3)["people"].height == 3
